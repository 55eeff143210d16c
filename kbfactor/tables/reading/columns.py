"""A table's cells as columns of numbers or of levels (the distinct values of a column of text).

`open_source` is the first step of both table commands.
"""

import logging
import re
import shlex
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from kbfactor.core.choices import LEVELLED, TYPES
from kbfactor.core.errors import InputError, require_known
from kbfactor.core.text import cell_text, tidy
from kbfactor.data.formats.files import file_of, is_pipe
from kbfactor.data.formats.table import TableSource
from kbfactor.data.options import ReadOptions
from kbfactor.data.reading.long_tables import is_rdf
from kbfactor.tables.reading.grid import Grid, Long, read_grid, read_long
from kbfactor.tables.reading.numbers import Style, find_sentinels, is_gap, is_surely_a_gap, parse
from kbfactor.tables.requests import ColumnOptions

logger = logging.getLogger(__name__)

MAX_LEVELS = 200
_MIN_RANGE = 1e-300  # below this, scaling a column overflows
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_TIME = r"\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)? ?(?:[ap]m|z|utc|[-+]\d\d:?\d\d)?"
_DAY = (
    r"-?\d{4}[-/](?:0\d|1[0-2])|-?\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d\d(?:\d\d)?"
    rf"|(?:\d\d?[-. ]+)?{_MONTH}[-, ]+(?:\d\d?(?:st|nd|rd|th)?,? )?\d\d(?:\d\d)?"
)
_DATE = re.compile(rf"(?:{_DAY})(?:[t ]{_TIME}|z)?|{_TIME}", re.IGNORECASE)

_NEVER_A_LEVEL = ("", "?", "#N/A")
_MIN_NUMERIC = 0.8  # if this share of a column's cells are numbers, the rest are stray words
_FEW = 12  # among up to this many values, a frequent word is a level, as in 1, 2, 3, "more"
_PADDED_CODE = re.compile("0[0-9]+")


@dataclass
class Column:
    """One column's values, and how it writes them. Its arrays have the shape (rows,)."""

    name: str
    values: np.ndarray  # numbers, or positions in `levels`; NaN where there is none
    empty: np.ndarray  # a stray word has no value, and is not empty either
    levels: list[str] | None = None  # of text
    style: Style = field(default_factory=Style)
    spellings: dict[float, str] = field(default_factory=dict)  # each value as it was first typed
    reason: str | None = None  # why it is skipped
    fixed_type: str | None = None
    is_closed: bool = False  # it can take no new value, as a pandas Categorical cannot
    doubtful: dict[float, np.ndarray] = field(default_factory=dict)  # each sentinel's rows

    @property
    def seen(self) -> np.ndarray:
        return self.values[~np.isnan(self.values)]

    @property
    def is_whole(self) -> bool:
        return not (self.seen % 1).any()

    def text_of(self, value: float, kind: str) -> str:
        """Return a fill as the column would write it. A level is spelled as it was first typed."""
        is_known = kind in LEVELLED or self.is_closed
        return self.spellings[value] if is_known else self.style.write(value)

    def leave_out(self, sentinel: float) -> np.ndarray:
        """Take a sentinel out of the values, and return its rows. A sure one leaves gaps."""
        rows = np.flatnonzero(self.values == sentinel)
        self.values[rows] = np.nan
        if is_surely_a_gap(sentinel):
            self.empty[rows] = True
        else:
            self.doubtful[sentinel] = rows
        if self.is_whole and self.style.notation == "f":  # only the sentinel had a fraction
            self.style = self.style._replace(places=0)
        self.reason = _skip_reason(self.seen, None, self.fixed_type)
        return rows

    def reorder(self, order: np.ndarray) -> None:
        """Sort the levels. `order` lists their present positions, from the new first to last."""
        positions = np.argsort(order)
        present = ~np.isnan(self.values)
        self.values[present] = positions[self.seen.astype(int)]
        self.levels = [(self.levels or [])[old] for old in order]
        self.spellings = {float(positions[int(old)]): text for old, text in self.spellings.items()}


