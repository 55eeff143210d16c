"""What the re-ranker asks of embeddings, whether NumPy or Keras computes them."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from kbfactor.core.compiled import compiled_sum, in_parallel
from kbfactor.ranking.ranks import Queries, ScoreBlock
from kbfactor.reranker.graph.adjacency import directed_relations_of

_UNDER_THE_RANGE = 20  # this far under a score, millions of entities add nothing to a softmax
_QUERIES_IN_TASK = 16

# From some rows (n,) of a block of queries, and some entities (m,) or all, to their scores (n, m).
SomeScores = Callable[[np.ndarray, np.ndarray | None], np.ndarray]
# From a directed relation to the entities that are worth scoring as its answers, or None for all.
Ranges = Callable[[int], np.ndarray | None]


class VectorTable(NamedTuple):
    """A vector for each id of training, and one out-of-vocabulary (OOV) vector for all others."""

    rows: np.ndarray
    oov: np.ndarray

    def lookup(self, ids: np.ndarray) -> np.ndarray:
        """Return the vectors (ids, width)."""
        found = self.rows.take(ids, axis=0, mode="clip")
        found[ids >= len(self.rows)] = self.oov
        return found

    def read_only(self) -> "VectorTable":
        """Return read-only views, as Keras gives them. numba would compile again for others."""
        return VectorTable(*(np.broadcast_to(part, part.shape) for part in self))


@compiled_sum
def products_with(vectors: np.ndarray, table: VectorTable, entities: np.ndarray) -> np.ndarray:
    """Return the products (n, m) of some vectors (n, width) with those of some entities (m,)."""
    rows = table.rows
    last = len(rows) - 1
    products = np.empty((len(vectors), len(entities)), np.float32)
    # Four rows at once, so that memory fetches them side by side. That halves the time.
    for start in range(0, len(entities), 4):
        a = start
        b = min(start + 1, len(entities) - 1)
        c = min(start + 2, len(entities) - 1)
        d = min(start + 3, len(entities) - 1)
        for vector in range(len(vectors)):
            sum_a = sum_b = sum_c = sum_d = np.float32(0)
            for column in range(rows.shape[1]):
                value = vectors[vector, column]
                sum_a += value * rows[min(entities[a], last), column]
                sum_b += value * rows[min(entities[b], last), column]
                sum_c += value * rows[min(entities[c], last), column]
                sum_d += value * rows[min(entities[d], last), column]
            products[vector, a] = sum_a
            products[vector, b] = sum_b
            products[vector, c] = sum_c
            products[vector, d] = sum_d
    for index in range(len(entities)):
        if entities[index] > last:
            for vector in range(len(vectors)):
                total = np.float32(0)
                for column in range(rows.shape[1]):
                    total += vectors[vector, column] * table.oov[0, column]
                products[vector, index] = total
    return products


class Embeddings(Protocol):
    """A trained scoring function, or a sum of several."""

    def block_scorer(self, entity_count: int) -> ScoreBlock:
        """Return a function that scores queries against the first `entity_count` entities."""

    def converse_scorer(self, entity_count: int) -> ScoreBlock:
        """Return a scorer of the same facts, as if each candidate asked the opposite query."""

    def score_with_random_pairs(self, triples: np.ndarray) -> np.ndarray:
        """Return the triples' scores if F gave each pair a random vector, for the old protocol."""

    def vectors(self, member: str) -> list[VectorTable]:
        """Return the `entities`, `relations` or `reciprocals` of each part that has them."""


class EmbeddingSignals(NamedTuple):
    """What embeddings say of the entities, for a block of queries or for the one in `rows`."""

    scores: np.ndarray  # (queries, entities)
    some_scores: SomeScores
    some_converse: SomeScores
    # The next four are the same for every block.
    range_of: Ranges
    vectors: VectorTable
    lengths: np.ndarray  # (entities,), of the vectors
    score_facts: Callable[[np.ndarray], np.ndarray]  # from rows of head, relation and tail
    rows: np.ndarray = np.empty(0, np.intp)

    def row(self, query: int) -> "EmbeddingSignals":
        """Return the signals of one query of the block."""
        return self._replace(scores=self.scores[query], rows=np.array([query]))


def open_range(directed_relation: int) -> None:
    """Return the `Ranges` of a run that scores every entity."""


class EmbeddingScorer:
    """Computes the signals for the first `entity_count` entities."""

    def __init__(self, embeddings: Embeddings, entity_count: int, range_of: Ranges) -> None:
        self._score = embeddings.block_scorer(entity_count)
        self._converse = embeddings.converse_scorer(entity_count)
        self._score_facts = embeddings.score_with_random_pairs  # a model with paths has no pairs
        self._tables = embeddings.vectors("entities")
        self._entity_count = entity_count
        self._range_of = range_of

    def scores(self, queries: Queries) -> np.ndarray:
        """Return the scores (queries, entities). Those outside a range tie, far under the rest."""
        return self._within_ranges(queries, some_scores(self._score, queries))

    def signals(self, queries: Queries) -> EmbeddingSignals:
        """Return what the embeddings say for a block of queries."""
        score = some_scores(self._score, queries)
        return EmbeddingSignals(
            self._within_ranges(queries, score),
            score,
            some_scores(self._converse, queries),
            self._range_of,
            *self._vectors,
            self._score_facts,
        )

    def _within_ranges(self, queries: Queries, score: SomeScores) -> np.ndarray:
        """Return the `scores`, computing only those within each query's range."""
        relations = directed_relations_of(queries.relation_ids, queries.side)
        is_open = np.ones(len(queries), bool)
        tasks = []
        for relation in np.unique(relations).tolist():
            if (entities := self._range_of(relation)) is not None:
                rows = np.flatnonzero(relations == relation)
                is_open[rows] = False
                parts = np.array_split(rows, -(-len(rows) // _QUERIES_IN_TASK))
                tasks += [(part, entities) for part in parts]
        if not tasks:
            return score(np.arange(len(queries)), None)
        scores = np.empty((len(queries), self._entity_count), np.float32)
        if is_open.any():
            scores[is_open] = score(np.flatnonzero(is_open), None)

        def fill(task: tuple[np.ndarray, np.ndarray]) -> None:
            rows, entities = task
            for row, values in zip(rows, score(rows, entities), strict=True):
                scores[row] = values.min() - _UNDER_THE_RANGE
                scores[row].put(entities, values)

        in_parallel(fill, tasks)
        return scores

    @cached_property
    def _vectors(self) -> tuple[VectorTable, np.ndarray]:
        """The entities' vectors, with the parts side by side, and their lengths (entities,)."""
        table = self._tables[0]
        if len(self._tables) > 1:
            table = VectorTable(*map(np.hstack, zip(*self._tables, strict=True)))
        lengths = np.sqrt(np.concatenate([np.vecdot(part, part) for part in table]))
        return table.read_only(), lengths.take(np.arange(self._entity_count), mode="clip")


def some_scores(score: ScoreBlock, queries: Queries) -> SomeScores:
    """Return a way to get some of the queries' scores.

    The NumPy forms compute only those that are asked for, and Keras computes all at once.
    """
    if among := getattr(score, "among", None):
        return among(queries)
    scores = np.asarray(score(queries))

    def taken(rows: np.ndarray, entities: np.ndarray | None) -> np.ndarray:
        return scores[rows] if entities is None else scores[rows[:, None], entities]

    return taken
