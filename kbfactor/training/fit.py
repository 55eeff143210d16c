"""From facts and settings to a trained model."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, nullcontext
from functools import partial

import keras
import numpy as np

from kbfactor import backend
from kbfactor.backend import buffers
from kbfactor.data.dataset import Dataset
from kbfactor.errors import InputError
from kbfactor.model import Model
from kbfactor.training.budget import never
from kbfactor.training.build import build_batches, build_model
from kbfactor.training.callbacks import (
    Deadline,
    EarlyStopping,
    FiniteLoss,
    History,
    Stopwatch,
    WeightAverage,
)
from kbfactor.training.progress import ProgressBar
from kbfactor.training.record import Record
from kbfactor.training.settings import Settings
from kbfactor.training.validation import valid_mrr


def fit(
    data: Dataset,
    settings: Settings,
    callbacks: Sequence[keras.callbacks.Callback] = (),
    progress: bool = False,
    out_of_time: Callable[[], bool] = never,
) -> tuple[Model, Record]:
    """`data` comes without its test split."""
    facts = data.training_facts()
    model = build_model(facts, settings)
    if not model.corrupts:
        return model, Record()

    batches = build_batches(facts, model.corrupts, settings)
    batch_size = min(settings.batch_size, len(facts.triples))
    per_epoch = len(batches) * batch_size if settings.shared_negatives else len(facts.triples)
    stopwatch = Stopwatch(per_epoch, batch_size)
    average = WeightAverage() if settings.average_weights else None
    stopping = _early_stopping(model, data, settings, average)
    watchers = [stopwatch, FiniteLoss(), Deadline(out_of_time)]
    watchers += [*filter(None, [average, stopping]), *callbacks]
    with ExitStack() as stack:
        stack.callback(buffers.release)
        if progress:
            watchers.append(stack.enter_context(ProgressBar(has_checks=bool(stopping))))
        log = History()
        model.fit(
            batches, epochs=settings.epochs, shuffle=False, verbose=0, callbacks=[*watchers, log]
        )
    if not all(np.isfinite(weight).all() for weight in model.get_weights()):
        raise InputError("The last step made weights NaN or infinite. Lower --learning-rate.")

    model.average_oov(facts)
    best_epoch = (stopping and stopping.best_epoch) or len(log.rows)
    return model.uncompiled(), Record(
        epochs=len(log.rows),
        best_epoch=best_epoch,
        valid_mrr=log.rows[best_epoch - 1].get("valid_mrr"),
        triples_per_second=stopwatch.triples_per_second,
        kernel="tuned" if model.tuned else "portable",
        device=backend.device(),
        history=log.rows,
    )


def _early_stopping(
    model: Model, data: Dataset, settings: Settings, average: WeightAverage | None
) -> EarlyStopping | None:
    if not settings.check_every or not len(data.ids["valid"]):
        return None
    check = partial(valid_mrr, model, data, settings)
    rule = settings.check_every, settings.patience, settings.min_gain
    return EarlyStopping(check, *rule, average.applied if average else nullcontext)
