"""Ranking's count on the device that holds the scores, as `ranking/counting.py` does on a CPU."""

from collections.abc import Callable

import numpy as np
from keras import ops

from kbfactor.models.backend.portable import Tensor

_MIN_KNOWN = 1024


def count_rivals(
    compiled_counts: Callable[..., Tensor],
    scores: Tensor,
    candidate_count: int,
    rows: np.ndarray,
    answers: np.ndarray,
    known: np.ndarray,
    known_starts: np.ndarray,
    known_stops: np.ndarray,
) -> np.ndarray:
    """Each query has a row of `scores` to itself, in order, so `rows` says nothing."""
    sizes = known_stops - known_starts
    owners = np.repeat(np.arange(len(sizes)), sizes)
    others = known[np.arange(len(owners)) + (known_stops - np.cumsum(sizes))[owners]]
    # Padded to a power of four, so that few shapes are compiled.
    length = max(_MIN_KNOWN, 4 ** int(np.ceil(np.log2(len(owners) + 1) / 2)))
    lists = np.pad([owners, others, np.ones_like(owners)], [(0, 0), (0, length - len(owners))])
    ids = (
        ops.convert_to_tensor(np.asarray(x, np.int32)) for x in (candidate_count, answers, *lists)
    )
    return ops.convert_to_numpy(compiled_counts(ops.convert_to_tensor(scores), *ids))


def counts(
    scores: Tensor, count: Tensor, answers: Tensor, owners: Tensor, known: Tensor, real: Tensor
) -> Tensor:
    """Rivals above the answer, rivals tied with it, and scores that are not finite."""
    true = ops.take_along_axis(scores, answers[:, None], axis=1)
    is_candidate = ops.arange(scores.shape[1])[None] < count
    known_scores = ops.take(ops.reshape(scores, (-1,)), owners * scores.shape[1] + known)

    def total(flags: Tensor) -> Tensor:
        return ops.sum(ops.cast(ops.logical_and(flags, is_candidate), "int32"), axis=1)

    def rivals(beats: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
        excused = real * ops.cast(beats(known_scores, ops.take(true[:, 0], owners)), "int32")
        return total(beats(scores, true)) - ops.segment_sum(excused, owners, ops.shape(scores)[0])

    broken = total(ops.logical_not(ops.isfinite(scores)))
    return ops.stack([rivals(ops.greater), rivals(ops.equal), broken], axis=1)
