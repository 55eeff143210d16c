"""Reading a table as text: its header and its records, in a wide or a long layout."""

import logging
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import pandas as pd

from kbfactor.core.errors import InputError
from kbfactor.core.text import tidy
from kbfactor.data.formats.delimited import Dialect
from kbfactor.data.formats.table import Row, Table, TableSource, open_table
from kbfactor.data.options import ReadOptions
from kbfactor.data.reading.column_names import NODE_DATA
from kbfactor.data.reading.header import Layout
from kbfactor.data.reading.long_tables import read_long_table
from kbfactor.tables.reading.numbers import is_gap, looks_numeric
from kbfactor.tables.reading.totals import find_totals

logger = logging.getLogger(__name__)

MAX_COLUMNS = 500
MAX_CELLS = 20_000_000
_FENCE = re.compile(r"```\w*")  # of Markdown, around a table that was pasted from a page or a chat
_NOTE = re.compile(r"# |\*+ |(source|note)s?:|\(\d+ rows?\)", re.IGNORECASE)
_BRACKETED = re.compile(r"[(\[].*[)\]]")

# Attribute B is expected beside A if at least this share of the entities with A also have B.
_MIN_COMPANY = 0.2


class Grid(NamedTuple):
    """A table's records as text. `name` is that of its source, and `names` are its columns'."""

    name: str
    names: list[str]
    cells: np.ndarray  # text, a row for each row
    numbers: np.ndarray  # each row's line or position in its source
    locate: Callable[[int, int], str]  # describes the cell at a row and column, for a message
    dialect: Dialect


def read_grid(source: TableSource, options: ReadOptions, header: bool | None) -> Grid:
    """Read a wide table's records as text, without its title, units, notes and totals."""
    table = open_table(source, options, 2)
    if isinstance(source, pd.DataFrame):
        names = [str(name) for name in source.columns]
        start = int(table.has_header)
    else:
        table = table._replace(opening=[row for row in table.opening if not _is_fence(row[1])])
        names, start = _header(table, header)
    require_size(table.name, 0, len(names))
    # In a DataFrame or a Parquet file, every row is a record.
    is_typed = isinstance(source, pd.DataFrame) or table.has_header
    every = table.rows(start)
    numbers = []
    rows = []
    for number, cells in every if is_typed else _records(table, start, len(names)):
        if len(cells) > len(names):
            raise InputError(
                f"{table.place(number)}: {len(cells)} cells where {len(names)} were expected. A "
                "cell that holds the separator needs quotes, and each column needs a name."
            )
        numbers.append(number)
        rows.append(cells + [""] * (len(names) - len(cells)))
        require_size(table.name, len(rows), len(names))
    if not rows:
        raise InputError(f"{table.name} has no rows of values.")
    gaps = _rows_of_gaps(table, numbers, len(names), is_typed)
    numbers += gaps
    rows += [[""] * len(names)] * len(gaps)
    cells_by_row = np.array(rows, object)[np.argsort(numbers)]
    numbers.sort()
    totals = np.flatnonzero(find_totals(cells_by_row))
    if len(totals):
        logger.warning(
            "%s sums up other rows, so it is not modelled or filled.%s",
            table.place(numbers[totals[0]]),
            f" The same holds for {len(totals) - 1:,} more." if len(totals) > 1 else "",
        )
        cells_by_row = np.delete(cells_by_row, totals, axis=0)
        numbers = np.delete(numbers, totals).tolist()

    def locate(row: int, column: int) -> str:
        return table.place(numbers[row])

    return Grid(
        table.name, _distinct(names), cells_by_row, np.array(numbers), locate, table.dialect
    )


def _is_fence(cells: list[str]) -> bool:
    return len(cells) == 1 and bool(_FENCE.fullmatch(cells[0]))


def _records(table: Table, start: int, width: int) -> Iterator[Row]:
    """Yield a file's rows from `start` on, without a row of units, notes or a Markdown fence."""
    opening = table.opening[start:]
    if start and width > 1 and opening and _is_like_units(opening[0][1], opening[1:]):
        number, cells = opening.pop(0)
        logger.warning("%s: skipped this row of units, %s.", table.place(number), str(cells)[:120])
    notes = []
    for number, cells in chain(opening, table.rest):
        if len(cells) == 1 < width and _NOTE.match(cells[0]):
            notes.append((number, cells[0]))
        elif not _is_fence(cells):
            yield number, cells
    if notes:
        more = f" and {len(notes) - 1:,} more" if len(notes) > 1 else ""
        logger.warning(
            "%s: skipped the note %r%s.", table.place(notes[0][0]), notes[0][1][:60], more
        )


def _is_like_units(cells: list[str], rows: Sequence[Row]) -> bool:
    """Whether a row has words or dashes above the columns of numbers, and no value of the table."""
    units = []
    others = []
    for column, cell in enumerate(cells):
        below = _cells_below(rows, column)
        if cell in below or looks_numeric(cell):
            return False
        if not _are_numbers(below):
            others.append(cell)
        elif cell == "-" or not is_gap(cell):
            units.append(cell)
    is_unlabelled = all(cell in ("", "-") or _BRACKETED.fullmatch(cell) for cell in others)
    return bool(units) and (is_unlabelled or sum(unit != "-" for unit in units) > 1)


def _cells_below(rows: Sequence[Row], column: int) -> list[str]:
    """Return one column of these rows, without its gaps."""
    return [cells[column] for _, cells in rows if column < len(cells) and not is_gap(cells[column])]


def _are_numbers(cells: list[str]) -> bool:
    return 2 * sum(map(looks_numeric, cells)) > len(cells)


