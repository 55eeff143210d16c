"""Fetching some columns of a table row by row, and reporting the rows that do not fit."""

import logging
import sys
from collections.abc import Iterable, Mapping
from itertools import chain
from operator import itemgetter

import pandas as pd

from kbfactor.core.errors import InputError
from kbfactor.core.text import tidy
from kbfactor.data.formats.delimited import Quoted, Row
from kbfactor.data.formats.table import Table
from kbfactor.data.reading import values
from kbfactor.data.reading.column_names import COLUMNS
from kbfactor.data.reading.header import Layout, suggestion
from kbfactor.data.reading.literals import is_kgtk

logger = logging.getLogger(__name__)

_EMPTY_IN_FRAME = " (pandas keeps labels such as NA when read with keep_default_na=False)"


class BadRows:
    """Refuses the first bad row, or with `--skip-bad-rows` counts them all."""

    def __init__(self, skip: bool) -> None:
        self._skip, self._first, self.count = skip, "", 0

    def __call__(self, problem: str) -> None:
        if not self._skip:
            raise InputError(f"{problem}. Correct it, or pass --skip-bad-rows.")
        self._first = self._first or problem
        self.count += 1

    def report(self) -> None:
        if self.count:
            logger.warning("Skipped %s bad rows. The first is %s.", f"{self.count:,}", self._first)


class _Labels(dict[str, str]):
    """One tidy copy of each label, which takes far less memory than one for each cell."""

    def __missing__(self, cell: str) -> str:
        self[cell] = label = tidy(str(cell))
        return label


def read_by_rows(
    table: Table,
    layout: Layout,
    places: Mapping[str, int],
    bad_row: BadRows,
    allows_blanks: bool = False,
) -> pd.DataFrame:
    """The columns at `places`, indexed by line. Head, relation and tail come first in `places`."""
    header, roles = layout.header, [role for role in COLUMNS if role in places]
    least, most = max(places.values()) + 1, len(header or ()) or layout.width or sys.maxsize
    pick, shared = itemgetter(*places.values()), _Labels().__getitem__
    rows: Iterable[Row] = chain(table.opening[layout.start :], table.rest)
    if is_kgtk(layout) and not isinstance(layout.title(places["head"]), Quoted):
        rows = (_with_string_quoted(row, places["head"], places["tail"]) for row in rows)
    numbers, found = [], []
    for number, cells in rows:
        if cells == header and not table.has_header:  # files joined end to end
            continue
        if len(cells) > most:
            _too_many_cells(table, layout, number, len(cells), most, bad_row)
            continue
        own = pick(cells if len(cells) >= least else cells + [""] * least)
        if all(own[: len(roles)]) or allows_blanks or _is_node(dict(zip(places, own, strict=True))):
            numbers.append(number)
            found.append(tuple(map(shared, own)))
            continue
        needed = "a head, a relation and a tail" if len(roles) == 3 else "a head and a tail"
        how = ", separated by tabs, commas, semicolons, pipes or spaces" * (len(cells) == 1)
        bad_row(
            f"{table.place(number)}: {needed} are needed{how}, but the row holds {str(cells)[:120]}"
            + _EMPTY_IN_FRAME * (table.name == "The DataFrame")
        )
    return pd.DataFrame(found, numbers, list(places), dtype=object)


def _is_node(row: Mapping[str, str]) -> bool:
    return bool(row.get("node id")) and not (row["head"] or row["tail"])


def _with_string_quoted(row: Row, head: int, tail: int) -> Row:
    """KGTK's strings get their quotes back, unless the file quotes its other cells too."""
    cells = row[1]
    if len(cells) > max(head, tail) and isinstance(cells[tail], Quoted):
        cells[tail] = cells[tail] if isinstance(cells[head], Quoted) else f'"{cells[tail]}"'
    return row


def _too_many_cells(
    table: Table, layout: Layout, number: int, count: int, most: int, bad_row: BadRows
) -> None:
    problem = f"{table.place(number)}: {count} cells where {most} were expected"
    if layout.header or any(len(others) <= most for _, others in table.opening[-3:]):
        bad_row(f"{problem}; a label that holds the separator needs quotes")
        return
    # No one row is at fault. The first is a fact if it has numbers, or labels that recur.
    first = table.opening[0][1]
    below = {cell for _, cells in table.opening[1:] for cell in cells if cell}
    remedy = suggestion(table, Layout([]))
    if below.isdisjoint(first) and not any(values.are_measures([cell]) for cell in first):
        by_name = suggestion(table, Layout([], first, 1))
        remedy = f"{by_name} if the first row is a header, or {remedy} if it is a fact"
    raise InputError(
        f"{problem}. Name the columns of the head, the relation and the tail, as in {remedy}."
    )
