"""What a sum of scorers minimises: the paper's AS, AL and RAL. A single scorer is AL of one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from operator import add
from typing import Any

from keras import ops

from kbfactor.data.index import RELATION
from kbfactor.models.backend import Kernel, Tensor
from kbfactor.models.losses import Loss
from kbfactor.models.scorers.base import Scorer
from kbfactor.models.scorers.f import F
from kbfactor.models.scorers.vectors import Vectors

# `triples`, and for each kind of negative its `answers`, `negatives` and `usable`.
Batch = Mapping[str, Any]
Terms = list[tuple[Scorer, str]]  # scorers whose scores add up, each with its kind of negative


@dataclass(frozen=True)
class Objective:
    """The last three fields are the settings of the same names."""

    losses: Sequence[Loss]  # one for each scorer
    additive_score: bool = False
    penalty: float | None = None
    batch_penalty: bool = False
    l2: float = 0.0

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
                products.append(part.contrast(batch["triples"], kind, batch[kind], kernel, unseen))
                total += self._l2_of_list(part, batch, kind)
            list_loss = kernel.fuse(partial(_list_loss, loss, [part for part, _ in terms]))
            total += batch[kind]["usable"] * list_loss(*products)
        return total

    def penalty_on(self, scorers: Sequence[Scorer]) -> Tensor:
        """The part of the loss that does not depend on the batch."""
        terms = (
            self.table_penalty(part) * ops.sum(ops.square(table))
            for part in filter(self.table_penalty, scorers)
            for table in part.trainable_weights
        )
        return sum(terms, ops.zeros(()))

    def table_penalty(self, part: Scorer) -> float:
        """The weight of the squared norm of the part's whole tables."""
        return (self.penalty or 0.0) if isinstance(part, F) and not self.batch_penalty else 0.0

    def batch_penalties(self, part: Scorer) -> tuple[float, float]:
        """For each of its lists: the weights of its mean squared norm, and of the relation's."""
        if not part.corrupts:
            return 0.0, 0.0
        weight = self.l2
        if isinstance(part, F) and self.batch_penalty and self.penalty is not None:
            weight = self.penalty
        weight /= part.dim
        return weight, weight / list_count(part, self.additive_score)

    def _l2_of_list(self, part: Any, batch: Batch, kind: str) -> Tensor:
        for_list, for_relation = self.batch_penalties(part)
        if not for_list:
            return 0.0
        norms = ops.sum(ops.square(candidate_vectors(part).rows(with_oov=True)), axis=1)
        negatives = ops.cast(batch[kind]["negatives"], "int32")
        members = ops.concatenate([batch[kind]["answers"][:, None], negatives], axis=1)
        relations = part.relations.trained(batch["triples"][:, RELATION])
        of_relations = ops.sum(ops.square(relations), axis=1)
        return for_list * ops.mean(ops.take(norms, members), axis=1) + for_relation * of_relations


def list_count(part: Scorer, additive_score: bool) -> int:
    """The lists of negatives in which a triple meets this part."""
    return 1 if additive_score else len(part.corrupts)


def candidate_vectors(part: Any) -> Vectors:
    """The table from which the part's negatives come."""
    return part.pair_vectors if isinstance(part, F) else part.entities


def _list_loss(loss: Loss, parts: Sequence[Scorer], *products: Tensor) -> Tensor:
    scores = reduce(add, (part.link(own) for part, own in zip(parts, products, strict=True)))
    return loss(scores[:, 0], scores[:, 1:])
