"""Setting a few cells of an xlsx workbook, and keeping every other byte of its parts.

A workbook that openpyxl loads and saves loses its formulas' results, its macros and its shapes. So
the new cells are spliced into the XML of their sheet.
"""

import logging
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from io import BytesIO
from typing import Any
from xml.sax.saxutils import escape
from zipfile import ZipFile

from openpyxl.cell import Cell
from openpyxl.reader.excel import ExcelReader
from openpyxl.utils import coordinate_to_tuple

from kbfactor.core.errors import InputError
from kbfactor.data.formats import workbook

logger = logging.getLogger(__name__)

_PREFIX = r"((?:\w+:)?)"  # of the XML namespace, which some programs write
_ROW, _CELL, _SHEET_DATA = (
    re.compile(rf"<{_PREFIX}{tag}\b([^>]*?)(?:/>|>(.*?)</\1{tag}>)", re.DOTALL)
    for tag in ("row", "c", "sheetData")
)
_FORMULA = re.compile(rf"<{_PREFIX}f[\s/>]")


def edited_workbook(
    content: bytes,
    choose_sheet: Callable[[Any], str],
    edits: Mapping[int, Mapping[int, Any]],
    added: Sequence[Sequence[Any]],
) -> bytes:
    """Return a copy of the workbook with some cells of one sheet set, and rows added at its end.

    `choose_sheet` gives that sheet's title from openpyxl's workbook. `edits` has the new values by
    row and then by column, both counted from 1.
    """
    reader = ExcelReader(BytesIO(content), read_only=True, data_only=True)
    with warnings.catch_warnings(action="ignore"):  # they are about what openpyxl would not save
        reader.read()
    sheets = {sheet.name: link.target for sheet, link in reader.parser.find_sheets()}
    sheet = sheets[choose_sheet(reader.wb)]
    archive = reader.archive
    changed = {sheet: _edited_sheet(archive.read(sheet).decode(), edits, added)}
    texts = (archive.read(name).decode(errors="replace") for name in sheets.values())
    if (edits or added) and any(map(_FORMULA.search, texts)):
        book = reader.parser.workbook_part_name
        changed[book] = _with_recalculation(archive.read(book).decode())
        logger.warning(
            "The workbook's formulas keep the results that they had before the gaps were filled, "
            "until a spreadsheet calculates them again."
        )
    with ZipFile(copy := BytesIO(), "w") as written:
        for part in archive.infolist():
            body = changed.get(part.filename) or archive.read(part)
            written.writestr(part, body)
    return copy.getvalue()


def _edited_sheet(
    xml: str, edits: Mapping[int, Mapping[int, Any]], added: Sequence[Sequence[Any]]
) -> str:
    data = _SHEET_DATA.search(xml)
    assert data  # the table was read from it
    prefix = data[1]
    rows = {}
    number = 0
    for row in _ROW.finditer(data[3]):
        number = int(_attribute(row[2], "r") or number + 1)
        rows[number] = _row(prefix, number, edits[number], row) if number in edits else row[0]
    for absent in edits.keys() - rows.keys():
        rows[absent] = _row(prefix, absent, edits[absent])
    workbook.require_sheet_size(number + len(added), 1)
    for new, values in enumerate(added, number + 1):
        rows[new] = _row(prefix, new, dict(enumerate(values, 1)))
    before = xml[: data.start(3)]
    if added:  # the sheet's stated size is optional, and would hide the new rows
        before = re.sub(rf"<{prefix}dimension\b[^>]*/>", "", before)
    return before + "".join(rows[key] for key in sorted(rows)) + xml[data.end(3) :]


def _row(
    prefix: str, number: int, values: Mapping[int, Any], old: re.Match[str] | None = None
) -> str:
    """Return a row's XML: the cells of the `old` row, with these values in their columns."""
    cells = {}
    styles = {}
    column = 0
    for cell in _CELL.finditer(old[0]) if old else ():
        reference = _attribute(cell[2], "r")
        column = coordinate_to_tuple(reference)[1] if reference else column + 1
        if column in values and _FORMULA.search(cell[0]):
            raise InputError(
                f"The gap in row {number}, column {column} of the sheet is a formula, and a fill "
                "would replace it. Open and save the workbook, or write a .csv."
            )
        cells[column] = cell[0]
        styles[column] = _attribute(cell[2], "s")
    for column, value in values.items():
        cells[column] = _cell(prefix, Cell(None, number, column), value, styles.get(column))
    attributes = old[2] if old else f' r="{number}"'
    inner = "".join(cells[key] for key in sorted(cells))
    return f"<{prefix}row{attributes}>{inner}</{prefix}row>"


def _cell(prefix: str, cell: Cell, value: Any, style: str | None) -> str:
    """Return the XML of a cell that holds a number, text or nothing."""
    workbook.put(cell, value)
    start = f'<{prefix}c r="{cell.coordinate}" s="{style or 0}"'
    if cell.value is None:
        return f"{start}/>"
    if cell.data_type == "n":
        return f"{start}><{prefix}v>{cell.value}</{prefix}v></{prefix}c>"
    text = f'<{prefix}t xml:space="preserve">{escape(cell.value)}</{prefix}t>'
    return f'{start} t="inlineStr"><{prefix}is>{text}</{prefix}is></{prefix}c>'


def _attribute(attributes: str, name: str) -> str | None:
    found = re.search(rf"""\s{name}\s*=\s*["'](\w+)""", attributes)
    return found[1] if found else None


def _with_recalculation(xml: str) -> str:
    """Return the workbook's main part, set to calculate every formula when it is next opened."""
    xml = re.sub(r"""\sfullCalcOnLoad=["']\w+["']""", "", xml)
    return re.sub(rf"<{_PREFIX}calcPr\b", r'\g<0> fullCalcOnLoad="1"', xml)
