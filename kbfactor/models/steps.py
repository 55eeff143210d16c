"""Which code runs a model's training step. docs/kernels.md describes each way."""

from collections.abc import Callable, Sequence
from enum import Enum, auto
from functools import partial
from typing import Any

import keras

from kbfactor.core.errors import InputError
from kbfactor.kernels.lists import formulas, list_losses
from kbfactor.kernels.lists.step import ListLoss, ListStep, Term
from kbfactor.kernels.lists.table import Table
from kbfactor.kernels.trilinear_step import TrilinearStep
from kbfactor.models import backend, losses
from kbfactor.models.adagrad import Adagrad
from kbfactor.models.backend.loops import CpuKernelLoop, ListLoop, Loop
from kbfactor.models.objective import candidate_vectors
from kbfactor.models.scorers.complex import ComplEx
from kbfactor.models.scorers.distmult import DistMult
from kbfactor.models.scorers.e import E
from kbfactor.models.scorers.f import F
from kbfactor.models.scorers.transe import TransE

# By exact class and function, since a plugin that builds on one of them may change its formula.
_FORMULAS = {
    DistMult: formulas.DISTMULT,
    ComplEx: formulas.COMPLEX,
    TransE: formulas.TRANSE,
    E: formulas.E,
    F: formulas.F,
}
_LOSSES: dict[losses.Loss, Callable[..., None]] = {
    losses.log_likelihood: list_losses.log_likelihood,
    losses.max_margin: list_losses.max_margin,
    losses.logistic: list_losses.logistic,
    losses.mean_logistic: list_losses.logistic,
}


class Step(Enum):
    PORTABLE = auto()  # `keras.ops` alone, on any device and backend
    # For a list of negatives for each triple, under `paper` and `ijcai`:
    COMPILED_LISTS = auto()  # the whole step in numba
    GRAPH_LISTS = auto()  # TensorFlow's graph, which calls numba for the products
    # For negatives that a batch shares, under `fast`:
    COMPILED_SOFTMAX = auto()  # the whole step in NumPy and numba
    GRAPH_ROWS = auto()  # TensorFlow's graph, on the batch's rows alone


def choose_step(model: Any, optimizer: Any, kernel: str, steps_per_execution: int = 1) -> Step:
    """The quickest step that can train the model, within what the `kernel` setting allows."""
    if kernel == "portable":
        return Step.PORTABLE
    is_plain_adagrad = isinstance(optimizer, Adagrad) and not optimizer.global_clipnorm
    may_compile = is_plain_adagrad and steps_per_execution == 1 and not backend.off_cpu()
    if model.shares_negatives:
        if backend.TUNED and is_plain_adagrad:
            fits = all(type(p) in (ComplEx, DistMult) and p.reciprocal for p in model.scorers)
            return Step.COMPILED_SOFTMAX if may_compile and fits else Step.GRAPH_ROWS
        cause = "step needs Keras's TensorFlow backend and kbfactor's AdaGrad"
    else:
        if backend.TUNED and all(part.takes_kernel for part in model.scorers):
            if may_compile and _has_compiled_lists(model):
                return Step.COMPILED_LISTS
            return Step.PORTABLE if kernel == "auto" and backend.off_cpu() else Step.GRAPH_LISTS
        cause = "kernel needs Keras's TensorFlow backend and a QueryScorer or F"
    if kernel == "tuned":
        raise InputError(f"The tuned {cause}. Use --kernel portable.")
    return Step.PORTABLE


def loop_for(model: Any, batches: keras.utils.PyDataset, callbacks: Sequence[Any]) -> Loop | None:
    """What drives the model's step from Python, or None if Keras runs it as a graph."""
    if model.step is Step.COMPILED_LISTS:
        return ListLoop(batches, callbacks, partial(_list_step, model))
    if model.step is Step.COMPILED_SOFTMAX:
        steps = [
            (
                TrilinearStep(part.entity_parts, model.regularization, model.relation_weight),
                [part.entities.table, part.relations.table, part.reciprocals.table],
            )
            for part in model.scorers
        ]
        return CpuKernelLoop(batches, callbacks, steps)
    return None


def _has_compiled_lists(model: Any) -> bool:
    return all(
        _compiled_loss(loss)
        and all(type(part) in _FORMULAS and _trains_whole(part) for part, _ in terms)
        for loss, terms in model.objective.lists(model.scorers)
    )


def _trains_whole(part: Any) -> bool:
    """A user who calls `Model.fit` may have frozen a table."""
    return candidate_vectors(part).table.trainable and part.relations.table.trainable


def _compiled_loss(loss: losses.Loss) -> ListLoss | None:
    """`get_loss` binds a loss's settings with `partial`, and the compiled form takes the same."""
    compiled = _LOSSES.get(getattr(loss, "func", loss))
    return compiled and partial(compiled, **getattr(loss, "keywords", {}))


def _list_step(model: Any) -> ListStep:
    """A step on copies of today's weights."""
    objective, tables = model.objective, {}
    for part in filter(lambda part: part.corrupts, model.scorers):
        own = candidate_vectors(part), part.relations
        tables[part] = [Table(v, model.optimizer, objective.table_penalty(part)) for v in own]

    def term(part: Any, kind: str) -> Term:
        (candidates, relations), penalties = tables[part], objective.batch_penalties(part)
        return Term(_FORMULAS[type(part)], kind, candidates, relations, *penalties)

    lists: list[Any] = [
        (_compiled_loss(loss), [term(*pair) for pair in terms])
        for loss, terms in objective.lists(model.scorers)
    ]
    return ListStep(lists)
