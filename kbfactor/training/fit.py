"""From facts and settings to a trained model."""

from collections.abc import Sequence
from contextlib import ExitStack

import keras
import numpy as np

from kbfactor import backend
from kbfactor.backend import buffers
from kbfactor.data.dataset import Dataset, Facts
from kbfactor.errors import InputError
from kbfactor.losses import get_loss
from kbfactor.model import Model
from kbfactor.ranking.ranks import rank_triples
from kbfactor.scorers.base import SCORERS
from kbfactor.training.adagrad import Adagrad
from kbfactor.training.batches import Batches
from kbfactor.training.callbacks import EarlyStopping, FiniteLoss, History, Stopwatch
from kbfactor.training.negatives import draw_negatives
from kbfactor.training.progress import ProgressBar
from kbfactor.training.record import Record
from kbfactor.training.settings import Settings


def build_model(facts: Facts, settings: Settings) -> Model:
    """An untrained model, compiled if it has anything to train."""
    keras.utils.set_random_seed(settings.seed)  # for weights that a plugin adds
    scorer = SCORERS[settings.model].for_facts(
        facts,
        dim=settings.dim,
        init_std=settings.init_std,
        unit_norm=settings.unit_norm,
        seed=settings.seed,
        name=settings.model,
    )
    model = Model([scorer], name="kbfactor")
    if model.corrupts:
        optimizer = Adagrad(settings.learning_rate, settings.initial_accumulator, settings.epsilon)
        model.compile(optimizer, get_loss(settings.loss, settings.margin), settings.kernel)
    return model


def build_batches(facts: Facts, kinds: Sequence[str], settings: Settings) -> Batches:
    negatives = {
        kind: draw_negatives(
            facts, kind, settings.negatives, settings.seed, settings.filter_negatives
        )
        for kind in kinds
    }
    return Batches(facts.triples, negatives, settings.batch_size, settings.seed, settings.shuffle)


def fit(
    data: Dataset,
    settings: Settings,
    callbacks: Sequence[keras.callbacks.Callback] = (),
    progress: bool = False,
) -> tuple[Model, Record]:
    """`data` comes without its test split."""
    facts = data.training_facts()
    model = build_model(facts, settings)
    if not model.corrupts:
        return model, Record()

    batches = build_batches(facts, model.corrupts, settings)
    stopwatch = Stopwatch(len(facts.triples), settings.batch_size)
    stopping = _early_stopping(model, data, settings)
    watchers = [stopwatch, FiniteLoss(), *([stopping] if stopping else []), *callbacks]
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


def _early_stopping(model: Model, data: Dataset, settings: Settings) -> EarlyStopping | None:
    valid = data.ids["valid"]
    if not settings.check_every or not len(valid):
        return None
    # From sorted rows, so that the order of the file's rows does not matter.
    sample = np.random.default_rng(settings.seed).permutation(np.unique(valid, axis=0))

    def valid_mrr() -> float:
        score = model.block_scorer(len(data.entities))
        ranks = rank_triples(data, score, sample[: settings.valid_sample], settings.sides)
        return float(ranks["reciprocal_rank"].mean())

    return EarlyStopping(valid_mrr, settings.check_every, settings.patience, settings.min_gain)
