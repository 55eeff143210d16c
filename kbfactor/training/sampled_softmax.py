"""The objective of the `fast` preset: a softmax over candidates that a whole batch shares."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from kbfactor.core.errors import InputError
from kbfactor.core.settings import Settings
from kbfactor.data.dataset import Facts
from kbfactor.data.index import HEAD, RELATION, TAIL
from kbfactor.kernels.softmax_step import MASKED
from kbfactor.models.backend import Tensor
from kbfactor.models.batches import Batch
from kbfactor.models.losses import Loss
from kbfactor.models.scorers.tensor import QueryScorer
from kbfactor.training.sampling import BatchSampler
from kbfactor.training.tuned_model import TunedModel


class SampledSoftmaxBatches(BatchSampler, keras.utils.PyDataset):
    """The batches as Keras's `fit` takes them."""

    fixed_shapes = True


@keras.saving.register_keras_serializable("kbfactor")
class SampledSoftmaxModel(TunedModel):
    """Trains on `SampledSoftmaxBatches`. The parts of a sum add their losses."""

    def make_batches(self, facts: Facts, settings: Settings) -> Any:
        return SampledSoftmaxBatches(facts, settings)

    def _use_loss(self, loss: Loss | str | None) -> None:
        if loss:
            raise InputError("The preset fast has one loss, its softmax. Use the preset paper.")

    def batch_loss(self, batch: Batch, weights: Tensor | None) -> Tensor:
        rows = [part.entities.trained(batch["entities"]) for part in self.scorers]
        return self.loss_of_rows(rows, batch)

    def loss_of_rows(self, rows: Sequence[Tensor], batch: Batch) -> Tensor:
        """Return the loss, from each part's `rows` of the batch's `entities`."""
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
        negatives = scorer.link(ops.matmul(queries, ops.transpose(scorer.candidates(shared))))
        drawn = batch["entities"][None, 2 * size :]
        is_counted = ops.logical_or(answers[:, None] == drawn, givens[:, None] == drawn)
        negatives = ops.where(is_counted, MASKED, negatives - batch["log_expected"])
        # Under a symmetric relation the given entity is the hardest negative, and is seldom drawn.
        itself = ops.where(givens == answers, MASKED, itself)
        loss = ops.mean(_cross_entropy(true, itself, negatives))

        if self.settings.relation_weight and scorer.relation_query:
            pairs = scorer.relation_query(heads, tails)
            logits = ops.matmul(pairs, ops.transpose(scorer.relations.table))
            true_logits = ops.sum(pairs * forwards, axis=1)
            loss += self.settings.relation_weight * ops.mean(
                ops.logsumexp(logits, axis=1) - true_logits
            )
        sizes = scorer.size(heads) + scorer.size(tails)
        sizes += (scorer.size(forwards) + scorer.size(backwards)) / 2
        return loss + self.settings.regularization * batch["penalty_share"][0] * sizes / size


@ops.custom_gradient
def _cross_entropy(true: Tensor, itself: Tensor, negatives: Tensor) -> Any:
    """Return each query's loss, with a gradient that reuses the exponentials."""
    top = ops.maximum(ops.maximum(true, itself), ops.max(negatives, axis=1))
    first = ops.exp(true - top)
    second = ops.exp(itself - top)
    others = ops.exp(negatives - top[:, None])
    total = first + second + ops.sum(others, axis=1)

    def gradients(*args: Tensor, upstream: Tensor = None) -> tuple[Tensor, Tensor, Tensor]:
        scale = (args[0] if upstream is None else upstream) / total
        return scale * (first - total), scale * second, scale[:, None] * others

    return ops.log(total) + top - true, gradients
