"""The objective of the `fast` preset: a softmax over candidates that a whole batch shares."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from kbfactor.data.index import HEAD, RELATION, TAIL
from kbfactor.kernels.softmax import NO_RIVAL
from kbfactor.models import backend
from kbfactor.models.backend import Tensor
from kbfactor.models.model import Model
from kbfactor.models.objective import Batch
from kbfactor.models.scorers.tensor import QueryScorer
from kbfactor.training.fast.sampling import BatchSampler


class SampledSoftmaxBatches(BatchSampler, keras.utils.PyDataset):
    """The batches as Keras's `fit` takes them."""

    fixed_shapes = True


class SampledSoftmaxModel(Model, backend.RowTrainer):
    """Trains on `SampledSoftmaxBatches`. The parts of a sum add their losses."""

    shares_negatives = True

    def __init__(
        self,
        scorers: Sequence[QueryScorer],
        regularization: float,
        relation_weight: float,
        **kwargs: Any,
    ) -> None:
        super().__init__(scorers, **kwargs)
        self.regularization, self.relation_weight = regularization, relation_weight

    @property
    def tables(self) -> list[keras.Variable]:
        return [part.entities.table for part in self.scorers]

    def batch_loss(self, batch: Batch, weights: Tensor | None) -> Tensor:
        rows = [part.entities.trained(batch["entities"]) for part in self.scorers]
        return self.loss_of_rows(rows, batch)

    def loss_of_rows(self, rows: Sequence[Tensor], batch: Batch) -> Tensor:
        """`rows` holds each part's vectors of the batch's `entities`."""
        losses = (self._loss(*pair, batch) for pair in zip(self.scorers, rows, strict=True))
        return sum(losses) + sum(self.losses)

    def _loss(self, scorer: QueryScorer, rows: Tensor, batch: Batch) -> Tensor:
        triples = batch["triples"]
        size = triples.shape[0]
        heads, tails, shared = ops.split(rows, [size, 2 * size])
        forwards = scorer.relations.trained(triples[:, RELATION])
        backwards = scorer.relations_of("head").trained(triples[:, RELATION])
        queries = ops.concatenate(
            [scorer.queries("tail", heads, forwards), scorer.queries("head", tails, backwards)]
        )
        givens = ops.concatenate([triples[:, HEAD], triples[:, TAIL]])
        answers = ops.concatenate([triples[:, TAIL], triples[:, HEAD]])
        true, itself = (
            scorer.link(ops.sum(queries * scorer.candidates(ops.concatenate(ends)), axis=1))
            for ends in ([tails, heads], [heads, tails])
        )
        rivals = scorer.link(ops.matmul(queries, ops.transpose(scorer.candidates(shared))))
        drawn = batch["entities"][None, 2 * size :]
        is_own = ops.logical_or(answers[:, None] == drawn, givens[:, None] == drawn)
        rivals = ops.where(is_own, NO_RIVAL, rivals - batch["log_expected"])
        # Under a symmetric relation the given entity is the strongest rival, and is seldom drawn.
        itself = ops.where(givens == answers, NO_RIVAL, itself)
        loss = ops.mean(_cross_entropy(true, itself, rivals))

        if self.relation_weight and scorer.relation_query:
            pairs = scorer.relation_query(heads, tails)
            logits = ops.matmul(pairs, ops.transpose(scorer.relations.table))
            own = ops.sum(pairs * forwards, axis=1)
            loss += self.relation_weight * ops.mean(ops.logsumexp(logits, axis=1) - own)
        sizes = scorer.size(heads) + scorer.size(tails)
        sizes += (scorer.size(forwards) + scorer.size(backwards)) / 2
        return loss + self.regularization * batch["penalty_share"][0] * sizes / size


@ops.custom_gradient
def _cross_entropy(true: Tensor, itself: Tensor, rivals: Tensor) -> Any:
    """With its gradient written out, the exponentials are computed once."""
    top = ops.maximum(ops.maximum(true, itself), ops.max(rivals, axis=1))
    first, second = ops.exp(true - top), ops.exp(itself - top)
    others = ops.exp(rivals - top[:, None])
    total = first + second + ops.sum(others, axis=1)

    def gradients(*args: Tensor, upstream: Tensor = None) -> tuple[Tensor, Tensor, Tensor]:
        scale = (args[0] if upstream is None else upstream) / total
        return scale * (first - total), scale * second, scale[:, None] * others

    return ops.log(total) + top - true, gradients
