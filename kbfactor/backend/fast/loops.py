"""Steps that Python drives, while Keras's loop only counts the batches and calls the callbacks.

The batches' way through a graph would add a third to each step of the CPU kernel.
"""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from kbfactor.backend.fast.row_update import RowGradients, update_rows
from kbfactor.backend.fast.trilinear_step import TrilinearStep
from kbfactor.backend.portable import Tensor


class Loop(keras.callbacks.Callback):
    def __init__(self, batches: keras.utils.PyDataset) -> None:
        super().__init__()
        self._batches = batches
        self.logs: dict[str, float] = {}  # of the epoch in hand

    def step(self, indices: Iterator[Tensor]) -> dict[str, float]:
        if (index := int(next(indices))) == 0:
            self._batches.on_epoch_begin()
        gradients = self._gradients(self._batches[index][0])
        if self.model.exchange:
            gradients = self.model.exchange(gradients)
        self._apply(gradients)
        self._total += gradients.loss
        self._count += 1
        self.logs = {"loss": self._total / self._count}
        return self.logs

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._total, self._count = 0.0, 0

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self.logs = {}

    def _gradients(self, batch: Any) -> RowGradients:
        raise NotImplementedError

    def _apply(self, gradients: RowGradients) -> None:
        raise NotImplementedError


class CpuKernelLoop(Loop):
    """Lends the weights to the CPU kernel, and takes them back at the end of each epoch.

    The kernel works on copies: TensorFlow's own buffers may be shared between variables.
    """

    def __init__(
        self,
        batches: keras.utils.PyDataset,
        steps: Sequence[tuple[TrilinearStep, list[keras.Variable]]],
    ) -> None:
        super().__init__(batches)
        self._steps = steps

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        super().on_epoch_begin(epoch)
        for step, weights in self._steps:
            step.tables = [np.asarray(weight.value).copy() for weight in weights]
            step.squares = [
                np.asarray(self.model.optimizer.accumulator(w).value).copy() for w in weights
            ]

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        super().on_epoch_end(epoch)
        self.model.optimizer.iterations.value.assign_add(self._count, read_value=False)
        for step, weights in self._steps:
            for weight in weights:  # each copy goes at once, to leave room for a check
                weight.assign(step.tables.pop(0))
                self.model.optimizer.accumulator(weight).assign(step.squares.pop(0))

    def _gradients(self, batch: Any) -> RowGradients:
        losses, ids, rows = zip(*(step.gradients(batch) for step, _ in self._steps), strict=True)
        return RowGradients(sum(losses), [*chain(*ids)], [*chain(*rows)])

    def _apply(self, gradients: RowGradients) -> None:
        tables = (
            own for step, _ in self._steps for own in zip(step.tables, step.squares, strict=True)
        )
        parts = zip(tables, gradients.ids, gradients.rows, strict=True)
        optimizer = self.model.optimizer
        update_rows(
            ((*own, ids, rows) for own, ids, rows in parts),
            float(optimizer.learning_rate),
            optimizer.epsilon,
        )


class DeviceLoop(Loop):
    """The row step in two halves, so that a cluster can exchange gradients between them."""

    _ROOM = 512  # rows are padded to a multiple, so that few shapes are compiled

    def on_train_begin(self, logs: Any = None) -> None:
        self._differentiate = tf.function(self.model.row_gradients, autograph=False)
        self._update = tf.function(self.model.apply_to_rows, autograph=False)

    def _gradients(self, batch: Any) -> RowGradients:
        loss, of_rows, of_others = self._differentiate(batch)
        found = RowGradients(
            float(loss), [batch["entities"]] * len(of_rows), [*map(np.asarray, of_rows)]
        )
        for gradient in map(_as_rows, of_others):
            found.ids.append(touched := np.flatnonzero(gradient.any(axis=1)))
            found.rows.append(gradient[touched])
        return found

    def _apply(self, gradients: RowGradients) -> None:
        count, spare = len(self.model.tables), -len(gradients.ids[0]) % self._ROOM
        of_rows = [np.pad(rows, [(0, spare), (0, 0)]) for rows in gradients.rows[:count]]
        of_others = [np.zeros(weight.shape, np.float32) for weight in self.model.others]
        for whole, ids, rows in zip(
            of_others, gradients.ids[count:], gradients.rows[count:], strict=True
        ):
            _as_rows(whole)[ids] = rows
        self._update(np.pad(gradients.ids[0], (0, spare), "edge"), of_rows, of_others)


def _as_rows(weight: Tensor) -> np.ndarray:
    """A view as a table, also of a plugin's weight of another shape."""
    values = np.asarray(weight)
    return values.reshape(len(values) if values.ndim else 1, -1)
