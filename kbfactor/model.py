"""The Keras model: a sum of scorers."""

from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from operator import add
from typing import Any, Self

import keras
from keras import ops

from kbfactor import backend
from kbfactor.backend import Tensor
from kbfactor.errors import InputError
from kbfactor.losses import Loss, log_likelihood
from kbfactor.ranking.ranks import Queries
from kbfactor.scorers.base import Scorer

# `triples`, and for each kind of negative its `answers`, `negatives` and `usable`.
Batch = Mapping[str, Any]


@keras.saving.register_keras_serializable("kbfactor")
class Model(backend.Trainer):
    """Takes rows of (head, relation, tail) ids, and gives a score for each."""

    def __init__(self, scorers: Sequence[Scorer], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.scorers = list(scorers)
        self.build((None, 3))

    def build(self, input_shape: Any) -> None:
        for scorer in self.scorers:
            if not scorer.built:
                scorer.build((None, 3))

    @property
    def corrupts(self) -> tuple[str, ...]:
        """The kinds of negative that a batch must hold."""
        return tuple(dict.fromkeys(kind for scorer in self.scorers for kind in scorer.corrupts))

    def call(self, inputs: Tensor | Batch) -> Tensor:
        triples = ops.cast(inputs["triples"] if isinstance(inputs, Mapping) else inputs, "int32")
        return reduce(add, (scorer(triples) for scorer in self.scorers))

    def block_scorer(self, entity_count: int) -> Callable[[Queries], Any]:
        """The function that ranking asks for. It is stale once the weights change."""
        prepared: dict[str, list[Any]] = {}

        def score(queries: Queries) -> Any:
            side = queries.side
            if side not in prepared:
                prepared[side] = [part.block_scorer(side, entity_count) for part in self.scorers]
            parts = (part(queries.entity_ids, queries.relation_ids) for part in prepared[side])
            return reduce(add, parts)

        return score

    def compile(
        self, optimizer: Any, loss: Loss = log_likelihood, kernel: str = "auto", **kwargs: Any
    ) -> None:
        """`loss` is one of `kbfactor.losses`; `kernel` is "auto", "tuned" or "portable"."""
        possible = bool(backend.TUNED) and all(part.takes_kernel for part in self.scorers)
        if kernel == "tuned" and not possible:
            raise InputError(
                "The tuned kernel needs Keras's TensorFlow backend and a QueryScorer or F. "
                "Use --kernel portable."
            )
        self.tuned = possible and (
            backend.device() == "CPU" if kernel == "auto" else kernel == "tuned"
        )
        self.list_loss = loss
        super().compile(optimizer, **{"jit_compile": not self.tuned, **kwargs})
        self.optimizer.build(self.trainable_weights)

    def compute_loss(
        self,
        x: Batch,
        y: None = None,
        y_pred: Tensor = None,
        sample_weight: Tensor = None,
        training: bool = True,
    ) -> Tensor:
        """The mean over the batch of each triple's losses, one for each list of negatives."""
        kernel = backend.TUNED if self.tuned and backend.TUNED else backend.PORTABLE
        losses = 0
        for scorer in self.scorers:

            def list_loss(true: Tensor, negatives: Tensor, scorer: Scorer = scorer) -> Tensor:
                return self.list_loss(scorer.link(true), scorer.link(negatives))

            for kind in scorer.corrupts:
                products = scorer.contrast(x["triples"], kind, x[kind], kernel)
                losses += x[kind]["usable"] * kernel.fuse(list_loss)(*products)
        return ops.average(losses, weights=sample_weight) + sum(self.losses)

    def gathered_floats(self, batch: Batch) -> int:
        """About how many floats the portable path gathers for one triple."""
        return sum(
            batch[kind]["negatives"].shape[1] * scorer.dim
            for scorer in self.scorers
            for kind in scorer.corrupts
        )

    def uncompiled(self) -> Self:
        """A copy without the optimizer, whose state would double the size of a saved model."""
        copy = self.from_config(self.get_config())
        for ours, theirs in zip(self.weights, copy.weights, strict=True):
            theirs.assign(ours)
        return copy

    def get_config(self) -> dict[str, Any]:
        scorers = [keras.saving.serialize_keras_object(scorer) for scorer in self.scorers]
        return {"name": self.name, "scorers": scorers}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        scorers = [keras.saving.deserialize_keras_object(part) for part in config["scorers"]]
        return cls(scorers, name=config["name"])
