"""The best few of many scores, without a sort."""

import numpy as np

from kbfactor.compiled import compiled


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
