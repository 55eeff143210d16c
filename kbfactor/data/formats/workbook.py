"""Reading a workbook's cells as it shows them, and writing cells that keep their value."""

import datetime
import logging
import math
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from decimal import Decimal
from itertools import islice
from numbers import Integral, Real
from pathlib import Path
from typing import IO, Any
from zipfile import ZipFile

import numpy as np

from kbfactor.core.errors import InputError, require_known
from kbfactor.core.text import cell_text
from kbfactor.data.formats.delimited import OPENING_LINES, Dialect, Row
from kbfactor.data.formats.files import open_binary, require_within_limits

logger = logging.getLogger(__name__)

MAX_ROWS = 1_048_576
MAX_COLUMNS = 16_384
MAX_CHARACTERS = 32_767  # Excel's own limits
_MAX_DIGITS = 15  # that a spreadsheet keeps of a number
# XML cannot hold most control characters, so xlsx spells them as _x0001_. Text that already looks
# like such a spelling has its first underscore spelled.
_UNWRITABLE = re.compile("[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
_SPELLED = re.compile("_x(00[01][0-9A-F]|005F|FFF[EF])_")


@contextmanager
def open_workbook(path: Path, with_formulas: bool = False) -> Iterator[Any]:
    """Yield a workbook to read, whose formulas stand for their stored results unless asked for."""
    import openpyxl

    with open_binary(path, "xlsx") as file:
        require_within_limits(path, sum(part.file_size for part in ZipFile(file).infolist()))
        with warnings.catch_warnings(action="ignore"):  # they are about styles
            book = openpyxl.load_workbook(file, read_only=True, data_only=not with_formulas)
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # some programs state them wrongly
        yield book


def sheet_titles(path: Path) -> tuple[list[str], list[str]]:
    """Return the titles of a workbook's visible sheets and of its hidden ones, if not empty."""
    with open_workbook(path) as book:
        filled = [sheet for sheet in book.worksheets if _width(sheet)] or book.worksheets[:1]
        visible = [sheet.title for sheet in filled if sheet.sheet_state == "visible"]
        return visible, [sheet.title for sheet in filled if sheet.title not in visible]


def sheet_rows(path: Path, wanted: str | None, found: Dialect, least_cells: int) -> Iterator[Row]:
    """Yield the rows of the `wanted` sheet, or of the first visible one that is wide enough."""
    with open_workbook(path) as book:
        sheets = {sheet.title: sheet for sheet in book.worksheets}
        if wanted is None:
            widths = {title: _width(sheet) for title, sheet in sheets.items()}
            wanted, *others = sorted(
                [title for title, width in widths.items() if width] or list(sheets)[:1],
                key=lambda x: (widths[x] < least_cells, sheets[x].sheet_state != "visible"),
            )
            if others:
                logger.warning(
                    "%s: read the sheet %r and not %s; --sheet picks another.", path, wanted, others
                )
        require_known("sheet", wanted, sheets)
        found.sheet = wanted
        for number, row in enumerate(sheets[wanted].iter_rows(), 1):
            yield number, [_shown(cell) for cell in row]


def _width(sheet: Any) -> int:
    """Return the most filled cells in one of the first rows, which is few on a cover sheet."""
    rows = islice(sheet.iter_rows(values_only=True), OPENING_LINES)
    return max((sum(cell is not None for cell in row) for row in rows), default=0)


def _shown(cell: Any) -> str:
    """Return the text that a sheet's cell shows.

    An error such as #N/A is no label, and a number keeps the zeros that its format adds.
    """
    if cell.data_type == "e":
        return ""
    text = _SPELLED.sub(lambda match: chr(int(match[1], 16)), cell_text(cell.value))
    if cell.data_type == "n" and text and re.fullmatch("00+", cell.number_format):
        return text.zfill(len(cell.number_format))
    return text


def require_sheet_size(row_count: int, column_count: int) -> None:
    """Refuse a table that is too large for a sheet."""
    if row_count > MAX_ROWS or column_count > MAX_COLUMNS:
        raise InputError(
            f"A sheet holds at most {MAX_ROWS:,} rows and {MAX_COLUMNS:,} columns, and this table "
            f"has {row_count:,} rows and {column_count:,} columns. Write a .csv file instead."
        )


def put(cell: Any, value: Any) -> None:
    """Set a cell. A value that a spreadsheet would change, or has no type for, becomes text."""
    if value is None or (isinstance(value, Real) and value != value):
        return
    if isinstance(value, bool | np.bool_):
        cell.value = bool(value)
    elif isinstance(value, Real | Decimal) and _is_sheet_number(value):
        _put_number(cell, value)
    elif isinstance(value, datetime.date | datetime.time):
        cell.value = value if _is_sheet_time(value) else value.isoformat()
    elif isinstance(value, datetime.timedelta):
        cell.value = value
    elif text := str(value):
        _put_text(cell, text)


def write_workbook(
    path: Path | IO[bytes],
    rows: Iterable[Sequence[Any]],
    widths: Sequence[int] = (),
    choices: Mapping[str, Sequence[str]] | None = None,
) -> None:
    """Write rows, of which the first is the header, as a workbook of one sheet.

    `widths` sets the widths of the columns. A column that `choices` names gets a drop-down list.
    """
    from openpyxl import Workbook
    from openpyxl.styles import Alignment, Font
    from openpyxl.worksheet.datavalidation import DataValidation

    rows = list(rows)
    require_sheet_size(len(rows), max(map(len, rows), default=0))
    book = Workbook()
    sheet = book.active
    for number, row in enumerate(rows, 1):
        for column, value in enumerate(row, 1):
            put(cell := sheet.cell(number, column), value)
            if choices:
                cell.alignment = Alignment(vertical="top", wrap_text="\n" in str(value))
    sheet.freeze_panes = "A2"
    for cell, width in zip(sheet[1], widths, strict=False):
        cell.font = Font(bold=True)
        letter = cell.column_letter
        sheet.column_dimensions[letter].width = width
        if choices and cell.value in choices:
            cells = f"{letter}2:{letter}{max(2, sheet.max_row)}"
            listed = ",".join(choices[cell.value])
            sheet.add_data_validation(DataValidation("list", f'"{listed}"', sqref=cells))
    book.save(path)


def _is_sheet_number(value: Any) -> bool:
    if isinstance(value, Integral):
        return abs(int(value)) < 10**_MAX_DIGITS
    if isinstance(value, Decimal) and len(value.as_tuple().digits) > _MAX_DIGITS:
        return False
    return math.isfinite(value)


def _is_sheet_time(value: Any) -> bool:
    """Return whether a sheet can hold this date or time unchanged.

    A sheet's times have no zone, start in 1900, and are kept to the millisecond.
    """
    is_finer = getattr(value, "microsecond", 0) % 1000 or getattr(value, "nanosecond", 0)
    return not (getattr(value, "tzinfo", None) or is_finer or getattr(value, "year", 1900) < 1900)


def _put_number(cell: Any, value: Any) -> None:
    # openpyxl rounds a number to 16 digits, but writes text as it is, whatever the cell's type.
    cell.value = str(value if isinstance(value, Integral) else float(value))
    cell.data_type = "n"


def _put_text(cell: Any, text: str) -> None:
    spelled = _UNWRITABLE.sub(lambda match: f"_x{ord(match[0]):04X}_", text)
    if (length := len(spelled.encode("utf-16-le")) // 2) > MAX_CHARACTERS:  # as Excel counts
        raise InputError(
            f"The cell {cell.coordinate} would hold {length:,} characters, beginning "
            f"{text[:30]!r}, and a sheet's cell holds at most {MAX_CHARACTERS:,}. Write a .csv "
            "file instead."
        )
    cell.value = spelled
    cell.data_type = "s"  # or openpyxl takes =1+1 for a formula, and #N/A for an error
