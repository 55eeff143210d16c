"""The settings of `fast` that come from the data and the time budget, by rule."""

from typing import Any

from kbfactor.data.dataset import Facts
from kbfactor.training.settings import Settings


def settings_for(facts: Facts, settings: Settings) -> dict[str, Any]:
    found = {"batch_size": 500, "epochs": 20, "regularization": 0.05, "relation_weight": 1.0}
    found["oov"] = "average" if 1 in facts.entity_occurrences else "random"
    return found
