"""What the re-ranker asks of embeddings, whether NumPy or Keras computes them."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from kbfactor.ranking.ranks import Queries, ScoreBlock


class VectorTable(NamedTuple):
    """A vector for each id of training, and one out-of-vocabulary (OOV) vector for all others."""

    rows: np.ndarray
    oov: np.ndarray

    def lookup(self, ids: np.ndarray) -> np.ndarray:
        """Return the vectors (ids, width)."""
        found = self.rows.take(ids, axis=0, mode="clip")
        found[ids >= len(self.rows)] = self.oov
        return found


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
    """What embeddings say of each entity: one row for a query, or a matrix for a block."""

    scores: np.ndarray
    converse: np.ndarray
    cosines: np.ndarray  # with the query's own entity
    # The rest are the same for every query.
    directions: np.ndarray  # each entity's unit vector
    lengths: np.ndarray  # of the vectors
    score_facts: Callable[[np.ndarray], np.ndarray]  # from rows of head, relation and tail

    def row(self, query: int) -> "EmbeddingSignals":
        """Return the signals of one query of the block."""
        return self._replace(
            scores=self.scores[query], converse=self.converse[query], cosines=self.cosines[query]
        )


class EmbeddingScorer:
    """Computes the signals for the first `entity_count` entities."""

    def __init__(self, embeddings: Embeddings, entity_count: int) -> None:
        self._score = embeddings.block_scorer(entity_count)
        self._converse = embeddings.converse_scorer(entity_count)
        self._score_facts = embeddings.score_with_random_pairs  # a model with paths has no pairs
        self._tables = embeddings.vectors("entities")
        self._entity_count = entity_count

    def scores(self, queries: Queries) -> np.ndarray:
        """Return the scores (queries, entities)."""
        return np.asarray(self._score(queries))

    def signals(self, queries: Queries) -> EmbeddingSignals:
        (directions, lengths) = self._vectors
        converse = np.asarray(self._converse(queries))
        cosines = directions.take(queries.entity_ids, axis=0, mode="clip") @ directions.T
        return EmbeddingSignals(
            self.scores(queries), converse, cosines, directions, lengths, self._score_facts
        )

    @cached_property
    def _vectors(self) -> tuple[np.ndarray, np.ndarray]:
        """The entities' unit vectors (entities, width), and their lengths (entities,)."""
        parts = [table.lookup(np.arange(self._entity_count)) for table in self._tables]
        vectors = parts[0] if len(parts) == 1 else np.hstack(parts)  # which would copy one part too
        lengths = np.sqrt(np.vecdot(vectors, vectors))
        vectors /= lengths[:, None] + 1e-12
        return vectors, lengths
