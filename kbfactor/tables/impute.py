"""`kbfactor.impute`: infer the types, guess each gap, and write the results."""

import logging
import os
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from kbfactor.core.choices import LEVELLED
from kbfactor.core.errors import InputError
from kbfactor.core.files import new_file, require_free
from kbfactor.core.options import takes
from kbfactor.data.formats.files import ending_of
from kbfactor.data.formats.table import TableSource
from kbfactor.data.formats.workbook import require_sheet_size
from kbfactor.tables import imputers, inference, writing
from kbfactor.tables.imputers import Guesses, Regressions, from_draws
from kbfactor.tables.inference import working
from kbfactor.tables.models.nlfm import GLFM
from kbfactor.tables.reading.columns import Column, ParsedTable, open_source
from kbfactor.tables.requests import ImputeRequest

logger = logging.getLogger(__name__)

_MAX_DRAWS = 50_000_000


class Imputation(NamedTuple):
    """A filled table with what is known of each fill, as `impute(..., details=True)` returns it.

    Attributes:
        table: The table with its gaps filled.
        cells: One row for each filled cell. `row` is its label in a DataFrame or its line in a
            file, and `column` is its column's name. (With `long`, these two are `entity` and
            `attribute`.) `value` is the fill. A number has `low` and `high`, the ends of an
            interval that should hold the true value nine times in ten. A level has `probability`,
            the chance that it is right.
        types: The type that each column was modelled as, in the form that `infer_types` returns.
        features: The binary features that the model GLFM gives each row, as columns of 0 and 1.
            Rows that share features are alike. It is None unless `features` was asked for, or
            `method` is "glfm" or "nlfm".

    Example:
        >>> import kbfactor, pandas as pd
        >>> done = kbfactor.impute(pd.DataFrame({"a": [1.5, 2.5, None, 5.0]}), details=True)
        >>> done.cells[["row", "column", "value", "low", "high"]]
           row column value  low  high
        0    2      a   3.0  1.5   5.0
    """

    table: pd.DataFrame
    cells: pd.DataFrame
    types: pd.DataFrame
    features: pd.DataFrame | None


@takes(ImputeRequest)
def impute(table: TableSource, request: ImputeRequest) -> Any:
    """Fill each empty cell of a table with a guess made from the other cells of its row.

    A filled number stays within its column's range, and a filled level is one that the column
    has. Columns that `infer_types` skips, such as dates and identifiers, keep their gaps.

    Args:
        table: A DataFrame, or the path of a CSV, TSV, xlsx, Parquet or RDF file. It is not changed.

    Returns:
        The filled table as a DataFrame, or an `Imputation` if `details` is true. The copy of a
        DataFrame has the same index and dtypes.

    Raises:
        InputError: The table cannot be read, no column can be modelled, an option has a wrong
            value, or an output cannot be written.

    Example:
        >>> import kbfactor, pandas as pd
        >>> cities = pd.DataFrame({"city": ["Oslo", "Lima"] * 4, "land": ["Norway", "Peru"] * 4})
        >>> cities.loc[7, "land"] = None
        >>> kbfactor.impute(cities).tail(2)
           city    land
        6  Oslo  Norway
        7  Lima    Peru
    """
    paths = _writable_paths(table, request)
    opened = open_source(table, request)
    if "out" in paths and ending_of(paths["out"]) == ".xlsx":  # refuse before the work is done
        require_sheet_size(len(opened.long.given if opened.long else opened.grid.cells) + 1, 1)
    if not opened.modelled:
        reasons = ", ".join(f"{column.name!r} ({column.reason})" for column in opened.columns[:10])
        raise InputError(f"No column of {opened.grid.name} can be modelled: {reasons}. See --type.")

    random = np.random.default_rng(request.seed)
    typing = "nlfm" if request.method == "nlfm" else "auto"
    found = inference.infer(opened.modelled, typing, request, random)
    rows = _rows_to_fill(opened)
    guesses, flags = _guess(opened.modelled, found.types, rows, request, random)

    fills = _fills(opened, found.types, rows, guesses)
    cells = _cell_table(opened, fills)
    features = None if flags is None else _feature_table(opened, flags)
    with ExitStack() as stack:  # no file is moved into place until all are written
        staged = {
            name: stack.enter_context(new_file(path, request.overwrite))
            for name, path in paths.items()
        }
        for name, frame in (("intervals", cells), ("features", features)):
            if name in staged and frame is not None:
                writing.write_frame(frame, staged[name])
        if "out" in staged:
            writing.write_filled(opened, fills, staged["out"])
    filled = writing.filled_frame(opened, fills)
    if not request.details:
        return filled
    return Imputation(filled, cells, inference.describe(opened.columns, found, typing), features)


