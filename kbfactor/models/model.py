"""The Keras model: a sum of scorers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from operator import add
from typing import Any, Self

import keras
import numpy as np
from keras import ops

from kbfactor.data.dataset import Facts
from kbfactor.models import backend
from kbfactor.models.backend import Tensor
from kbfactor.models.backend.loops import Loop
from kbfactor.models.losses import Loss, log_likelihood
from kbfactor.models.objective import Batch, Objective
from kbfactor.models.scorers.base import Scorer
from kbfactor.models.scorers.f import F
from kbfactor.models.scorers.vectors import undrawn_tables
from kbfactor.models.steps import Step, choose_step, loop_for
from kbfactor.ranking.ranks import Queries
from kbfactor.reranker.embeddings.model import summed


@keras.saving.register_keras_serializable("kbfactor")
class Model(backend.Trainer):
    """Takes rows of (head, relation, tail) ids, and gives a score for each."""

    shares_negatives = False

    def __init__(self, scorers: Sequence[Scorer], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.scorers = list(scorers)
        self.objective = Objective([log_likelihood] * len(self.scorers))
        self.kernel_choice = "auto"
        self.build((None, 3))

    def build(self, input_shape: Any) -> None:
        for scorer in self.scorers:
            if not scorer.built:
                scorer.build((None, 3))

    @property
    def corrupts(self) -> tuple[str, ...]:
        """The kinds of negative that a batch must hold."""
        if not any(scorer.corrupts for scorer in self.scorers):
            return ()
        lists = self.objective.lists(self.scorers)
        return tuple(dict.fromkeys(kind for _, terms in lists for _, kind in terms))

    def call(self, inputs: Tensor | Batch) -> Tensor:
        triples = ops.cast(inputs["triples"] if isinstance(inputs, Mapping) else inputs, "int32")
        return reduce(add, (scorer(triples) for scorer in self.scorers))

    def block_scorer(self, entity_count: int) -> Callable[[Queries], Any]:
        """The function that ranking asks for. It is stale once the weights change."""
        score = summed([part.block_scorer for part in self.scorers], entity_count)
        if backend.off_cpu():
            score.count_rivals = backend.count_rivals  # type: ignore[attr-defined]
        return score

    def score_with_random_pairs(self, triples: np.ndarray) -> np.ndarray:
        """For the old protocol: the scores if F gave each pair a random vector of its own."""
        parts = [
            part.score_with_random_pairs(triples) if isinstance(part, F) else part(triples)
            for part in self.scorers
        ]
        return np.sum(parts, axis=0)

    def compile(
        self, optimizer: Any, loss: Loss | None = None, kernel: str | None = None, **kwargs: Any
    ) -> None:
        """The loss and the kernel stay as they were, unless they are given."""
        if loss:
            self.objective = replace(self.objective, losses=[loss] * len(self.scorers))
        self.kernel_choice = kernel = kernel or self.kernel_choice
        self.step = choose_step(self, optimizer, kernel, kwargs.get("steps_per_execution", 1))
        super().compile(optimizer, **{"jit_compile": not self.tuned, **kwargs})
        self.optimizer.build(self.trainable_weights)

    @property
    def tuned(self) -> bool:
        return self.step is not Step.PORTABLE

    def loop_for(self, batches: keras.utils.PyDataset, callbacks: Sequence[Any]) -> Loop | None:
        return loop_for(self, batches, callbacks)

    def compute_loss(
        self,
        x: Batch,
        y: None = None,
        y_pred: Tensor = None,
        sample_weight: Tensor = None,
        training: bool = True,
    ) -> Tensor:
        return self.batch_loss(x, sample_weight) + self.penalty()

    def batch_loss(self, batch: Batch, weights: Tensor | None) -> Tensor:
        kernel = backend.TUNED if self.tuned and backend.TUNED else backend.PORTABLE
        losses = self.objective.triple_losses(self.scorers, batch, kernel)
        return ops.average(losses, weights=weights) + sum(self.losses)

    def penalty(self) -> Tensor:
        return self.objective.penalty_on(self.scorers)

    def gathered_floats(self, batch: Batch) -> int:
        """About how many floats the portable path gathers for one triple."""
        return sum(
            batch[kind]["negatives"].shape[1] * scorer.dim
            for _, terms in self.objective.lists(self.scorers)
            for scorer, kind in terms
        )

    def average_oov(self, facts: Facts) -> None:
        for scorer in self.scorers:
            if scorer.oov_kind == "average":
                scorer.average_oov(facts)

    def uncompiled(self) -> "Model":
        """A copy without the optimizer, whose state would double the size of a saved model."""
        with undrawn_tables():
            copy = Model.from_config(self.get_config())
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
