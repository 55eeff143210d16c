"""`--nodes` and `--attributes`: tables that describe the entities, as rows of attributes."""

import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd

from kbfactor.core.errors import InputError, unknown_name
from kbfactor.core.text import tidy
from kbfactor.data import named
from kbfactor.data.dataset import Dataset
from kbfactor.data.formats.archives import archive_around
from kbfactor.data.formats.files import LONGEST_LABEL, is_data_file, name_parts
from kbfactor.data.formats.rdf import last_part
from kbfactor.data.formats.table import Table, listed, open_table
from kbfactor.data.names import Names
from kbfactor.data.options import ReadOptions
from kbfactor.data.reading.column_names import as_word, id_space
from kbfactor.data.reading.long_tables import ROLES, read_long_table
from kbfactor.data.reading.rows import BadRows
from kbfactor.data.reading.tools import NODE_COLUMNS

logger = logging.getLogger(__name__)

MAX_ATTRIBUTES = 2000


def with_node_data(
    data: Dataset, nodes: Any, attributes: Any, options: ReadOptions, may_be_new: bool = False
) -> Dataset:
    """With the rows of these tables, and with the names and kinds among them.

    A table whose ids match no entity is refused, unless it `may_be_new` entities alone.
    """
    sources = [(own, True) for own in listed(nodes)] + [(own, False) for own in listed(attributes)]
    found = []
    for source, is_wide in sources:
        if is_geo := isinstance(source, str) and source == "geo" and not Path(source).is_file():
            source = named.GEO / "nodes.csv"
        if is_wide:
            table = open_table(source, options, 2)
            name, rows = table.name, _wide_rows(table, data.entities, options.skip_bad_rows)
        else:
            name, rows, *_ = read_long_table(source, options, None)
        found.append(rows[ROLES].astype(object))
        if not may_be_new:
            ids = pd.Index(rows["entity"].unique(), object)
            _check_ids("geo" if is_geo else name, ids, data.entities)
        if not isinstance(source, pd.DataFrame):
            path = Path(source).expanduser().resolve()
            data = replace(data, other_sources=(*data.other_sources, archive_around(path) or path))
    if not found:
        return data
    rows = pd.concat(found)
    if (count := rows["attribute"].nunique()) > MAX_ATTRIBUTES:
        raise InputError(
            f"The node data has {count:,} attributes, and the limit is {MAX_ATTRIBUTES:,}. Check "
            "that its columns are entity, attribute and value, in that order."
        )
    names = Names(_values_of(rows, "name"), {}, _values_of(rows, "kind"))
    return replace(data.with_attributes(rows), names=data.names | names)


def without_columns(data: Dataset, columns: str | Sequence[str] | None) -> Dataset:
    """An attribute that is an IRI may be named by its last part."""
    if columns is None:
        return data
    if data.attributes is None:
        raise InputError("--skip-columns is for node data, and there is none. Leave it out.")
    known, skipped = data.attributes["attribute"].unique().tolist(), []
    for name in columns.split(",") if isinstance(columns, str) else columns:
        if not (same := [own for own in known if tidy(name.strip()) in (own, last_part(own))]):
            raise unknown_name("column of the node data", name, known)
        skipped += same
    kept = data.attributes[~data.attributes["attribute"].isin(skipped)]
    return replace(data, attributes=kept.reset_index(drop=True) if len(kept) else None)


def kgx_node_files(files: Sequence[Path], options: ReadOptions) -> list[Path]:
    """KGX exports a file of nodes beside its edges, and gives each node an id and a category."""
    found = []
    for path in filter(is_data_file, files):
        if re.fullmatch("(.*[-_.])?nodes", name_parts(path)[0].lower()):
            opening = open_table(path, ReadOptions(encoding=options.encoding), 2).opening
            words = {cell.removesuffix("[]") for _, cells in opening[:1] for cell in cells}
            found += [path] * (words >= {"id", "category"})
    return found


def _wide_rows(table: Table, entities: pd.Index, skip_bad_rows: bool) -> pd.DataFrame:
    rows = [*table.opening, *table.rest]
    # A title or a comment above the header has one cell.
    start = next(
        (n for n, (_, cells) in enumerate(rows) if len(cells) > 1 and cells[0][:2] != "# "), None
    )
    if start is None:
        raise InputError(f"{table.name} has no column beside the ids. Add names, text or numbers.")
    if start:
        logger.warning("%s: skipped the title above this header.", table.place(rows[start][0]))
    header, body = [tidy(cell) for cell in rows[start][1]], [cells for _, cells in rows[start:]]
    place = _id_column(header, body[1:], entities)
    is_titled = table.has_header or as_word(header[place]) in NODE_COLUMNS["id"]
    if is_titled or header[place] not in entities:
        start += 1
    else:
        header = [""] * max(map(len, body))
    prefix = f"{id_space(header[place])}:"  # Neo4j may number each kind of node apart
    prefix *= prefix != ":" and any(label.startswith(prefix) for label in entities)
    titles = [name or f"column {n}" for n, name in enumerate(header, 1)]

    bad_row, found = BadRows(skip_bad_rows), []
    for number, cells in rows[start:]:
        if len(cells) > len(header) or not any(cells[place : place + 1]):
            bad_row(
                f"{table.place(number)}: a row needs an id and at most {len(header)} cells, but it "
                f"holds {str(cells)[:120]}"
            )
        elif cells != header:  # as where files are joined end to end
            label = prefix + tidy(cells[place])
            found += [(label, titles[n], own) for n, own in enumerate(cells) if own and n != place]
    bad_row.report()
    if not found:
        raise InputError(
            f"{table.name} describes no entity. Give it a row for each, under a header."
        )
    return pd.DataFrame(found, columns=ROLES, dtype=object)


def _id_column(header: list[str], body: list[list[str]], entities: pd.Index) -> int:
    """The one that is titled as such, or else the one that holds most entities."""
    words = [as_word(cell) for cell in header]
    titled = [words.index(word) for word in NODE_COLUMNS["id"] if word in words]
    counts = [
        entities.isin({tidy(cells[place]) for cells in body if place < len(cells)}).sum()
        for place in range(len(header))
    ]
    # Several titles may fit, and an id that matches nothing is only the table's own numbering.
    is_neo4j = ":id" in words
    return next(
        chain(
            (own for own in titled if counts[own] or is_neo4j),
            [counts.index(max(counts))] * any(counts),
            titled,
            [0],
        )
    )


def _check_ids(name: str, ids: pd.Index, entities: pd.Index) -> None:
    if not (matched := ids.isin(entities).sum()):
        raise InputError(
            f"{name} describes nothing in the data: its ids look like {ids[0][:80]!r}, and the "
            f"data's like {entities[0][:80]!r}. Give it the same ids."
        )
    if matched < len(ids):
        logger.warning(
            "%s: %s of its %s ids are in no fact, such as %r. They are entities with no fact yet.",
            *(name, f"{len(ids) - matched:,}", f"{len(ids):,}", ids[~ids.isin(entities)][0][:80]),
        )


def _values_of(rows: pd.DataFrame, part: str) -> dict[str, str]:
    """Each entity's name or kind, from the attribute with the likeliest title."""
    words = {name: as_word(last_part(name)) for name in rows["attribute"].unique()}
    found: dict[str, str] = {}
    for word in reversed(NODE_COLUMNS[part]):
        own = rows[rows["attribute"].isin([name for name in words if words[name] == word])][::-1]
        pairs = zip(own["entity"], own["value"], strict=True)
        found |= {label: tidy(text) for label, text in pairs if 0 < len(text) <= LONGEST_LABEL}
    return found