def _writable_paths(table: TableSource, request: ImputeRequest) -> dict[str, Path]:
    """Return the output files by their options' names, having checked that each can be written."""
    named = {"out": request.out, "intervals": request.intervals, "features": request.features}
    paths = {
        name: Path(file).expanduser()
        for name, file in named.items()
        if isinstance(file, str | os.PathLike)
    }
    if len({path.resolve() for path in paths.values()}) < len(paths):
        raise InputError("--out, --intervals and --features each need a file of their own.")
    inputs = [] if isinstance(table, pd.DataFrame) else [Path(table).expanduser()]
    for path in paths.values():
        writing.require_format(path)
        require_free(path, request.overwrite, inputs)
    return paths


def _guess(
    columns: Sequence[Column],
    types: Sequence[str],
    rows: dict[int, np.ndarray],
    request: ImputeRequest,
    random: np.random.Generator,
) -> tuple[dict[int, Guesses], np.ndarray | None]:
    """Return the guesses for these rows of each column, and GLFM's flags (rows, K) if it ran."""
    scales, kinds = _scales(columns, types, request.method)
    guesses: dict[int, Guesses] = {}
    flags = None
    if request.features or request.method != "auto":
        model = inference.bias_model(scales, kinds, slice(None), request.alpha, random)
        asked = rows if request.method != "auto" else {}
        draws = _glfm_draws(model, asked, request.filling_sweeps, request.progress)
        for position, drawn in draws.items():
            guesses[position] = from_draws(scales[position], kinds[position], np.vstack(drawn))
        flags = model.features
    if request.method == "auto" and rows:
        with working("columns", len(rows), request.progress) as tick:
            regressions = Regressions(scales, kinds, random)
            for position, wanted in rows.items():
                guesses[position] = regressions.guesses(position, wanted)
                tick()
    for position, guessed in guesses.items():
        column = columns[position]
        scale = scales[position]
        if kinds[position] not in LEVELLED and (scale is not column or column.is_closed):
            value, low, high = (imputers.nearest_values(column, scale, x) for x in guessed[:3])
            guesses[position] = guessed._replace(values=value, low=low, high=high)
    return guesses, flags


def _scales(
    columns: Sequence[Column], types: Sequence[str], method: str
) -> tuple[list[Column], list[str]]:
    """Return the columns and types that the imputer sees: a very skewed one becomes its ranks."""
    scales = list(columns)
    kinds = list(types)
    for position, column in enumerate(columns):
        if kinds[position] in LEVELLED or not imputers.is_very_skewed(column):
            continue
        if method != "nlfm":
            scales[position] = imputers.ranked(column)
            kinds[position] = "real"
        elif column.empty.any():  # the paper's method keeps the paper's maps
            logger.warning(
                "A few values of the column %r dwarf the rest, so --method nlfm fills it with "
                "numbers unlike its usual ones. --method auto and --method glfm allow for that.",
                column.name,
            )
    return scales, kinds


