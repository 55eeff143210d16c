"""Picking the weight of RAL's penalty on validation."""

from collections.abc import Callable
from dataclasses import replace

import keras

from kbfactor.core.budget import never
from kbfactor.core.errors import InputError
from kbfactor.core.settings import Settings
from kbfactor.core.text import log_progress
from kbfactor.data.dataset import Dataset
from kbfactor.models.model import Model
from kbfactor.store.state import Trials
from kbfactor.training.build import build_model
from kbfactor.training.callbacks import Guard
from kbfactor.training.validation import valid_mrr

_PENALTIES = (1e-7, 1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1, 1.0)
_BATCH_PENALTIES = (0.0, 0.01, 0.1, 1.0, 10.0)  # these weigh means, and not sums
_SAME_MRR = 1e-4


def pick_penalty(
    data: Dataset, settings: Settings, progress: bool, out_of_time: Callable[[], bool] = never
) -> tuple[Settings, Trials]:
    """Return the settings with a penalty, if they lack one, and the trials that picked it.

    Under an additive loss no part feels another, so only F is trained again in each trial. The
    penalty rises until F has faded from the sum, which makes the other parts alone a candidate.
    """
    if not settings.lacks_penalty:
        return settings, []
    if not len(data.ids["valid"]):
        raise InputError(
            "Too few facts to hold any out, so ral's penalty cannot be picked on validation. Pass "
            "--penalty, or --joint al."
        )
    facts = data.training_facts()
    epochs = min(settings.epochs, settings.trial_epochs)
    batches: dict[tuple[str, ...], keras.utils.PyDataset] = {}

    def train(model: Model) -> None:
        if kinds := model.corrupts:
            if kinds not in batches:  # every trial of F has the same negatives
                batches.clear()
                batches[kinds] = model.make_batches(facts, settings)
            batches[kinds].epochs_begun = 0
            model.fit(batches[kinds], epochs=epochs, verbose=0, callbacks=[Guard(out_of_time)])

    log_progress(progress, f"Picking ral's penalty by trials of {epochs} epochs.")
    others = build_model(facts, settings, set(settings.scorers) - {"f"})
    train(others)
    without_f = valid_mrr(others, data, settings)
    trials = []
    for penalty in _BATCH_PENALTIES if settings.batch_penalty else _PENALTIES:
        f = build_model(facts, replace(settings, penalty=penalty), ["f"])
        train(f)
        mrr = valid_mrr(Model([*others.scorers, *f.scorers]), data, settings)
        trials.append({"penalty": penalty, "valid_mrr": mrr})
        log_progress(progress, f"penalty {penalty:g}  valid MRR {mrr:.4f}")
        if abs(mrr - without_f) < _SAME_MRR or out_of_time():
            break
    best = max(reversed(trials), key=lambda trial: trial["valid_mrr"])
    return replace(settings, penalty=best["penalty"]), trials
