"""AdaGrad in place on a few rows of a table that NumPy holds."""

from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

import numpy as np

from kbfactor.core.compiled import compiled, in_parallel, shares


class RowGradients(NamedTuple):
    """A loss; and for each table some row ids, which may repeat, with a gradient for each."""

    loss: float
    ids: list[np.ndarray]
    rows: list[np.ndarray]


def update_rows(tables: Iterable[tuple[np.ndarray, ...]], rate: float, epsilon: float) -> None:
    """Each of `tables` is its weights, its sums of squares, row ids, and a gradient for each id.

    The gradients of a repeated id are summed first.
    """
    tasks = []
    for table, squares, ids, gradients in tables:
        order = np.argsort(ids, kind="stable")
        starts = np.flatnonzero(np.diff(ids[order], prepend=-1, append=-1))
        how = table, squares, ids, gradients, order, np.float32(rate), np.float32(epsilon)
        tasks += [(*how, starts[part.start : part.stop + 1]) for part in shares(len(starts) - 1)]
    in_parallel(lambda task: _update(*task), tasks)


@partial(compiled, error_model="numpy")  # a check for zero would keep it out of vector registers
def _update(
    table: np.ndarray,
    squares: np.ndarray,
    ids: np.ndarray,
    gradients: np.ndarray,
    order: np.ndarray,
    rate: float,
    epsilon: float,
    starts: np.ndarray,
) -> None:
    width = table.shape[1]
    total = np.zeros(width, np.float32)
    for index in range(len(starts) - 1):
        for place in range(starts[index], starts[index + 1]):
            gradient = gradients[order[place]]
            for column in range(width):
                total[column] += gradient[column]
        row = ids[order[starts[index]]]
        weights, sums = table[row], squares[row]
        for column in range(width):
            sums[column] += total[column] * total[column]
            weights[column] -= rate * total[column] / (np.sqrt(sums[column]) + epsilon)
            total[column] = 0
