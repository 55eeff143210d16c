from keras import ops

from kbfactor.models.backend import Tensor
from kbfactor.models.scorers.base import register_scorer
from kbfactor.models.scorers.tensor import QueryScorer


@register_scorer("e")
class E(QueryScorer):
    """u . head + v . tail, where a relation's vector holds u, then v."""

    relation_parts = 2

    def tail_query(self, head: Tensor, relation: Tensor) -> Tensor:
        u, v = ops.split(relation, 2, axis=-1)
        return ops.concatenate([v, ops.sum(u * head, axis=-1, keepdims=True)], axis=-1)

    def head_query(self, relation: Tensor, tail: Tensor) -> Tensor:
        u, v = ops.split(relation, 2, axis=-1)
        return ops.concatenate([u, ops.sum(v * tail, axis=-1, keepdims=True)], axis=-1)

    def candidates(self, entities: Tensor) -> Tensor:
        return ops.concatenate([entities, ops.ones_like(entities[:, :1])], axis=-1)
