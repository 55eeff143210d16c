"""From facts and resolved settings to an untrained model."""

from collections.abc import Collection
from typing import Any

import keras

from kbfactor.core.settings import Settings
from kbfactor.data.dataset import Facts
from kbfactor.models.scorers.base import SCORERS
from kbfactor.training.sampled_softmax import SampledSoftmaxModel
from kbfactor.training.tuned_model import TunedModel


def build_model(
    facts: Facts, settings: Settings, only: Collection[str] | None = None
) -> TunedModel:
    """Return the model, compiled if it has anything to train. `only` picks parts of a sum."""
    keras.utils.set_random_seed(settings.seed)  # for weights that a plugin adds
    parts = [part for part in settings.scorers if only is None or part in only]
    shares_negatives = settings.shared_negatives and all(SCORERS[part].corrupts for part in parts)
    options: dict[str, Any] = {
        "dim": settings.dim,
        "init_std": settings.init_std,
        "seed": settings.seed,
        "oov": settings.oov,
    }
    if shares_negatives and settings.reciprocal:
        options["reciprocal"] = True
    scorers = []
    for part in parts:
        # The paper holds F's pairs to unit norm only when F is alone.
        unit_norm = settings.unit_norm and not (part == "f" and settings.joint)
        scorers.append(SCORERS[part].for_facts(facts, name=part, unit_norm=unit_norm, **options))
    model_class = SampledSoftmaxModel if shares_negatives else TunedModel
    model = model_class(scorers, settings, name="kbfactor")
    if model.corrupts:
        model.compile()
    return model