def _glfm_draws(
    model: GLFM, rows: dict[int, np.ndarray], sweeps: int, progress: bool
) -> dict[int, list[np.ndarray]]:
    """Run the sampler, and draw values for these rows of each column in the later sweeps."""
    every = 1 + sweeps * sum(map(len, rows.values())) // _MAX_DRAWS
    draws: dict[int, list[np.ndarray]] = {position: [] for position in rows}
    with working("features", sweeps, progress) as tick:
        for left in reversed(range(sweeps)):
            model.sweep()
            if left <= sweeps // 2 and left % every == 0:
                for position, wanted in rows.items():
                    draws[position].append(model.predictive_draws(position, wanted))
            tick()
    return draws


def _rows_to_fill(opened: ParsedTable) -> dict[int, np.ndarray]:
    """Return the rows to fill in each column, keyed by its position among the modelled ones."""
    wanted = np.column_stack([column.empty for column in opened.modelled])
    if opened.long:
        modelled = [not column.reason for column in opened.columns]
        present = ~np.column_stack([column.empty for column in opened.columns])
        expected = opened.long.expected(present)[:, modelled]
        if left := (wanted & ~expected).sum():
            logger.warning(
                "%s absent attributes are not filled, since entities like theirs seldom have them. "
                "A row with an empty value asks for one.",
                f"{left:,}",
            )
        wanted &= expected
    for column in opened.columns:
        if column.reason and column.empty.any() and not opened.long:
            logger.warning(
                "The column %r is skipped (%s), so its gaps stay.", column.name, column.reason
            )
    return {position: np.flatnonzero(gaps) for position, gaps in enumerate(wanted.T) if gaps.any()}


def _fills(
    opened: ParsedTable,
    types: Sequence[str],
    rows: dict[int, np.ndarray],
    guesses: dict[int, Guesses],
) -> pd.DataFrame:
    """Return a table with one row for each filled cell.

    It has the cell's `row` and `column` in the grid, the fill as `text` for a text file and as a
    `value` for other outputs, and its interval or probability.
    """
    in_grid = [position for position, column in enumerate(opened.columns) if not column.reason]
    parts: list[tuple[Any, ...]] = []
    for position, guessed in guesses.items():
        column = opened.modelled[position]
        is_whole = column.levels is None and column.is_whole
        for row, guess, *doubt in zip(rows[position], *np.array(guessed).tolist(), strict=True):
            text = column.text_of(guess, types[position])
            value = guess if column.levels is None else text
            if is_whole and abs(guess) < 2**63:
                value = int(guess)
            parts.append((row, in_grid[position], text, value, *doubt))
    names = ["row", "column", "text", "value", "low", "high", "probability"]
    kinds = dict(zip(names, (int, int, object, object, float, float, float), strict=True))
    return pd.DataFrame(parts, columns=names, dtype=object).astype(kinds).sort_values(names[:2])


def _row_labels(opened: ParsedTable) -> pd.Series:
    """Return what the user calls each row: its entity, its label in a DataFrame, or its line."""
    if opened.long:
        return pd.Series(opened.long.entities, name="entity")
    if isinstance(opened.source, pd.DataFrame):
        return pd.Series(opened.source.index.to_flat_index()[opened.grid.numbers], name="row")
    return pd.Series(opened.grid.numbers, name="row")


def _cell_table(opened: ParsedTable, fills: pd.DataFrame) -> pd.DataFrame:
    """Return the fills as `Imputation.cells` lists them."""
    labels = _row_labels(opened)
    names = np.array(opened.grid.names, object)
    where = {
        labels.name: labels.to_numpy()[fills["row"]],
        "attribute" if opened.long else "column": names[fills["column"]],
    }
    rest = fills[["value", "low", "high", "probability"]].reset_index(drop=True)
    return pd.DataFrame(where).join(rest.round({"probability": 4}))


def _feature_table(opened: ParsedTable, flags: np.ndarray) -> pd.DataFrame:
    """Return the rows' binary features as columns of 0 and 1, the commonest feature first."""
    order = np.argsort(-flags.sum(axis=0), kind="stable")
    frame = pd.DataFrame(
        flags[:, order].astype(int), columns=[f"feature_{n + 1}" for n in range(len(order))]
    )
    return pd.concat([_row_labels(opened), frame], axis=1)
