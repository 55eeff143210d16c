"""Writing xlsx in which text stays text."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import IO, Any

# XML cannot hold most control characters. The format spells them out, and so its own spelling too.
_UNWRITABLE = re.compile("[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
_SPELLED = re.compile("_x(00[01][0-9A-F]|005F|FFF[EF])_")


def unspelled(text: str) -> str:
    return _SPELLED.sub(lambda match: chr(int(match[1], 16)), text)


def put(cell: Any, value: Any) -> None:
    """openpyxl would take text that begins with = for a formula, and #N/A for an error."""
    if not isinstance(value, str):
        cell.value = value
    elif value:
        cell.value = _UNWRITABLE.sub(lambda match: f"_x{ord(match[0]):04X}_", value)
        cell.data_type = "s"


def write_workbook(
    path: Path | IO[bytes],
    rows: Iterable[Sequence[Any]],
    widths: Sequence[int] = (),
    verdict: str = "",
) -> None:
    """The first row is the header. The column that `verdict` names offers yes, no and unsure."""
    from openpyxl import Workbook
    from openpyxl.styles import Font
    from openpyxl.worksheet.datavalidation import DataValidation

    book = Workbook()
    sheet = book.active
    for number, row in enumerate(rows, 1):
        for column, value in enumerate(row, 1):
            put(sheet.cell(number, column), value)
    sheet.freeze_panes = "A2"
    for cell, width in zip(sheet[1], widths, strict=False):
        cell.font, letter = Font(bold=True), cell.column_letter
        sheet.column_dimensions[letter].width = width
        if cell.value == verdict:
            cells = f"{letter}2:{letter}{sheet.max_row}"
            sheet.add_data_validation(DataValidation("list", '"yes,no,unsure"', sqref=cells))
    book.save(path)
