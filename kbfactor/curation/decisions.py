"""What a sheet or a request says of a row, in the graph's own labels."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from kbfactor.core.errors import InputError
from kbfactor.data.formats.table import TableSource
from kbfactor.data.options import ReadOptions
from kbfactor.data.reading.rows import BadRows
from kbfactor.data.reading.sheet_labels import SheetLabels
from kbfactor.data.reading.verdict_sheets import KEEP, Cell, VerdictRow, read_marked
from kbfactor.data.reading.verdicts import MEANINGS, REPLACE
from kbfactor.data.verdicts import PAIR, Key, Verdict, Verdicts
from kbfactor.store.verdicts import is_about

logger = logging.getLogger(__name__)


class Decision(NamedTuple):
    """A verdict that is yet to be stored."""

    key: Key
    is_true: bool | None  # None withdraws a verdict
    where: str  # for a message
    was_stated: bool | None = None  # as its writer saw the fact, if that is known
    keep: str | None = None
    replaces: Key | None = None
    seen: int | None = None  # the number of the row's verdict as its writer saw it, or 0 for none
    imported: Verdict | None = None  # as a file of verdicts had it


def row_decisions(decision: Decision, verdict: str, others: dict[str, str]) -> Iterator[Decision]:
    """Yield what a row decides, given its verdict and the labels in its further columns.

    Raises:
        ValueError: Those columns do not fit the row.
    """
    key = decision.key
    if len(key) == 2:
        keep = others.get(KEEP) if decision.is_true else None
        if keep not in key and str(keep).casefold() in PAIR:
            keep = key[PAIR.index(str(keep).casefold())]
        if key[0] == key[1]:
            raise ValueError(f"a pair needs two entities, not {key[0]!r} twice")
        if verdict == REPLACE or keep not in (None, *key):
            raise ValueError(f"the pair {list(key)} takes yes or no, and keeps one of the two")
        yield decision._replace(key=tuple(sorted(key)), keep=keep)
        return
    yield decision
    if verdict == REPLACE:
        head, relation, tail = key
        better = others.get("new_head", head), relation, others.get("new_tail", tail)
        if better == key:
            raise ValueError(f"{REPLACE} needs a new_head or a new_tail that changes the fact")
        yield Decision(better, True, decision.where, was_stated=False, replaces=key)


def sheet_decisions(
    verdicts: Verdicts, sheet: TableSource, options: ReadOptions, keeps_unknown: bool = False
) -> list[Decision]:
    """Return the decisions in a sheet. One with an unknown label is a bad row, unless it is kept.

    A row that already has a verdict is known, so that it can be withdrawn after its entity is gone.
    """
    bad_row = BadRows(options.skip_bad_rows)
    rows = [*_resolved(verdicts, read_marked(sheet, options, bad_row), bad_row)]
    unknown = {
        number: decision
        for number, decisions in enumerate(rows)
        for decision in decisions
        if not (keeps_unknown or verdicts.knows(decision.key) or verdicts.on(decision.key))
    }
    name = "The DataFrame" if isinstance(sheet, pd.DataFrame) else sheet
    if 2 * len(unknown) > len(rows):
        raise _another_graph(name, [decision.key for decision in unknown.values()], len(rows))
    for decision in unknown.values():
        bad_row(f"{decision.where}: this graph lacks a label of {list(decision.key)}")
    bad_row.report()
    if not rows:
        logger.warning("%s has no verdict yet. Write yes or no in its column verdict.", name)
    return [decision for n, row in enumerate(rows) if n not in unknown for decision in row]


def imported_verdicts(
    stored: Verdicts, ours: Verdicts, path: Path, skips_unknown: bool
) -> Verdicts:
    """Return the verdicts of another store's file as ours, unless it is about another graph."""
    stored = replace(stored, learned=ours.learned)
    if is_about(stored) or all(map(ours.on, stored.given)):
        return stored
    unknown = [key for key in stored.given if not stored.knows(key)]
    if not skips_unknown:
        raise _another_graph(path, unknown, len(stored.given))
    logger.warning("Skipped %s verdicts of %s, on other labels.", f"{len(unknown):,}", path)
    return replace(stored, history=tuple(x for x in stored.history if stored.knows(x.key)))


def _resolved(
    verdicts: Verdicts, rows: list[VerdictRow], bad_row: BadRows
) -> Iterator[list[Decision]]:
    """Yield each row's decisions, with a label wherever a cell stands for one."""
    assert verdicts.data
    entities = SheetLabels("entity", verdicts.entities, verdicts.data.names)
    relations = SheetLabels("relation", verdicts.relations, verdicts.data.names)

    def label(cell: Cell, row: VerdictRow, labels: SheetLabels = entities) -> str:
        return labels.label_of(cell.text, cell.is_text, row.is_guarded)

    for row in rows:
        is_pair = len(row.labels) == 2
        kinds = [entities, entities] if is_pair else [entities, relations, entities]
        uses_others = row.verdict == ("yes" if is_pair else REPLACE)
        try:
            key = tuple(
                label(cell, row, kind) for cell, kind in zip(row.labels, kinds, strict=True)
            )
            others = {name: label(cell, row) for name, cell in row.others.items() if uses_others}
            decision = Decision(key, MEANINGS[row.verdict], row.where, row.was_stated)
            yield [*row_decisions(decision, row.verdict, others)]
        except ValueError as problem:
            bad_row(f"{row.where}: {str(problem).removesuffix('.')}")


def _another_graph(name: object, unknown: list[Key], count: int) -> InputError:
    return InputError(
        f"{name} seems to be about another graph: this one lacks a label in {len(unknown):,} of "
        f"its {count:,} reviewed rows, such as {list(unknown[0])}. Give it the run or the data "
        "that it came from."
    )
