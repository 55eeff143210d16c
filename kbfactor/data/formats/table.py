"""Any table, in a file or a DataFrame, as numbered rows of text."""

import logging
import os
import re
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from io import BytesIO
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any, NamedTuple, TypeAlias
from zipfile import ZipFile

import numpy as np
import pandas as pd

from kbfactor.core.errors import InputError, require_known
from kbfactor.core.text import cell_text
from kbfactor.data.formats import graph_tools, records
from kbfactor.data.formats.delimited import OPENING_LINES, Dialect, Row, delimited_rows
from kbfactor.data.formats.files import ending_of, open_bytes, require_within_limits
from kbfactor.data.formats.workbook import unspelled
from kbfactor.data.options import ReadOptions

logger = logging.getLogger(__name__)

TableSource: TypeAlias = pd.DataFrame | str | os.PathLike[str]
# In Python, edges may also be a NumPy array, a NetworkX graph or any iterable of tuples.
EdgeSource: TypeAlias = TableSource | Iterable[Any]

_SAMPLE_ROWS = 1000  # of edges, whose values show what each column holds


@dataclass(frozen=True)
class FilePart(os.PathLike[str]):
    """A table that is one sheet of a workbook, or whose header is in another file."""

    path: Path
    sheet: str | None = None
    header: Path | None = None

    def __fspath__(self) -> str:
        return str(self.path)


class Table(NamedTuple):
    """Rows of text. They have no empty cells at their ends, and blank rows are left out."""

    name: str
    place: Callable[[int], str]  # says where a row is, such as "facts.csv, line 7"
    opening: list[Row]  # the first rows, where a header may be
    rest: Iterator[Row]
    has_header: bool  # the format names its columns, and the first row holds those names
    blank: list[int]  # the rows left out so far
    dialect: Dialect = Dialect()
    nodes: Sequence[dict[str, Any]] = ()  # of a format that lists them beside the edges
    is_undirected: bool = False  # its format says so of every edge
    is_derived: bool = False  # its rows are not the file's own, so they cannot be edited
    retired: frozenset[str] = frozenset()  # of the nodes
    has_internal_ids: bool = False  # see `Terms`


def open_edges(source: EdgeSource, options: ReadOptions) -> Table:
    """Open a graph in any of its forms as a table, with a longer opening than `open_table`'s."""
    if isinstance(source, pd.DataFrame | str | os.PathLike):
        table = open_table(source, options, 3, graph=Dialect())
        if options.columns is None and any(
            graph_tools.has_cypher_values(x) for _, x in table.opening
        ):
            table = _cypher_table(table)
    elif is_graph(source):
        table = _records_table("The graph", records.graph_records(source))
    else:
        table = open_table(_frame_of(source), options, 3, name="The list")
    return table._replace(opening=[*table.opening, *islice(table.rest, _SAMPLE_ROWS)])


def _cypher_table(table: Table) -> Table:
    def refuse(number: int) -> None:
        raise InputError(
            f"{table.place(number)} does not show which nodes its relationships link. Return each "
            "between its two nodes, as in RETURN n, r, m, or export the result as JSON."
        )

    logger.warning(
        "%s does not say which way a relationship leads, unless it is in a path. Each is read from "
        "left to right. Neo4j's export as JSON keeps the direction.",
        table.name,
    )
    graph = graph_tools.cypher_values(chain(table.opening, table.rest), refuse)
    return _records_table(table.name, records.derived_records(graph))


def listed(sources: Any) -> list[TableSource]:
    """Return None, one table or several as a list."""
    is_one = isinstance(sources, str | os.PathLike | pd.DataFrame)
    return [sources] if is_one else list(sources or ())


def is_graph(source: Any) -> bool:
    """Return whether it is a NetworkX graph. Nobody has one without having imported NetworkX."""
    return isinstance(source, getattr(sys.modules.get("networkx"), "Graph", ()))


