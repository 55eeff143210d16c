"""The paper's four tensor models.

Each score is written as the dot product of a query and a candidate, so that one query meets all its
negatives in one product. `tail_query` is the formula with the tail left out.
"""

from keras import ops

from kbfactor.models.backend import Tensor
from kbfactor.models.scorers.base import register_scorer
from kbfactor.models.scorers.tensor import QueryScorer
from kbfactor.reranker.embeddings.tensor import MIN_SQUARE


@register_scorer("e")
class E(QueryScorer):
    """The model E: u . head + v . tail, where a relation's vector holds u, then v.

    It is a Keras layer from ids of shape (n, 3), as head, relation and tail, to n scores. Make it
    as `E(entity_count, relation_count, dim=100)`, or with `E.for_triples`.

    Example:
        ```python
        layer = kbfactor.E(entity_count=5, relation_count=2, dim=8)
        scores = layer(np.array([[0, 1, 2], [3, 0, 4]]))
        ```
    """

    relation_parts = 2

    def tail_query(self, head: Tensor, relation: Tensor) -> Tensor:
        u, v = ops.split(relation, 2, axis=-1)
        return ops.concatenate([v, ops.sum(u * head, axis=-1, keepdims=True)], axis=-1)

    def head_query(self, relation: Tensor, tail: Tensor) -> Tensor:
        u, v = ops.split(relation, 2, axis=-1)
        return ops.concatenate([u, ops.sum(v * tail, axis=-1, keepdims=True)], axis=-1)

    def candidates(self, entities: Tensor) -> Tensor:
        return ops.concatenate([entities, ops.ones_like(entities[:, :1])], axis=-1)


@register_scorer("transe")
class TransE(QueryScorer):
    """TransE: -|head + relation - tail|, by the L2 norm.

    It is a Keras layer from ids of shape (n, 3), as head, relation and tail, to n scores. Make it
    as `TransE(entity_count, relation_count, dim=100)`, or with `TransE.for_triples`.

    Example:
        ```python
        layer = kbfactor.TransE(entity_count=5, relation_count=2, dim=8)
        scores = layer(np.array([[0, 1, 2], [3, 0, 4]]))
        ```
    """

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
    """Return the first factor of |p - c|^2 = (-2p, |p|^2, 1) . (c, 1, |c|^2)."""
    square = ops.sum(point * point, axis=-1, keepdims=True)
    return ops.concatenate([-2 * point, square, ops.ones_like(square)], axis=-1)


@register_scorer("distmult")
class DistMult(QueryScorer):
    """DistMult: the sum of head * relation * tail.

    It is a Keras layer from ids of shape (n, 3), as head, relation and tail, to n scores. Make it
    as `DistMult(entity_count, relation_count, dim=100)`, or with `DistMult.for_triples`.

    Example:
        ```python
        layer = kbfactor.DistMult(entity_count=5, relation_count=2, dim=8)
        scores = layer(np.array([[0, 1, 2], [3, 0, 4]]))
        ```
    """

    def tail_query(self, head: Tensor, relation: Tensor) -> Tensor:
        return head * relation

    def head_query(self, relation: Tensor, tail: Tensor) -> Tensor:
        return relation * tail

    def relation_query(self, head: Tensor, tail: Tensor) -> Tensor:
        return head * tail

    def size(self, rows: Tensor) -> Tensor:
        return ops.sum(ops.abs(rows) * rows * rows)


@register_scorer("complex")
class ComplEx(QueryScorer):
    """ComplEx: the real part of the sum of head * relation * conj(tail).

    A vector holds `dim` real parts, then `dim` imaginary parts.

    It is a Keras layer from ids of shape (n, 3), as head, relation and tail, to n scores. Make it
    as `ComplEx(entity_count, relation_count, dim=100)`, or with `ComplEx.for_triples`.

    Example:
        ```python
        layer = kbfactor.ComplEx(entity_count=5, relation_count=2, dim=8)
        scores = layer(np.array([[0, 1, 2], [3, 0, 4]]))
        ```
    """

    entity_parts = 2
    relation_parts = 2

    def tail_query(self, head: Tensor, relation: Tensor) -> Tensor:
        return _times(head, *ops.split(relation, 2, axis=-1))

    def head_query(self, relation: Tensor, tail: Tensor) -> Tensor:
        real, imaginary = ops.split(relation, 2, axis=-1)
        return _times(tail, real, -imaginary)

    def relation_query(self, head: Tensor, tail: Tensor) -> Tensor:
        return self.head_query(head, tail)

    def size(self, rows: Tensor) -> Tensor:
        """Return N3, the sum of the cubed moduli."""
        real, imaginary = ops.split(rows, 2, axis=-1)
        squares = real * real + imaginary * imaginary
        return ops.sum(squares * ops.sqrt(squares + 1e-12))  # the root has no gradient at zero


def _times(vector: Tensor, real: Tensor, imaginary: Tensor) -> Tensor:
    a, b = ops.split(vector, 2, axis=-1)
    return ops.concatenate([a * real - b * imaginary, a * imaginary + b * real], axis=-1)
