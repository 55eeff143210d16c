"""What the embeddings say of every entity, for a block of queries."""

from functools import cache
from typing import Any

import numpy as np

from kbfactor.model import Model
from kbfactor.ranking.ranks import Queries
from kbfactor.rerank.shortlists import EmbeddingSignals


class EmbeddingScorer:
    """It holds a copy of today's weights. Of the `count` entities, the untrained are OOV."""

    def __init__(self, model: Model, count: int) -> None:
        parts: list[Any] = model.scorers
        self._score = model.block_scorer(count)
        self._converse = cache(lambda side: [part.converse_scorer(side, count) for part in parts])
        vectors = np.hstack([part.entities.snapshot()(np.arange(count)) for part in parts])
        self._directions = vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-12)

    def scores(self, queries: Queries) -> np.ndarray:
        return np.asarray(self._score(queries))

    def signals(self, queries: Queries) -> EmbeddingSignals:
        asked = queries.entity_ids, queries.relation_ids
        converse = np.asarray(sum(part(*asked) for part in self._converse(queries.side)))
        cosines = self._directions.take(asked[0], axis=0, mode="clip") @ self._directions.T
        return EmbeddingSignals(self.scores(queries), converse, cosines, self._directions)
