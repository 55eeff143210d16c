from typing import Any

import numpy as np
from keras import ops

from kbfactor.data.dataset import Facts
from kbfactor.data.index import HEAD, RELATION, TAIL
from kbfactor.models.backend import Kernel, Tensor
from kbfactor.models.scorers.base import BlockScorer, Candidates, register_scorer
from kbfactor.models.scorers.pairs import PairScorer
from kbfactor.models.scorers.vectors import Vectors
from kbfactor.reranker.embeddings import pairs


@register_scorer("f")
class F(PairScorer):
    """relation . pair, with a free vector for each ordered pair seen in training."""

    corrupts = ("pair",)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.pair_vectors = Vectors("pairs", self.pair_count, self.dim, self)
        self.relations = Vectors("relations", self.relation_count, self.dim, self)

    def call(self, triples: Tensor) -> Tensor:
        vectors = self.pair_vectors.lookup(self.pairs.find(triples[:, HEAD], triples[:, TAIL]))
        return ops.sum(self.relations.lookup(triples[:, RELATION]) * vectors, axis=-1)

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
        return pairs.F(self.arrays(), self.seed).block_scorer(side, candidate_count)

    def score_with_random_pairs(self, triples: np.ndarray) -> np.ndarray:
        return pairs.F(self.arrays(), self.seed).score_with_random_pairs(triples)
