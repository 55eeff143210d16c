"""`--heads` and `--tails`: the entities that a user allows at each end of a fact."""

import logging
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from kbfactor.core.errors import InputError, unknown_name
from kbfactor.core.text import cell_text
from kbfactor.data.dataset import Dataset
from kbfactor.data.formats.table import open_table
from kbfactor.data.options import ReadOptions
from kbfactor.data.reading.column_names import node_columns
from kbfactor.data.reading.header import Layout, find_header

logger = logging.getLogger(__name__)

Choice: TypeAlias = str | os.PathLike[str] | pd.DataFrame | Iterable[str] | None
Allowed: TypeAlias = Mapping[str, np.ndarray]  # for "head" and "tail", a flag for each entity


def allowed_entities(
    data: Dataset, heads: Choice = None, tails: Choice = None, encoding: str | None = None
) -> Allowed:
    """Return, for "head" and "tail", whether each entity is allowed there: (entities,) flags."""
    choices = {"head": heads, "tail": tails}
    return {side: _chosen(data, choice, f"--{side}s", encoding) for side, choice in choices.items()}


def narrows(allowed: Allowed) -> bool:
    """Return whether any entity is left out at either end."""
    return not all(mask.all() for mask in allowed.values())


def _chosen(data: Dataset, choice: Choice, option: str, encoding: str | None) -> np.ndarray:
    if choice is None:
        return np.ones(len(data.entities), bool)
    if isinstance(choice, str) and not _is_file(choice):
        return _of_kind(data, choice.strip(), option)
    if isinstance(choice, str | os.PathLike | pd.DataFrame):
        texts = _listed(data, choice, encoding)
    else:
        texts = [*filter(None, map(cell_text, choice))]
    ids = data.entity_ids([data.names.label_of("entity", text, data.entities) for text in texts])
    unknown = [text for text, found in zip(texts, ids, strict=True) if found < 0]
    if len(unknown) == len(texts):
        listed = f"begins with {texts[0][:80]!r}" if texts else "is empty"
        raise InputError(
            f"{option} matches no entity: its list {listed}, and the run's ids look like "
            f"{data.entities[0]!r}. Give ids or names, one to a row."
        )
    if unknown:
        count = f"{len(unknown):,} of its {len(texts):,}"
        logger.warning("%s: %s entities are not in the run, as %r.", option, count, unknown[0][:80])
    return np.isin(np.arange(len(data.entities)), ids)


def _is_file(text: str) -> bool:
    path = Path(text).expanduser()
    return os.path.exists(path) and not path.is_dir()


def kinds_of(data: Dataset) -> dict[str, set[str]]:
    """Return each kind, with the cells that hold it.

    Neo4j and KGX write several kinds in one cell.
    """
    cells = defaultdict(set)
    for cell in sorted(set(data.names.kinds.values())):
        for kind in (cell, *re.split(" *[;|] *", cell)):
            cells[kind].add(cell)
    return dict(cells)


def entities_of_kind(data: Dataset, wanted: str) -> np.ndarray | None:
    """Return (entities,) flags for a kind, or None if there is no such kind in any letter case."""
    kinds = kinds_of(data)
    same = {wanted} & {*kinds} or {kind for kind in kinds if kind.casefold() == wanted.casefold()}
    cells = {cell for kind in same for cell in kinds[kind]}
    return (
        np.array([data.names.kinds.get(label) in cells for label in data.entities])
        if same
        else None
    )


def _of_kind(data: Dataset, wanted: str, option: str) -> np.ndarray:
    if not data.names.kinds:
        raise InputError(
            f"{option} takes a file or a kind. There is no file {wanted}, and the run has no "
            "kinds: those come from the third column of --names."
        )
    if (found := entities_of_kind(data, wanted)) is None:
        unknown = unknown_name("kind", wanted, sorted(kinds_of(data)))
        raise InputError(f"{option}: there is no file {wanted}. {unknown}")
    return found


def _listed(
    data: Dataset, source: str | os.PathLike[str] | pd.DataFrame, encoding: str | None
) -> list[str]:
    """Return the cells of the column that a header names as ids or names, or else the first's."""
    table = open_table(source, ReadOptions(encoding=encoding), 1)

    def is_entity(row: Layout) -> bool:
        return data.names.label_of("entity", row.header[0], data.entities) in data.entities

    def titled(row: Layout) -> list[int]:
        return node_columns(row.header, "id") + node_columns(row.header, "name")

    column = 0
    start = int(table.has_header)
    # The search ends at the first entity, since no header stands below one.
    header = find_header(table, lambda row: is_entity(row) or titled(row))
    if header and not is_entity(header):
        column = titled(header)[0]
        start = header.start
    return [cells[column] if column < len(cells) else "" for _, cells in table.rows(start)]
