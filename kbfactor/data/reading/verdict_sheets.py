"""Reading the verdicts in a reviewed sheet, of facts or of pairs of entities.

No filled verdict cell is passed over: it is read, or its row is reported.
"""

import codecs
import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from kbfactor.core.errors import InputError
from kbfactor.data.formats.files import (
    TEXT_ENDINGS,
    ending_of,
    file_of,
    first_bytes,
    is_pipe,
    name_parts,
)
from kbfactor.data.formats.table import FilePart, Table, TableSource, open_edges
from kbfactor.data.formats.workbook import open_workbook
from kbfactor.data.options import ReadOptions
from kbfactor.data.reading.column_names import COLUMNS, as_word
from kbfactor.data.reading.edge_layout import find_layout
from kbfactor.data.reading.header import Layout, find_header
from kbfactor.data.reading.rows import BadRows
from kbfactor.data.reading.verdicts import (
    REPLACE,
    VERDICT,
    as_verdict,
    row_verdict,
    verdict_columns,
)
from kbfactor.data.verdicts import PAIR

logger = logging.getLogger(__name__)

KEEP = "keep"
REPLACEMENT = ["new_head", "new_tail"]
_SHEET_ENDINGS = (*TEXT_ENDINGS, ".xlsx", ".parquet", ".jsonl")
_FOR_LABELS = re.compile("(head|relation|tail|first|second|newhead|newtail|keep)(name)?")
_FOR_THE_EYE = ("", "evidence", "mirror", "newmirror", "score", "probability", "share", "doubt")


class Cell(NamedTuple):
    text: str
    is_text: bool  # its own type is text, so no spreadsheet has changed it


class VerdictRow(NamedTuple):
    """A row whose verdict is filled in."""

    labels: list[Cell]  # three for a fact, and two for a pair
    verdict: str  # a key of `MEANINGS`
    where: str
    others: dict[str, Cell]  # those of `KEEP` and `REPLACEMENT` that are filled in
    was_stated: bool | None  # if the sheet's columns tell whether it lists doubts or leads
    is_guarded: bool


@dataclass
class _Worksheet:
    """What the text of a workbook's cells does not tell. Rows count from 1, and columns from 0."""

    has_verdicts: bool = False
    texts: set[tuple[int, int]] = field(default_factory=set)
    unreadable: dict[tuple[int, int], str] = field(default_factory=dict)


def is_sheet(source: Any, options: ReadOptions) -> bool:
    """Return whether some DATA is a table with a column of verdicts."""
    if isinstance(source, str | Path):
        path = Path(source).expanduser()
        if not path.is_file() or is_pipe(path) or name_parts(path)[1] not in _SHEET_ENDINGS:
            return False
    elif not isinstance(source, pd.DataFrame):
        return False
    return _header(_opened(source, options)) is not None


def has_verdicts(source: Any, options: ReadOptions) -> bool:
    """Return whether a table is a sheet in which some verdict is filled in, rightly or not."""
    skipped = BadRows(skip=True)
    return is_sheet(source, options) and bool(
        read_marked(source, options, skipped) or skipped.count
    )


def read_marked(source: TableSource, options: ReadOptions, bad_row: BadRows) -> list[VerdictRow]:
    """Return the rows that have a verdict, from every worksheet unless the options name one."""
    path = file_of(source)
    if not path or ending_of(path) != ".xlsx":
        return [*_Sheet(source, _opened(source, options), options).rows(bad_row)]
    worksheets = _worksheets(path)
    titles = [title for title, worksheet in worksheets.items() if worksheet.has_verdicts]
    chosen = titles if titles and options.sheet is None else [options.sheet]
    rows: list[VerdictRow] = []
    for title in chosen:
        part = FilePart(path, title) if len(chosen) > 1 else path
        table = open_edges(part, replace(options, sheet=title))
        rows += _Sheet(source, table, options, worksheets[table.dialect.sheet]).rows(bad_row)
    return rows


def _opened(source: TableSource, options: ReadOptions) -> Table:
    """Open a sheet. One that is marked as UTF-8 is that, even if the graph has another encoding."""
    path = file_of(source)
    if path and options.encoding and first_bytes(path).startswith(codecs.BOM_UTF8):
        options = replace(options, encoding=None)
    return open_edges(source, options)


