"""Reading rows of entity, attribute and value, from a table or from an RDF file's literals."""

from collections.abc import Callable
from typing import NamedTuple

import pandas as pd

from kbfactor.core.errors import InputError
from kbfactor.core.text import tidy
from kbfactor.data.formats import rdf
from kbfactor.data.formats.files import file_of
from kbfactor.data.formats.table import Table, TableSource, open_table
from kbfactor.data.options import ReadOptions
from kbfactor.data.reading.column_names import NODE_DATA
from kbfactor.data.reading.header import (
    Layout,
    chosen_layout,
    find_header,
    listed_columns,
    note_title,
)
from kbfactor.data.reading.rows import picked_rows

_WORDS = (
    {"entity", "subject", "head", "id", "node", "item", "source"},
    {"attribute", "predicate", "relation", "property", "variable", "key", "field"},
    {"value", "object", "tail", "literal", "number", "target"},
)


class LongTable(NamedTuple):
    name: str
    rows: pd.DataFrame  # `NODE_DATA`, and each row's `number` in its table
    layout: Layout
    table: Table | None  # RDF has none


def is_rdf(source: TableSource) -> bool:
    """Return whether the source is a file of RDF."""
    return bool((path := file_of(source)) and rdf.is_rdf(path))


def read_long_table(
    source: TableSource, options: ReadOptions, header: bool | None, bad_row: Callable[[str], None]
) -> LongTable:
    """Read rows of entity, attribute and value. If `header` is None, the first row decides it."""
    if (path := file_of(source)) and rdf.is_rdf(path):
        literals = rdf.read_rdf(path, options, bad_row).attributes
        rows = pd.DataFrame(literals, columns=NODE_DATA, dtype=object).assign(number=-1)
        rows["value"] = rows["value"].str.strip()
        found = LongTable(str(source), rows, Layout([0, 1, 2], NODE_DATA), None)
    else:
        table = open_table(source, options, 3)
        layout = _layout(table, options, header)
        picked = picked_rows(
            table, layout, dict(zip(NODE_DATA, layout.positions, strict=True)), 2, bad_row
        )
        cells = [(tidy(entity), tidy(title), value, n) for n, (entity, title, value) in picked]
        found = LongTable(
            table.name, pd.DataFrame(cells, columns=[*NODE_DATA, "number"]), layout, table
        )
    if found.rows["value"].eq("").all():
        raise InputError(
            f"{found.name} holds no attributes. Give it rows of entity, attribute and value."
        )
    return found


def _layout(table: Table, options: ReadOptions, has_header: bool | None) -> Layout:
    """Return where the entity, the attribute and the value are. `has_header` may leave it open."""
    first = find_header(table, lambda row: len(row.header) >= 3, within=len(table.opening))
    first = first or Layout([], [], start=1)
    by_role = [[n for n, word in enumerate(first.words) if word in words] for words in _WORDS]
    if has_header is None:
        has_header = sum(map(bool, by_role)) >= 2
    header = first if has_header or table.has_header else None
    if options.columns is not None:
        wanted = listed_columns(
            options.columns, "--columns", "an entity, an attribute and a value", (3,)
        )
        return chosen_layout(table, wanted, "--columns", header)
    if header:
        note_title(table, header)
        if all(len(positions) == 1 for positions in by_role):
            return header.at([positions[0] for positions in by_role])
    is_in_order = all(positions in ([], [role]) for role, positions in enumerate(by_role))
    if len(first.header) > 3 or (header and not is_in_order):
        raise InputError(
            f"{table.name} begins {str(first.header)[:200]}, which leaves its columns unclear. "
            "Title them entity, attribute and value, or name those three with `table --columns`."
        )
    return header.at([0, 1, 2]) if header else Layout([0, 1, 2], width=3)