class ParsedTable(NamedTuple):
    """A table's columns, with what is needed to write an edited copy of its source."""

    source: TableSource
    options: ReadOptions
    grid: Grid
    columns: list[Column]
    long: Long | None

    @property
    def modelled(self) -> list[Column]:
        return [column for column in self.columns if not column.reason]


def open_source(source: TableSource, asked: ColumnOptions) -> ParsedTable:
    """Read a file or a DataFrame into columns. A long table gives one for each attribute."""
    if (path := file_of(source)) and is_pipe(path):
        raise InputError(f"{path} is a pipe, and a table is read twice. Save it as a file.")
    options = asked.part(ReadOptions)
    pivoted = read_long(source, options, asked.header) if asked.long or is_rdf(source) else None
    if asked.columns is not None and not pivoted:
        raise InputError(
            "--columns is for --long. To leave a column out, pass --type NAME=skipped."
        )
    grid = pivoted.grid if pivoted else read_grid(source, options, asked.header)
    fixed = {str(name): kind for name, kind in (asked.types or {}).items()}
    found = read_columns(grid, _texts_of(asked.missing), asked.decimal, fixed)
    for position, column in enumerate(found):
        if column.levels is None and not column.reason and column.fixed_type not in LEVELLED:
            _leave_out_sentinels(column, grid, position, _texts_of(asked.not_missing))
        if column.fixed_type and not column.reason:
            _require_fit(column, column.fixed_type)
    if isinstance(source, pd.DataFrame):
        for position, column in enumerate(found):
            dtype = source.dtypes.iloc[pivoted.layout.positions[2] if pivoted else position]
            column.is_closed = isinstance(dtype, pd.CategoricalDtype)
    return ParsedTable(source, options, grid, found, pivoted)


def values_of(columns: Sequence[Column]) -> np.ndarray:
    """Return the columns' values as a matrix (rows, columns), with NaN for a gap."""
    return np.column_stack([column.values for column in columns])


def read_columns(
    grid: Grid, missing: Collection[str], decimal: str | None, types: Mapping[str, str]
) -> list[Column]:
    """Parse each column of the grid. `missing` has the user's marks for a gap."""
    for name, kind in types.items():
        require_known("column", name, grid.names)
        require_known("type", kind, TYPES)
    texts = [_Texts(grid, position, missing) for position in range(len(grid.names))]
    # Typed cells come with a point, whatever the text beside them has.
    marks = Counter(
        cells.clear_mark for cells in texts if cells.clear_mark and grid.dialect.separator
    )
    usual = next(iter(marks)) if len(marks) == 1 else None
    columns = []
    for cells in texts:
        mark = cells.mark(decimal if grid.dialect.separator else None, usual, decimal)
        columns.append(cells.column(mark, types.get(cells.name)))
    return columns


