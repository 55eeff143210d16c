"""The paper's matrix model F, and its vocabulary: the entity pairs seen in training."""

from typing import Any, Self

import keras
import numpy as np
from keras import ops

from kbfactor.core.errors import InputError
from kbfactor.data.dataset import Facts
from kbfactor.data.index import RELATION, pack, pair_keys
from kbfactor.models.backend import INTEGER, Tensor, off_cpu, padded_size, under_xla
from kbfactor.models.scorers.base import BlockScorer, Candidates, Kernel, Scorer, register_scorer
from kbfactor.models.scorers.vectors import Vectors
from kbfactor.reranker.embeddings import pairs
from kbfactor.reranker.embeddings.pairs import EntityFrequency, PairCounts


class Pairs(keras.layers.Layer):
    """Pairs of ids, as a sparse matrix by rows. A pair's id is its index in sorted order.

    They are weights, so that a saved model stands alone.
    """

    def __init__(self, name: str, row_count: int, pair_count: int) -> None:
        super().__init__(name=name)
        self.starts = self._add_integers("starts", row_count + 1)
        self.columns = self._add_integers("columns", pair_count)
        self.counts = self._add_integers("counts", pair_count)
        self.built = True

    def _add_integers(self, name: str, size: int) -> keras.Variable:
        return self.add_weight((size,), "zeros", INTEGER, trainable=False, name=name)

    def ends(self) -> np.ndarray:
        """Return the row and the column of each pair, of shape (2, pair_count)."""
        sizes = np.diff(self.starts.numpy())
        return np.stack([np.repeat(np.arange(len(sizes)), sizes), self.columns.numpy()])

    def arrays(self) -> PairCounts:
        weights = self.starts, self.columns, self.counts
        return PairCounts(*(weight.numpy().astype(np.int32, copy=False) for weight in weights))

    def save_own_variables(self, store: Any) -> None:
        """Save int32 under every backend."""
        for number, array in enumerate(self.arrays()):
            store[str(number)] = array

    def assign(self, arrays: PairCounts) -> None:
        self.starts.assign(arrays.starts)
        self.columns.assign(arrays.columns)
        self.counts.assign(arrays.counts)

    def find(self, rows: Tensor, columns: Tensor) -> Tensor:
        """Return each pair's id, or -1, by a binary search of its row."""
        row_count = self.starts.shape[0] - 1
        pair_count = self.columns.shape[0]

        def column_at(indices: Tensor) -> Tensor:
            return ops.cast(ops.take(self.columns, ops.minimum(indices, pair_count - 1)), "int32")

        def start_of(rows: Tensor) -> Tensor:
            return ops.cast(ops.take(self.starts, ops.clip(rows, 0, row_count)), "int32")

        def halve(_: Tensor, bounds: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
            low, high = bounds
            middle = (low + high) // 2
            later = ops.logical_and(low < high, column_at(middle) < columns)
            return ops.where(later, middle + 1, low), ops.where(later, high, middle)

        stop = start_of(rows + 1)
        # Unrolled, the search is fused by XLA into code that doubles with each step.
        low, _ = ops.fori_loop(0, pair_count.bit_length(), halve, (start_of(rows), stop))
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


@register_scorer("f")
class F(PairScorer):
    """The model F: relation . pair, with a free vector for each ordered pair seen in training.

    It is a Keras layer from ids of shape (n, 3), as head, relation and tail, to n scores. Make it
    with `F.for_triples`, since it must know the pairs. All other pairs share one vector.

    Example:
        ```python
        triples = np.array([[0, 1, 2], [3, 0, 4]])
        layer = kbfactor.F.for_triples(triples, dim=8)
        scores = layer(triples)
        ```
    """

    corrupts = ("pair",)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.pair_vectors = Vectors("pairs", self.pair_count, self.dim, self)
        self.relations = Vectors("relations", self.relation_count, self.dim, self)

    def score_ids(self, heads: Tensor, relations: Tensor, tails: Tensor) -> Tensor:
        vectors = self.pair_vectors.lookup(self.pairs.find(heads, tails))
        return ops.sum(self.relations.lookup(relations) * vectors, axis=-1)

    def require_same_pairs(self, triples: np.ndarray) -> None:
        """Refuse triples with other pairs than F's, whose ids `draw_negatives` would shift."""
        if not np.array_equal(np.unique(pair_keys(triples)), pack(*self.pairs.ends())):
            raise InputError(
                "F has a vector for each pair of its training triples, so its loss needs triples "
                "with exactly those pairs. To judge it on others, rank them with kbfactor.rank."
            )

    def contrast(
        self, triples: Tensor, kind: str, candidates: Candidates, kernel: Kernel, unseen: bool
    ) -> Tensor:
        queries = self.relations.trained(triples[:, RELATION])
        table = self.pair_vectors.rows(unseen)
        return kernel.dots(queries, table, candidates["answers"], candidates["negatives"])

    def average_oov(self, facts: Facts) -> None:
        self.pair_vectors.average_oov(self.pairs.counts.numpy())

    def arrays(self) -> dict[str, Any]:
        members = "pairs", "pair_vectors", "relations"
        return {name: getattr(self, name).arrays() for name in members}

    def block_scorer(self, side: str, candidate_count: int) -> BlockScorer:
        if not off_cpu():
            return pairs.F(self.arrays(), self.seed).block_scorer(side, candidate_count)
        ids = np.arange(self.pair_count)
        pair_ids = self.pairs.arrays().by_given_entity(ids, side, candidate_count)
        table = self.pair_vectors.rows(with_oov=False)

        def score_block(entities: np.ndarray, relations: np.ndarray) -> Tensor:
            queries = self.relations.lookup(relations)
            of_unseen = ops.sum(queries * self.pair_vectors.oov, axis=1, keepdims=True)
            scores = ops.tile(of_unseen, (1, candidate_count))
            seen = pair_ids[entities].tocoo()
            if not seen.nnz:
                return scores
            cells = np.column_stack([seen.row, seen.col, seen.data]).astype(np.int32)
            cells = np.pad(cells, [(0, padded_size(seen.nnz) - seen.nnz), (0, 0)], "edge")
            return _with_seen_pairs(scores, queries, table, ops.convert_to_tensor(cells))

        return score_block

    def score_with_random_pairs(self, triples: np.ndarray) -> np.ndarray:
        return pairs.F(self.arrays(), self.seed).score_with_random_pairs(triples)


@under_xla
def _with_seen_pairs(scores: Tensor, queries: Tensor, table: Tensor, cells: Tensor) -> Tensor:
    """Return the scores with some replaced. A row of `cells` is a query, a candidate and a pair."""
    products = ops.take(queries, cells[:, 0], axis=0) * ops.take(table, cells[:, 2], axis=0)
    return ops.scatter_update(scores, cells[:, :2], ops.sum(products, axis=1))
