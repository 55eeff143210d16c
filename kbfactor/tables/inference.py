"""`kbfactor.infer_types`: run the chosen method, and describe each column."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from kbfactor.core.compiled import one_blas_thread
from kbfactor.core.files import new_file, require_free
from kbfactor.core.options import takes
from kbfactor.core.progress import progress_bar
from kbfactor.data.formats.table import TableSource
from kbfactor.tables.auto import TypeScorer, Weights
from kbfactor.tables.models import nlfm
from kbfactor.tables.models.likelihoods import Cells
from kbfactor.tables.models.nlfm import GLFM
from kbfactor.tables.reading.columns import Column, open_source, values_of
from kbfactor.tables.requests import TableRequest, TypesRequest

_DISCRETE_SPAN = 100  # whole numbers over a wider range are continuous to GLTM
_ROWS_FOR_K = 1000
# A call is close if the best weight is less than this many times the second.
_CLOSE = {"auto": 3.0, "nlfm": 1.1, "gltm": 1.1}
_MEANINGS = {
    "auto": "Weights are relative support under simple models and fixed priors",
    "nlfm": "Weights are the shares of a column's cells that each type explains",
}


@contextmanager
def working(title: str, steps: int, shown: bool) -> Iterator[Callable[[], object]]:
    """Show a progress bar, and yield the function that advances it. BLAS uses one thread."""
    with progress_bar(title, steps, shown) as advance, one_blas_thread():
        yield lambda: advance(1)


class Inference(NamedTuple):
    """The weights of each modelled column's types, and how the sampling went."""

    weights: list[Weights]
    trace: list[dict[str, Any]]  # for each loop of the nesting, or each sweep of `auto`'s GLFM
    changes: list[int] | None = None  # of each column's winner, from one loop to the next

    @property
    def types(self) -> list[str]:
        return [max(weights, key=weights.__getitem__) for weights in self.weights]


@takes(TypesRequest)
def infer_types(table: TableSource, request: TypesRequest) -> pd.DataFrame:
    """Find the statistical type of each column of a table, from its values alone.

    The types are "real", "positive", "interval" (bounded on both sides), "count", "ordinal"
    (levels that have an order), "categorical" (levels that have none) and "binary". A column that
    none of them describes, such as dates or identifiers, is "skipped".

    Args:
        table: A DataFrame, or the path of a CSV, TSV, xlsx, Parquet or RDF file.

    Returns:
        A DataFrame with one row for each column: its `name` and `type`, the `weights` of the
        candidate types, whether the best two were a `close_call`, the `order` of an ordinal
        column of text, the number of `missing` cells, and the `reason` why it was skipped. The
        weights are not probabilities of being right. The DataFrame's `attrs` hold `K`, the number
        of latent features that describe the rows, and the `trace` of K during sampling.

    Raises:
        InputError: The table cannot be read, or an option has a wrong value.

    Example:
        >>> import kbfactor, pandas as pd
        >>> table = pd.DataFrame({"size": ["S", "L", "M", "S"], "gain": [-1.5, 0.2, 3.1, 0.7]})
        >>> kbfactor.infer_types(table)[["name", "type", "order"]]
           name     type      order
        0  size  ordinal  [S, M, L]
        1  gain     real       None
    """
    random = np.random.default_rng(request.seed)
    if picture := None if request.plot is None else Path(request.plot).expanduser():
        from kbfactor.tables import plots

        plots.require_format(picture)
        inputs = [] if isinstance(table, pd.DataFrame) else [Path(table).expanduser()]
        require_free(picture, request.overwrite, inputs)
    opened = open_source(table, request)
    found = infer(opened.modelled, request.method, request, random)
    if request.method == "auto" and opened.modelled:
        found = found._replace(trace=_feature_counts(opened.modelled, found, request, random))
    result = describe(opened.columns, found, request.method)
    if picture:
        with new_file(picture, request.overwrite) as staged:
            plots.save_types(result, staged)
    return result


def infer(
    columns: Sequence[Column], method: str, request: TableRequest, random: np.random.Generator
) -> Inference:
    """Weigh each column's types by the given method.

    This also sorts the levels of each column of text into their likeliest order, because GLTM
    cannot learn an order.
    """
    if not columns:
        return Inference([], [])
    scorer = TypeScorer(columns, random)
    if method == "auto":
        weights = [
            {column.fixed_type: 1.0} if column.fixed_type else scorer.weights(position)
            for position, column in enumerate(columns)
        ]
    for position, column in enumerate(columns):
        if column.levels is not None:
            column.reorder(scorer.order(position))
    if method == "auto":
        return Inference(weights, [])

    candidates = [_candidates(column, method) for column in columns]
    cells = Cells.of(values_of(columns), nlfm.HIDDEN_SHARE, random)
    if method == "gltm":
        with working(method, request.gltm_sweeps, request.progress) as tick:
            loops = [
                nlfm.fit_types(
                    cells, candidates, rank=request.rank, schedule=request, random=random, tick=tick
                )
            ]
    else:
        sweeps = request.loops * (request.gltm_sweeps + request.typing_sweeps)
        with working(method, sweeps, request.progress) as tick:
            loops = nlfm.nest(cells, candidates, request, random, tick)
    return _summed_up(loops, columns, candidates)


