from typing import Any

import numpy as np
from keras import ops

from kbfactor.backend import Kernel, Tensor
from kbfactor.data.dataset import Facts
from kbfactor.data.index import HEAD, RELATION, TAIL
from kbfactor.scorers.base import BlockScorer, Candidates, register_scorer
from kbfactor.scorers.pairs import PairScorer
from kbfactor.scorers.vectors import Vectors, random_unit_rows


@register_scorer("f")
class F(PairScorer):
    """relation . pair, with a free vector for each ordered pair seen in training."""

    corrupts = ("pair",)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.pair_vectors = Vectors("pairs", self.pair_count, self.dim, self)
        self.relations = Vectors("relations", self.relation_count, self.dim, self)

    def call(self, triples: Tensor) -> Tensor:
        pairs = self.pair_vectors.lookup(self.pairs.find(triples[:, HEAD], triples[:, TAIL]))
        return ops.sum(self.relations.lookup(triples[:, RELATION]) * pairs, axis=-1)

    def contrast(
        self, triples: Tensor, kind: str, candidates: Candidates, kernel: Kernel, unseen: bool
    ) -> tuple[Tensor, Tensor]:
        lists = candidates["answers"], candidates["negatives"]
        table = self.pair_vectors.rows(unseen)
        return kernel.dots(self.relations.table, table, *lists, triples[:, RELATION])

    def average_oov(self, facts: Facts) -> None:
        self.pair_vectors.average_oov(self.pairs.counts.numpy())

    def block_scorer(self, side: str, candidate_count: int) -> BlockScorer:
        pair_ids = self.by_given_entity(np.arange(self.pair_count), side, candidate_count)
        vectors, oov = self.pair_vectors.table.numpy(), self.pair_vectors.oov.numpy()[0]
        relation_rows = self.relations.snapshot()

        def score_block(entities: np.ndarray, relations: np.ndarray) -> np.ndarray:
            scores = np.empty((len(entities), candidate_count), np.float32)
            queries = relation_rows(relations)
            for row, entity, query in zip(scores, entities, queries, strict=True):
                seen = slice(pair_ids.indptr[entity], pair_ids.indptr[entity + 1])
                row[:] = oov @ query
                row[pair_ids.indices[seen]] = vectors[pair_ids.data[seen]] @ query
            return scores

        return score_block

    def score_with_random_pairs(self, triples: np.ndarray) -> np.ndarray:
        """For the old protocol: the scores if each pair had a random vector of its own."""
        pairs, pair_of = np.unique(triples[:, [HEAD, TAIL]], axis=0, return_inverse=True)
        vectors = random_unit_rows(np.random.default_rng(self.seed), len(pairs), self.dim)
        relations = self.relations.snapshot()(triples[:, RELATION])
        return np.sum(relations * vectors[pair_of.ravel()], axis=-1)
