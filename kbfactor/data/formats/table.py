"""Any table, in a file or a DataFrame, as numbered rows of text."""

import logging
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from kbfactor.core.errors import InputError
from kbfactor.core.text import cell_text
from kbfactor.data.formats import graph_tools, records
from kbfactor.data.formats.delimited import OPENING_LINES, Dialect, Row, graph_rows, value_rows
from kbfactor.data.formats.files import ending_of, open_binary, require_within_limits
from kbfactor.data.formats.workbook import sheet_rows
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
    dialect: Dialect
    about: records.About = records.About()
    is_derived: bool = False  # its rows are not the file's own, so they cannot be edited

    @property
    def first(self) -> list[str]:
        """The cells of the first row, if there is one."""
        return self.opening[0][1] if self.opening else []

    @property
    def width(self) -> int:
        """The most cells in a row of the opening."""
        return max((len(cells) for _, cells in self.opening), default=0)

    def sample(self, start: int, position: int) -> list[str]:
        """Return a column's values in the opening, from the row `start` on."""
        return [
            cells[position] if position < len(cells) else "" for _, cells in self.opening[start:]
        ]

    def rows(self, start: int = 0) -> Iterator[Row]:
        """Return all the rows from `start` on. Those past the opening can be read only once."""
        return chain(self.opening[start:], self.rest)

    def rewritten(self, start: int, rewrite: Callable[[int, list[str]], list[Row]]) -> "Table":
        """Return the table with each row from `start` on replaced by those that `rewrite` gives."""
        below = [new for row in self.opening[start:] for new in rewrite(*row)]
        rest = (new for row in self.rest for new in rewrite(*row))
        return self._replace(opening=self.opening[:start] + below, rest=rest)


def open_edges(source: EdgeSource, options: ReadOptions) -> Table:
    """Open a graph in any of its forms as a table, with a longer opening than `open_table`'s."""
    if isinstance(source, pd.DataFrame | str | os.PathLike):
        table = open_table(source, options, 3, is_edges=True)
        rows = (cells for _, cells in table.opening)
        if options.columns is None and any(map(graph_tools.has_cypher_values, rows)):
            table = _cypher_table(table)
    elif is_graph(source):
        table = _records_table("The graph", records.graph_records(source))
    else:
        table = _frame_table(_frame_of(source), "list")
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
    graph = graph_tools.cypher_values(table.rows(), refuse)
    return _records_table(table.name, records.derived_records(graph))


def listed(sources: Any) -> list[TableSource]:
    """Return None, one table or several as a list."""
    is_one = isinstance(sources, str | os.PathLike | pd.DataFrame)
    return [sources] if is_one else list(sources or ())


def is_graph(source: Any) -> bool:
    """Return whether it is a NetworkX graph. Nobody has one without having imported NetworkX."""
    return isinstance(source, getattr(sys.modules.get("networkx"), "Graph", ()))


def open_table(
    source: TableSource, options: ReadOptions, least_cells: int, *, is_edges: bool = False
) -> Table:
    """Open a file or a DataFrame as a table.

    `least_cells` in a row help to find the separator and the sheet.
    """
    if isinstance(source, pd.DataFrame):
        return _frame_table(source, "DataFrame")
    path = Path(source).expanduser()
    ending = ending_of(path)
    if ending in records.ENDINGS:
        return _records_table(str(path), records.read_records(path, options.encoding))
    part = source if isinstance(source, FilePart) else FilePart(path)
    name = str(path) if part.sheet is None else f"{path} [{part.sheet}]"
    dialect = Dialect()
    if ending == ".xlsx":
        rows = sheet_rows(path, part.sheet or options.sheet, dialect, least_cells)
    elif ending == ".parquet":
        rows = _parquet_rows(path, dialect)
    elif is_edges:
        rows = graph_rows(path, options.encoding, dialect)
    else:
        rows = value_rows(path, options.encoding, dialect, least_cells)
    if part.header:
        rows = chain([(0, open_table(part.header, options, 2, is_edges=True).first)], rows)
    unit = "row" if ending in (".xlsx", ".parquet") else "line"
    has_header = ending == ".parquet" or part.header is not None
    return _table(name, partial(_where, name, unit), rows, has_header, dialect)


def _table(
    name: str, where: Callable[[int], str], rows: Iterable[Row], has_header: bool, dialect: Dialect
) -> Table:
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
    return Table(name, where, list(islice(rest, OPENING_LINES)), rest, has_header, blank, dialect)


def _where(name: str, unit: str, number: int) -> str:
    return f"{name}, {unit} {number}" if number else name


def _titles(names: Iterable[object]) -> list[str]:
    """Return the cells of a header. None is empty, or the row could lose its last column."""
    return [str(name).strip() or "-" for name in names]


def _records_table(name: str, found: records.Records) -> Table:
    fields, values = records.record_rows(name, found)
    dialect = Dialect(is_json_lines=found.unit == "line")

    def texts(row: list[Any]) -> list[str]:
        if (cells := [*map(cell_text, row)]) != row:
            dialect.note_padding(row)
        return cells

    header = [(0, _titles(fields))] if fields else []
    rows = chain(header, ((number, texts(row)) for number, row in values))
    table = _table(name, partial(_where, name, found.unit), rows, bool(fields), dialect)
    return table._replace(about=found.about, is_derived=found.is_derived)


def _frame_table(frame: pd.DataFrame, noun: str) -> Table:
    def where(number: int) -> str:
        return f"Row {frame.index[number]} of the {noun}" if number >= 0 else f"The {noun}"

    has_header = not pd.api.types.is_integer_dtype(frame.columns)
    header = [(-1, _titles(frame.columns))] if has_header else []
    texts = (map(cell_text, _values(column)) for _, column in frame.items())
    rows = enumerate(map(list, zip(*texts, strict=True)))
    return _table(where(-1), where, chain(header, rows), has_header, Dialect())


def _values(column: pd.Series) -> list[Any]:
    """Return a column's values as Python's objects, with None for each that is missing."""
    values = np.array(column.array.astype(object))
    values[pd.isna(values)] = None
    return values.tolist()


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


def _parquet_rows(path: Path, dialect: Dialect) -> Iterator[Row]:
    from pyarrow import parquet

    with open_binary(path, "Parquet") as file:
        metadata = parquet.read_metadata(file)
        groups = map(metadata.row_group, range(metadata.num_row_groups))
        require_within_limits(path, sum(g.total_byte_size for g in groups), metadata.num_rows)
        table = parquet.ParquetFile(file)
        names = [name for name in table.schema_arrow.names if not name.startswith("__index_level_")]
        yield 0, _titles(names)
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
