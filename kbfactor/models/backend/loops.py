"""Steps that Python drives, while Keras's loop only counts the batches and calls the callbacks.

A compiled step works on the weights in NumPy. Its loop borrows them for its first batch, and gives
them back whenever a callback might look at them.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import Any

import keras

from kbfactor.kernels.lists.step import ListStep
from kbfactor.kernels.row_update import update_rows
from kbfactor.kernels.trilinear_step import TrilinearStep
from kbfactor.models.backend.portable import Tensor
from kbfactor.models.backend.sharing import InPlace

_BATCH_HOOKS = ("on_batch_begin", "on_batch_end", "on_train_batch_begin", "on_train_batch_end")


class Watcher(keras.callbacks.Callback):
    """A callback that calls `sync_weights` before it touches the weights or AdaGrad's sums.

    With no other kind of callback, a loop need not copy its tables after every epoch.
    """

    def sync_weights(self) -> None:
        if loop := getattr(self.model, "loop", None):
            loop.give_back()


class Loop(keras.callbacks.Callback):
    """`step` stands in for the model's train function. The loop must be the first callback."""

    def __init__(self, batches: keras.utils.PyDataset, callbacks: Sequence[Any]) -> None:
        super().__init__()
        self._batches = batches
        self._onlookers = [other for other in callbacks if not isinstance(other, Watcher)]
        self._steps_since_borrowing = 0
        self.logs: dict[str, float] = {}  # of the epoch in hand

    def step(self, indices: Iterator[Tensor]) -> dict[str, float]:
        if (index := int(next(indices))) == 0:
            self._batches.on_epoch_begin()
        if not self._steps_since_borrowing:
            self._borrow()
        batch = self._batches[index][0]
        self._total += self._learn(batch) * len(batch["triples"])
        self._count += len(batch["triples"])
        self._steps_since_borrowing += 1
        self.logs = {"loss": self._total / self._count}
        return self.logs

    def give_back(self) -> None:
        """Bring the model's weights up to date."""
        if steps := self._steps_since_borrowing:
            self._steps_since_borrowing = 0
            self._give_back(steps)

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._total, self._count = 0.0, 0

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self.logs = {}
        if self._onlookers:
            self.give_back()

    def on_train_end(self, logs: Any = None) -> None:
        self.give_back()

    def _borrow(self) -> None:
        """Copy the weights, if the step needs copies."""

    def _give_back(self, steps: int) -> None:
        """Undo `_borrow`, after that many steps."""

    def _learn(self, batch: Any) -> float:
        """Take one step, and return its loss."""
        raise NotImplementedError


class ListLoop(Loop):
    """Drives the compiled step of the paper's recipes."""

    def __init__(
        self,
        batches: keras.utils.PyDataset,
        callbacks: Sequence[Any],
        make_step: Callable[[], ListStep],
    ) -> None:
        super().__init__(batches, callbacks)
        self._make_step = make_step
        self._shows_every_batch = any(
            getattr(getattr(other, hook), "__func__", None)
            is not getattr(keras.callbacks.Callback, hook)
            for other in self._onlookers
            for hook in _BATCH_HOOKS
        )

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        if self._shows_every_batch:
            self.give_back()

    def _borrow(self) -> None:
        self._step = self._make_step()

    def _give_back(self, steps: int) -> None:
        _count_steps(self.model.optimizer, steps)
        self._step.give_back()
        del self._step

    def _learn(self, batch: Any) -> float:
        return self._step(batch, float(self.model.optimizer.learning_rate))


class CpuKernelLoop(Loop):
    """Drives the compiled step of `fast`. Each of `steps` comes with the weights that it trains."""

    def __init__(
        self,
        batches: keras.utils.PyDataset,
        callbacks: Sequence[Any],
        steps: Sequence[tuple[TrilinearStep, list[keras.Variable]]],
    ) -> None:
        super().__init__(batches, callbacks)
        self._steps = steps

    def on_train_begin(self, logs: Any = None) -> None:
        sums = self.model.optimizer.accumulator
        self._variables = [
            [*map(InPlace, weights), *(InPlace(sums(weight)) for weight in weights)]
            for _, weights in self._steps
        ]

    def _borrow(self) -> None:
        for (step, weights), variables in zip(self._steps, self._variables, strict=True):
            # A user's callback may have kept the last epoch's tensor, which must not change.
            arrays = [own.borrow(as_new=bool(self._onlookers)) for own in variables]
            step.tables, step.squares = arrays[: len(weights)], arrays[len(weights) :]

    def _give_back(self, steps: int) -> None:
        _count_steps(self.model.optimizer, steps)
        for variable in chain(*self._variables):
            variable.give_back()

    def _learn(self, batch: Any) -> float:
        optimizer, loss = self.model.optimizer, 0.0
        for step, _ in self._steps:
            found = step.gradients(batch)
            changes = zip(step.tables, step.squares, found.ids, found.rows, strict=True)
            update_rows(changes, float(optimizer.learning_rate), optimizer.epsilon)
            loss += found.loss
        return loss


def _count_steps(optimizer: Any, steps: int) -> None:
    optimizer.iterations.value.assign_add(steps, read_value=False)
