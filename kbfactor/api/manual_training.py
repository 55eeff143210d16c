"""Training for those who would call `Model.fit` themselves."""

from typing import Any

from kbfactor.api.run import Run
from kbfactor.core.errors import InputError
from kbfactor.core.options import one_label
from kbfactor.core.presets import resolve_settings
from kbfactor.data.sources import Source, load_dataset
from kbfactor.data.splits.splitting import divide
from kbfactor.models import backend
from kbfactor.models.adapter import as_embeddings
from kbfactor.store.state import RunState, TrainingSummary
from kbfactor.training.build import build_model
from kbfactor.training.penalty import pick_penalty
from kbfactor.training.settle import settle


class Training:
    """A compiled Keras model and its batches, for those who want to call `Model.fit` themselves.

    The epochs and the stopping are then yours. The preset is `paper` unless another is given.

    Args:
        data: The facts, in any form that `train` takes.
        progress: Show progress on standard error, if a penalty has to be picked.
        **settings: The settings of `train`.

    Attributes:
        model: The `keras.Model` to fit. Its `fit`, `evaluate` and `validation_data` take `batches`,
            or an integer array of shape (n, 3) with the ids of head, relation and tail.
        batches: The training facts with their negatives.
        data: The facts, whose `ids["train"]` and `ids["valid"]` are such arrays.

    Example:
        ```python
        training = kbfactor.Training("geo", model="distmult")
        training.model.fit(training.batches, epochs=10)
        print(training.run().evaluate().mrr)
        ```
    """

    def __init__(self, data: Source, *, progress: bool = True, **settings: Any) -> None:
        given = settings | {"preset": settings.get("preset") or "paper"}
        given["target"] = one_label("Training", "target", given.get("target"))
        given |= {"calibrate": False, "average_weights": False}  # both belong to `train`'s own fit
        if given["preset"] == "fast":
            given["model"] = given.get("model") or "complex"
        if resolve_settings(**given).has_paths:
            raise InputError("Paths are fitted after the embeddings. Use kbfactor.train for them.")
        data = load_dataset(data)
        given["target"] = target = data.relation_label(given.get("target"))
        self.data, resolved = settle(data if target is None else divide(data, target), given)
        self._settings, self._trials = pick_penalty(
            self.data.for_fitting(target), resolved, progress
        )
        facts = self.data.training_facts()
        self.model = build_model(facts, self._settings)
        if not self.model.corrupts:
            raise InputError(f"{resolved.model} only counts, and has no fit. Use kbfactor.train.")
        self.batches = self.model.make_batches(facts, self._settings)

    def run(self) -> Run:
        """Return a run with a copy of today's weights, and the history of the last `fit`."""
        self.model.average_oov(self.data.training_facts())
        log = self.model.history.history if hasattr(self.model, "history") else {}
        losses = log.get("loss", [])
        summary = TrainingSummary(
            epochs=len(losses),
            best_epoch=len(losses),
            kernel="tuned" if self.model.tuned else "portable",
            device=backend.device(),
            penalty_trials=self._trials,
            history=[{"epoch": n, "loss": float(loss)} for n, loss in enumerate(losses, 1)],
        )
        return Run(
            RunState(as_embeddings(self.model.uncompiled()), self.data, self._settings, summary)
        )
