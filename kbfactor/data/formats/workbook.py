"""Writing xlsx workbooks so that each cell keeps its value, or the user is told what is lost."""

import datetime
import logging
import math
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from io import BytesIO
from numbers import Integral, Real
from pathlib import Path
from typing import IO, Any
from zipfile import ZipFile

import numpy as np

from kbfactor.core.errors import InputError

logger = logging.getLogger(__name__)

MAX_ROWS = 1_048_576
MAX_COLUMNS = 16_384
MAX_CHARACTERS = 32_767  # Excel's own limits
_MAX_DIGITS = 15  # that a spreadsheet keeps of a number
# XML cannot hold most control characters, so xlsx spells them as _x0001_. Text that already looks
# like such a spelling has its first underscore spelled.
_UNWRITABLE = re.compile("[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
_SPELLED = re.compile("_x(00[01][0-9A-F]|005F|FFF[EF])_")
# What openpyxl leaves out of a workbook without a warning, by how the file in the archive is named.
_DROPPED_PARTS = {
    "xl/vbaProject": "macros",
    "xl/ctrlProps/": "form controls",
    "xl/embeddings/": "embedded documents",
    "xl/diagrams/": "SmartArt",
    "xl/threadedComments/": "threaded comments",
    "xl/connections": "data connections",
    "xl/richData/": "pictures inside cells",
}


def unspelled(text: str) -> str:
    """Turn xlsx's spellings of control characters, such as _x000D_, back into the characters."""
    return _SPELLED.sub(lambda match: chr(int(match[1], 16)), text)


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
    verdict: str = "",
) -> None:
    """Write rows, of which the first is the header, as a workbook of one sheet.

    `widths` sets the widths of the columns. The column named `verdict` gets a drop-down list of
    yes, no and unsure.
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
            if verdict:
                cell.alignment = Alignment(vertical="top", wrap_text="\n" in str(value))
    sheet.freeze_panes = "A2"
    for cell, width in zip(sheet[1], widths, strict=False):
        cell.font = Font(bold=True)
        letter = cell.column_letter
        sheet.column_dimensions[letter].width = width
        if cell.value == verdict:
            cells = f"{letter}2:{letter}{max(2, sheet.max_row)}"
            sheet.add_data_validation(DataValidation("list", '"yes,no,unsure"', sqref=cells))
    book.save(path)


def open_for_editing(content: bytes, name: str) -> Any:
    """Load a workbook so that saving it keeps its cells, and warn of what the copy will lack."""
    import openpyxl

    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
        book = openpyxl.load_workbook(BytesIO(content), rich_text=True)
        has_formulas = False
        for title, cell in _stored_cells(content):
            has_formulas |= cell.data_type == "f"
            if cell.data_type == "n" and Decimal(f"{cell.value:.16g}") != Decimal(str(cell.value)):
                _put_number(book[title][cell.coordinate], cell.value)
    for message in dict.fromkeys(str(x.message) for x in caught if x.category is UserWarning):
        if "default" not in message:  # a missing style is supplied, and nothing is lost
            logger.warning("%s cannot be copied in full: %s", name, message)
    if lost := _dropped_parts(content):
        logger.warning("The copy of %s will lack its %s.", name, ", ".join(lost))
    if has_formulas:
        logger.warning(
            "The copy of %s will keep its formulas, but not their stored results. Open and save "
            "it in a spreadsheet before another program reads it.",
            name,
        )
    return book


def _stored_cells(content: bytes) -> Iterator[tuple[str, Any]]:
    """Yield each cell that has a value, with its sheet's title.

    The workbook is read again, since walking an editable sheet creates all its empty cells.
    """
    import openpyxl

    for sheet in openpyxl.load_workbook(BytesIO(content), read_only=True).worksheets:
        sheet.reset_dimensions()
        for row in sheet.iter_rows():
            yield from ((sheet.title, cell) for cell in row if cell.value is not None)


def _dropped_parts(content: bytes) -> list[str]:
    with ZipFile(BytesIO(content)) as archive:
        parts = "\n".join(archive.namelist())
        drawings = map(archive.read, re.findall(r"(?m)^xl/drawings/\w+\.xml$", parts))
        has_shapes = any(re.search(rb"<(\w+:)?(sp|cxnSp)[ >]", drawing) for drawing in drawings)
    lost = [what for start, what in _DROPPED_PARTS.items() if start in parts]
    if has_shapes:
        lost.append("shapes and text boxes")
    return lost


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
