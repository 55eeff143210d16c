"""The paper's model: a sum of scorers, with its loss, its negatives and its optimizer."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, fields, replace
from functools import reduce
from operator import add
from typing import Any, Self

import keras
import numpy as np
from keras import ops

from kbfactor.core.errors import InputError
from kbfactor.core.settings import Settings
from kbfactor.data.dataset import Facts
from kbfactor.models import backend
from kbfactor.models.adagrad import Adagrad
from kbfactor.models.backend import Tensor
from kbfactor.models.batches import Batch, Batches
from kbfactor.models.counting import count_above_and_tied
from kbfactor.models.losses import Loss
from kbfactor.models.negatives import draw_lists
from kbfactor.models.objective import Objective
from kbfactor.models.scorers.base import Scorer, checked_triples
from kbfactor.models.scorers.f import F
from kbfactor.models.scorers.vectors import undrawn_tables
from kbfactor.ranking.ranks import Queries
from kbfactor.reranker.embeddings.model import summed

_MIN_PADDED = 1024


@keras.saving.register_keras_serializable("kbfactor")
class Model(keras.Model):
    """Takes ids of shape (n, 3), as head, relation and tail, and gives the sum of its scorers.

    `fit` and `evaluate` take such ids too, or batches that already have their negatives. They
    follow the `settings`, or without any the paper.
    """

    def __init__(
        self, scorers: Sequence[Scorer], settings: Settings | None = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.scorers = list(scorers)
        self.settings = settings or Settings(oov=self.scorers[0].oov_kind)
        self.objective = Objective.of(self.scorers, self.settings)
        self._has_settings = settings is not None
        self._given_loss: Loss | str | None = None
        self.build((None, 3))

    def build(self, input_shape: Any) -> None:
        for scorer in self.scorers:
            if not scorer.built:
                scorer.build((None, 3))

    def call(self, inputs: Tensor | Batch) -> Tensor:
        triples = inputs["triples"] if isinstance(inputs, Mapping) else inputs
        return reduce(add, (scorer(triples) for scorer in self.scorers))

    # Training

    @property
    def corrupts(self) -> tuple[str, ...]:
        """The kinds of negative that a batch must hold: "tail", "head" or "pair"."""
        if not any(scorer.corrupts for scorer in self.scorers):
            return ()
        lists = self.objective.lists(self.scorers)
        return tuple(dict.fromkeys(kind for _, terms in lists for _, kind in terms))

    def make_batches(self, facts: Facts, settings: Settings) -> Any:
        """Draw the negatives of the facts, and return both in batches."""
        return Batches(facts.triples, draw_lists(facts, self.corrupts, settings), settings)

    def compile(self, optimizer: Any = None, loss: Loss | str | None = None, **kwargs: Any) -> None:
        """Set the optimizer, by default AdaGrad. The loss stays as it was unless one is given."""
        self._use_loss(loss)
        super().compile(optimizer or Adagrad.of(self.settings), **kwargs)
        self.optimizer.build(self.trainable_weights)

    def _use_loss(self, loss: Loss | str | None) -> None:
        if loss:
            self._given_loss = loss
            self.objective = Objective.of(self.scorers, self.settings, loss)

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
        """Return the mean loss of the batch's triples, each with its weight if there are any."""
        losses = self.objective.triple_losses(self.scorers, batch)
        return ops.average(losses, weights=weights) + sum(self.losses)

    def penalty(self) -> Tensor:
        """Return the part of the loss that does not depend on the batch."""
        return self.objective.penalty_on(self.scorers)

    def fit(
        self, x: Any, y: None = None, batch_size: int | None = None, *args: Any, **kwargs: Any
    ) -> Any:
        """Train on triples or batches, as `keras.Model.fit` does on other data."""
        _refuse_labels(y, kwargs)
        validation = kwargs.pop("validation_data", None)
        if (share := kwargs.pop("validation_split", 0)) and validation is None:
            if _is_batched(x):
                raise InputError("Batches cannot be split. Pass validation_data, or triples.")
            x, validation = np.split(self._facts(x).triples, [int(len(x) * (1 - share))])
        if validation is not None:
            size = kwargs.pop("validation_batch_size", None) or batch_size
            kwargs["validation_data"] = self._evaluation_batches(validation, size)
        shuffle = kwargs.pop("shuffle", self.settings.shuffle)
        if not _is_batched(x):
            x = self._batches_of(x, batch_size, shuffle)
            # A second `fit` goes on with new orders and, where they are fresh, new negatives.
            x.epochs_begun = int(self.optimizer.iterations) // len(x) if self.compiled else 0
        return self._fit_batches(x, None, None, *args, shuffle=False, **kwargs)

    def evaluate(
        self, x: Any, y: None = None, batch_size: int | None = None, *args: Any, **kwargs: Any
    ) -> Any:
        """Return the mean loss of triples or batches. Every call meets the same negatives."""
        _refuse_labels(y, kwargs)
        return super().evaluate(
            self._evaluation_batches(x, batch_size), None, None, *args, **kwargs
        )

    def _fit_batches(self, batches: Any, *args: Any, **kwargs: Any) -> Any:
        return super().fit(batches, *args, **kwargs)

    def _evaluation_batches(self, data: Any, batch_size: int | None) -> Any:
        if not _is_batched(data):
            data = self._batches_of(data, batch_size, shuffle=False)
        return data.for_evaluation() if hasattr(data, "for_evaluation") else data

    def _batches_of(self, triples: Any, batch_size: int | None, shuffle: bool) -> Any:
        batch_size = batch_size or self.settings.batch_size
        settings = replace(self.settings, batch_size=batch_size, shuffle=shuffle)
        facts = self._facts(triples)
        for scorer in self.scorers:
            if isinstance(scorer, F):
                scorer.require_same_pairs(facts.triples)
        return self.make_batches(facts, settings)

    def _facts(self, triples: Any) -> Facts:
        if not self.corrupts:
            raise InputError("This model only counts, so it has no loss to fit or evaluate.")
        entity_count = self.scorers[0].entity_count
        relation_count = self.scorers[0].relation_count
        triples = checked_triples(triples)
        if (triples >= [entity_count, relation_count, entity_count]).any():
            raise InputError(
                f"The model has vectors for {entity_count:,} entities and {relation_count:,} "
                "relations, and some triples have higher ids. Leave those triples out."
            )
        return Facts(triples, entity_count, relation_count)

    def average_oov(self, facts: Facts) -> None:
        """Under `--oov average`, set each OOV row from today's weights."""
        for scorer in self.scorers:
            if scorer.oov_kind == "average":
                scorer.average_oov(facts)

    # Ranking

    def block_scorer(self, entity_count: int) -> Callable[[Queries], Any]:
        """Return the function from queries to scores. It is stale once the weights change."""
        score = summed([part.block_scorer for part in self.scorers], entity_count)
        score = backend.memory_errors_explained()(score)
        if backend.off_cpu():
            score.count_above_and_tied = count_above_and_tied  # type: ignore[attr-defined]
        return score

    def score_with_random_pairs(self, triples: np.ndarray) -> np.ndarray:
        """Return the old protocol's scores, in which F gives each pair a random vector."""
        # Padded to a power of two, since JAX compiles each operation again for each new shape.
        size = max(_MIN_PADDED, 2 ** (len(triples) - 1).bit_length())
        padded = np.pad(triples, [(0, size - len(triples)), (0, 0)])
        parts = [
            part.score_with_random_pairs(triples)
            if isinstance(part, F)
            else np.asarray(part(padded))[: len(triples)]
            for part in self.scorers
        ]
        return np.sum(parts, axis=0)

    # Saving

    def uncompiled(self) -> "Model":
        """Return a copy of the scorers alone. An optimizer would double a saved model's size."""
        with undrawn_tables():
            copy = Model.from_config(self._scorers_config())
        for source, target in zip(self.weights, copy.weights, strict=True):
            target.assign(source)
        return copy

    def get_config(self) -> dict[str, Any]:
        config = self._scorers_config()
        if self._has_settings:
            config["settings"] = asdict(self.settings)
        return config

    def _scorers_config(self) -> dict[str, Any]:
        scorers = [keras.saving.serialize_keras_object(scorer) for scorer in self.scorers]
        return {"name": self.name, "scorers": scorers}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        scorers = [keras.saving.deserialize_keras_object(part) for part in config["scorers"]]
        settings = None
        if stored := config.get("settings"):
            names = stored.keys() & {field.name for field in fields(Settings)}
            settings = Settings(**{name: stored[name] for name in names})
        return cls(scorers, settings, name=config["name"])

    def get_compile_config(self) -> dict[str, Any]:
        config = super().get_compile_config()
        if config:
            config["loss"] = keras.saving.serialize_keras_object(self._given_loss)
            del config["jit_compile"]  # it depends on the machine
        return config

    def compile_from_config(self, config: dict[str, Any]) -> None:
        self.compile(**keras.saving.deserialize_keras_object(config))


def _is_batched(data: Any) -> bool:
    """Return whether `data` is a source of batches, such as a `PyDataset` or a `tf.data` one."""
    is_array = hasattr(data, "__array__") or isinstance(data, list | tuple | str | Mapping)
    return not is_array


def _refuse_labels(y: Any, options: Mapping[str, Any]) -> None:
    if any(x is not None for x in (y, options.get("sample_weight"), options.get("class_weight"))):
        raise InputError(
            "Pass the true triples alone, with no labels or weights: the model draws false ones."
        )
