"""A training step under TensorFlow that reads and writes only the entity rows of its batch."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from threadpoolctl import threadpool_limits

from kbfactor.backend.portable import Tensor
from kbfactor.backend.tensorflow import Trainer, dense, device, under_xla
from kbfactor.backend.trilinear_step import TrilinearStep


class RowTrainer(Trainer):
    """`tuned`, `tables`, `loss_of_rows` and `kernel_steps` come from `SharedModel`."""

    _loan: "_Loan | None" = None

    def fit(self, *args: Any, callbacks: Any = None, **kwargs: Any) -> keras.callbacks.History:
        if not (self.tuned and device() == "CPU" and (steps := self.kernel_steps())):
            return super().fit(*args, callbacks=callbacks, **kwargs)
        self._loan, self.train_function = _Loan(steps), None
        try:
            # The kernel has threads of its own, which BLAS's would spin against.
            with threadpool_limits(1, "blas"):
                return super().fit(*args, callbacks=[self._loan, *(callbacks or ())], **kwargs)
        finally:
            self._loan = self.train_function = None

    def make_train_function(self, force: bool = False) -> None:
        self._fused_gradients = under_xla(self._gradients)
        self._fused_changes = under_xla(self._changes)
        super().make_train_function(force)

    def train_step(self, data: Any) -> dict[str, Tensor]:
        if not self.tuned:
            return keras.Model.train_step(self, data)
        batch = keras.utils.unpack_x_y_sample_weight(data)[0]
        loss = self._loan.step(batch, self.optimizer) if self._loan else self._row_step(batch)
        self._loss_tracker.update_state(loss)
        return self.get_metrics_result()

    def _row_step(self, batch: Any) -> Tensor:
        rows = [tf.gather(table.value, batch["entities"]) for table in self.tables]
        loss, gradients = self._fused_gradients(rows, batch)

        # Padded to one size, or XLA would compile again for each count of distinct rows.
        distinct, places = tf.unique(batch["entities"])
        size, count = tf.size(places), tf.size(distinct)
        padded = tf.pad(distinct, [[0, size - count]])
        for table, gradient in zip(self.tables, gradients, strict=True):
            sums = self.optimizer.accumulator(table).value
            summed = tf.math.unsorted_segment_sum(gradient, places, size)
            squares, steps = self._fused_changes(summed, tf.gather(sums, padded))
            sums.scatter_update(tf.IndexedSlices(squares[:count], distinct))
            table.value.scatter_sub(tf.IndexedSlices(steps[:count], distinct))
        return loss

    def _gradients(self, rows: list[Tensor], batch: Any) -> tuple[Tensor, list[Tensor]]:
        """The loss and the rows' gradients. The other weights are small, and are updated here."""
        others = [w for w in self.trainable_weights if all(w is not t for t in self.tables)]
        with tf.GradientTape() as tape:
            tape.watch(rows)
            loss = self.loss_of_rows(rows, batch)
        sources = rows, [weight.value for weight in others]
        of_rows, of_others = tape.gradient(loss, sources, unconnected_gradients="zero")
        self.optimizer.apply([dense(gradient) for gradient in of_others], others)
        return loss, of_rows

    def _changes(self, gradient: Tensor, squares: Tensor) -> tuple[Tensor, Tensor]:
        return self.optimizer.changes(gradient, squares, self.optimizer.learning_rate)


class _Loan(keras.callbacks.Callback):
    """Lends the weights to the CPU kernel, and takes them back at the end of each epoch.

    The kernel works on copies: TensorFlow's own buffers may be shared between variables.
    """

    def __init__(self, steps: Sequence[tuple[TrilinearStep, list[keras.Variable]]]) -> None:
        super().__init__()
        self._steps = steps

    def step(self, batch: Any, optimizer: Any) -> Tensor:
        def run(rate: float, *arrays: np.ndarray) -> np.float32:
            given = dict(zip(batch, arrays, strict=True))
            return np.float32(sum(step(given, rate, optimizer.epsilon) for step, _ in self._steps))

        loss = tf.numpy_function(run, [optimizer.learning_rate, *batch.values()], tf.float32)
        optimizer.iterations.assign_add(1)
        return tf.ensure_shape(loss, [])

    def on_train_begin(self, logs: Any = None) -> None:
        for step, weights in self._steps:
            step.squares = [self.model.optimizer.accumulator(w).numpy().copy() for w in weights]

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        for step, weights in self._steps:
            step.tables = [weight.numpy().copy() for weight in weights]

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        for step, weights in self._steps:
            for weight, table in zip(weights, step.tables, strict=True):
                weight.assign(table)

    def on_train_end(self, logs: Any = None) -> None:
        for step, weights in self._steps:
            for weight, squares in zip(weights, step.squares, strict=True):
                self.model.optimizer.accumulator(weight).assign(squares)