def open_table(
    source: TableSource,
    options: ReadOptions,
    least_cells: int,
    *,
    graph: Dialect | None = None,
    name: str = "The DataFrame",
) -> Table:
    """Open a file or a DataFrame as a table.

    `least_cells` in a row help to find the separator and the sheet.
    """
    if isinstance(source, pd.DataFrame):
        named = not pd.api.types.is_integer_dtype(source.columns)
        index = source.index

        def where(number: int) -> str:
            return f"Row {index[number]} of t{name[1:]}" if number >= 0 else name

        header = [(-1, [str(cell).strip() or "-" for cell in source.columns])] if named else []
        return _table(name, where, chain(header, _frame_rows(source)), named)

    path = Path(source).expanduser()
    ending = ending_of(path)
    if ending in records.ENDINGS:
        return _records_table(str(path), records.read_records(path, options.encoding))
    part = source if isinstance(source, FilePart) else FilePart(path)
    name = str(path) if part.sheet is None else f"{path} [{part.sheet}]"
    if ending == ".xlsx":
        unit = "row"
        rows = _sheet_rows(path, part.sheet or options.sheet, least_cells)
    elif ending == ".parquet":
        unit = "row"
        rows = _parquet_rows(path, graph or Dialect())
    else:
        unit = "line"
        rows = delimited_rows(path, options.encoding, least_cells, graph)
    if part.header:
        titles = open_table(part.header, options, 2, graph=Dialect()).opening[0][1]
        rows = chain([(0, titles)], rows)
    has_header = ending == ".parquet" or part.header is not None
    table = _table(name, partial(_where, name, unit), rows, has_header)
    return table._replace(dialect=graph or Dialect())


def _table(name: str, where: Callable[[int], str], rows: Iterable[Row], named: bool) -> Table:
    blank: list[int] = []

    def filled() -> Iterator[Row]:
        for row in rows:
            cells = row[1]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield row
            else:
                blank.append(row[0])

    rest = filled()
    return Table(name, where, list(islice(rest, OPENING_LINES)), rest, named, blank)


def _where(name: str, unit: str, number: int) -> str:
    return f"{name}, {unit} {number}" if number else name


def _records_table(name: str, found: records.Records) -> Table:
    fields, values = records.record_rows(name, found)
    header = [(0, [field.strip() or "-" for field in fields])] if fields else []
    dialect = Dialect()

    def texts(row: list[Any]) -> list[str]:
        if (cells := [*map(cell_text, row)]) != row:
            dialect.note_padding(row)
        return cells

    rows = chain(header, ((number, texts(row)) for number, row in values))
    table = _table(name, partial(_where, name, found.unit), rows, bool(fields))
    return table._replace(
        nodes=found.nodes,
        dialect=dialect,
        is_undirected=found.is_undirected,
        is_derived=found.is_derived,
        retired=found.retired,
        has_internal_ids=found.has_internal_ids,
    )


def _frame_of(rows: Any) -> pd.DataFrame:
    """Return an array, or an iterable of tuples or dicts, as a frame.

    As objects, large whole numbers stay exact.
    """
    if isinstance(rows, np.ndarray) and (rows.ndim == 2 or rows.dtype.names):
        return pd.DataFrame(rows)
    is_iterable = np.iterable(rows) and not isinstance(rows, Mapping)
    listed: list[Any] = list(rows) if is_iterable else [None]
    are_tuples = all(isinstance(row, tuple | list | np.ndarray) for row in listed)
    if not (are_tuples or all(isinstance(row, dict) for row in listed)):
        raise InputError(
            f"Cannot read triples from this {type(rows).__name__}. Give a path, a DataFrame, a "
            "list of (head, relation, tail) tuples, an array of such rows, or a NetworkX graph."
        )
    if are_tuples:
        width = max(map(len, listed), default=0)
        listed = [[*row, *[None] * (width - len(row))] for row in listed]
    return pd.DataFrame(listed, dtype=object)


def _frame_rows(frame: pd.DataFrame) -> Iterator[Row]:
    columns = (column.astype(object).where(column.notna(), None) for _, column in frame.items())
    texts = (map(cell_text, column.tolist()) for column in columns)
    return enumerate(map(list, zip(*texts, strict=True)))


