"""`--names`: tables that give an id its name, and perhaps its kind."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import pandas as pd

from kbfactor.core.errors import InputError
from kbfactor.core.text import tidy
from kbfactor.data.dataset import Dataset
from kbfactor.data.formats.files import LONGEST_LABEL, file_of, on_disk
from kbfactor.data.formats.table import Table, TableSource, listed
from kbfactor.data.names import names_for
from kbfactor.data.node_tables import as_in_edges, id_prefix, open_nodes, with_node_header
from kbfactor.data.options import ReadOptions
from kbfactor.data.reading.column_names import (
    NODE_COLUMNS,
    as_word,
    header_option,
    id_space,
    node_columns,
)
from kbfactor.data.reading.header import ABSENT, Layout, chosen_layout, find_header, listed_columns
from kbfactor.data.reading.neo4j_files import with_header_files
from kbfactor.data.reading.node_data import NO_NAMES
from kbfactor.data.reading.rows import BadRows, picked_rows

logger = logging.getLogger(__name__)

NamesSource: TypeAlias = TableSource | Sequence[TableSource]

_NAMES_OPTION = "--names-columns"


class NameTable(NamedTuple):
    """A file of `--names`, before it is matched with the data."""

    name: str
    path: Path | None
    rows: dict[str, list[str]]  # for each id, its name and its kind
    id_header: str
    has_composite_ids: bool

    @property
    def id_space(self) -> str:
        """Return Neo4j's id space, as in the header `:ID(Person)`."""
        return id_space(self.id_header)

    def labels(self, entities: pd.Index) -> list[str]:
        """Return the table's ids as the data's labels."""
        prefix = id_prefix(self.id_space, entities)
        labels = [prefix + label for label in self.rows]
        return as_in_edges(labels, entities) if self.has_composite_ids else labels


def read_name_tables(names: NamesSource | None, options: ReadOptions) -> list[NameTable]:
    """Read the tables, whose id spaces must be known before the facts get their labels."""
    sources = with_header_files(listed(names), is_in_order=True)
    return [_read(source, options) for source in sources if source is not None]


def _read(source: TableSource, options: ReadOptions) -> NameTable:
    """Read a table of id, name and perhaps kind."""
    table = open_nodes(source, options)
    layout = _names_layout(table, options.columns)
    id_header = layout.title(layout.positions[0])
    usual_kind = header_option(id_header, "label")
    rows: dict[str, list[str]] = {}
    repeated = []
    bad_row = BadRows(options.skip_bad_rows)
    parts = zip(NODE_COLUMNS, layout.positions, strict=False)
    positions = {part: position for part, position in parts if position != ABSENT}
    # A part that the table lacks is taken from an empty cell after the others.
    in_order = itemgetter(*([*positions].index(x) if x in positions else -1 for x in NODE_COLUMNS))
    for number, cells in picked_rows(table, layout, positions, 1, bad_row):
        label, name, kind = map(tidy, in_order((*cells, "")))
        row = ["" if name in NO_NAMES else name, usual_kind if kind in ("", *NO_NAMES) else kind]
        if max(map(len, row)) > LONGEST_LABEL:
            bad_row(
                f"{table.place(number)}: a name is past the limit of {LONGEST_LABEL:,} characters"
            )
        elif rows.setdefault(label, row) != row:
            repeated.append(table.place(number))
    bad_row.report()
    if repeated:
        what = f"{len(repeated):,} rows that name an id a second time"
        logger.warning("Skipped %s. The first is %s.", what, repeated[0])
    if not rows:
        raise InputError(f"{table.name} holds no names. Give it rows of id and name.")
    path = file_of(source)
    return NameTable(table.name, path and on_disk(path), rows, id_header, table.is_derived)


def with_name_tables(data: Dataset, tables: Sequence[NameTable]) -> Dataset:
    """Return the data with these names and kinds. Where two tables name an id, the first counts."""
    if not tables:
        return data
    entities = data.entities
    rows: dict[str, list[str]] = {}
    for table in tables:
        labels = table.labels(entities)
        rows = dict(zip(labels, table.rows.values(), strict=True)) | rows
        data = with_node_header(data, table.id_header, labels)
    names = {label: name for label, (name, _) in rows.items() if name}
    kinds = {label: kind for label, (_, kind) in rows.items() if kind}
    found = names_for(names, kinds, entities, data.relations)
    name = " with ".join(table.name for table in tables)
    if not found:
        raise InputError(
            f"{name} names nothing in the data: its ids look like {next(iter(rows))!r}, and the "
            f"data's like {entities[0]!r}. Pick its columns with {_NAMES_OPTION}."
        )
    if unnamed := len(entities) - len(found.entities):
        logger.warning("%s has no name for %s of the entities.", name, f"{unnamed:,}")
    paths = tuple(table.path for table in tables if table.path)
    return replace(data, names=data.names | found, other_sources=data.other_sources + paths)


def _names_layout(table: Table, columns: str | Sequence[Any] | None) -> Layout:
    """Return where a table of names keeps the id, the name and the kind."""
    header = find_header(table, _is_names_header)
    if columns is not None:
        wanted = listed_columns(columns, _NAMES_OPTION, "an id, a name and perhaps a kind", (2, 3))
        if table.has_header:
            header = find_header(table, lambda _: True)
        return chosen_layout(table, wanted, _NAMES_OPTION, header)
    if header:
        positions = [next(iter(node_columns(header.header, part)), ABSENT) for part in NODE_COLUMNS]
        spare = [position for position in range(len(header.header)) if position not in positions]
        # Neo4j's nodes may have no name, or a single property that serves as one.
        if positions[1] == ABSENT and len(spare) == 1:
            positions[1] = spare[0]
        if positions[1] != ABSENT or not spare or "~id" in map(str.casefold, header.header):
            return header.at(positions)
    first = table.first
    words = [as_word(cell) for cell in first]
    if len(first) > 3 or ":id" in words or any(word in NODE_COLUMNS["id"] for word in words[1:]):
        raise InputError(
            f"{table.name} begins {str(first)[:400]}, which leaves its columns unclear. Give "
            f"{_NAMES_OPTION} those of the id, the name and perhaps the kind, by name or number."
        )
    return Layout([0, 1, 2], start=int(table.has_header), width=3)


def _is_names_header(row: Layout) -> bool:
    is_known = ":id" in row.words or "~id" in map(str.casefold, row.header)
    return is_known or bool(node_columns(row.header, "id") and node_columns(row.header, "name"))
