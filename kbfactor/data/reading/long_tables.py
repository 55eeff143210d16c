"""Reading rows of entity, attribute and value, from a table or from an RDF file's literals."""

from pathlib import Path
from typing import NamedTuple

import pandas as pd

from kbfactor.core.errors import InputError
from kbfactor.core.text import tidy
from kbfactor.data.formats import rdf
from kbfactor.data.formats.table import Table, TableSource, open_table
from kbfactor.data.options import ReadOptions
from kbfactor.data.reading.column_names import as_word
from kbfactor.data.reading.header import (
    Header,
    Layout,
    chosen_layout,
    find_header,
    listed_columns,
    note_title,
)

ROLES = ["entity", "attribute", "value"]
_WORDS = (
    {"entity", "subject", "head", "id", "node", "item", "source"},
    {"attribute", "predicate", "relation", "property", "variable", "key", "field"},
    {"value", "object", "tail", "literal", "number", "target"},
)


class LongTable(NamedTuple):
    name: str
    rows: pd.DataFrame  # `ROLES`, and each row's `number` in its table
    layout: Layout
    table: Table | None  # RDF has none


def is_rdf(source: TableSource) -> bool:
    """Return whether the source is a file of RDF."""
    return not isinstance(source, pd.DataFrame) and rdf.is_rdf(Path(source))


def read_long_table(source: TableSource, options: ReadOptions, header: bool | None) -> LongTable:
    """Read rows of entity, attribute and value. If `header` is None, the first row decides it."""
    if not isinstance(source, pd.DataFrame) and is_rdf(source):
        literals = rdf.read_rdf(Path(source).expanduser(), options, _refuse).attributes
        rows = pd.DataFrame(literals, columns=ROLES, dtype=object).assign(number=-1)
        rows["value"] = rows["value"].str.strip()
        found = LongTable(str(source), rows, Layout([0, 1, 2], ROLES), None)
    else:
        table = open_table(source, options, 3)
        layout = _layout(table, options, header)
        found = LongTable(table.name, _rows(table, layout), layout, table)
    if found.rows["value"].eq("").all():
        raise InputError(
            f"{found.name} holds no attributes. Give it rows of entity, attribute and value."
        )
    return found


def _refuse(problem: str) -> None:
    raise InputError(f"{problem}. Remove it.")


def _layout(table: Table, options: ReadOptions, has_header: bool | None) -> Layout:
    """Return where the entity, the attribute and the value are. `has_header` may leave it open."""
    first = find_header(table, lambda row: len(row.cells) >= 3, within=len(table.opening))
    first = first or Header([], start=1, number=0)
    by_role = [
        [position for position, cell in enumerate(first.cells) if as_word(cell) in words]
        for words in _WORDS
    ]
    if has_header is None:
        has_header = sum(map(bool, by_role)) >= 2
    header = first if has_header or table.has_header else None
    if options.columns is not None:
        wanted = listed_columns(
            options.columns, "--columns", "an entity, an attribute and a value", (3,)
        )
        return chosen_layout(table, wanted, "--columns", header)
    if header:
        note_title(table, header.start)
        if all(len(positions) == 1 for positions in by_role):
            return header.layout([positions[0] for positions in by_role])
    is_in_order = all(positions in ([], [role]) for role, positions in enumerate(by_role))
    if len(first.cells) > 3 or (header and not is_in_order):
        raise InputError(
            f"{table.name} begins {str(first.cells)[:200]}, which leaves its columns unclear. "
            "Title them entity, attribute and value, or name those three with `table --columns`."
        )
    return header.layout([0, 1, 2]) if header else Layout([0, 1, 2])


def _rows(table: Table, layout: Layout) -> pd.DataFrame:
    rows = []
    most = max(len(layout.header or ()), max(layout.positions) + 1)
    unbounded = not layout.header and layout.positions != [0, 1, 2]
    for number, cells in table.rows(layout.start):
        entity, attribute, value = (cells[n] if n < len(cells) else "" for n in layout.positions)
        if not (entity and attribute) or (len(cells) > most and not unbounded):
            raise InputError(
                f"{table.place(number)}: an entity, an attribute and a value are needed, but the "
                f"row holds {str(cells)[:120]}. Correct it."
            )
        rows.append((tidy(entity), tidy(attribute), value, number))
    return pd.DataFrame(rows, columns=[*ROLES, "number"])
