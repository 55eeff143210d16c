"""The best few of many scores, without a sort."""

import numpy as np

from kbfactor.core.compiled import compiled

_MAX_INSERTED = 500  # past this, a sort is quicker than keeping a list in order


def best_places(scores: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns of each row's `count` highest scores, best first, leaving out -inf."""
    if (count := min(count, scores.shape[1])) > _MAX_INSERTED:
        best = np.argsort(-scores, kind="stable")[:, :count]
    else:
        best = np.empty((len(scores), count), np.int32)
        for row, own in zip(scores, best, strict=True):
            take_best(row, own)
    rows, places = np.nonzero(np.take_along_axis(scores, best, axis=1) > -np.inf)
    return rows, best[rows, places]


@compiled
def take_best(values: np.ndarray, best: np.ndarray) -> None:
    """Fill `best` with the places of the highest values, in order; of equals, the first."""
    if len(best) == 0:
        return
    count, lowest = 0, -np.inf
    for index in range(len(values)):
        if count < len(best) or values[index] > lowest:
            place = min(count, len(best) - 1)
            while place and values[best[place - 1]] < values[index]:
                best[place] = best[place - 1]
                place -= 1
            best[place], count = index, min(count + 1, len(best))
            lowest = values[best[count - 1]]
