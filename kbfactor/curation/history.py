"""The stored verdicts, their counts and the changes that they ask for, as rows for a person."""

from collections import Counter
from typing import Any

import pandas as pd

from kbfactor.data.changes import Changes
from kbfactor.data.names import Names
from kbfactor.data.reading.column_names import COLUMNS
from kbfactor.data.verdicts import (
    DOUBT,
    DUPLICATE,
    LEAD,
    PAIR,
    PENDING,
    WORDS,
    Key,
    Verdict,
    Verdicts,
    as_keys,
    columns_of,
)

_DETAILS = ["verdict", "list", "state", "mirror", "keep", "by", "time", "number"]


def verdict_rows(
    verdicts: Verdicts, search: str | None = None, history: bool = False, entity: str | None = None
) -> list[dict[str, Any]]:
    """Return a row for each verdict that counts, or with `history` for every entry, oldest first.

    With `search`, a row must hold each of its words, in any letter case. With `entity`, it must
    have that label.
    """
    assert verdicts.data
    names = verdicts.data.names
    undone = {entry.undoes for entry in verdicts.history if entry.undoes}

    def state_of(entry: Verdict) -> str | None:
        if verdicts.given.get(entry.key) is entry:
            return verdicts.states[entry.key]
        if entry.time in undone:
            return "undone"
        return None if entry.is_true is None else "replaced"

    def row_of(entry: Verdict) -> dict[str, Any]:
        return labelled(entry.key, names) | {
            "verdict": "undo" if entry.undoes else WORDS[entry.is_true],
            "list": entry.kind,
            "state": state_of(entry),
            "mirror": mirror_text(verdicts.keys_of(entry)[1:], names),
            "keep": entry.keep,
            "by": entry.by or None,
            "time": entry.time or None,
            "number": verdicts.number_of(entry),
        }

    entries = verdicts.history if history else verdicts.given.values()
    chosen = (entry for entry in entries if entity is None or entity in entry.key)
    rows = map(row_of, sorted(chosen, key=lambda entry: entry.time))
    words = (search or "").casefold().split()

    def matches(row: dict[str, Any]) -> bool:
        texts = [cell for name, cell in row.items() if cell and name not in ("time", "number")]
        return all(word in "\n".join(texts).casefold() for word in words)

    return [*filter(matches, rows)]


def verdict_table(rows: list[dict[str, Any]]) -> pd.DataFrame:
    """Return the `verdict_rows` as a frame, without the columns of labels that no row fills."""
    labels = [name for column in (*COLUMNS, *PAIR) for name in (column, f"{column}_name")]
    filled = [name for name in labels if any(row.get(name) for row in rows)]
    return pd.DataFrame(rows, columns=[*(filled or COLUMNS), *_DETAILS])


def change_rows(changes: Changes, names: Names) -> list[dict[str, Any]]:
    """Return a row for each change. In a merge, `first` goes and `second` stays."""
    keys: dict[str, list[Key]] = {
        "add": as_keys(changes.additions),
        "remove": as_keys(changes.removals),
        "merge": list(changes.merges.items()),
    }
    return [{"change": word, **labelled(key, names)} for word in keys for key in keys[word]]


def tally(verdicts: Verdicts, by: str | None) -> dict[str, Any]:
    """Return the counts of yes and no by list and of pending changes, and `by`'s overruled rows."""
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
            if earlier.is_true is None or meaning_of(earlier) == meaning_of(entry):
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


def meaning_of(verdict: Verdict | None) -> tuple[bool | None, str | None] | None:
    """Return what a verdict says, apart from who gave it and when."""
    return verdict and (verdict.is_true, verdict.keep)


def labelled(key: Key, names: Names) -> dict[str, Any]:
    """Return a fact or a pair as a row, with a name or None after each label."""
    row: dict[str, Any] = {}
    for column, label in zip(columns_of(key), key, strict=True):
        known = names.relations if column == "relation" else names.entities
        row |= {column: label, f"{column}_name": known.get(label)}
    return row


def mirror_text(mirrors: tuple[Key, ...], names: Names) -> str | None:
    """Return the other facts that a verdict holds for, by name, or None if there are none."""
    by_role = names.entities, names.relations, names.entities
    facts = (
        " ".join(known.get(label, label) for known, label in zip(by_role, fact, strict=True))
        for fact in mirrors
    )
    return " | ".join(facts) or None
