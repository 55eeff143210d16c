from keras import ops

from kbfactor.models.backend import Tensor
from kbfactor.models.scorers.base import register_scorer
from kbfactor.models.scorers.tensor import QueryScorer
from kbfactor.reranker.embeddings.tensor import MIN_SQUARE


@register_scorer("transe")
class TransE(QueryScorer):
    """-|head + relation - tail|, from |p - c|^2 = (-2p, |p|^2, 1) . (c, 1, |c|^2)."""

    default_loss = "mm"

    def tail_query(self, head: Tensor, relation: Tensor) -> Tensor:
        return _distance_query(head + relation)

    def head_query(self, relation: Tensor, tail: Tensor) -> Tensor:
        return _distance_query(tail - relation)

    def candidates(self, entities: Tensor) -> Tensor:
        square = ops.sum(entities * entities, axis=-1, keepdims=True)
        return ops.concatenate([entities, ops.ones_like(square), square], axis=-1)

    def link(self, products: Tensor) -> Tensor:
        return -ops.sqrt(ops.maximum(products, MIN_SQUARE))


def _distance_query(point: Tensor) -> Tensor:
    square = ops.sum(point * point, axis=-1, keepdims=True)
    return ops.concatenate([-2 * point, square, ops.ones_like(square)], axis=-1)