def _rows_of_gaps(table: Table, filled: list[int], width: int, is_typed: bool) -> list[int]:
    """Return the numbers of the empty rows that count as records.

    In a file of several columns an empty row is only spacing, and to fill it would invent a record.
    """
    if is_typed:
        return table.blank
    inner = [number for number in table.blank if filled[0] < number < filled[-1]]
    if inner and width > 1:
        logger.warning("%s: %s empty rows are passed over.", table.name, f"{len(inner):,}")
    return inner if width == 1 else []


def require_size(name: str, row_count: int, column_count: int) -> None:
    if column_count > MAX_COLUMNS or row_count * column_count > MAX_CELLS:
        raise InputError(
            f"{name} is past the limit of {MAX_COLUMNS} columns and {MAX_CELLS:,} cells. Give it "
            "the columns that you need, or a sample of the rows."
        )


def _header(table: Table, header: bool | None) -> tuple[list[str], int]:
    """Return the columns' names, and the position in `table.opening` of the next row."""
    if not table.opening:
        raise InputError(f"{table.name} is empty. Give it a header and rows of values.")
    if table.has_header:
        return table.first, 1
    width = max(len(cells) for _, cells in table.opening)
    filled = [sum(map(bool, cells)) for _, cells in table.opening]
    # A title has one cell, or few beside the rows below it.
    least = max(min(2, width), max(filled) / 2)
    first = 0 if header is False else next((n for n, x in enumerate(filled) if x >= least), 0)
    number, cells = table.opening[first]
    if header is None and _is_like_values(cells, table.opening[first + 1 :]):
        if first:
            raise InputError(
                f"{table.place(number)} has values in more cells than the line above has names. "
                "Name each column, and quote numbers with a decimal comma; or pass --header."
            )
        logger.warning("%s seems to have no header; --header says that it has.", table.name)
        header = False
    if header is False:
        return [""] * width, 0
    if first:
        logger.warning("%s: skipped the title above this header.", table.place(number))
    widths = [len(cells) for _, cells in table.opening[first:]]
    return cells + [""] * (int(np.median(widths)) - len(cells)), first + 1


def _is_like_values(first: list[str], rows: Sequence[Row]) -> bool:
    """Whether a file's first row holds values rather than names.

    It does if it has a number above every column of numbers, unless those form a run of labels such
    as years or pandas's 0, 1, 2.
    """
    above = [
        cell
        for column, cell in enumerate(first)
        if not is_gap(cell) and _are_numbers(_cells_below(rows, column))
    ]
    whole = [float(cell) for cell in above] if all(map(str.isdecimal, above)) else []
    is_long = len(whole) > 2 or min(whole, default=0) >= 1900
    is_run = is_long and set(np.diff(whole)) in ({1}, {5}, {10})
    return bool(above) and all(map(looks_numeric, above)) and not is_run


def _distinct(names: list[str]) -> list[str]:
    """Return the names, with the column's number for those that are empty or repeated."""
    found = [tidy(name) or f"column {number}" for number, name in enumerate(names, 1)]
    counts = Counter(found)
    return [f"{x} (column {number})" if counts[x] > 1 else x for number, x in enumerate(found, 1)]


class Long(NamedTuple):
    """A table with a row for each entity and a column for each attribute, and its source's rows."""

    grid: Grid
    entities: pd.Index
    given: pd.DataFrame  # the source's rows: `NODE_DATA`, `number`, and their `row` and `column`
    layout: Layout

    def expected(self, present: np.ndarray) -> np.ndarray:
        """Mark the cells that an entity should have, judging by entities with its attributes.

        For example, entities that have a birth date seldom have a latitude, so none is expected of
        a person.
        """
        counts = present.astype(np.float32)
        both = counts.T @ counts
        company = both / np.maximum(both.diagonal(), 1)[:, None]
        wanted = (counts @ (company < _MIN_COMPANY) == 0) & (counts.sum(axis=1) > 0)[:, None]
        wanted[self.given["row"], self.given["column"]] = True
        return wanted


def read_long(source: TableSource, options: ReadOptions, header: bool | None) -> Long:
    """Read rows of entity, attribute and value as a grid with a row for each entity."""
    name, given, layout, table = read_long_table(source, options, header, _refuse)
    given["row"], entities = pd.factorize(given["entity"], sort=True)
    given["column"], attributes = pd.factorize(given["attribute"])
    require_size(name, len(entities), len(attributes))

    def locate(row: int, column: int) -> str:
        number = given[(given["row"] == row) & (given["column"] == column)]["number"].iloc[0]
        return table.place(number) if table else f"{name}, {entities[row]}"

    filled = given.sort_values("value", key=lambda values: values == "", kind="stable")
    again = filled.duplicated(["row", "column"])
    if len(twice := filled[again & (filled["value"] != "")]):
        entity, attribute, value = twice[NODE_DATA].iloc[0]
        logger.warning(
            "%s gives an attribute twice for one entity, in %s rows. Only the first value is "
            "modelled, and all are kept. The first such is %r as %r of %r.",
            name,
            f"{len(twice):,}",
            value[:80],
            attribute,
            entity,
        )
    cells = np.full((len(entities), len(attributes)), "", object)
    first = filled[~again]
    cells[first["row"], first["column"]] = first["value"]
    dialect = table.dialect if table else Dialect()
    grid = Grid(name, list(attributes), cells, np.arange(len(cells)), locate, dialect)
    return Long(grid, entities, given.assign(modelled=~again), layout)


def _refuse(problem: str) -> None:
    raise InputError(f"{problem}. Correct it.")
