"""The changes that the pending verdicts ask for, and writing them for the graph's own store."""

import logging
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd

from kbfactor.core.errors import InputError
from kbfactor.core.files import new_files
from kbfactor.core.text import counted
from kbfactor.curation import sheets
from kbfactor.curation.review import MAX_NAMED, contradictory, warn_of_each
from kbfactor.data.changes import STORE_ENDINGS, Changes, export_changes, store_ending
from kbfactor.data.changes.effects import facts_around
from kbfactor.data.dataset import Dataset
from kbfactor.data.index import HEAD, TAIL
from kbfactor.data.reading.verdict_sheets import KEEP
from kbfactor.data.reading.verdicts import VERDICT
from kbfactor.data.splits.updating import source_of
from kbfactor.data.verdicts import (
    PAIR,
    PENDING,
    SET_ASIDE,
    WORDS,
    Key,
    Verdicts,
    as_frame,
    as_keys,
    clusters,
    renamed,
)

logger = logging.getLogger(__name__)


def pending_changes(verdicts: Verdicts) -> Changes:
    """Return what the source has yet to show, or refuse verdicts that cannot all be followed."""
    merges, contradictions = _merges(verdicts)
    if contradictions:
        raise contradictory(contradictions)
    additions = verdicts.pending(True)
    removals = verdicts.pending(False)
    if merges and verdicts.undirected:
        near = facts_around(source_of(verdicts), {*merges, *merges.values()})
        staying = [fact for fact in near if renamed(fact, merges) == fact]
        moving = [fact for fact in near if renamed(fact, merges) != fact and fact not in removals]
        repeats = _reversed_repeats(verdicts, [*moving, *additions], [*staying, *removals], merges)
        additions = [fact for fact in additions if fact not in repeats]
        removals += [fact for fact in moving if fact in repeats]
    return Changes(as_frame(additions), as_frame(removals), merges)


def note_contradictions(verdicts: Verdicts) -> None:
    """Tell the user of the verdicts that `pending_changes` would refuse."""
    _, contradictions = _merges(verdicts)
    remedy = "Change one of them before `apply` or `export`."
    warn_of_each([f"Conflicting verdicts: {x}. {remedy}" for x in contradictions])


def note_set_aside(verdicts: Verdicts) -> None:
    """List the verdicts that the source has overtaken."""
    listed = [
        f"{WORDS[verdict.is_true]} on {list(key)}"
        for key, verdict in verdicts.given.items()
        if verdicts.states[key] == SET_ASIDE
    ]
    if any(v.unlinked and not verdicts.knows(key) for key, v in verdicts.given.items()):
        logger.warning("Some verdicts are about entities that had only node data. Pass --nodes.")
    if listed:
        logger.warning(
            "Set %s aside, since a label is gone or the fact was edited later: %s. "
            "`kbfactor verdicts` lists all.",
            counted(len(listed), "verdict"),
            "; ".join(listed[:MAX_NAMED]),
        )


def export_verdicts(verdicts: Verdicts, out: Path, overwrite: bool) -> list[Path]:
    """Write the pending changes, and return the files. It is an error if there are none."""
    assert verdicts.data
    sheets.require_sheet(out, overwrite, verdicts.data.inputs, STORE_ENDINGS)
    note_set_aside(verdicts)
    if not (changes := pending_changes(verdicts)):
        raise InputError(
            "The verdicts add no fact, remove none and merge nothing that the data does not show "
            "already. Give verdicts with `review` or `serve` first."
        )
    return write_changes(source_of(verdicts), changes, out, overwrite)


def write_changes(source: Dataset, changes: Changes, out: Path, overwrite: bool) -> list[Path]:
    """Write changes in the format that `out` names, and return the files, `out` first."""
    if store_ending(out):
        return export_changes(source, changes, out, overwrite)
    names = source.names
    merges = as_frame(changes.merges.items(), PAIR)
    tables = {
        out: names.beside(changes.additions).assign(**{VERDICT: "yes"}),
        _sibling(out, "removals"): names.beside(changes.removals).assign(**{VERDICT: "no"}),
        _sibling(out, "merges"): merges.assign(**{KEEP: merges["second"], VERDICT: "yes"}),
    }
    for path in tables:
        sheets.require_sheet(path, overwrite, source.inputs)
    written = [path for path, rows in tables.items() if len(rows) or path == out]
    with new_files(out.parent, [path.name for path in tables], overwrite) as staging:
        for path in written:
            sheets.write_sheet(tables[path], staging / path.name, source)
    return written


def _sibling(out: Path, word: str) -> Path:
    """Return the name of a further file of an export, such as accepted.removals.ttl."""
    ending = sheets.ending_of(out)
    return out.with_name(f"{out.name[: -len(ending)]}.{word}{ending}")


def _merges(verdicts: Verdicts) -> tuple[dict[str, str], list[str]]:
    """Return the label that stays for each that goes, and the contradictions among the verdicts."""
    accepted = {
        key: verdict.keep
        for key, verdict in verdicts.given.items()
        if verdict.is_pair and verdicts.states[key] == PENDING
    }
    if not accepted:
        return {}, []
    counts = _fact_counts(source_of(verdicts))
    kept = {keep for keep in accepted.values() if keep}
    dropped = {label for pair, keep in accepted.items() for label in pair if keep and label != keep}
    merges: dict[str, str] = {}
    contradictions = []
    for cluster in clusters(accepted):
        candidates = [label for label in cluster if label not in dropped]
        if not candidates:
            contradictions.append(f"{cluster} are one entity, but each of them is to go")
        keep = max(candidates or cluster, key=lambda label: (label in kept, counts.get(label, 0)))
        merges |= {label: keep for label in cluster if label != keep}
    for first, second in as_keys(verdicts.pairs(False)):
        if merges.get(first, first) == merges.get(second, second):
            contradictions.append(
                f"{first!r} and {second!r} are said to differ, but other verdicts join them"
            )
    return merges, contradictions + _collisions(verdicts, merges)


def _fact_counts(data: Dataset) -> pd.Series:
    """Return each entity's number of facts, by label."""
    ends = data.known()[:, [HEAD, TAIL]].ravel()
    return pd.Series(np.bincount(ends, minlength=len(data.entities)), data.entities)


def _reversed_repeats(
    verdicts: Verdicts, facts: list[Key], others: list[Key], merges: dict[str, str]
) -> set[Key]:
    """Return the undirected facts that, once merged, reverse an earlier one or one of `others`."""
    first = {verdicts.edge_of(fact): fact for fact in others}
    repeats = set()
    for fact in facts:
        merged = renamed(fact, merges)
        if first.setdefault(verdicts.edge_of(merged), merged) != merged:
            repeats.add(fact)
    return repeats


def _collisions(verdicts: Verdicts, merges: dict[str, str]) -> list[str]:
    """Describe each accepted fact that the merges would make one with a rejected fact."""
    rejected: dict[Key, list[Key]] = defaultdict(list)
    for fact in as_keys(verdicts.facts(False)):
        rejected[renamed(fact, merges)].append(fact)
    return [
        f"{list(fact)} is accepted and {list(other)} is rejected, but a merge makes them one fact"
        for fact in as_keys(verdicts.facts(True))
        for other in rejected.get(renamed(fact, merges), ())
    ]
