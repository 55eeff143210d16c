"""Adding up the gradients of a cluster's workers."""

from collections.abc import Sequence

import numpy as np

from kbfactor.core.compiled import compiled
from kbfactor.kernels.row_update import RowGradients


def summed(parts: Sequence[tuple[float, RowGradients]]) -> RowGradients:
    """The parts, each times its weight, with every row once."""
    total = RowGradients(sum(weight * part.loss for weight, part in parts), [], [])
    for table in range(len(parts[0][1].ids)):
        ids = [part.ids[table] for _, part in parts]
        distinct = np.unique(np.concatenate(ids))
        rows = np.zeros((len(distinct), parts[0][1].rows[table].shape[1]), np.float32)
        for (weight, part), own in zip(parts, ids, strict=True):
            _add_rows(rows, np.searchsorted(distinct, own), part.rows[table], np.float32(weight))
        total.ids.append(distinct.astype(np.int32))
        total.rows.append(rows)
    return total


@compiled
def _add_rows(out: np.ndarray, places: np.ndarray, rows: np.ndarray, weight: float) -> None:
    for row in range(len(places)):
        target = out[places[row]]
        for column in range(len(target)):
            target[column] += weight * rows[row, column]
