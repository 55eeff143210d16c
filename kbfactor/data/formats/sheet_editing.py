"""Setting a few cells or rows of an xlsx workbook, and keeping every other byte of its parts.

A workbook that openpyxl loads and saves loses its formulas' results, its macros and its shapes. So
the new cells are spliced into the XML of their sheet.
"""

import logging
import re
import warnings
from collections.abc import Mapping
from io import BytesIO
from typing import Any
from xml.sax.saxutils import escape
from zipfile import ZipFile

from openpyxl.cell import Cell
from openpyxl.packaging.relationship import get_dependents, get_rels_path
from openpyxl.reader.excel import ExcelReader
from openpyxl.utils import coordinate_to_tuple

from kbfactor.core.errors import InputError
from kbfactor.data.formats import workbook
from kbfactor.data.formats.editing import Cells, Copy, RowEdits

logger = logging.getLogger(__name__)

_PREFIX = r"((?:\w+:)?)"  # of the XML namespace, which some programs write
_ROW, _CELL, _SHEET_DATA = (
    re.compile(rf"<{_PREFIX}{tag}\b([^>]*?)(?:/>|>(.*?)</\1{tag}>)", re.DOTALL)
    for tag in ("row", "c", "sheetData")
)
_FORMULA = re.compile(rf"<{_PREFIX}f[\s/>]")
_WHOLE_FORMULA = re.compile(rf"<{_PREFIX}f\b([^>]*?)(?:/>|>.*?</\1f>)", re.DOTALL)
_REFERENCE = re.compile(r"""\sr\s*=\s*["']\w+["']""")
# What refers to a cell by its address, and would point at the wrong one if rows moved up.
_ADDRESSING = re.compile(
    rf"<{_PREFIX}(f|mergeCell|hyperlink|tablePart|autoFilter|conditionalFormatting|dataValidation"
    r"|drawing|legacyDrawing|definedName|pivotCache)[\s/>]"
)


def edited_workbook(content: bytes, title: str, edits: RowEdits) -> bytes:
    """Return a copy of the workbook with the edits made in one sheet.

    The rows below a deleted one move up, unless anything in the workbook refers to cells by their
    addresses: then it is left empty. A `Copy` has the type and the style of its cell.
    """
    reader = ExcelReader(BytesIO(content), read_only=True, data_only=True)
    with warnings.catch_warnings(action="ignore"):  # they are about what openpyxl would not save
        reader.read()
    sheets = {sheet.name: link.target for sheet, link in reader.parser.find_sheets()}
    sheet = sheets[title]
    archive = reader.archive
    book = reader.parser.workbook_part_name
    texts = {name: archive.read(name).decode(errors="replace") for name in (book, *sheets.values())}
    has_formulas = any(map(_FORMULA.search, texts.values()))
    is_addressed = has_formulas or any(_ADDRESSING.search(texts[name]) for name in (book, sheet))
    xml = _edited_sheet(texts[sheet], edits, moves_up=not is_addressed)
    changed = {sheet: xml}
    if edits.added:
        changed |= _with_longer_tables(archive, sheet, xml, len(edits.added))
    if edits.deleted and is_addressed:
        logger.warning("The workbook refers to cells by address, so removed rows are left empty.")
    if edits.deleted and has_formulas:
        changed |= _without_calculation_chain(archive)
    if (edits.changed or edits.added or edits.deleted) and has_formulas:
        changed[book] = _with_recalculation(texts[book])
        logger.warning(
            "The workbook's formulas keep the results that they had before the cells were set, "
            "until a spreadsheet calculates them again."
        )
    with ZipFile(copy := BytesIO(), "w") as written:
        for part in archive.infolist():
            if changed.get(part.filename) != "":
                written.writestr(part, changed.get(part.filename) or archive.read(part))
    return copy.getvalue()


