"""From facts and resolved settings to the two things that `Model.fit` needs."""

from collections.abc import Collection, Sequence
from typing import Any

import keras

from kbfactor.data.dataset import Facts
from kbfactor.losses import get_loss
from kbfactor.model import Model
from kbfactor.objective import Objective
from kbfactor.scorers.base import SCORERS
from kbfactor.settings import Settings
from kbfactor.training.adagrad import Adagrad
from kbfactor.training.configure.parts import part_losses
from kbfactor.training.fast.batches import SampledSoftmaxBatches
from kbfactor.training.fast.model import SampledSoftmaxModel
from kbfactor.training.paper.additive_negatives import draw_additive_negatives
from kbfactor.training.paper.batches import Batches, Negatives
from kbfactor.training.paper.negatives import draw_negatives


def build_model(
    facts: Facts, settings: Settings, only: Collection[str] | None = None, kind: type[Model] = Model
) -> Model:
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
        model = kind(scorers, name="kbfactor")
    model.objective = Objective(
        [get_loss(losses[part], settings.margin) for part in parts],
        additive_score=settings.joint == "as",
        penalty=settings.penalty or 0.0,
    )
    if model.corrupts:
        optimizer = Adagrad(settings.learning_rate, settings.initial_accumulator, settings.epsilon)
        model.compile(optimizer, kernel=settings.kernel)
    return model


def build_batches(facts: Facts, kinds: Sequence[str], settings: Settings) -> keras.utils.PyDataset:
    order = settings.batch_size, settings.seed, settings.shuffle
    if settings.shared_negatives:
        return SampledSoftmaxBatches(facts, settings.negatives, *order)

    def draw(epoch: int) -> Negatives:
        with_oov = settings.oov == "trained"
        how = settings.negatives, settings.seed, settings.filter_negatives, with_oov, epoch
        if settings.joint == "as":
            shared = draw_additive_negatives(facts, *how)
            return {kind: shared[kind] for kind in kinds}
        return {kind: draw_negatives(facts, kind, *how) for kind in kinds}

    return Batches(facts.triples, draw(0), *order, draw if settings.fresh_negatives else None)
