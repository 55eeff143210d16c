"""Turning rows of entity, attribute and value, or an RDF file's literals, into a table."""

import logging
from typing import NamedTuple

import numpy as np
import pandas as pd

from kbfactor.data.formats.files import ReadOptions
from kbfactor.data.formats.table import TableSource
from kbfactor.data.reading.header import Layout
from kbfactor.data.reading.long_tables import ROLES, read_long_table
from kbfactor.tables.reading.grid import Grid, require_size, text_separator

logger = logging.getLogger(__name__)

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


def read_long(source: TableSource, options: ReadOptions, header: bool | None) -> Long:
    name, given, layout, table = read_long_table(source, options, header)
    separator = text_separator(source, options, 3) if table else None
    given["row"], entities = pd.factorize(given["entity"], sort=True)
    given["column"], attributes = pd.factorize(given["attribute"])
    require_size(name, len(entities), len(attributes))

    def place(row: int, column: int) -> str:
        own = given[(given["row"] == row) & (given["column"] == column)]["number"].iloc[0]
        return table.place(own) if table else f"{name}, {entities[row]}"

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