def _parquet_rows(path: Path, dialect: Dialect) -> Iterator[Row]:
    from pyarrow import parquet

    with _open_binary(path, "Parquet") as file:
        metadata = parquet.read_metadata(file)
        groups = map(metadata.row_group, range(metadata.num_row_groups))
        require_within_limits(path, sum(g.total_byte_size for g in groups), metadata.num_rows)
        table = parquet.ParquetFile(file)
        names = [name for name in table.schema_arrow.names if not name.startswith("__index_level_")]
        yield 0, [name.strip() or "-" for name in names]
        first = 1
        size = 0
        for batch in table.iter_batches(1024, columns=names):
            size += batch.nbytes  # a label that is stored once may fill many rows
            require_within_limits(path, size)
            columns = [column.to_pylist() for column in batch.columns]
            texts = [[*map(cell_text, column)] for column in columns]
            if any(x != y and isinstance(x[0], str) for x, y in zip(columns, texts, strict=True)):
                for row in zip(*columns, strict=True):
                    dialect.note_padding(row)
            yield from enumerate(map(list, zip(*texts, strict=True)), first)
            first += len(batch)


@contextmanager
def open_workbook(path: Path, with_formulas: bool = False) -> Iterator[Any]:
    """Yield a workbook to read, whose formulas stand for their stored results unless asked for."""
    import openpyxl

    with _open_binary(path, "xlsx") as file:
        require_within_limits(path, sum(part.file_size for part in ZipFile(file).infolist()))
        with warnings.catch_warnings(action="ignore"):  # they are about styles
            book = openpyxl.load_workbook(file, read_only=True, data_only=not with_formulas)
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # some programs state them wrongly
        yield book


def _sheet_rows(path: Path, wanted: str | None, least_cells: int) -> Iterator[Row]:
    with open_workbook(path) as book:
        title, *others = chosen_sheet(book, wanted, least_cells)
        if others:
            logger.warning(
                "%s: read the sheet %r and not %s; --sheet picks another.", path, title, others
            )
        for number, row in enumerate(book[title].iter_rows(), 1):
            yield number, [_shown(cell) for cell in row]


def sheet_titles(path: Path) -> tuple[list[str], list[str]]:
    """Return the titles of a workbook's visible sheets and of its hidden ones, if not empty."""
    with open_workbook(path) as book:
        filled = [sheet for sheet in book.worksheets if _width(sheet)] or book.worksheets[:1]
        visible = [sheet.title for sheet in filled if sheet.sheet_state == "visible"]
        return visible, [sheet.title for sheet in filled if sheet.title not in visible]


def chosen_sheet(book: Any, wanted: str | None, least_cells: int) -> list[str]:
    """Return the title of the sheet to read, then those of others that could have been meant."""
    sheets = {sheet.title: sheet for sheet in book.worksheets}
    if wanted is not None:
        require_known("sheet", wanted, sheets)
        return [wanted]
    widths = {title: _width(sheet) for title, sheet in sheets.items()}
    return sorted(
        [title for title, width in widths.items() if width] or list(sheets)[:1],
        key=lambda title: (widths[title] < least_cells, sheets[title].sheet_state != "visible"),
    )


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
    text = unspelled(cell_text(cell.value))
    if cell.data_type == "n" and text and re.fullmatch("00+", cell.number_format):
        return text.zfill(len(cell.number_format))
    return text


@contextmanager
def _open_binary(path: Path, format_name: str) -> Iterator[IO[bytes]]:
    with open_bytes(path) as file:
        try:
            yield BytesIO(file.read())  # both formats seek, which is slow in gzip
        except (InputError, MemoryError):
            raise
        except Exception as error:  # zip, XML and Arrow each fail in their own ways
            cause = str(error).partition("\n")[0][:200]
            raise InputError(
                f"{path} is no sound {format_name} file ({cause}). Export it again."
            ) from None
