"""Writing the filled table, so that every cell but the gaps stays as it was typed."""

import gzip
import re
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kbfactor.core.errors import InputError
from kbfactor.core.text import cell_text
from kbfactor.data.formats import workbook
from kbfactor.data.formats.files import ending_of, open_bytes, open_text
from kbfactor.data.formats.table import chosen_sheet
from kbfactor.data.reading.long_tables import is_rdf
from kbfactor.data.reading.verdicts import guarded
from kbfactor.tables.reading.columns import ParsedTable
from kbfactor.tables.reading.grid import ROLES
from kbfactor.tables.reading.numbers import looks_numeric

_SEPARATORS = {".csv": ",", ".tsv": "\t", ".txt": "\t"}
_ENDINGS = (*_SEPARATORS, ".xlsx", ".parquet")


def require_format(path: Path) -> None:
    if Path(path.name.lower().removesuffix(".gz")).suffix not in _ENDINGS:
        raise InputError(f"A table's name must end in {', '.join(_ENDINGS)}, not {path.name}.")


def filled_frame(opened: ParsedTable, fills: pd.DataFrame) -> pd.DataFrame:
    """Return the filled table as a DataFrame.

    A DataFrame or a Parquet file keeps its index and dtypes. Other files give their parsed values.
    """
    source = opened.source
    if not isinstance(source, pd.DataFrame) and ending_of(Path(source)) == ".parquet":
        with open_bytes(Path(source).expanduser()) as file:
            source = pd.read_parquet(BytesIO(file.read()), dtype_backend="numpy_nullable")
        offset = 1
    elif isinstance(source, pd.DataFrame):
        offset = 0
    else:
        return _parsed_frame(opened, fills)
    edits, added = _edits(opened, fills)
    frame = source.copy()
    for position, changes in edits.groupby("position"):
        frame.isetitem(
            position, _with_values(frame.iloc[:, position], changes["number"] - offset, changes)
        )
    if opened.long and len(added):
        names = frame.columns[opened.long.layout.positions]
        labels = [
            dict(zip(map(cell_text, frame[name]), frame[name], strict=True)) for name in names[:2]
        ]
        ends = [
            added[role].map(lambda x, known=known: known.get(x, x))
            for role, known in zip(ROLES, labels, strict=False)
        ]
        is_text = pd.api.types.is_string_dtype(frame[names[2]].dropna())
        columns = [*ends, added["text" if is_text else "value"].infer_objects()]
        frame = pd.concat(
            [frame, pd.DataFrame(dict(zip(names, columns, strict=True)))], ignore_index=True
        )
    return frame


def write_filled(opened: ParsedTable, fills: pd.DataFrame, path: Path) -> None:
    """Write an edited copy of the source, or a new table if `path` names another format."""
    if isinstance(opened.source, pd.DataFrame) or is_rdf(opened.source):
        return write_frame(filled_frame(opened, fills), path)
    source = Path(opened.source).expanduser()
    ending = ending_of(path)
    separator = opened.grid.separator
    if (
        separator
        and ending in _SEPARATORS
        and (ending == ending_of(source) or (ending == ".csv") != (separator == "\t"))
    ):
        return _write_bytes(path, _edited_text(opened, source, separator, fills))
    if ending == ending_of(source) == ".xlsx":
        return _write_bytes(path, _edited_workbook(opened, source, fills))
    write_frame(filled_frame(opened, fills), path)


def write_frame(frame: pd.DataFrame, path: Path) -> None:
    """Write a new table, in the format that the path's ending names."""
    ending = ending_of(path)
    content = BytesIO()
    if ending == ".parquet":
        as_text = {name: "string" for name in frame if _lacks_parquet_type(frame[name])}
        frame.astype(as_text).rename(columns=str).to_parquet(content)
        return _write_bytes(path, content.getvalue())
    rows = [
        list(map(str, frame.columns)),
        *frame.astype(object).where(frame.notna(), "").to_numpy(),
    ]
    if ending == ".xlsx":
        workbook.write_workbook(content, rows)
        return _write_bytes(path, content.getvalue())
    texts = [
        [x if looks_numeric(x) else guarded(x, False) for x in map(cell_text, row)] for row in rows
    ]
    text = pd.DataFrame(texts).to_csv(
        sep=_SEPARATORS[ending], header=False, index=False, lineterminator="\n"
    )
    _write_bytes(path, text.encode())


def _lacks_parquet_type(column: pd.Series) -> bool:
    """Whether the column mixes numbers and text, or holds integers of more than 64 bits."""
    kind = pd.api.types.infer_dtype(column)
    if kind == "integer" and column.dtype == object:
        return column.dropna().abs().max() >= 2**63
    return kind.startswith("mixed")


def _write_bytes(path: Path, content: bytes) -> None:
    path.write_bytes(gzip.compress(content, mtime=0) if path.suffix.lower() == ".gz" else content)


