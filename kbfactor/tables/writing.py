"""Writing the filled table, so that every cell but the gaps stays as it was typed."""

import re
from io import BytesIO
from pathlib import Path

import numpy as np
import pandas as pd

from kbfactor.core.errors import InputError
from kbfactor.core.text import cell_text
from kbfactor.data.formats import workbook
from kbfactor.data.formats.editing import DelimitedText, RowEdits
from kbfactor.data.formats.files import ending_of, read_bytes, write_bytes
from kbfactor.data.reading.column_names import NODE_DATA
from kbfactor.data.reading.long_tables import is_rdf
from kbfactor.data.reading.verdicts import guarded
from kbfactor.tables.reading.columns import ParsedTable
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
        content = BytesIO(read_bytes(Path(source).expanduser()))
        source = pd.read_parquet(content, dtype_backend="numpy_nullable")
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
    if not (opened.long and len(added)):
        return frame
    *ends, values = frame.columns[opened.long.layout.positions]
    new = {}
    for name, role in zip(ends, NODE_DATA, strict=False):
        labels = dict(zip(map(cell_text, frame[name]), frame[name], strict=True))
        new[name] = [labels.get(text, text) for text in added[role]]
    is_text = pd.api.types.is_string_dtype(frame[values].dropna())
    new[values] = added["text" if is_text else "value"].infer_objects()
    return pd.concat([frame, pd.DataFrame(new)], ignore_index=True)


def write_filled(opened: ParsedTable, fills: pd.DataFrame, path: Path) -> None:
    """Write an edited copy of the source, or a new table if `path` names another format."""
    if isinstance(opened.source, pd.DataFrame) or is_rdf(opened.source):
        return write_frame(filled_frame(opened, fills), path)
    source = Path(opened.source).expanduser()
    ending = ending_of(path)
    dialect = opened.grid.dialect
    has_tabs = dialect.separator == "\t"
    fits_separator = ending == ending_of(source) or has_tabs == (ending != ".csv")
    if dialect.separator and ending in _SEPARATORS and fits_separator:
        text = DelimitedText(source, opened.options.encoding, dialect)
        write_bytes(path, text.edited(_row_edits(opened, fills, "text")))
    elif ending == ending_of(source) == ".xlsx":
        from kbfactor.data.formats.sheet_editing import edited_workbook  # slow to import

        edits = _row_edits(opened, fills, "value")
        write_bytes(path, edited_workbook(read_bytes(source), dialect.sheet, edits))
    else:
        write_frame(filled_frame(opened, fills), path)


def write_frame(frame: pd.DataFrame, path: Path) -> None:
    """Write a new table, in the format that the path's ending names."""
    ending = ending_of(path)
    content = BytesIO()
    if ending == ".parquet":
        as_text = {name: "string" for name in frame if _lacks_parquet_type(frame[name])}
        frame.astype(as_text).rename(columns=str).to_parquet(content)
        return write_bytes(path, content.getvalue())
    rows = [
        list(map(str, frame.columns)),
        *frame.astype(object).where(frame.notna(), "").to_numpy(),
    ]
    if ending == ".xlsx":
        workbook.write_workbook(content, rows)
        return write_bytes(path, content.getvalue())
    texts = [
        [x if looks_numeric(x) else guarded(x, False) for x in map(cell_text, row)] for row in rows
    ]
    text = pd.DataFrame(texts).to_csv(
        sep=_SEPARATORS[ending], header=False, index=False, lineterminator="\n"
    )
    write_bytes(path, text.encode())


def _lacks_parquet_type(column: pd.Series) -> bool:
    """Whether the column mixes numbers and text, or holds integers of more than 64 bits."""
    kind = pd.api.types.infer_dtype(column)
    if kind == "integer" and column.dtype == object:
        return column.dropna().abs().max() >= 2**63
    return kind.startswith("mixed")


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
    rows = [given[NODE_DATA[:2]].assign(value=values), _edits(opened, fills)[1][NODE_DATA]]
    return pd.concat(rows, ignore_index=True)


def _exact_integer(text: str, number: float) -> int | float:
    """Return a whole number, taking the digits that a float has lost from the cell's text."""
    if abs(number) < 2**53:
        return int(number)
    digits = int(re.sub("[^0-9]", "", re.sub("[.,]0{0,2}$", "", text)))
    if float(digits) != abs(number):  # it was written with an exponent
        return number
    return digits if number > 0 else -digits


def _row_edits(opened: ParsedTable, fills: pd.DataFrame, form: str) -> RowEdits:
    """Return the fills as edits of the source's rows. `form` is "text" or "value"."""
    edits, added = _edits(opened, fills)
    long = opened.long
    found = RowEdits(template=long.given["number"].iloc[0] if long else opened.grid.numbers[0])
    for number, position, value in edits[["number", "position", form]].itertuples(index=False):
        found.changed.setdefault(number, {})[position] = value
    if long:
        rows = added[[*NODE_DATA[:2], form]].to_numpy()
        found.added = [dict(zip(long.layout.positions, row, strict=True)) for row in rows]
    return found
