"""From facts and resolved settings to the two things that `Model.fit` needs."""

from collections.abc import Collection, Sequence
from typing import Any

import keras

from kbfactor.core.settings import Settings
from kbfactor.data.dataset import Facts
from kbfactor.models.adagrad import Adagrad
from kbfactor.models.additive_negatives import draw_additive_negatives
from kbfactor.models.batches import Batches
from kbfactor.models.losses import get_loss
from kbfactor.models.model import Model
from kbfactor.models.negatives import draw_negatives
from kbfactor.models.objective import Objective, list_count
from kbfactor.models.scorers.base import SCORERS
from kbfactor.training.configure.parts import part_losses
from kbfactor.training.fast.model import SampledSoftmaxBatches, SampledSoftmaxModel


def build_model(facts: Facts, settings: Settings, only: Collection[str] | None = None) -> Model:
    """An untrained model, compiled if it has anything to train. `only` picks parts of a sum."""
    keras.utils.set_random_seed(settings.seed)  # for weights that a plugin adds
    losses = dict(zip(settings.scorers, part_losses(settings), strict=True))
    parts = [part for part in losses if only is None or part in only]
    shares = settings.shared_negatives and all(SCORERS[part].corrupts for part in parts)
    scorers: list[Any] = [
        SCORERS[part].for_facts(
            facts,
            dim=settings.dim,
            init_std=settings.init_std,
            unit_norm=settings.unit_norm and not (part == "f" and settings.joint),
            seed=settings.seed,
            oov=settings.oov,
            name=part,
            **({"reciprocal": True} if shares and settings.reciprocal else {}),
        )
        for part in parts
    ]
    if shares:
        weights = settings.regularization, settings.relation_weight
        model: Model = SampledSoftmaxModel(scorers, *weights, name="kbfactor")
    else:
        model = Model(scorers, name="kbfactor")
    additive = settings.joint == "as"
    own_losses = [
        get_loss(losses[part], settings.margin, list_count(scorer, additive))
        for part, scorer in zip(parts, scorers, strict=True)
    ]
    model.objective = Objective(
        own_losses, additive, settings.penalty, settings.batch_penalty, settings.l2
    )
    if model.corrupts:
        adagrad = settings.learning_rate, settings.initial_accumulator, settings.epsilon
        model.compile(Adagrad(*adagrad, global_clipnorm=settings.clip_norm), kernel=settings.kernel)
    return model


def build_batches(facts: Facts, kinds: Sequence[str], settings: Settings) -> keras.utils.PyDataset:
    if settings.shared_negatives:
        return SampledSoftmaxBatches(facts, settings)

    with_oov, fresh = settings.oov == "trained", settings.fresh_negatives
    how = settings.seed, settings.filter_negatives, with_oov, fresh
    if settings.joint == "as" and settings.aligned_negatives:
        aligned = draw_additive_negatives(facts, settings.negatives, *how)
        lists = {kind: aligned[kind] for kind in kinds}
    else:
        counts = dict.fromkeys(kinds, settings.negatives)
        if settings.pair_negatives and "pair" in counts:
            counts["pair"] = settings.pair_negatives
        lists = {kind: draw_negatives(facts, kind, count, *how) for kind, count in counts.items()}
    order = settings.batch_size, settings.seed, settings.shuffle
    return Batches(facts.triples, lists, *order, fresh, settings.replacement)
