"""Reading the tables that describe entities.

`--nodes` has a row for each entity, and `--attributes` a row for each value. Both become rows of
entity, attribute and value.
"""

import logging
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from kbfactor.core.errors import InputError, unknown_name
from kbfactor.core.text import tidy
from kbfactor.data import named
from kbfactor.data.dataset import Dataset
from kbfactor.data.formats.files import (
    ending_of,
    file_of,
    is_data_file,
    name_parts,
    on_disk,
    require_named_format,
)
from kbfactor.data.formats.rdf import is_rdf, last_part
from kbfactor.data.formats.table import Table, TableSource, listed, open_table
from kbfactor.data.names import Names
from kbfactor.data.options import ReadOptions
from kbfactor.data.reading.column_names import (
    NODE_COLUMNS,
    NODE_DATA,
    as_word,
    id_space,
    node_columns,
)
from kbfactor.data.reading.header import Layout, find_header, note_title
from kbfactor.data.reading.long_tables import read_long_table
from kbfactor.data.reading.neo4j_files import JOINER, with_header_files, with_whole_ids
from kbfactor.data.reading.node_data import values_of, without_missing_names
from kbfactor.data.reading.rows import BadRows, picked_rows
from kbfactor.data.terms import Terms

logger = logging.getLogger(__name__)

MAX_ATTRIBUTES = 2000


def with_node_data(
    data: Dataset, nodes: Any, attributes: Any, options: ReadOptions, may_be_new: bool = False
) -> Dataset:
    """Return the data with these tables' rows, and with the names and kinds among them.

    A table whose ids match no entity is refused, unless it `may_be_new` entities alone, or other
    node data describes the graph.
    """
    wide = with_header_files(listed(nodes), is_in_order=True)
    sources = [(source, True) for source in wide if source is not None]
    sources += [(source, False) for source in listed(attributes)]
    found = []
    listed_ids = []
    for source, is_wide in sources:
        if is_geo := isinstance(source, str) and source == "geo" and not Path(source).is_file():
            source = named.GEO / "nodes.csv"
        if is_wide:
            table = open_nodes(source, options)
            name = table.name
            rows, id_header = wide_rows(table, data.entities, options.skip_bad_rows)
            if table.is_derived:
                rows["entity"] = as_in_edges(rows["entity"].tolist(), data.entities)
            data = with_node_header(data, id_header, rows["entity"])
        else:
            bad_row = BadRows(options.skip_bad_rows)
            name, rows, *_ = read_long_table(source, options, None, bad_row)
            bad_row.report()
        found.append(rows[NODE_DATA].astype(object))
        listed_ids.append(("geo" if is_geo else name, pd.Index(rows["entity"].unique(), object)))
        if path := file_of(source):
            data = replace(data, other_sources=(*data.other_sources, on_disk(path)))
    if not found:
        return data
    # Beside other node data, a table may hold new entities alone.
    has_others = data.attributes is not None
    has_others |= any(ids.isin(data.entities).any() for _, ids in listed_ids)
    for name, ids in () if may_be_new else listed_ids:
        _check_ids(name, ids, data.entities, has_others)
    return with_node_rows(data, _with_known_titles(pd.concat(found), data.attributes))


def with_node_rows(data: Dataset, rows: pd.DataFrame) -> Dataset:
    """Return the data with these rows of entity, attribute and value, and their names and kinds."""
    if (count := rows["attribute"].nunique()) > MAX_ATTRIBUTES:
        raise InputError(
            f"The node data has {count:,} attributes, and the limit is {MAX_ATTRIBUTES:,}. Check "
            "that its columns are entity, attribute and value, in that order."
        )
    rows = without_missing_names(rows)
    names = Names(values_of(rows, "name"), {}, values_of(rows, "kind"))
    return replace(data.with_attributes(rows), names=data.names | names)


def with_node_header(data: Dataset, header: str, labels: Iterable[str]) -> Dataset:
    """Return the data with a note that this column lists these nodes, if its header is Neo4j's."""
    if as_word(header) != ":id":
        return data
    return replace(data, terms=data.terms | Terms(node_headers={header: [*dict.fromkeys(labels)]}))


def without_columns(data: Dataset, columns: str | Sequence[str] | None) -> Dataset:
    """Return the data without these attributes of its nodes.

    An attribute that is an IRI may be named by its last part.
    """
    if columns is None:
        return data
    if data.attributes is None:
        raise InputError("--skip-columns is for node data, and there is none. Leave it out.")
    known = data.attributes["attribute"].unique().tolist()
    skipped = []
    for name in columns.split(",") if isinstance(columns, str) else columns:
        if not (same := [x for x in known if tidy(name.strip()) in (x, last_part(x))]):
            raise unknown_name("column of the node data", name, known)
        skipped += same
    kept = data.attributes[~data.attributes["attribute"].isin(skipped)]
    return replace(data, attributes=kept.reset_index(drop=True) if len(kept) else None)