def describe(columns: Sequence[Column], found: Inference, method: str) -> pd.DataFrame:
    """Return the table that `infer_types` gives, with a row for each column."""
    changes: Sequence[int | None] = found.changes or [None] * len(found.weights)
    rows = []
    results = zip(found.types, found.weights, changes, strict=True)
    for column in columns:
        kind, weights, changed = ("skipped", {}, None) if column.reason else next(results)
        ranked = dict(sorted(weights.items(), key=lambda item: -item[1]))
        first, second, *_ = [*ranked.values(), 0, 0]
        rows.append(
            {
                "name": column.name,
                "type": kind,
                "weights": ranked,
                "close_call": first < _CLOSE[method] * second,
                "order": column.levels if kind == "ordinal" else None,
                "missing": int(column.empty.sum()),
                "reason": column.reason or ("as given" if column.fixed_type else None),
                **({"changes": changed} if method == "nlfm" else {}),
            }
        )
    result = pd.DataFrame(rows, dtype=object).astype({"close_call": bool, "missing": int})
    meaning = _MEANINGS["auto" if method == "auto" else "nlfm"]
    result.attrs = {
        "method": method,
        "K": found.trace[-1]["K"] if found.trace else None,
        "trace": found.trace,
        "weights_are": f"{meaning}. They are not probabilities of being right.",
    }
    return result


def bias_model(
    columns: Sequence[Column],
    types: Sequence[str],
    rows: Any,
    alpha: float,
    random: np.random.Generator,
) -> GLFM:
    """Return GLFM with a bias (a feature that every row has), for use outside the nesting.

    A positive column is centred like a real one. Otherwise the prior would take its mean for noise.
    """
    kinds = ["real" if kind in ("positive", "interval") else kind for kind in types]
    return GLFM(
        Cells.of(values_of(columns)[rows], 0, random), kinds, random, alpha=alpha, bias=True
    )


def _candidates(column: Column, method: str) -> list[str]:
    """Return the types among which GLTM chooses for a column."""
    if column.fixed_type:
        return [column.fixed_type]
    levels = np.unique(column.seen)
    if len(levels) == 2:
        return ["binary"]
    if column.levels is not None:
        return ["categorical", "ordinal"]
    if column.is_whole and np.ptp(levels) < _DISCRETE_SPAN:
        return ["categorical", "ordinal", "count"] if levels[0] >= 0 else ["categorical", "ordinal"]
    kinds = ["real", "positive"] if levels[0] >= 0 else ["real"]
    return [*kinds, "interval"] if method == "gltm" else kinds


def _summed_up(
    loops: Sequence[nlfm.Loop], columns: Sequence[Column], candidates: Sequence[Sequence[str]]
) -> Inference:
    """Average each column's weights over the later half of the loops."""

    def named(shares: Sequence[np.ndarray]) -> list[Weights]:
        pairs = zip(candidates, shares, strict=True)
        return [dict(zip(kinds, share.tolist(), strict=True)) for kinds, share in pairs]

    by_column = list(zip(*(loop.shares for loop in loops), strict=True))
    names = [column.name for column in columns]
    trace = [
        {
            "K": loop.rank,
            "gltm_score": loop.gltm_score,
            "glfm_score": loop.glfm_score,
            "weights": dict(zip(names, named(loop.shares), strict=True)),
        }
        for loop in loops
    ]
    changes = [
        sum(int(a.argmax() != b.argmax()) for a, b in pairwise(history)) for history in by_column
    ]
    later = [np.mean(history[len(history) // 2 :], axis=0) for history in by_column]
    return Inference(named(later), trace, changes)


def _feature_counts(
    columns: Sequence[Column], found: Inference, request: TableRequest, random: np.random.Generator
) -> list[dict[str, Any]]:
    """Return K after each sweep of GLFM, on a sample of rows with every column's extremes."""
    values = values_of(columns)
    extremes = np.append(np.nanargmin(values, axis=0), np.nanargmax(values, axis=0))
    rows = np.union1d(random.permutation(len(values))[:_ROWS_FOR_K], extremes)
    model = bias_model(columns, found.types, rows, request.alpha, random)
    trace = []
    with working("features", request.typing_sweeps, request.progress) as tick:
        for _ in range(request.typing_sweeps):
            model.sweep()
            trace.append({"K": model.features.shape[1]})
            tick()
    return trace
