"""A training step under TensorFlow that reads and writes only the entity rows of its batch."""

from typing import Any

import keras
import tensorflow as tf

from kbfactor.models.backend.portable import Tensor
from kbfactor.models.backend.tensorflow import Trainer, dense, under_xla


class RowTrainer(Trainer):
    """`tuned`, `tables` and `loss_of_rows` come from `SampledSoftmaxModel`."""

    def make_train_function(self, force: bool = False) -> None:
        self._fused_gradients = under_xla(self._gradients)
        self._fused_changes = under_xla(self._changes)
        self._fused_others = under_xla(lambda own: self.optimizer.apply(own, self.others))
        super().make_train_function(force)

    @property
    def others(self) -> list[keras.Variable]:
        """The weights beside the entities' `tables`. They are small, and take dense steps."""
        return [w for w in self.trainable_weights if all(w is not t for t in self.tables)]

    def train_step(self, data: Any) -> dict[str, Tensor]:
        if not self.tuned:
            return keras.Model.train_step(self, data)
        batch = keras.utils.unpack_x_y_sample_weight(data)[0]
        loss, of_rows, of_others = self.row_gradients(batch)
        self.apply_to_rows(batch["entities"], of_rows, of_others)
        return self.log_loss(loss, batch)

    def row_gradients(self, batch: Any) -> tuple[Tensor, list[Tensor], list[Tensor]]:
        """The loss, and the gradients of the batch's `entities` and of the `others`."""
        rows = [tf.gather(table.value, batch["entities"]) for table in self.tables]
        return self._fused_gradients(rows, batch)

    def apply_to_rows(self, ids: Tensor, of_rows: list[Tensor], of_others: list[Tensor]) -> None:
        # Padded to one size, or XLA would compile again for each count of distinct rows.
        distinct, places = tf.unique(ids)
        size, count = tf.size(places), tf.size(distinct)
        padded = tf.pad(distinct, [[0, size - count]])
        for table, gradient in zip(self.tables, of_rows, strict=True):
            sums = self.optimizer.accumulator(table).value
            summed = tf.math.unsorted_segment_sum(gradient, places, size)
            squares, steps = self._fused_changes(summed, tf.gather(sums, padded))
            sums.scatter_update(tf.IndexedSlices(squares[:count], distinct))
            table.value.scatter_sub(tf.IndexedSlices(steps[:count], distinct))
        self._fused_others(of_others)

    def _gradients(
        self, rows: list[Tensor], batch: Any
    ) -> tuple[Tensor, list[Tensor], list[Tensor]]:
        with tf.GradientTape() as tape:
            tape.watch(rows)
            loss = self.loss_of_rows(rows, batch)
        sources = rows, [weight.value for weight in self.others]
        of_rows, of_others = tape.gradient(loss, sources, unconnected_gradients="zero")
        return loss, of_rows, [dense(gradient) for gradient in of_others]

    def _changes(self, gradient: Tensor, squares: Tensor) -> tuple[Tensor, Tensor]:
        return self.optimizer.changes(gradient, squares, self.optimizer.learning_rate)