def _edited_sheet(xml: str, edits: RowEdits, *, moves_up: bool) -> str:
    data = _SHEET_DATA.search(xml)
    assert data  # the table was read from it
    prefix = data[1]
    old = {}
    number = 0
    for row in _ROW.finditer(data[3]):
        number = int(_attribute(row[2], "r") or number + 1)
        old[number] = row
    workbook.require_sheet_size(number + len(edits.added), 1)
    new = edits.changed | dict(enumerate(edits.added, number + 1))
    rows = {n: row[0] for n, row in old.items()}
    rows.update((n, _row(prefix, n, values, old)) for n, values in new.items())
    for number in edits.deleted:
        if any("ref=" in formula[2] for formula in _WHOLE_FORMULA.finditer(rows[number])):
            raise InputError(
                f"Row {number} of the sheet must go, but holds a formula that other cells share. "
                "Delete that row in a spreadsheet."
            )
        rows[number] = f'<{prefix}row r="{number}"/>'
    texts = []
    gone = 0
    for number in sorted(rows):
        if moves_up and number in edits.deleted:
            gone += 1
        else:
            texts.append(_moved(rows[number], number - gone) if gone else rows[number])
    before = xml[: data.start(3)]
    if edits.added or gone:  # the sheet's stated size is optional, and would hide the new rows
        before = re.sub(rf"<{prefix}dimension\b[^>]*/>", "", before)
    return before + "".join(texts) + xml[data.end(3) :]


def _moved(row: str, number: int) -> str:
    """Return a row's XML with another number, in its own tag and in those of its cells."""
    return re.sub(rf"""(<{_PREFIX}(?:row|c)\b[^>]*?\sr=["'][A-Z]*)\d+""", rf"\g<1>{number}", row)


def _cells(row: re.Match[str] | None) -> dict[int, re.Match[str]]:
    """Return a row's cells by their columns, counted from 1."""
    cells = {}
    column = 0
    for cell in _CELL.finditer(row[0]) if row else ():
        reference = _attribute(cell[2], "r")
        column = coordinate_to_tuple(reference)[1] if reference else column + 1
        cells[column] = cell
    return cells


def _row(prefix: str, number: int, values: Cells, rows: Mapping[int, re.Match[str]]) -> str:
    """Return a row's XML: the cells that it has among the `rows`, with these values set."""
    old = _cells(rows.get(number))
    cells = {column: cell[0] for column, cell in old.items()}
    for position, value in values.items():
        column = position + 1
        if _FORMULA.search(cells.get(column, "")):
            raise InputError(
                f"The cell in row {number}, column {column} of the sheet is a formula, and a new "
                "value would replace it. Open and save the workbook, or write a .csv."
            )
        cell = Cell(None, number, column)
        if not isinstance(value, Copy):
            style = _attribute(old[column][2], "s") if column in old else None
            cells[column] = _cell(prefix, cell, value, style)
            continue
        source = _cells(rows[value.row]).get(value.column + 1)
        kind = _REFERENCE.sub("", source[2]) if source else ""
        result = _WHOLE_FORMULA.sub("", source[3] or "") if source else ""
        cells[column] = f'<{prefix}c r="{cell.coordinate}"{kind}>{result}</{prefix}c>'
    attributes = rows[number][2] if number in rows else f' r="{number}"'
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


def _with_longer_tables(archive: ZipFile, sheet: str, xml: str, count: int) -> dict[str, str]:
    """Return the parts of the sheet's tables that ended right above its `count` new rows."""
    if "tablePart" not in xml:
        return {}
    last = int(re.findall(r"""row\b[^<>]*\sr=["'](\d+)""", xml)[-1])
    end = re.compile(rf"""(\sref=["'][A-Z]+\d+:[A-Z]+){last - count}\b""")
    links = get_dependents(archive, get_rels_path(sheet))
    tables = {x.target: archive.read(x.target).decode() for x in links if x.Type.endswith("/table")}
    return {
        name: end.sub(rf"\g<1>{last}", table)
        for name, table in tables.items()
        if "totalsRowCount" not in table
    }


def _without_calculation_chain(archive: ZipFile) -> dict[str, str]:
    """Return the parts that change when the list of formulas goes, which is then empty itself.

    Excel builds that list again if it is absent, but reports damage if it names a deleted cell.
    """
    changed = {}
    for name in archive.namelist():
        if name.endswith("calcChain.xml"):
            changed[name] = ""
        elif name.endswith(("[Content_Types].xml", "workbook.xml.rels")):
            changed[name] = re.sub("<[^<>]*calcChain[^<>]*/>", "", archive.read(name).decode())
    return changed
