"""Picking the weight of RAL's penalty on validation."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from kbfactor.backend import Tensor
from kbfactor.budget import never
from kbfactor.data.dataset import Dataset
from kbfactor.errors import InputError
from kbfactor.inference.state import Trials
from kbfactor.model import Model
from kbfactor.settings import Settings
from kbfactor.text import say
from kbfactor.training.build import build_batches, build_model
from kbfactor.training.callbacks.monitors import Deadline, FiniteLoss
from kbfactor.training.validation import valid_mrr

_PENALTIES = (1e-7, 1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1, 1.0)
_SAME_MRR = 1e-4


class _Trial(Model):
    """Its penalty is a weight, so that one compiled step serves every trial."""

    def build(self, input_shape: Any) -> None:
        self.penalty_scale = self.add_weight((), "ones", trainable=False)

    def penalty(self) -> Tensor:
        return self.penalty_scale * super().penalty()


def pick_penalty(
    data: Dataset, settings: Settings, progress: bool, out_of_time: Callable[[], bool] = never
) -> tuple[Settings, Trials]:
    """The settings with their penalty, if they lack one, and the short trials that picked it.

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
    facts, epochs = data.training_facts(), min(settings.epochs, settings.trial_epochs)

    def train(model: Model) -> None:
        if model.corrupts:
            batches = build_batches(facts, model.corrupts, settings)
            watchers = [FiniteLoss(), Deadline(out_of_time)]
            model.fit(batches, epochs=epochs, shuffle=False, verbose=0, callbacks=watchers)

    say(progress, f"Picking ral's penalty by trials of {epochs} epochs.")
    others = build_model(facts, settings, set(settings.scorers) - {"f"})
    train(others)
    without_f = valid_mrr(others, data, settings)
    f = build_model(facts, replace(settings, penalty=1.0), ["f"], _Trial)
    joint = Model([*others.scorers, *f.scorers])
    start = [
        (variable, variable.numpy()) for variable in (*f.trainable_weights, *f.optimizer.variables)
    ]
    trials = []
    for penalty in _PENALTIES:
        for variable, value in start:
            variable.assign(value)
        f.penalty_scale.assign(penalty)
        train(f)
        mrr = valid_mrr(joint, data, settings)
        trials.append({"penalty": penalty, "valid_mrr": mrr})
        say(progress, f"penalty {penalty:g}  valid MRR {mrr:.4f}")
        if abs(mrr - without_f) < _SAME_MRR or out_of_time():
            break
    best = max(reversed(trials), key=lambda trial: trial["valid_mrr"])
    return replace(settings, penalty=best["penalty"]), trials
