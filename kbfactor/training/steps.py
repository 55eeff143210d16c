"""The choice of the code that runs a model's training step. All give the same result."""

from collections.abc import Callable
from enum import Enum, auto
from functools import partial
from typing import Any

from kbfactor.core.errors import InputError
from kbfactor.core.settings import Settings
from kbfactor.kernels.lists import formulas, list_losses
from kbfactor.kernels.lists.step import ListLoss
from kbfactor.models import backend, losses
from kbfactor.models.adagrad import Adagrad
from kbfactor.models.model import Model
from kbfactor.models.objective import candidate_vectors
from kbfactor.models.scorers.f import F
from kbfactor.models.scorers.tensor_models import ComplEx, DistMult, E, TransE

# By exact class and function, since a plugin that builds on one of them may change its formula.
FORMULAS = {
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


def choose_step(model: Model, optimizer: Any, steps_per_execution: int = 1) -> Step:
    """Return the quickest step that can train the model, within what `--kernel` allows."""
    settings = model.settings
    if settings.kernel == "portable":
        return Step.PORTABLE
    is_plain_adagrad = isinstance(optimizer, Adagrad) and not optimizer.global_clipnorm
    may_compile = is_plain_adagrad and steps_per_execution == 1 and runs_compiled_steps()
    # A user who calls `Model.fit` may have frozen a table.
    trains_all = all(_trains_whole(part) for part in model.scorers if part.corrupts)
    if settings.shared_negatives:
        if backend.IS_TENSORFLOW and is_plain_adagrad and trains_all:
            is_compiled = may_compile and has_compiled_softmax(settings)
            return Step.COMPILED_SOFTMAX if is_compiled else Step.GRAPH_ROWS
        cause = "step needs Keras's TensorFlow backend, kbfactor's AdaGrad and no frozen table"
    else:
        if backend.IS_TENSORFLOW and all(part.takes_kernel for part in model.scorers):
            if may_compile and trains_all and _has_compiled_lists(model):
                return Step.COMPILED_LISTS
            prefers_gpu = settings.kernel == "auto" and backend.off_cpu()
            return Step.PORTABLE if prefers_gpu else Step.GRAPH_LISTS
        cause = "kernel needs Keras's TensorFlow backend and a QueryScorer or F"
    if settings.kernel == "tuned":
        raise InputError(f"The tuned {cause}. Use --kernel portable.")
    return Step.PORTABLE


def runs_compiled_steps() -> bool:
    """Return whether a compiled step can run in this process: under TensorFlow, on a CPU."""
    return backend.IS_TENSORFLOW and not backend.off_cpu()


def has_compiled_softmax(settings: Settings) -> bool:
    """Return whether the compiled step of `fast`, which works in place, trains such a model."""
    is_trilinear = {*settings.scorers} <= {"complex", "distmult"} and settings.reciprocal
    return is_trilinear and settings.shared_negatives and settings.kernel != "portable"


def compiled_loss(loss: losses.Loss) -> ListLoss | None:
    """Return the compiled form of a built-in loss, with the settings that `get_loss` bound."""
    compiled = _LOSSES.get(getattr(loss, "func", loss))
    return compiled and partial(compiled, **getattr(loss, "keywords", {}))


def _has_compiled_lists(model: Model) -> bool:
    return all(
        compiled_loss(loss) and all(type(part) in FORMULAS for part, _ in terms)
        for loss, terms in model.objective.lists(model.scorers)
    )


def _trains_whole(part: Any) -> bool:
    layers = candidate_vectors(part), part.relations, getattr(part, "reciprocals", part.relations)
    return all(layer.table.trainable for layer in layers)
