"""A training step under TensorFlow that reads and writes only the entity rows of its batch."""

from collections.abc import Iterator, Sequence
from typing import Any

import keras
import tensorflow as tf
from threadpoolctl import threadpool_limits

from kbfactor.backend.portable import Tensor
from kbfactor.backend.tensorflow import Trainer, counting, dense, device, under_xla
from kbfactor.backend.trilinear_step import TrilinearStep


class RowTrainer(Trainer):
    """`tuned`, `tables`, `loss_of_rows` and `kernel_steps` come from `SharedModel`."""

    _loan: "_Loan | None" = None

    def fit(self, x: Any = None, *args: Any, callbacks: Any = None, **kwargs: Any) -> Any:
        takes_kernel = self.tuned and device() == "CPU" and self.steps_per_execution == 1
        steps = self.kernel_steps() if takes_kernel else []
        if not (steps and isinstance(x, keras.utils.PyDataset)):
            return super().fit(x, *args, callbacks=callbacks, **kwargs)
        self._loan = _Loan(steps, x)
        self.train_function: Any = self._loan.step
        kwargs |= {"callbacks": [self._loan, *(callbacks or ())], "shuffle": False}
        try:
            # The kernel has threads of its own, which BLAS's would spin against.
            with threadpool_limits(1, "blas"):
                return super().fit(counting(len(x)), *args, **kwargs)
        finally:
            self._loan = self.train_function = None

    def get_metrics_result(self) -> dict[str, Any]:
        return self._loan.logs if self._loan and self._loan.logs else super().get_metrics_result()

    def make_train_function(self, force: bool = False) -> None:
        self._fused_gradients = under_xla(self._gradients)
        self._fused_changes = under_xla(self._changes)
        super().make_train_function(force)

    def train_step(self, data: Any) -> dict[str, Tensor]:
        if not self.tuned:
            return keras.Model.train_step(self, data)
        batch = keras.utils.unpack_x_y_sample_weight(data)[0]
        self._loss_tracker.update_state(self._row_step(batch))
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

    The kernel works on copies: TensorFlow's own buffers may be shared between variables. Keras's
    loop only counts the batches, since their way through a graph would add a third to each step.
    """

    def __init__(
        self,
        steps: Sequence[tuple[TrilinearStep, list[keras.Variable]]],
        batches: keras.utils.PyDataset,
    ) -> None:
        super().__init__()
        self._steps, self._batches = steps, batches
        self.logs: dict[str, float] = {}  # of the epoch in hand

    def step(self, indices: Iterator[Tensor]) -> dict[str, float]:
        index, optimizer = int(next(indices)), self.model.optimizer
        if index == 0:
            self._batches.on_epoch_begin()
        given = self._batches[index][0], float(optimizer.learning_rate), optimizer.epsilon
        self._total += sum(step(*given) for step, _ in self._steps)
        self._count += 1
        optimizer.iterations.value.assign_add(1, read_value=False)
        self.logs = {"loss": self._total / self._count}
        return self.logs

    def on_train_begin(self, logs: Any = None) -> None:
        for step, weights in self._steps:
            step.squares = [self.model.optimizer.accumulator(w).numpy().copy() for w in weights]

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._total, self._count = 0.0, 0
        for step, weights in self._steps:
            step.tables = [weight.numpy().copy() for weight in weights]

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self.logs = {}
        for step, weights in self._steps:
            for weight, table, squares in zip(weights, step.tables, step.squares, strict=True):
                weight.assign(table)
                self.model.optimizer.accumulator(weight).assign(squares)
