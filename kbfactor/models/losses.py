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
    """Return a decorator that makes `loss(true, negatives)` available as `--loss NAME`.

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
    """Return the loss with its settings bound. It gets that many `lists` for each triple."""
    require_known("loss", name, LOSSES)
    loss = LOSSES[name]
    if loss is mean_logistic:
        return partial(loss, lists=lists)
    return partial(loss, margin=margin) if "margin" in inspect.signature(loss).parameters else loss


@register_loss("ll")
def log_likelihood(true: Tensor, negatives: Tensor) -> Tensor:
    """Return the paper's LL. As in its code the true score is not in the sum, so it can be < 0."""
    return ops.logsumexp(negatives, axis=-1) - true


@register_loss("mm")
def max_margin(true: Tensor, negatives: Tensor, margin: float = 1.0) -> Tensor:
    """Return the paper's MM: by how much the negatives intrude on the true score's margin."""
    return ops.sum(ops.relu(negatives + (margin - true)[:, None]), axis=-1)


@register_loss("logistic")
def logistic(true: Tensor, negatives: Tensor) -> Tensor:
    """Return the cross-entropy of calling the triple true and each negative false."""
    return ops.softplus(-true) + ops.sum(ops.softplus(negatives), axis=-1)


@register_loss("mean-logistic")
def mean_logistic(true: Tensor, negatives: Tensor, lists: int = 1) -> Tensor:
    """Return a list's share of the mean logistic loss over a triple and all its `lists`."""
    total = ops.softplus(-true) / lists + ops.sum(ops.softplus(negatives), axis=-1)
    return total / (1 + lists * negatives.shape[-1])
