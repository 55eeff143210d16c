"""`kbfactor.impute`."""

import logging
import os
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from kbfactor.data.formats.table import TableSource
from kbfactor.errors import InputError, require_known
from kbfactor.outputs import new_file, require_free
from kbfactor.tables.choices import IMPUTE_METHODS
from kbfactor.tables.imputation import writing
from kbfactor.tables.imputation.imputers import Guesses, Regressions, from_draws
from kbfactor.tables.progress import working
from kbfactor.tables.reading.opening import Opened, open_source
from kbfactor.tables.types import inference

logger = logging.getLogger(__name__)

File = str | os.PathLike[str] | None
_SWEEPS = 400
_MAX_DRAWS = 50_000_000


class Imputation(NamedTuple):
    """`cells` has a row for each filled cell, and `features` a row of flags for each row."""

    table: pd.DataFrame
    cells: pd.DataFrame
    types: pd.DataFrame
    features: pd.DataFrame | None


def impute(
    table: TableSource,
    *,
    method: str = "auto",
    seed: int = 0,
    details: bool = False,
    out: File = None,
    intervals: File = None,
    features: File | bool = None,
    overwrite: bool = False,
    progress: bool = False,
    **options: Any,
) -> Any:
    """A copy of a DataFrame or file with its empty cells filled; with `details`, an `Imputation`.

    `out`, `intervals` and `features` name files to write; `features=True` only computes those. The
    `options` are those of `infer_types`.
    """
    require_known("method", method, IMPUTE_METHODS)
    named = {"out": out, "intervals": intervals, "features": features}
    paths = {k: Path(v).expanduser() for k, v in named.items() if isinstance(v, str | os.PathLike)}
    _require_writable(paths, table, overwrite)
    sweeps = options.get("glfm_sweeps") or _SWEEPS
    schedule, random = inference.take_schedule(options), inference.seeded(seed)
    opened = open_source(table, **options)
    columns, typing = opened.modelled, "nlfm" if method == "nlfm" else "auto"
    if not columns:
        reasons = ", ".join(f"{own.name!r} ({own.reason})" for own in opened.columns[:10])
        raise InputError(f"No column of {opened.grid.name} can be modelled: {reasons}. See --type.")
    found = inference.infer(columns, typing, schedule, random, progress)
    rows, flags = _rows_to_fill(opened), None
    guesses: dict[int, Guesses] = {}

    if features or method != "auto":
        model = inference.bias_model(columns, found.types, slice(None), schedule.alpha, random)
        asked = rows if method != "auto" else {}
        every = 1 + sweeps * sum(map(len, asked.values())) // _MAX_DRAWS
        draws: dict[int, list[np.ndarray]] = {place: [] for place in asked}
        with working("features", sweeps, progress) as tick:
            for left in reversed(range(sweeps)):
                model.sweep()
                for place in asked if left <= sweeps // 2 and left % every == 0 else ():
                    draws[place].append(model.predictive_draws(place, asked[place]))
                tick()
        for place, own in draws.items():
            guesses[place] = from_draws(columns[place], found.types[place], np.vstack(own))
        flags = _feature_table(opened, model.features)
    if method == "auto" and rows:
        with working("columns", len(rows), progress) as tick:
            regressions = Regressions(columns, found.types, random)
            for place, wanted in rows.items():
                guesses[place] = regressions.guesses(place, wanted)
                tick()

    fills = _fills(opened, found.types, rows, guesses)
    cells = _cell_table(opened, fills)
    with ExitStack() as stack:  # no file is moved into place until all are written
        staged = {
            name: stack.enter_context(new_file(own, overwrite)) for name, own in paths.items()
        }
        for name, frame in (("intervals", cells), ("features", flags)):
            if name in staged and frame is not None:
                writing.write_frame(frame, staged[name])
        if "out" in staged:
            writing.write_filled(opened, fills, staged["out"])
    filled = writing.filled_frame(opened, fills)
    if not details:
        return filled
    return Imputation(filled, cells, inference.describe(opened.columns, found, typing), flags)


def _require_writable(paths: dict[str, Path], table: TableSource, overwrite: bool) -> None:
    if len({path.resolve() for path in paths.values()}) < len(paths):
        raise InputError("--out, --intervals and --features each need a file of their own.")
    inputs = [] if isinstance(table, pd.DataFrame) else [Path(table).expanduser()]
    for path in paths.values():
        writing.require_format(path)
        require_free(path, overwrite, inputs)


def _rows_to_fill(opened: Opened) -> dict[int, np.ndarray]:
    """By a column's place among those that are modelled."""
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
    return {place: np.flatnonzero(own) for place, own in enumerate(wanted.T) if own.any()}


def _fills(
    opened: Opened, types: Sequence[str], rows: dict[int, np.ndarray], guesses: dict[int, Guesses]
) -> pd.DataFrame:
    """A row for each cell: its `row` and `column` in the grid, its `text`, and its `value`."""
    places = [place for place, column in enumerate(opened.columns) if not column.reason]
    parts: list[tuple[Any, ...]] = []
    for place, own in guesses.items():
        column = opened.modelled[place]
        texts = [column.text_of(value, types[place]) for value in own.values.tolist()]
        values = texts if column.levels is not None else own.values.tolist()
        if column.levels is None and column.is_whole:
            values = [int(value) for value in values]
        parts += zip(
            rows[place], [places[place]] * len(texts), texts, values, *own[1:], strict=True
        )
    names = ["row", "column", "text", "value", "low", "high", "probability"]
    kinds = dict(zip(names, (int, int, object, object, float, float, float), strict=True))
    return pd.DataFrame(parts, columns=names, dtype=object).astype(kinds).sort_values(names[:2])


def _row_labels(opened: Opened) -> pd.Series:
    """An entity, a DataFrame's index, or a file's line."""
    if opened.long:
        return pd.Series(opened.long.entities, name="entity")
    if isinstance(opened.source, pd.DataFrame):
        return pd.Series(opened.source.index.to_flat_index()[opened.grid.numbers], name="row")
    return pd.Series(opened.grid.numbers, name="row")


def _cell_table(opened: Opened, fills: pd.DataFrame) -> pd.DataFrame:
    labels = _row_labels(opened)
    where = {
        labels.name: labels.to_numpy()[fills["row"]],
        "attribute" if opened.long else "column": np.array(opened.grid.names, object)[
            fills["column"]
        ],
    }
    rest = fills[["value", "low", "high", "probability"]].reset_index(drop=True)
    return pd.DataFrame(where).join(rest.round({"probability": 4}))


def _feature_table(opened: Opened, flags: np.ndarray) -> pd.DataFrame:
    """The commonest feature comes first."""
    order = np.argsort(-flags.sum(axis=0), kind="stable")
    frame = pd.DataFrame(
        flags[:, order].astype(int), columns=[f"feature_{n + 1}" for n in range(len(order))]
    )
    return pd.concat([_row_labels(opened), frame], axis=1)
