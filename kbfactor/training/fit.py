"""From facts and settings to a trained model."""

import logging
from collections.abc import Callable, Sequence
from contextlib import ExitStack, nullcontext
from functools import partial
from typing import Any

import keras
import numpy as np

from kbfactor.core.budget import never
from kbfactor.core.errors import InputError
from kbfactor.core.settings import Settings
from kbfactor.core.text import log_progress
from kbfactor.core.workers import THIS_PROCESS, current_workers, using
from kbfactor.data.dataset import Dataset, Facts
from kbfactor.kernels import buffers
from kbfactor.models import backend
from kbfactor.models.backend import view_of
from kbfactor.models.model import Model
from kbfactor.store.checkpoint import Checkpoint
from kbfactor.store.state import RunState, TrainingSummary
from kbfactor.training.build import build_model
from kbfactor.training.callbacks import (
    EarlyStopping,
    Guard,
    History,
    ProgressBar,
    Resumable,
    WeightAverage,
)
from kbfactor.training.partitioned.driver import PartitionedFit
from kbfactor.training.validation import valid_mrr
from kbfactor.training.warm_start import warm_start

logger = logging.getLogger(__name__)

# Under fast's penalty, vectors may stay near zero for some epochs, with a lower MRR than this.
_MIN_MRR = 0.01


def fit(
    data: Dataset,
    settings: Settings,
    *,
    callbacks: Sequence[keras.callbacks.Callback] = (),
    progress: bool = False,
    out_of_time: Callable[[], bool] = never,
    checkpoint: Checkpoint | None = None,
    name: str = "fit",
    earlier: RunState | None = None,
    facts: Facts | None = None,
) -> tuple[Model, TrainingSummary]:
    """Train embeddings on the training split of `data`, or on other `facts` with the same ids.

    `data` comes without its test split. The `checkpoint` keeps this fit under its `name`. The
    weights start from those of an `earlier` run, if there is one.
    """
    facts = facts or data.training_facts()
    model = build_model(facts, settings)
    if not model.corrupts:
        return model.uncompiled(), TrainingSummary()

    train: Any
    if settings.partitions:
        train = PartitionedFit(model, facts, settings, current_workers())
        batches = None
        history = History(len(facts.triples), -(-len(facts.triples) // train.round_count))
    else:
        batches = model.make_batches(facts, settings)
        train = partial(model.fit, batches, verbose=0)
        history = History(batches.triple_count, min(settings.batch_size, len(facts.triples)))
    average = WeightAverage() if settings.average_weights else None
    stopping = None
    if settings.check_every and len(data.ids["valid"]):
        stopping = EarlyStopping(
            partial(valid_mrr, model, data, settings),
            settings,
            view=average.applied if average else nullcontext,
            least_mrr=_MIN_MRR if settings.shared_negatives else 0.0,
        )
    all_callbacks: list[Any] = [Guard(out_of_time), *filter(None, [average, stopping, history])]
    resumable = None
    done = 0
    if checkpoint:
        resumable = Resumable(checkpoint, name, all_callbacks, bool(settings.partitions))
        done = resumable.restore(model)
    if done:
        log_progress(
            progress, f"Resuming with {settings.epochs - done} of {settings.epochs} epochs left."
        )
    elif earlier:
        warm_start(model, train, data, earlier)
    if batches:
        batches.epochs_begun = done
    all_callbacks += callbacks
    with ExitStack() as stack:
        stack.callback(buffers.release)
        # The checks run here, where the whole table is. Sending it would cost more than they do.
        stack.enter_context(using(THIS_PROCESS))
        if progress:
            all_callbacks.append(stack.enter_context(ProgressBar(has_checks=bool(stopping))))
        if resumable:
            all_callbacks.append(resumable)
        train(initial_epoch=done, epochs=settings.epochs, callbacks=all_callbacks)
    if not all(np.isfinite(view_of(weight)).all() for weight in model.weights):
        raise InputError("The last step made weights NaN or infinite. Lower --learning-rate.")

    model.optimizer.reset()  # a Keras model is freed only when Python next looks for garbage
    model.average_oov(facts)
    best_epoch = (stopping and stopping.best_epoch) or len(history.rows)
    mrr = history.rows[best_epoch - 1].get("valid_mrr")
    if settings.shared_negatives and mrr is not None and mrr < _MIN_MRR:
        logger.warning(
            "The embeddings have learned next to nothing: their validation MRR is %.3f. A sparse "
            "graph can be slow to start. Raise --epochs (%d), or lower --regularization (%g).",
            mrr,
            settings.epochs,
            settings.regularization,
        )
    return model.uncompiled(), TrainingSummary(
        epochs=len(history.rows),
        best_epoch=best_epoch,
        valid_mrr=mrr,
        triples_per_second=history.triples_per_second,
        kernel="tuned" if model.tuned or settings.partitions else "portable",
        device="CPU" if settings.partitions else backend.device(),
        history=history.rows,
    )