def kgx_node_files(files: Sequence[Path], options: ReadOptions) -> list[Path]:
    """Return the files that are KGX's tables of nodes.

    KGX exports a file of nodes beside its edges, and gives each node an id and a category.
    """
    found = []
    for path in filter(is_data_file, files):
        if re.fullmatch("(.*[-_.])?nodes", name_parts(path)[0].lower()):
            header = open_table(path, ReadOptions(encoding=options.encoding), 2).first
            if {cell.removesuffix("[]") for cell in header} >= {"id", "category"}:
                found.append(path)
    return found


def open_nodes(source: TableSource, options: ReadOptions) -> Table:
    """Open a table of nodes or of names, and refuse a file that is no table."""
    if path := file_of(source):
        require_named_format(path)
        if is_rdf(path) or ending_of(path) == ".obo":
            raise InputError(
                f"{path} holds statements, and is no table of nodes. Give it as a further file of "
                "DATA, or give a file of RDF with --attributes."
            )
    return with_whole_ids(open_table(source, options, 2))


def header_of_nodes(table: Table) -> Layout | None:
    """Return the header of a table of nodes, which may be below a title, a comment or a group row.

    A title or a comment has one cell. A row that titles groups of columns has gaps after them.
    """

    def is_header(row: Layout) -> bool:
        below = [x for _, cells in table.opening[row.start : row.start + 1] for x in cells]
        has_gaps = row.header[0] and ("" in row.header or len(row.header) < len(below))
        is_group_row = has_gaps and all(below) and {"id", ":id"} & {*map(as_word, below)}
        return len(row.header) > 1 and row.header[0][:2] != "# " and not is_group_row

    return find_header(table, is_header, len(table.opening))


def wide_rows(
    table: Table, entities: pd.Index, skip_bad_rows: bool, id_column: int | None = None
) -> tuple[pd.DataFrame, str]:
    """Return a table of nodes as rows of entity, attribute and value, and the header of its ids."""
    table = table._replace(opening=[*table.rows()])
    if (layout := header_of_nodes(table)) is None:
        raise InputError(f"{table.name} has no column beside the ids. Add names, text or numbers.")
    note_title(table, layout)
    header = [tidy(cell) for cell in layout.header]
    if id_column is None:
        id_column = _id_column(table, layout, entities)
    is_titled = table.has_header or as_word(header[id_column]) in NODE_COLUMNS["id"]
    if not is_titled and header[id_column] in entities:  # the first row is no header
        layout = Layout([], start=layout.start - 1)
        header = [""] * table.width
    prefix = id_prefix(id_space(header[id_column]), entities)
    titles = {n: name or f"column {n + 1}" for n, name in enumerate(header) if n != id_column}

    bad_row = BadRows(skip_bad_rows)
    positions = {"id": id_column} | {str(position): position for position in titles}
    found = []
    for _, (cell, *values) in picked_rows(table, layout, positions, 1, bad_row):
        label = prefix + tidy(cell)
        pairs = zip(titles.values(), values, strict=True)
        found += [(label, title, value) for title, value in pairs if value] or [(label, "", "")]
    bad_row.report()
    if not any(value for *_, value in found):
        raise InputError(
            f"{table.name} describes no entity. Give it a row for each, under a header."
        )
    return pd.DataFrame(found, columns=NODE_DATA, dtype=object), header[id_column]


def id_prefix(space: str, entities: pd.Index) -> str:
    """Return what the data puts before an id of this Neo4j id space, or "" if nothing."""
    prefix = f"{space}:"
    return prefix if space and any(label.startswith(prefix) for label in entities) else ""


def as_in_edges(labels: list[str], entities: pd.Index) -> list[str]:
    """Return composite ids as the edges spell them, which may be with their parts run together."""
    return labels if entities.isin(labels).any() else [x.replace(JOINER, "") for x in labels]


def _id_column(table: Table, layout: Layout, entities: pd.Index) -> int:
    """Return the column that is titled as ids, or else the one that holds most entities."""
    titled = node_columns(layout.header, "id")
    columns = (table.sample(layout.start, position) for position in range(len(layout.header)))
    counts = [entities.isin({*map(tidy, column)}).sum() for column in columns]
    # Several titles may fit, and an id that matches nothing is only the table's own numbering.
    for position in titled:
        if counts[position] or ":id" in layout.words:
            return position
    if any(counts):
        return counts.index(max(counts))
    return titled[0] if titled else 0


def _check_ids(name: str, ids: pd.Index, entities: pd.Index, may_be_new: bool) -> None:
    matched = ids.isin(entities).sum()
    if not (matched or may_be_new):
        raise InputError(
            f"{name} describes nothing in the data: its ids look like {ids[0][:80]!r}, and the "
            f"data's like {entities[0][:80]!r}. Give it the same ids."
        )
    if matched < len(ids):
        logger.warning(
            "%s: its ids include %s with no fact, such as %r. Each is taken for a new entity.",
            name,
            f"{len(ids) - matched:,}",
            ids[~ids.isin(entities)][0][:80],
        )


def _with_known_titles(rows: pd.DataFrame, known: pd.DataFrame | None) -> pd.DataFrame:
    """Return the rows with each title spelled as in the file's own node data, such as an IRI."""
    titles = [] if known is None else known["attribute"].unique().tolist()
    spelled = {last_part(title): title for title in titles} | {title: title for title in titles}
    return rows.assign(attribute=[spelled.get(x, x) for x in rows["attribute"]]).astype(object)
