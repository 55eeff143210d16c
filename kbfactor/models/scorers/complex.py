from keras import ops

from kbfactor.models.backend import Tensor
from kbfactor.models.scorers.base import register_scorer
from kbfactor.models.scorers.tensor import QueryScorer


@register_scorer("complex")
class ComplEx(QueryScorer):
    """The real part of the sum of head * relation * conj(tail).

    A vector holds `dim` real parts, then `dim` imaginary parts.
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
        """N3: the cubed moduli."""
        real, imaginary = ops.split(rows, 2, axis=-1)
        squares = real * real + imaginary * imaginary
        return ops.sum(squares * ops.sqrt(squares + 1e-12))  # the root has no gradient at zero


def _times(vector: Tensor, real: Tensor, imaginary: Tensor) -> Tensor:
    a, b = ops.split(vector, 2, axis=-1)
    return ops.concatenate([a * real - b * imaginary, a * imaginary + b * real], axis=-1)