def _edits(opened: ParsedTable, fills: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Split the fills into edits of the source's cells, and rows to add to a long table.

    An edit has the `number` of its row in the source, and the `position` of its column.
    """
    if not opened.long:
        edits = fills.assign(number=opened.grid.numbers[fills["row"]], position=fills["column"])
        return edits, fills[:0]
    given = opened.long.given
    found = fills.merge(given[given["modelled"]][["row", "column", "number"]], how="left")
    is_new = found["number"].isna()
    added = found[is_new].assign(
        entity=lambda rows: opened.long.entities[rows["row"]],
        attribute=lambda rows: np.array(opened.grid.names, object)[rows["column"]],
    )
    edits = found[~is_new].astype({"number": int})
    return edits.assign(position=opened.long.layout.positions[2]), added


def _with_values(column: pd.Series, rows: pd.Series, fills: pd.DataFrame) -> pd.Series:
    """Put the fills into a copy of the column.

    A fill that the column has elsewhere reuses that object, so True stays a bool and a category
    stays one.
    """
    present = column.dropna().astype(object)
    known = dict(zip(map(cell_text, present), present, strict=True))
    is_text = all(isinstance(value, str) for value in present)
    pairs = zip(fills["text"], fills["value"], strict=True)
    values = column.to_numpy(object, copy=True)
    values[rows] = [known.get(text, text if is_text else value) for text, value in pairs]
    return pd.Series(values, column.index, object).astype(column.dtype)


def _parsed_frame(opened: ParsedTable, fills: pd.DataFrame) -> pd.DataFrame:
    """Return a file's filled cells as a DataFrame, with numbers in its columns of numbers."""
    cells = opened.grid.cells.copy()
    for position, column in enumerate(opened.columns):
        if column.levels is None and not column.reason:
            values = column.values.copy()
            for sentinel, its_rows in column.doubtful.items():
                values[its_rows] = sentinel
            rows = ~np.isnan(values)
            numbers = values[rows].tolist()
            if not (values[rows] % 1).any():
                numbers = [*map(_exact_integer, cells[rows, position], numbers)]
            cells[rows, position] = numbers
    cells[fills["row"], fills["column"]] = fills["value"]
    cells[cells == ""] = None
    if not opened.long:
        return pd.DataFrame(cells, columns=opened.grid.names).infer_objects()
    given = opened.long.given
    values = np.where(given["modelled"], cells[given["row"], given["column"]], given["value"])
    rows = [given[ROLES[:2]].assign(value=values), _edits(opened, fills)[1][ROLES]]
    return pd.concat(rows, ignore_index=True)


def _exact_integer(text: str, number: float) -> int | float:
    """Return a whole number, taking the digits that a float has lost from the cell's text."""
    if abs(number) < 2**53:
        return int(number)
    digits = int(re.sub("[^0-9]", "", re.sub("[.,]0{0,2}$", "", text)))
    if float(digits) != abs(number):  # it was written with an exponent
        return number
    return digits if number > 0 else -digits


def _added_rows(opened: ParsedTable, added: pd.DataFrame, value: str) -> list[list[Any]]:
    """Return the rows that a long table gains, with their cells in the source's order."""
    if not opened.long:
        return []
    layout = opened.long.layout
    rows = np.full(
        (len(added), max(len(layout.header or ()), max(layout.positions) + 1)), "", object
    )
    rows[:, layout.positions] = added[[*ROLES[:2], value]].to_numpy()
    return rows.tolist()


def _edited_text(opened: ParsedTable, source: Path, separator: str, fills: pd.DataFrame) -> bytes:
    """Return the source's bytes, with each fill spliced in at its cell."""
    encoding = opened.options.encoding or "utf-8"
    # Python's other name for UTF-8, under which a byte-order mark is kept.
    with open_text(source, "utf_8" if encoding.lower() in ("utf-8", "utf8") else encoding) as file:
        lines = list(file)
    text = "".join(lines)
    starts = np.cumsum([0, *map(len, lines)])
    quoted = "" if separator == "\t" else '(?: *"(?:[^"]|"")*")?'
    cell = re.compile(f"\ufeff?({quoted}[^{separator}\r\n]*)")

    def written(value: str) -> str:
        needs_quotes = separator in value or re.search(
            "[\r\n]" if separator == "\t" else '["\r\n]', value
        )
        return '"{}"'.format(value.replace('"', '""')) if needs_quotes else value

    edits, added = _edits(opened, fills)
    pieces = []
    done = 0
    by_row: dict[int, dict[int, str]] = {}
    for number, position, value in edits[["number", "position", "text"]].itertuples(index=False):
        by_row.setdefault(number, {})[position] = written(value)
    for number, changes in sorted(by_row.items()):
        at = starts[number - 1]
        has_cell = True
        for position in range(max(changes) + 1):
            start, at = cell.match(text, at).span(1)  # type: ignore[union-attr]
            if position in changes or not has_cell:  # a short row lacks its last separators
                pieces += [
                    text[done:start],
                    "" if has_cell else separator,
                    changes.get(position, ""),
                ]
                done = at
            has_cell = text.startswith(separator, at)
            at += has_cell
    pieces.append(text[done:])
    ending = "\r\n" if lines[0].endswith("\r\n") else "\n"
    if len(added) and not text.endswith(("\r", "\n")):
        pieces.append(ending)
    pieces += [
        separator.join(map(written, row)) + ending for row in _added_rows(opened, added, "text")
    ]
    return "".join(pieces).encode(encoding)


def _edited_workbook(opened: ParsedTable, source: Path, fills: pd.DataFrame) -> bytes:
    """Return the source's bytes, with each fill in its cell of the sheet that was read."""
    from kbfactor.data.formats.sheet_editing import edited_workbook  # openpyxl is slow to import

    def choose_sheet(book: Any) -> str:
        return chosen_sheet(book, opened.options.sheet, 3 if opened.long else 2)[0]

    edits, added = _edits(opened, fills)
    by_row: dict[int, dict[int, Any]] = {}
    for number, position, value in edits[["number", "position", "value"]].itertuples(index=False):
        by_row.setdefault(number, {})[position + 1] = value
    with open_bytes(source) as file:
        content = file.read()
    return edited_workbook(content, choose_sheet, by_row, _added_rows(opened, added, "value"))
