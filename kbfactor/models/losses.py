"""Losses of one list of negatives: from `true` (n,) and `negatives` (n, k) to a loss (n,)."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from keras import ops

from kbfactor.core.errors import InputError, require_known
from kbfactor.models.backend import Tensor

Loss = Callable[..., Tensor]
LossFunction = TypeVar("LossFunction", bound=Loss)
LOSSES: dict[str, Loss] = {}


def register_loss(name: str) -> Callable[[LossFunction], LossFunction]:
    """A decorator that makes `loss(true, negatives)` available as `--loss NAME`.

    `true` has the score of each training triple, and `negatives` has a row of its negatives'
    scores. The function returns a loss for each triple. If it has a parameter `margin`, it is given
    that setting.

    Args:
        name: The name for `--loss`.

    Example:
        ```python
        @kbfactor.register_loss("hardest")
        def hardest(true, negatives, margin):
            return ops.relu(margin + ops.max(negatives, axis=-1) - true)
        ```
    """
    if not isinstance(name, str):
        raise InputError('Give the loss a name: @register_loss("name").')
    if name in LOSSES and LOSSES[name].__module__ == __name__:
        raise InputError(f"The loss {name!r} is built in. Give yours another name.")

    def register(loss: LossFunction) -> LossFunction:
        LOSSES[name] = loss
        return loss

    return register


def get_loss(name: str, margin: float, lists: int = 1) -> Loss:
    """The loss with its settings bound. `lists` counts the lists that it gets for each triple."""
    require_known("loss", name, LOSSES)
    loss = LOSSES[name]
    if loss is mean_logistic:
        return partial(loss, lists=lists)
    return partial(loss, margin=margin) if "margin" in inspect.signature(loss).parameters else loss


@register_loss("ll")
def log_likelihood(true: Tensor, negatives: Tensor) -> Tensor:
    """As in the paper's code, the true score is not in the sum, so this can be negative."""
    return ops.logsumexp(negatives, axis=-1) - true


@register_loss("mm")
def max_margin(true: Tensor, negatives: Tensor, margin: float = 1.0) -> Tensor:
    return ops.sum(ops.relu(negatives + (margin - true)[:, None]), axis=-1)


@register_loss("logistic")
def logistic(true: Tensor, negatives: Tensor) -> Tensor:
    return ops.softplus(-true) + ops.sum(ops.softplus(negatives), axis=-1)


@register_loss("mean-logistic")
def mean_logistic(true: Tensor, negatives: Tensor, lists: int = 1) -> Tensor:
    """Summed over a triple's `lists`, this is the mean over the triple and all its negatives."""
    total = ops.softplus(-true) / lists + ops.sum(ops.softplus(negatives), axis=-1)
    return total / (1 + lists * negatives.shape[-1])