class _Texts:
    """One column's cells. Each distinct text is parsed only once."""

    def __init__(self, grid: Grid, position: int, missing: Collection[str]) -> None:
        self.name = grid.names[position]
        self._grid = grid
        self._position = position
        codes: dict[str, int] = {}
        self._codes = np.array([codes.setdefault(x, len(codes)) for x in grid.cells[:, position]])
        self._texts = list(codes)
        self._counts = np.bincount(self._codes)
        self._missing = [text.removeprefix(f"{self.name}=") for text in missing]
        self._absent = np.array([x in self._missing or x in _NEVER_A_LEVEL for x in self._texts])
        self._gaps = self._absent | [is_gap(x) for x in self._texts]
        self._parsed = {mark: parse(self._texts, mark) for mark in ".,"}
        point, comma = (self._numeric_count(mark) for mark in ".,")
        self._is_numeric = 2 * max(point, comma) > self._counts[~self._gaps].sum()
        self.clear_mark = ".,"[comma > point] if self._is_numeric and point != comma else None

    def mark(self, given: str | None, usual: str | None, last_resort: str | None) -> str:
        """Return the column's decimal mark.

        If every number reads both ways, as 1,234 does, the mark that the other columns use decides.
        """
        if found := given or self.clear_mark or usual:
            return found
        (point, _), (comma, _) = self._parsed.values()
        twofold = [x for x, a, b in zip(self._texts, point, comma, strict=True) if abs(a) > abs(b)]
        if twofold and self._is_numeric and self._grid.dialect.separator != ",":
            if last_resort:
                return last_resort
            raise InputError(
                f"{self._grid.name}: in the column {self.name!r}, the comma of {twofold[0]!r} "
                "could mark thousands or decimals. Pass --decimal . or --decimal ,"
            )
        return "."

    def column(self, mark: str, kind: str | None) -> Column:
        """Read the cells as numbers with the decimal `mark`, or else as levels."""
        numbers, style = self._parsed[mark]
        words = np.isnan(numbers) & ~self._gaps
        if self._reads_as_numbers(mark, words, kind):
            # --missing -999 also means -999.0, which is how a column of fractions writes it.
            marked = [parse([text], mark)[0][0] for text in self._missing]
            gaps = self._gaps | np.isin(numbers, marked)
            values = np.where(gaps, np.nan, numbers)
            column = Column(self.name, values[self._codes], gaps[self._codes], style=style)
            self._note(words, "is no number, so it is left as it is and not modelled")
        else:
            tidied = [tidy(text) for text in self._texts]
            levels = sorted({text for text, no in zip(tidied, self._absent, strict=True) if not no})
            values = pd.Index(levels, dtype=object).get_indexer(tidied).astype(float)
            values[self._absent] = np.nan
            column = Column(self.name, values[self._codes], self._absent[self._codes], levels)
        pairs = zip(values.tolist()[::-1], self._texts[::-1], strict=True)
        column.spellings = {value: text for value, text in pairs if not np.isnan(value)}
        column.fixed_type = kind
        column.reason = _skip_reason(column.seen, column.levels, kind)
        if column.levels is not None and not column.reason:
            self._note(self._gaps & ~self._absent, "is kept as a level; --missing makes it a gap")
            spellings = Counter(level.casefold().rstrip(".") for level in column.levels)
            alike = np.array([spellings[text.casefold().rstrip(".")] > 1 for text in self._texts])
            self._note(alike, "is kept apart from a level that differs only in case or a full stop")
            if self._is_numeric and kind is None:
                self._note(words, "is no number, so the column is read as levels; see --type")
        return column

    def _numeric_count(self, mark: str) -> int:
        return int(self._counts[~np.isnan(self._parsed[mark][0]) & ~self._gaps].sum())

    def _reads_as_numbers(self, mark: str, words: np.ndarray, kind: str | None) -> bool:
        """Return whether the column is one of numbers, though the flagged texts are `words`."""
        count = self._numeric_count(mark)
        strays = self._counts[words]
        if kind in LEVELLED:
            return not words.any()
        if kind not in (None, "skipped"):
            return count > 0
        lengths = {len(x) for x, gap in zip(self._texts, self._gaps, strict=True) if not gap}
        if len(lengths) == 1 and min(lengths) > 2 and any(map(_PADDED_CODE.fullmatch, self._texts)):
            return False  # postal codes and the like
        if (~self._gaps & ~words).sum() > _FEW:
            return count > strays.sum()
        is_stray = count >= _MIN_NUMERIC * (count + strays.sum()) or strays.sum() == 1 < count
        return is_stray and strays.max(initial=0) < max(5, count / 100)

    def _note(self, flagged: np.ndarray, what: str) -> None:
        """Warn of the first cell whose text is `flagged`, and count the others."""
        rows = np.flatnonzero(flagged[self._codes])
        if len(rows):
            text = self._texts[self._codes[rows[0]]]
            where = self._grid.locate(rows[0], self._position)
            more = f" The same holds for {len(rows) - 1:,} more." if len(rows) > 1 else ""
            logger.warning("%s: %r in the column %r %s.%s", where, text[:60], self.name, what, more)