class _Sheet:
    def __init__(
        self,
        source: TableSource,
        table: Table,
        options: ReadOptions,
        worksheet: _Worksheet | None = None,
    ) -> None:
        if (header := _header(table)) is None:
            raise InputError(
                f"{table.name} has no column {VERDICT!r}. Review a sheet that --out wrote, or add "
                "that column with yes or no in it."
            )
        self._source = source
        self._table = table
        self._worksheet = worksheet
        self._layout = header
        self._words = words = header.words
        self._verdicts = verdict_columns(header.header)
        self._forms = [[*map(words.index, form)] for form in (COLUMNS, PAIR) if {*form} <= {*words}]
        if options.columns is not None or not self._forms:
            self._forms = [find_layout(table, options.columns, allows_pairs=False).positions]
        names = [name for name in (KEEP, *REPLACEMENT) if as_word(name) in words]
        self._others = {name: words.index(as_word(name)) for name in names}
        self._was_stated = True if "doubt" in words else False if "probability" in words else None
        path = file_of(source)
        # A frame holds plain labels, unless it was read from a sheet, which has its reasons so.
        self._is_guarded = bool(path) or ("evidence" in words and "reason" not in words)
        self._is_typed = path is not None and ending_of(path) in (".parquet", ".jsonl", ".json")

    def rows(self, bad_row: BadRows) -> Iterator[VerdictRow]:
        table = self._table
        unreadable = self._worksheet.unreadable if self._worksheet else {}
        refused = {row: x for (row, column), x in unreadable.items() if column in self._verdicts}
        for number, problem in refused.items():
            bad_row(f"{table.place(number)}: the verdict is {problem}")
        above = table.opening[: max(self._layout.start - 1, 0)]  # sorting may move the header down
        rows = [row for row in above if any(map(as_verdict, self._verdict_cells(row[1])))]
        strays = []
        for number, cells in chain(rows, table.rows(self._layout.start)):
            if number in refused or cells == self._layout.header:
                continue
            try:
                if verdict := row_verdict(self._verdict_cells(cells)):
                    yield self._row(number, cells, verdict)
                elif stray := self._stray(cells):
                    strays.append(f"{table.place(number)}: {stray}")
            except ValueError as problem:
                bad_row(f"{table.place(number)}: {problem}")
        if strays:
            logger.warning(
                "%s rows have no verdict, but something like one elsewhere. The first is %s.",
                f"{len(strays):,}",
                strays[0],
            )

    def _verdict_cells(self, cells: list[str]) -> list[str]:
        return [cells[column] for column in self._verdicts if column < len(cells)]

    def _row(self, number: int, cells: list[str], verdict: str) -> VerdictRow:
        padded = cells + [""] * len(self._words)

        def cell(column: int) -> Cell:
            return Cell(padded[column], self._is_text(number, column))

        forms = [form for form in self._forms if all(padded[column] for column in form)]
        if not forms:
            raise ValueError(
                f"a verdict needs a fact or a pair, but the row holds {str(cells)[:120]}"
            )
        others = {name: cell(column) for name, column in self._others.items() if padded[column]}
        if verdict == REPLACE and not (len(forms[0]) == 3 and others.keys() & REPLACEMENT):
            raise ValueError(f"the verdict {REPLACE} needs a fact with a new_head or a new_tail")
        labels = [*map(cell, forms[0])]
        where = self._table.place(number)
        return VerdictRow(labels, verdict, where, others, self._was_stated, self._is_guarded)

    def _is_text(self, number: int, column: int) -> bool:
        if isinstance(self._source, pd.DataFrame):
            return isinstance(self._source.iat[number, column], str)
        return (number, column) in self._worksheet.texts if self._worksheet else self._is_typed

    def _stray(self, cells: list[str]) -> str | None:
        """Describe a verdict in a column of the user's own, and refuse one in any other column."""
        for column, text in enumerate(cells):
            word = self._words[column] if column < len(self._words) else ""
            is_label = _FOR_LABELS.fullmatch(word) or any(column in form for form in self._forms)
            is_figure = bool(word) and text[:1].isdigit()
            if is_label or is_figure or not as_verdict(text):
                continue
            title = self._layout.title(column)
            if word in _FOR_THE_EYE:
                raise ValueError(f"{text!r} stands in {title!r}, and not in the column {VERDICT}")
            return f"{text!r} in the column {title!r}"
        return None


def _header(table: Table) -> Layout | None:
    return find_header(table, lambda row: _is_header(row.header))


def _is_header(cells: Sequence[str]) -> bool:
    """Return whether cells name a verdict beside a fact or a pair. A relation may be `verdict`."""
    return bool(verdict_columns(cells)) and (len(cells) > 3 or {*PAIR} < {*map(as_word, cells)})


def _worksheets(path: Path) -> dict[str, _Worksheet]:
    """Return the types of a workbook's cells, by the title of each worksheet."""
    with open_workbook(path) as results, open_workbook(path, with_formulas=True) as formulas:
        return {
            sheet.title: _worksheet(sheet, formulas[sheet.title]) for sheet in results.worksheets
        }


def _worksheet(results: Any, formulas: Any) -> _Worksheet:
    found = _Worksheet()
    for number, rows in enumerate(zip(results.iter_rows(), formulas.iter_rows(), strict=True), 1):
        filled = [str(cell.value) for cell in rows[0] if cell.value is not None]
        found.has_verdicts |= _is_header(filled)
        for column, (result, formula) in enumerate(zip(*rows, strict=True)):
            if result.data_type == "e":
                found.unreadable[number, column] = f"the error {result.value}"
            elif formula.data_type == "f" and result.data_type == "n" and not result.value:
                # A program that cannot compute a formula stores no result, or else 0.
                problem = "a formula with no stored result, or with 0, in place of yes or no"
                found.unreadable[number, column] = problem
            elif isinstance(result.value, str):
                found.texts.add((number, column))
    return found
