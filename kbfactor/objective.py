"""What a sum of scorers minimises: the paper's AS, AL and RAL. A single scorer is AL of one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from operator import add
from typing import Any

from keras import ops

from kbfactor.backend import Kernel, Tensor
from kbfactor.losses import Loss
from kbfactor.scorers.base import Scorer
from kbfactor.scorers.f import F

# `triples`, and for each kind of negative its `answers`, `negatives` and `usable`.
Batch = Mapping[str, Any]
Terms = list[tuple[Scorer, str]]  # scorers whose scores add up, each with its kind of negative


@dataclass(frozen=True)
class Objective:
    losses: Sequence[Loss]  # one for each scorer
    additive_score: bool = False
    penalty: float = 0.0

    def lists(self, scorers: Sequence[Scorer]) -> list[tuple[Loss, Terms]]:
        """Each list of negatives that has a loss."""
        if self.additive_score:
            terms = [(part, "pair" if isinstance(part, F) else "tail") for part in scorers]
            return [(self.losses[0], terms)]
        own = zip(scorers, self.losses, strict=True)
        return [(loss, [(part, kind)]) for part, loss in own for kind in part.corrupts]

    def triple_losses(self, scorers: Sequence[Scorer], batch: Batch, kernel: Kernel) -> Tensor:
        total = 0
        for loss, terms in self.lists(scorers):
            products: list[Tensor] = []
            for part, kind in terms:
                unseen = part.oov_kind == "trained" or (self.additive_score and kind == "pair")
                products += part.contrast(batch["triples"], kind, batch[kind], kernel, unseen)
            list_loss = kernel.fuse(partial(_list_loss, loss, [part for part, _ in terms]))
            total += batch[kind]["usable"] * list_loss(*products)
        return total

    def penalty_on(self, scorers: Sequence[Scorer]) -> Tensor:
        tables = [w for part in scorers if isinstance(part, F) for w in part.trainable_weights]
        squares = (ops.sum(ops.square(table)) for table in tables if self.penalty)
        return self.penalty * sum(squares, ops.zeros(()))


def _list_loss(loss: Loss, parts: Sequence[Scorer], *products: Tensor) -> Tensor:
    """`products` holds each part's true products, then its negatives'."""
    true, negatives = (
        reduce(add, (part.link(x) for part, x in zip(parts, products[first::2], strict=True)))
        for first in (0, 1)
    )
    return loss(true, negatives)
