"""The paper's two frequency baselines. They count, and have nothing to train."""

from typing import Any, Self

from kbfactor.data.dataset import Facts
from kbfactor.models.backend import Tensor
from kbfactor.models.scorers.base import BlockScorer, Scorer, register_scorer
from kbfactor.models.scorers.f import Pairs, PairScorer
from kbfactor.reranker.embeddings import pairs


@register_scorer("mfreq-entity")
class EntityFrequency(PairScorer):
    """MFreq(t given h): the training triples with this head and tail."""

    def score_ids(self, heads: Tensor, relations: Tensor, tails: Tensor) -> Tensor:
        return self.pairs.count(heads, tails)

    def arrays(self) -> dict[str, Any]:
        return {"pairs": self.pairs.arrays()}

    def block_scorer(self, side: str, candidate_count: int) -> BlockScorer:
        return pairs.EntityFrequency(self.arrays()).block_scorer(side, candidate_count)


@register_scorer("mfreq-relation")
class RelationFrequency(Scorer):
    """MFreq(t given r): the training triples with this relation and tail.

    A head query counts those with this relation and head.
    """

    def __init__(self, *args: Any, head_count: int, tail_count: int, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.head_count = head_count
        self.tail_count = tail_count
        self.heads = Pairs("heads", self.relation_count, head_count)
        self.tails = Pairs("tails", self.relation_count, tail_count)

    @classmethod
    def for_facts(cls, facts: Facts, **options: Any) -> Self:
        heads, tails = pairs.RelationFrequency.count(facts).values()
        sizes = {"head_count": len(heads.counts), "tail_count": len(tails.counts)}
        scorer = super().for_facts(facts, **sizes, **options)
        scorer.heads.assign(heads)
        scorer.tails.assign(tails)
        return scorer

    def score_ids(self, heads: Tensor, relations: Tensor, tails: Tensor) -> Tensor:
        return self.tails.count(relations, tails)

    def arrays(self) -> dict[str, Any]:
        return {"heads": self.heads.arrays(), "tails": self.tails.arrays()}

    def block_scorer(self, side: str, candidate_count: int) -> BlockScorer:
        return pairs.RelationFrequency(self.arrays()).block_scorer(side, candidate_count)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"head_count": self.head_count, "tail_count": self.tail_count}
