"""Tables of records: a row for each entity, with its id. They have attributes and no facts."""

import logging
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kbfactor.core.errors import InputError
from kbfactor.data.dataset import SPLITS, Dataset
from kbfactor.data.formats import rdf
from kbfactor.data.formats.files import (
    TEXT_ENDINGS,
    ending_of,
    file_of,
    is_file,
    is_pipe,
    on_disk,
    the_file,
)
from kbfactor.data.formats.table import TableSource, open_table
from kbfactor.data.locating import Parts, is_path, locate
from kbfactor.data.node_tables import header_of_nodes, open_nodes, wide_rows, with_node_rows
from kbfactor.data.options import ReadOptions
from kbfactor.data.reading.column_names import NODE_COLUMNS, as_word, candidates
from kbfactor.data.sources import Source, read_source

logger = logging.getLogger(__name__)

_ENDINGS = (*TEXT_ENDINGS, ".xlsx", ".parquet")
_ID_TITLE = re.compile(r"(?i:(.*[\W_]|u|gu|uu)?id)|.*[a-z](Id|ID)")


def read_entities(source: Source, options: ReadOptions) -> Dataset:
    """Read a graph or a table of records, as `duplicates` and `match` take either."""
    if (id_column := _id_column(source, options)) is not None:
        source = _read_records(source, options, id_column)
    return read_source(source, replace(options, records=False)).with_described()


def is_record_table(source: Any, options: ReadOptions) -> bool:
    """Return whether --records says so, or the header has an id and no edge's two ends."""
    return _id_column(source, options) is not None


def _id_column(source: Any, options: ReadOptions) -> int | None:
    """Return the position of the ids in a table of records, or None for any other source."""
    if options.records:
        return 0
    if options.columns is not None or options.relation_name is not None or not _is_table(source):
        return None
    table = open_table(file_of(source) or source, options, 2)
    if (header := header_of_nodes(table)) is None:
        return None
    titles = header.header
    heads, _, tails = candidates(titles)
    has_id = _is_id_title(titles[0]) or "id" in header.words
    # A list of edges, such as user_id,item_id, has only ids, or repeats its first ones.
    if not has_id or (heads and tails) or all(map(_is_id_title, titles)):
        return None
    column = 0 if _is_id_title(titles[0]) else header.words.index("id")
    ids = [cell for cell in table.sample(header.start, column) if cell]
    return column if 2 * len(set(ids)) > len(ids) or not ids else None


def _is_id_title(title: str) -> bool:
    return as_word(title) in NODE_COLUMNS["id"] or bool(_ID_TITLE.fullmatch(title))


def _is_table(source: Any) -> bool:
    """Return whether it is one DataFrame, or one file of rows that can be read twice."""
    if not is_path(source):
        return isinstance(source, pd.DataFrame)
    path = Path(source).expanduser()
    if not is_file(path) or is_pipe(path):
        return False
    found = locate(path, accept_terms=False)
    is_one_file = isinstance(found, Parts) and not found.beside
    return is_one_file and ending_of(the_file(path)) in _ENDINGS


def _read_records(source: TableSource, options: ReadOptions, id_column: int) -> Dataset:
    path = Path(source).expanduser() if is_path(source) else None
    if not (isinstance(source, pd.DataFrame) or (path and is_file(path) and not rdf.is_rdf(path))):
        raise InputError(f"--records is for a table in one file, and {source!s:.80} is none.")
    if options.columns is not None or options.relation_name is not None:
        raise InputError(
            "--columns and --relation-name are for facts. Leave them out with --records, and use "
            "--skip-columns to ignore a column."
        )
    table = open_nodes(file_of(source) or source, options)
    rows, id_title = wide_rows(table, pd.Index([], object), options.skip_bad_rows, id_column)
    ids = pd.Index(sorted(set(rows["entity"].tolist())), object)
    logger.warning(
        "%s: read as a table of %s records, with their ids in the column %r.",
        table.name,
        f"{len(ids):,}",
        id_title,
    )
    if len(repeated := rows["entity"][rows.duplicated(["entity", "attribute"])].unique()):
        logger.warning(
            "%s ids have several values in a column, such as %r. Each is one entity with them all.",
            f"{len(repeated):,}",
            repeated[0],
        )
    if not _is_id_title(id_title) and not any(map(str.isdigit, "".join(ids))):
        # These ids are names, which are evidence too.
        rows = pd.concat([rows, pd.DataFrame({"entity": ids, "attribute": id_title, "value": ids})])
    no_facts = dict.fromkeys(SPLITS, np.empty((0, 3), np.int32))
    file = path and on_disk(path)
    name = path.name if path else "DataFrame"
    return with_node_rows(Dataset(name, ids, pd.Index([], object), no_facts, source=file), rows)
