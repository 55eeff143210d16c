"""Ranking's count on the device that holds the scores, as `ranking/counting.py` does on a CPU."""

from collections.abc import Callable

import numpy as np
from keras import ops

from kbfactor.models.backend import Tensor, memory_errors_explained, padded_size, under_xla


@memory_errors_explained()
def count_above_and_tied(
    scores: Tensor,
    candidate_count: int,
    rows: np.ndarray,
    answers: np.ndarray,
    known: np.ndarray,
    known_starts: np.ndarray,
    known_stops: np.ndarray,
) -> np.ndarray:
    """Return for each query the candidates above its answer, tied with it, and not finite: (n, 3).

    Each query has a row of `scores` to itself, in order, so `rows` says nothing.
    """
    sizes = known_stops - known_starts
    queries = np.repeat(np.arange(len(sizes)), sizes)
    entities = known[np.arange(len(queries)) + (known_stops - np.cumsum(sizes))[queries]]
    length = padded_size(len(queries))
    cells = np.pad([queries, entities, np.ones_like(queries)], [(0, 0), (0, length - len(queries))])
    ids = (ops.convert_to_tensor(np.int32(x)) for x in (candidate_count, answers, cells))
    return ops.convert_to_numpy(_counts(ops.convert_to_tensor(scores), *ids))


@under_xla
def _counts(scores: Tensor, candidate_count: Tensor, answers: Tensor, known: Tensor) -> Tensor:
    """Count on the device. A column of `known` is a query, a known answer, and 0 if it pads."""
    queries = known[0]
    entities = known[1]
    is_real = known[2]
    row_count, column_count = ops.shape(scores)
    true = ops.take_along_axis(scores, answers[:, None], axis=1)
    is_candidate = ops.arange(column_count)[None] < candidate_count
    known_scores = ops.take(ops.reshape(scores, (-1,)), queries * column_count + entities)

    def total(flags: Tensor) -> Tensor:
        return ops.sum(ops.cast(ops.logical_and(flags, is_candidate), "int32"), axis=1)

    def filtered_total(beats: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
        excused = is_real * ops.cast(beats(known_scores, ops.take(true[:, 0], queries)), "int32")
        return total(beats(scores, true)) - ops.segment_sum(excused, queries, row_count)

    broken = total(ops.logical_not(ops.isfinite(scores)))
    return ops.stack([filtered_total(ops.greater), filtered_total(ops.equal), broken], axis=1)