def _texts_of(given: Any) -> set[str]:
    """Return an option's values as text. It may have none, one, or a list of them."""
    if given is None:
        return set()
    return {*map(cell_text, given if is_list_like(given) else [given])}


def _leave_out_sentinels(
    column: Column, grid: Grid, position: int, true_numbers: Collection[str]
) -> None:
    """Keep the column's sentinels from the models, apart from those that the user vouches for."""
    texts = [text.removeprefix(f"{column.name}=") for text in true_numbers]
    vouched = [parse([text], mark)[0][0] for text in texts for mark in ".,"]
    for sentinel in find_sentinels(column.seen):
        if sentinel in vouched:
            continue
        rows = column.leave_out(sentinel)
        text = column.spellings[sentinel]
        named = shlex.quote(f"{column.name}={text}")
        if is_surely_a_gap(sentinel):
            outcome = "is read as a gap."
        else:
            outcome = (
                "looks like a mark for a gap, so it is left as it is and not modelled. If it is a "
                f"gap, pass --missing {named}."
            )
        logger.warning(
            "%s: %s in the column %r (in %s of its cells) %s If it is a true number, pass "
            "--not-missing %s.",
            grid.locate(rows[0], position),
            text,
            column.name,
            f"{len(rows):,}",
            outcome,
            named,
        )


def _require_fit(column: Column, kind: str) -> None:
    """Refuse a type that the user gave, if the column's values rule it out."""
    seen = column.seen
    distinct = len(np.unique(seen))
    flaws = {
        "it holds text": column.levels is not None and kind not in LEVELLED,
        "it has negative values": kind in ("positive", "count") and seen.min() < 0,
        "it has fractions": kind == "count" and not column.is_whole,
        "it has more than two values": kind == "binary" and distinct > 2,
        f"its {distinct:,} levels are past the limit of {MAX_LEVELS}": (
            kind in LEVELLED and distinct > MAX_LEVELS
        ),
    }
    for flaw in filter(flaws.__getitem__, flaws):
        raise InputError(f"The column {column.name!r} cannot be {kind}: {flaw}. Change its --type.")


def _skip_reason(seen: np.ndarray, levels: list[str] | None, fixed_type: str | None) -> str | None:
    """Return why a column is skipped, or None. `seen` has its numbers, or positions in `levels`."""
    distinct = len(np.unique(seen))
    if fixed_type == "skipped":
        return "as asked"
    if distinct < 2:
        return "constant" if distinct else "empty"
    if np.ptp(seen) < _MIN_RANGE:
        return f"varies by less than {_MIN_RANGE}"
    if fixed_type:
        return None
    if levels is None:
        return "identifier" if distinct == len(seen) and _are_serial(seen) else None
    if np.mean([bool(_DATE.fullmatch(level)) for level in levels]) >= 0.8:
        return "dates"
    if 2 * distinct > len(seen) and np.mean([len(level.split()) for level in levels]) >= 4:
        return "free text"
    if distinct > max(2, 0.9 * len(seen)):
        return "identifier"
    if distinct > MAX_LEVELS:
        return f"{distinct:,} levels, past the limit of {MAX_LEVELS}"
    return None


def _are_serial(numbers: np.ndarray) -> bool:
    """Return whether distinct numbers look like identifiers.

    They do if they are whole, and nearly fill their range, rise from row to row, or are long and of
    one length.
    """
    if (numbers % 1).any() or numbers.min() < 0 or len(numbers) < 5:
        return False
    spread = (np.ptp(numbers) + 1) / len(numbers)
    if len(numbers) < 20:
        return spread == 1
    lengths = np.floor(np.log10(numbers + 0.5))
    is_long = 6 <= lengths.min() < 24 and np.mean(lengths == lengths.max()) > 0.85
    return bool(spread < 3 or (spread < 50 and (np.diff(numbers) > 0).all()) or is_long)
