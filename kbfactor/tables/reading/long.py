"""Turning rows of entity, attribute and value, or an RDF file's literals, into a table."""

import logging
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from kbfactor.data.formats import rdf
from kbfactor.data.formats.files import ReadOptions, ending_of
from kbfactor.data.formats.table import Table, TableSource, open_table
from kbfactor.data.reading.header import Layout, as_word, chosen_layout, listed_columns
from kbfactor.errors import InputError
from kbfactor.tables.reading.grid import Grid, require_size, text_separator
from kbfactor.text import tidy

logger = logging.getLogger(__name__)

ROLES = ["entity", "attribute", "value"]
_WORDS = (
    {"entity", "subject", "head", "id", "node", "item", "source"},
    {"attribute", "predicate", "relation", "property", "variable", "key", "field"},
    {"value", "object", "tail", "literal", "number", "target"},
)
# Attribute B is expected beside A if at least this share of the entities with A also have B.
_MIN_COMPANY = 0.2


class Long(NamedTuple):
    """A table with a row for each entity and a column for each attribute, and its source's rows."""

    grid: Grid
    entities: pd.Index
    given: pd.DataFrame  # the source's rows: `ROLES`, `number`, and each one's `row` and `column`
    layout: Layout

    def expected(self, present: np.ndarray) -> np.ndarray:
        """Mark the cells that an entity should have, judging by entities with its attributes.

        For example, entities that have a birth date seldom have a latitude, so none is expected of
        a person.
        """
        counts = present.astype(np.float32)
        both = counts.T @ counts
        company = both / np.maximum(both.diagonal(), 1)[:, None]
        wanted = (counts @ (company < _MIN_COMPANY) == 0) & (counts.sum(axis=1) > 0)[:, None]
        wanted[self.given["row"], self.given["column"]] = True
        return wanted


def is_rdf(source: TableSource) -> bool:
    return not isinstance(source, pd.DataFrame) and ending_of(Path(source)) in rdf.ENDINGS


def read_long(source: TableSource, options: ReadOptions, header: bool | None) -> Long:
    if not isinstance(source, pd.DataFrame) and is_rdf(source):
        name, layout, separator = str(source), Layout([0, 1, 2], ROLES), None
        literals = rdf.read_rdf(Path(source).expanduser(), options, _refuse).attributes
        given = pd.DataFrame(literals, columns=ROLES, dtype=object).assign(number=-1)
        given["value"] = given["value"].str.strip()
    else:
        table = open_table(source, options, 3)
        name, layout = table.name, _layout(table, options, header)
        given, separator = _rows(table, layout), text_separator(source, options, 3)
    if given.empty:
        raise InputError(
            f"{name} holds no attributes. Give it rows of entity, attribute and value."
        )
    given["row"], entities = pd.factorize(given["entity"], sort=True)
    given["column"], attributes = pd.factorize(given["attribute"])
    require_size(name, len(entities), len(attributes))

    def place(row: int, column: int) -> str:
        own = given[(given["row"] == row) & (given["column"] == column)]["number"].iloc[0]
        return table.place(own) if own >= 0 else f"{name}, {entities[row]}"

    filled = given.sort_values("value", key=lambda values: values == "", kind="stable")
    again = filled.duplicated(["row", "column"])
    if len(twice := filled[again & (filled["value"] != "")]):
        entity, attribute, value = twice[ROLES].iloc[0]
        logger.warning(
            "%s gives an attribute twice for one entity, in %s rows. Only the first value is "
            "modelled, and all are kept. The first such is %r as %r of %r.",
            *(name, f"{len(twice):,}", value[:80], attribute, entity),
        )
    cells, first = np.full((len(entities), len(attributes)), "", object), filled[~again]
    cells[first["row"], first["column"]] = first["value"]
    grid = Grid(name, list(attributes), cells, np.arange(len(cells)), place, separator)
    return Long(grid, entities, given.assign(modelled=~again), layout)


def _refuse(problem: str) -> None:
    raise InputError(f"{problem}. Remove it.")


def _layout(table: Table, options: ReadOptions, header: bool | None) -> Layout:
    full = [(row, cells) for row, (_, cells) in enumerate(table.opening) if len(cells) >= 3]
    row, cells = full[0] if full else (0, [])
    places = [[n for n, cell in enumerate(cells) if as_word(cell) in words] for words in _WORDS]
    is_header = table.has_header or (sum(map(bool, places)) >= 2 if header is None else header)
    if options.columns is not None:
        wanted = listed_columns(
            options.columns, "--columns", "an entity, an attribute and a value", (3,)
        )
        return chosen_layout(table, wanted, "--columns", row if is_header else None)
    if is_header and row:
        logger.warning(
            "%s: skipped the title above this header.", table.place(table.opening[row][0])
        )
    if is_header and all(len(own) == 1 for own in places):
        return Layout([own[0] for own in places], cells, row + 1)
    if len(cells) > 3 or (is_header and any(own not in ([], [n]) for n, own in enumerate(places))):
        raise InputError(
            f"{table.name} begins {str(cells)[:200]}, which leaves its columns unclear. Give "
            "--columns those of the entity, the attribute and the value."
        )
    return Layout([0, 1, 2], cells, row + 1) if is_header else Layout([0, 1, 2])


def _rows(table: Table, layout: Layout) -> pd.DataFrame:
    rows, most = [], max(len(layout.header or ()), max(layout.positions) + 1)
    unbounded = not layout.header and layout.positions != [0, 1, 2]
    for number, cells in chain(table.opening[layout.start :], table.rest):
        entity, attribute, value = (cells[n] if n < len(cells) else "" for n in layout.positions)
        if not (entity and attribute) or (len(cells) > most and not unbounded):
            raise InputError(
                f"{table.place(number)}: an entity, an attribute and a value are needed, but the "
                f"row holds {str(cells)[:120]}. Correct it."
            )
        rows.append((tidy(entity), tidy(attribute), value, number))
    return pd.DataFrame(rows, columns=[*ROLES, "number"])
