"""A table of learned vectors, and the one vector that stands for all it has not seen."""

import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import keras
import numpy as np
from keras import ops

from kbfactor.kernels.buffers import aligned_zeros
from kbfactor.models.backend import Tensor, as_tensor, off_cpu, view_of
from kbfactor.models.scorers.base import Scorer
from kbfactor.reranker.embeddings.interface import VectorTable
from kbfactor.reranker.embeddings.pairs import random_unit_rows

_draws = ContextVar("draws", default=True)


@contextmanager
def undrawn_tables() -> Iterator[None]:
    """Leave new tables at zero, for a model whose weights are about to be replaced."""
    token = _draws.set(False)
    try:
        yield
    finally:
        _draws.reset(token)


class UnitRows(keras.constraints.Constraint):
    """The paper's unit norm. The optimizer applies it after each batch."""

    def __call__(self, table: Tensor) -> Tensor:
        return table * ops.rsqrt(ops.maximum(ops.sum(table * table, axis=1, keepdims=True), 1e-30))


class Vectors(keras.layers.Layer):
    """`table` has a row for each id of training; `oov` is the row of every other id.

    The table is drawn from N(0, 0.05^2), or with the scorer's `init_std`. Rows of entities and
    pairs are held to unit norm, and those of relations never are.
    """

    def __init__(self, name: str, count: int, width: int, scorer: Scorer) -> None:
        super().__init__(name=name)
        # Drawn with NumPy, so that a seed means the same under every Keras backend.
        random = np.random.default_rng([scorer.seed, zlib.crc32(name.encode())])
        relations = name in ("relations", "reciprocals")

        def normal(shape: tuple[int, int], dtype: Any = None) -> Tensor:
            rows = aligned_zeros(shape)
            if _draws.get():
                random.standard_normal(dtype=np.float32, out=rows)
                rows *= np.float32(scorer.init_std)
            return as_tensor(rows)

        def oov_row(shape: tuple[int, int], dtype: Any = None) -> np.ndarray:
            return np.zeros(shape, np.float32) if relations else random_unit_rows(random, *shape)

        # Free of the unit norm: held to it, a trained row does worse than a random one.
        learns = scorer.oov_kind == "trained" and not relations
        self.oov = self.add_weight((1, width), oov_row, trainable=learns, name="oov")
        constraint = UnitRows() if scorer.unit_norm and not relations else None
        self.table = self.add_weight((count, width), normal, constraint=constraint, name="table")
        self.built = True

    def trained(self, ids: Tensor) -> Tensor:
        """Return the rows of ids that are known to be in the table."""
        return ops.take(self.table, ids, axis=0)

    def rows(self, with_oov: bool) -> Tensor:
        if with_oov:
            return ops.concatenate([self.table, self.oov])
        return ops.convert_to_tensor(self.table)

    def average_oov(self, occurrences: np.ndarray) -> None:
        """Set the OOV row to the mean of the rows whose count of `occurrences` is one."""
        if (once := occurrences == 1).any():
            shares = ops.convert_to_tensor(once[None] / once.sum(), "float32")
            self.oov.assign(ops.matmul(shares, self.table))

    def lookup(self, ids: Tensor) -> Tensor:
        """Return the row of each id, or the OOV row for an id outside the table."""
        count = self.table.shape[0]
        seen = ops.logical_and(ids >= 0, ids < count)
        rows = self.trained(ops.clip(ids, 0, count - 1))
        return ops.where(seen[..., None], rows, ops.convert_to_tensor(self.oov))

    def block_lookup(self) -> Callable[[np.ndarray], Any]:
        """Return the quickest form of `lookup` for ranking, which copies no table off a GPU."""
        return self.lookup if off_cpu() else self.arrays().lookup

    def arrays(self) -> VectorTable:
        """Return the weights in NumPy, whose operations start sooner than Keras's."""
        return VectorTable(view_of(self.table), view_of(self.oov))

    def assign(self, arrays: VectorTable) -> None:
        self.table.assign(as_tensor(arrays.rows))
        self.oov.assign(arrays.oov)
