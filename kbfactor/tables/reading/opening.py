"""The first step of both table commands: reading the source into columns."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from kbfactor.core.errors import InputError
from kbfactor.core.text import cell_text
from kbfactor.data.formats.table import TableSource
from kbfactor.data.options import ReadOptions
from kbfactor.data.reading.long_tables import is_rdf
from kbfactor.tables.reading.columns import Column, read_columns
from kbfactor.tables.reading.grid import Grid, Long, read_grid, read_long
from kbfactor.tables.requests import ColumnOptions


class ParsedTable(NamedTuple):
    source: TableSource
    options: ReadOptions
    grid: Grid
    columns: list[Column]
    long: Long | None

    @property
    def modelled(self) -> list[Column]:
        return [column for column in self.columns if not column.reason]


def open_source(source: TableSource, asked: ColumnOptions) -> ParsedTable:
    """Read a file or a DataFrame into columns. A long table gives one for each attribute."""
    options = asked.part(ReadOptions)
    pivoted = read_long(source, options, asked.header) if asked.long or is_rdf(source) else None
    if asked.columns is not None and not pivoted:
        raise InputError(
            "--columns is for --long. To leave a column out, pass --type NAME=skipped."
        )
    grid = pivoted.grid if pivoted else read_grid(source, options, asked.header)
    marks = {
        cell_text(mark)
        for mark in (asked.missing if is_list_like(asked.missing) else [asked.missing])
    }
    fixed = {str(name): kind for name, kind in (asked.types or {}).items()}
    found = read_columns(grid, marks, asked.decimal, fixed)
    if isinstance(source, pd.DataFrame):
        for place, column in enumerate(found):
            dtype = source.dtypes.iloc[pivoted.layout.positions[2] if pivoted else place]
            column.is_closed = isinstance(dtype, pd.CategoricalDtype)
    return ParsedTable(source, options, grid, found, pivoted)


def values_of(columns: Sequence[Column]) -> np.ndarray:
    return np.column_stack([column.values for column in columns])
