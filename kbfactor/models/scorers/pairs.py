"""The pairs of ids seen in training, kept as weights so that a saved model stands alone."""

from typing import Any, Self

import keras
from keras import ops

from kbfactor.data.dataset import Facts
from kbfactor.models.backend import Tensor
from kbfactor.models.scorers.base import Scorer
from kbfactor.reranker.embeddings.pairs import EntityFrequency, PairCounts


class Pairs(keras.layers.Layer):
    """A sparse matrix by rows. A pair's id is its place in sorted order."""

    def __init__(self, name: str, row_count: int, pair_count: int) -> None:
        super().__init__(name=name)
        sizes = {"starts": row_count + 1, "columns": pair_count, "counts": pair_count}
        self.starts, self.columns, self.counts = (
            self.add_weight((size,), "zeros", "int32", trainable=False, name=weight)
            for weight, size in sizes.items()
        )
        self.built = True

    def arrays(self) -> PairCounts:
        return PairCounts(self.starts.numpy(), self.columns.numpy(), self.counts.numpy())

    def assign(self, arrays: PairCounts) -> None:
        self.starts.assign(arrays.starts)
        self.columns.assign(arrays.columns)
        self.counts.assign(arrays.counts)

    def find(self, rows: Tensor, columns: Tensor) -> Tensor:
        """Each pair's id, or -1: a binary search of its row."""
        row_count, pair_count = self.starts.shape[0] - 1, self.columns.shape[0]

        def column_at(places: Tensor) -> Tensor:
            return ops.take(self.columns, ops.minimum(places, pair_count - 1))

        low = ops.take(self.starts, ops.clip(rows, 0, row_count))
        high = stop = ops.take(self.starts, ops.clip(rows + 1, 0, row_count))
        for _ in range(pair_count.bit_length()):
            middle = (low + high) // 2
            later = ops.logical_and(low < high, column_at(middle) < columns)
            low, high = ops.where(later, middle + 1, low), ops.where(later, high, middle)
        return ops.where(ops.logical_and(low < stop, column_at(low) == columns), low, -1)

    def count(self, rows: Tensor, columns: Tensor) -> Tensor:
        ids = self.find(rows, columns)
        return ops.cast(ops.where(ids >= 0, ops.take(self.counts, ids), 0), "float32")


class PairScorer(Scorer):
    """A scorer that knows which (head, tail) pairs were seen in training."""

    def __init__(self, *args: Any, pair_count: int, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.pair_count = pair_count
        self.pairs = Pairs("seen_pairs", self.entity_count, pair_count)

    @classmethod
    def for_facts(cls, facts: Facts, **options: Any) -> Self:
        pairs = EntityFrequency.count(facts)["pairs"]
        scorer = super().for_facts(facts, pair_count=len(pairs.counts), **options)
        scorer.pairs.assign(pairs)
        return scorer

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"pair_count": self.pair_count}
