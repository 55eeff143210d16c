"""What a sum of scorers minimises: the paper's AS, AL and RAL.

AS, the additive score, is one tail-side loss on the summed score. AL, the additive loss, is the sum
of the parts' losses. RAL is AL with a penalty on F's tables. A single scorer is AL of one part.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce
from operator import add
from typing import Any, Self

from keras import ops

from kbfactor.core.errors import InputError
from kbfactor.core.settings import Settings, split_sum
from kbfactor.data.index import RELATION
from kbfactor.models.backend import Tensor
from kbfactor.models.batches import Batch
from kbfactor.models.losses import LOSSES, Loss, get_loss
from kbfactor.models.scorers.base import PORTABLE, SCORERS, Kernel, Scorer
from kbfactor.models.scorers.f import F
from kbfactor.models.scorers.vectors import Vectors

Terms = list[tuple[Scorer, str]]  # scorers whose scores add up, each with its kind of negative


@dataclass(frozen=True)
class Objective:
    """The last three fields are the settings of the same names."""

    losses: Sequence[Loss]  # one for each scorer
    additive_score: bool
    penalty: float | None
    batch_penalty: bool
    l2: float

    @classmethod
    def of(
        cls, scorers: Sequence[Scorer], settings: Settings, loss: Loss | str | None = None
    ) -> Self:
        """Return the objective that the settings name, perhaps with one `loss` for every part."""
        additive = settings.joint == "as"
        named = {}
        if settings.loss != "auto" or additive:
            named = dict(zip(settings.scorers, part_losses(settings), strict=True))
        losses = []
        for scorer in scorers:
            chosen = loss or named.get(scorer.name, scorer.default_loss)
            if isinstance(chosen, str):
                chosen = get_loss(chosen, settings.margin, list_count(scorer, additive))
            losses.append(chosen)
        return cls(losses, additive, settings.penalty, settings.batch_penalty, settings.l2)

    def lists(self, scorers: Sequence[Scorer]) -> list[tuple[Loss, Terms]]:
        """Return each list of negatives that a triple has, as its loss and its terms."""
        if self.additive_score:
            terms = [(part, "pair" if isinstance(part, F) else "tail") for part in scorers]
            return [(self.losses[0], terms)]
        return [
            (loss, [(part, kind)])
            for part, loss in zip(scorers, self.losses, strict=True)
            for kind in part.corrupts
        ]

    def triple_losses(
        self, scorers: Sequence[Scorer], batch: Batch, kernel: Kernel = PORTABLE
    ) -> Tensor:
        """Return the loss of each triple in the batch, of shape (n,)."""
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
        """Return RAL's penalty: a weight times the squared norm of F's tables."""
        terms = (
            self.table_penalty(part) * ops.sum(ops.square(table))
            for part in filter(self.table_penalty, scorers)
            for table in part.trainable_weights
        )
        return sum(terms, ops.zeros(()))

    def table_penalty(self, part: Scorer) -> float:
        """Return the weight of the squared norm of the part's whole tables."""
        return (self.penalty or 0.0) if isinstance(part, F) and not self.batch_penalty else 0.0

    def batch_penalties(self, part: Scorer) -> tuple[float, float]:
        """Return the weights of a list's mean squared norm, and of its relation's squared norm.

        Only the paper's later version, `ijcai`, has these penalties.
        """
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


def part_losses(settings: Settings) -> list[str]:
    """Return the name of each part's loss, with `auto` replaced by the paper's choice."""
    parts = settings.scorers
    named = [settings.loss] if settings.loss in LOSSES else split_sum(settings.loss)
    if len(named) not in (1, len(parts)):
        raise InputError(
            f"The loss {settings.loss} does not fit the model {settings.model}. Name one loss, or "
            "one for each part."
        )
    defaults = [SCORERS[part].default_loss for part in parts]
    if settings.shared_negatives or (settings.joint == "as" and len(set(defaults)) > 1):
        defaults = ["ll"] * len(parts)
    named *= len(parts) // len(named)
    return [
        default if name == "auto" else name for name, default in zip(named, defaults, strict=True)
    ]


def list_count(part: Scorer, additive_score: bool) -> int:
    """Return the number of lists of negatives in which a triple meets this part."""
    return 1 if additive_score else len(part.corrupts)


def candidate_vectors(part: Any) -> Vectors:
    """Return the table from which the part's negatives come."""
    return part.pair_vectors if isinstance(part, F) else part.entities


def _list_loss(loss: Loss, parts: Sequence[Scorer], *products: Tensor) -> Tensor:
    linked = (part.link(product) for part, product in zip(parts, products, strict=True))
    scores = reduce(add, linked)
    return loss(scores[:, 0], scores[:, 1:])
