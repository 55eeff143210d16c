"""The best few of many scores, without a sort."""

import numpy as np

from kbfactor.core.compiled import compiled

_MAX_INSERTED = 500  # past this, a sort is quicker than keeping a list in order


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
    count = 0
    lowest = -np.inf
    for index in range(len(values)):
        if count < len(best) or values[index] > lowest:
            slot = min(count, len(best) - 1)
            while slot and values[best[slot - 1]] < values[index]:
                best[slot] = best[slot - 1]
                slot -= 1
            best[slot] = index
            count = min(count + 1, len(best))
            lowest = values[best[count - 1]]
