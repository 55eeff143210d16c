from keras import ops

from kbfactor.models.backend import Tensor
from kbfactor.models.scorers.base import register_scorer
from kbfactor.models.scorers.tensor import QueryScorer


@register_scorer("distmult")
class DistMult(QueryScorer):
    """The sum of head * relation * tail."""

    def tail_query(self, head: Tensor, relation: Tensor) -> Tensor:
        return head * relation

    def head_query(self, relation: Tensor, tail: Tensor) -> Tensor:
        return relation * tail

    def relation_query(self, head: Tensor, tail: Tensor) -> Tensor:
        return head * tail

    def size(self, rows: Tensor) -> Tensor:
        return ops.sum(ops.abs(rows) * rows * rows)
