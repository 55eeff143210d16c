"""The habits of Neo4j's files: a header apart, ids of several columns, and typed properties."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from kbfactor.core.errors import InputError
from kbfactor.data.formats.delimited import Row
from kbfactor.data.formats.files import TEXT_ENDINGS, first_bytes, is_pipe, name_parts
from kbfactor.data.formats.table import FilePart, Table
from kbfactor.data.reading.column_names import EXPORTS, as_word, export_of
from kbfactor.data.reading.header import Layout
from kbfactor.data.terms import Terms

JOINER = "|"  # between the parts of an id
_ID_COLUMN = re.compile(rb":(START_|END_)?ID\b", re.IGNORECASE)


def with_header_files(sources: Sequence[Any], is_in_order: bool) -> list[Any]:
    """Return the sources, with None for a file of a header and a `FilePart` for each of its parts.

    In a list that `is_in_order`, the parts follow their header. In a folder, their names begin as
    the header's does, like `roles_header.csv` and `roles_part1.csv`.
    """
    starts = [_start(source) if len(sources) > 1 else None for source in sources]
    headers = {}
    for position, start in enumerate(starts):
        if start and _ID_COLUMN.search(start) and len(start.strip().splitlines()) == 1:
            headers[position] = Path(sources[position]).expanduser()
    found = list(sources)
    for position, start in enumerate(starts):
        if headers and start is not None and not _ID_COLUMN.search(start.partition(b"\n")[0]):
            path = Path(sources[position]).expanduser()
            if is_in_order:
                fitting = [header for n, header in headers.items() if n < position]
            else:
                fitting = [x for x in headers.values() if path.name.startswith(header_stem(x))]
                fitting.sort(key=lambda header: len(header_stem(header)))
            if fitting:
                found[position] = FilePart(path, header=fitting[-1])
    used = {part.header for part in found if isinstance(part, FilePart)}
    return [None if n in headers and headers[n] in used else x for n, x in enumerate(found)]


def header_stem(path: Path) -> str:
    """Return a header file's name without its ending and the word "header"."""
    return re.sub(r"(?i)[-_. ]?headers?[-_. ]?", "", name_parts(path)[0])


def with_whole_ids(table: Table) -> Table:
    """Return the table with the columns of each composite id joined into the first of them."""
    header = table.first
    words = [as_word(cell) for cell in header]
    groups = [
        [position for position, word in enumerate(words) if word == wanted]
        for wanted in (":id", ":start_id", ":end_id")
        if words.count(wanted) > 1
    ]
    if not groups:
        return table
    spare = {position for group in groups for position in group[1:]}

    def without_spare(cells: list[str]) -> list[str]:
        return [cell for position, cell in enumerate(cells) if position not in spare]

    def joined(number: int, cells: list[str]) -> list[Row]:
        cells = cells + [""] * (len(header) - len(cells))
        for group in groups:
            parts = [cells[position] for position in group]
            if any(JOINER in part for part in parts):
                raise InputError(
                    f"{table.place(number)}: a part of a composite id holds {JOINER}, which joins "
                    "the parts. Give the nodes ids of one column."
                )
            cells[group[0]] = JOINER.join(parts) if all(parts) else ""
        return [(number, without_spare(cells))]

    table = table.rewritten(1, joined)
    table.opening[0] = table.opening[0][0], without_spare(header)
    return table._replace(is_derived=True)


def neo4j_terms(layout: Layout) -> Terms:
    """Return what the header of APOC's export or of an import file says about its store."""
    is_apoc = export_of(layout.header) in (EXPORTS["APOC's CSV"], EXPORTS["APOC's JSON"])
    titles = [title for n, title in enumerate(layout.header) if n not in layout.positions]
    properties = []
    if is_apoc:
        titles = [t for t in titles if t.startswith("properties.") or "_start" in layout.header]
        properties = [t.removeprefix("properties.") for t in titles if not t.startswith("_")]
    elif ":start_id" in layout.words:
        properties = [t.partition(":")[0] for t in titles if not t.upper().endswith(":IGNORE")]
    names = [name.removesuffix("[]") for name in properties if name]
    return Terms(has_internal_ids=is_apoc, edge_properties=names)


def _start(source: Any) -> bytes | None:
    if not isinstance(source, str | os.PathLike):
        return None
    path = Path(source).expanduser()
    return first_bytes(path) if name_parts(path)[1] in TEXT_ENDINGS and not is_pipe(path) else None
