"""The best few of many scores, without a sort."""

import numpy as np
from numba.extending import register_jitable

from kbfactor.core.compiled import compiled, unsigned

_MAX_INSERTED = 500  # past this, a sort is quicker than keeping a list in order
_RUN = 64  # values that are passed over at once, if none of them can be among the best


def top_k(scores: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows and columns of each row's `count` highest scores, best first.

    `scores` is (rows, columns), and both results are (found,). A score of -inf is left out.
    """
    if (count := min(count, scores.shape[1])) > _MAX_INSERTED:
        best = np.argsort(-scores, kind="stable")[:, :count]
    else:
        best = np.empty((len(scores), count), np.int32)
        for row, columns in zip(scores, best, strict=True):
            take_best(row, columns)
    rows, ranks = np.nonzero(np.take_along_axis(scores, best, axis=1) > -np.inf)
    return rows, best[rows, ranks]


@compiled
def take_best(values: np.ndarray, best: np.ndarray) -> None:
    """Fill `best` with the indices of the highest values, in order. Of equals, the first wins."""
    if len(best) == 0:
        return
    kept = np.empty(len(best), values.dtype)
    count = 0
    lowest = _lower_bound(values, len(best))
    for start in range(0, len(values), _RUN):
        run = range(unsigned(start), unsigned(min(start + _RUN, len(values))))
        below = np.int32(0)
        for index in run:
            below = np.int32(below + (values[index] < lowest))
        if below == len(run):
            continue
        for index in run:
            value = values[index]
            if value < lowest or (count == len(best) and not value > lowest):
                continue
            slot = min(count, len(best) - 1)
            while slot and kept[unsigned(slot - 1)] < value:
                best[unsigned(slot)] = best[unsigned(slot - 1)]
                kept[unsigned(slot)] = kept[unsigned(slot - 1)]
                slot -= 1
            best[slot] = index
            kept[slot] = value
            count = min(count + 1, len(best))
            if count == len(best):
                lowest = kept[-1]


@register_jitable
def _lower_bound(values: np.ndarray, count: int) -> float:
    """Return a value that at least `count` of the values reach, and as a rule few others do.

    The values are dealt into more heaps than that, and it is one of the heaps' maxima.
    """
    maxima = np.full(max(2 * count, _RUN), -np.inf, values.dtype)
    bound = maxima[0]
    for start in range(0, len(values) - len(maxima) + 1, len(maxima)):
        dealt = values[start:]
        for heap in range(len(maxima)):
            maxima[heap] = dealt[heap] if dealt[heap] > maxima[heap] else maxima[heap]
    for maximum in maxima:
        if maximum > bound:
            reaching = np.int32(0)
            for heap in range(len(maxima)):
                reaching = np.int32(reaching + (maxima[heap] >= maximum))
            if reaching >= count:
                bound = maximum
    return bound
