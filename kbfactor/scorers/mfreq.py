"""The paper's two frequency baselines. They count, and have nothing to train."""

from typing import Any, Self

import numpy as np

from kbfactor.backend import Tensor
from kbfactor.data.dataset import Facts
from kbfactor.data.index import HEAD, RELATION, TAIL
from kbfactor.scorers.base import BlockScorer, Scorer, register_scorer
from kbfactor.scorers.pairs import Pairs, PairScorer, count_pairs


@register_scorer("mfreq-entity")
class EntityFrequency(PairScorer):
    """MFreq(t given h): the training triples with this head and tail."""

    def call(self, triples: Tensor) -> Tensor:
        return self.pairs.count(triples[:, HEAD], triples[:, TAIL])

    def block_scorer(self, side: str, candidate_count: int) -> BlockScorer:
        values = self.pairs.counts.numpy().astype(np.float32)
        counts = self.by_given_entity(values, side, candidate_count)
        return lambda entities, relations: counts[entities].toarray()


@register_scorer("mfreq-relation")
class RelationFrequency(Scorer):
    """MFreq(t given r): the training triples with this relation and tail.

    A head query counts those with this relation and head.
    """

    def __init__(self, *args: Any, head_count: int, tail_count: int, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.head_count, self.tail_count = head_count, tail_count
        self.heads = Pairs("heads", self.relation_count, head_count)
        self.tails = Pairs("tails", self.relation_count, tail_count)

    @classmethod
    def for_facts(cls, facts: Facts, **options: Any) -> Self:
        heads, tails = (
            count_pairs(facts.triples[:, RELATION], facts.triples[:, end], facts.relation_count)
            for end in (HEAD, TAIL)
        )
        sizes = {"head_count": int(heads.nnz), "tail_count": int(tails.nnz)}
        scorer = super().for_facts(facts, **sizes, **options)
        scorer.heads.fill(heads)
        scorer.tails.fill(tails)
        return scorer

    def call(self, triples: Tensor) -> Tensor:
        return self.tails.count(triples[:, RELATION], triples[:, TAIL])

    def block_scorer(self, side: str, candidate_count: int) -> BlockScorer:
        pairs, unseen = self.tails if side == "tail" else self.heads, self.relation_count
        counts = pairs.matrix(
            pairs.counts.numpy().astype(np.float32), (unseen + 1, candidate_count)
        )
        return lambda entities, relations: counts[np.minimum(relations, unseen)].toarray()

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"head_count": self.head_count, "tail_count": self.tail_count}
