"""How far a review has come, and which of one reviewer's verdicts another has overruled."""

from collections import Counter
from typing import Any

from kbfactor.curation.history import labelled
from kbfactor.data.verdicts import (
    DOUBT,
    DUPLICATE,
    LEAD,
    PENDING,
    WORDS,
    Key,
    Verdict,
    Verdicts,
)


def tally(verdicts: Verdicts, by: str | None) -> dict[str, Any]:
    """Count the yes and no of each list, and the pending changes."""
    given = [verdict for verdict in verdicts.given.values() if not verdict.replaces]
    counts = Counter((verdict.kind, verdict.is_true) for verdict in given)
    merges = [x for x in given if x.is_pair and verdicts.states[x.key] == PENDING]
    return {
        "lists": {
            kind: {"yes": counts[kind, True], "no": counts[kind, False]}
            for kind in (LEAD, DOUBT, DUPLICATE)
        },
        "pending": len(verdicts.pending(True)) + len(verdicts.pending(False)) + len(merges),
        "overruled": _overruled(verdicts, by) if by else [],
    }


def _overruled(verdicts: Verdicts, by: str) -> list[dict[str, Any]]:
    """Return each entry with which someone else has changed or withdrawn this person's verdict."""
    assert verdicts.data
    undone = {entry.undoes for entry in verdicts.history}
    theirs: dict[Key, Verdict] = {}  # this person's latest entry on each fact or pair
    found: dict[Key, Verdict] = {}
    for entry in sorted(verdicts.history, key=lambda entry: entry.time):
        if entry.undoes or entry.time in undone:
            continue
        for key in entry.keys:
            if entry.by == by:
                theirs[key] = entry
            if not (earlier := theirs.get(key)):
                continue
            if earlier.is_true is None or _meaning(earlier) == _meaning(entry):
                found.pop(earlier.key, None)
            else:
                found[earlier.key] = entry
    return [
        labelled(key, verdicts.data.names)
        | {"verdict": WORDS[entry.is_true], "keep": entry.keep, "by": entry.by}
        | {"number": verdicts.number_of(entry)}
        for key, entry in found.items()
        if theirs[key].key == key
    ]


def _meaning(verdict: Verdict) -> tuple[bool | None, str | None]:
    return verdict.is_true, verdict.keep
