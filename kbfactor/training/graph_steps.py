"""The training steps that run as TensorFlow's graph, and the `tf.data` that feeds them."""

from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from kbfactor.kernels.lists import products
from kbfactor.kernels.lists.table import FADED
from kbfactor.models.backend import Tensor, dense, under_xla
from kbfactor.models.batches import Batch
from kbfactor.models.scorers.base import Kernel

_SLICE_FLOATS = 2**25  # in the negatives' rows that the portable path gathers at once


class DenseStep:
    """A step on whole tables, with any optimizer, in bounded memory."""

    def __init__(self, model: Any) -> None:
        self._model = model
        # The portable path is under XLA as a whole.
        self._apply = under_xla(self._update) if model.tuned else self._update

    def __call__(self, batch: Batch) -> Tensor:
        """Train on the batch, and return its loss."""
        loss, *gradients = self.loss_and_gradients(batch)
        return loss + self._apply(gradients)

    def loss_and_gradients(self, batch: Batch) -> list[Tensor]:
        """Return the batch's mean loss less the penalty, then a dense gradient for each weight."""
        shapes = [(), *(weight.shape for weight in self._model.trainable_weights)]
        return mean_over_slices(self._model, batch, self._differentiate, shapes)

    def _differentiate(self, batch: Batch, weights: Tensor | None) -> list[Tensor]:
        with tf.GradientTape() as tape:
            loss = self._model.batch_loss(batch, weights)
        sources = [weight.value for weight in self._model.trainable_weights]
        return [loss, *map(dense, tape.gradient(loss, sources, unconnected_gradients="zero"))]

    def _update(self, gradients: list[Tensor]) -> Tensor:
        """Take the step, and return the penalty. It joins here so that XLA fuses their passes."""
        weights = self._model.trainable_weights
        with tf.GradientTape() as tape:
            penalty = self._model.penalty()
        pulls = tape.gradient(penalty, [weight.value for weight in weights])
        sums = [g if pull is None else g + pull for g, pull in zip(gradients, pulls, strict=True)]
        self._model.optimizer.apply(sums, weights)
        for weight, pull in zip(weights, pulls, strict=True):
            if pull is not None:
                weight.assign(tf.where(tf.abs(weight.value) < FADED, 0.0, weight.value))
        return penalty


def mean_over_slices(
    model: Any, batch: Batch, function: Callable[..., list[Tensor]], shapes: Sequence[Any]
) -> list[Tensor]:
    """Return `function(batch, None)`, which gives means over the triples, of these shapes.

    The portable path gathers the row of every negative, so it takes a batch in slices.
    """
    if model.tuned or model.settings.shared_negatives:
        return function(batch, None)
    floats_per_triple = sum(
        batch[kind]["negatives"].shape[1] * scorer.dim
        for _, terms in model.objective.lists(model.scorers)
        for scorer, kind in terms
    )
    count = tf.shape(batch["triples"])[0]
    size = tf.minimum(count, max(1, _SLICE_FLOATS // floats_per_triple))

    def add_slice(start: Tensor, sums: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        # XLA needs slices of one size: the last repeats a triple, with no weight.
        rows = start + tf.range(size)
        piece = tf.nest.map_structure(lambda x: tf.gather(x, tf.minimum(rows, count - 1)), batch)
        weights = tf.cast(rows < count, tf.float32)
        share = tf.reduce_sum(weights) / tf.cast(count, tf.float32)
        terms = function(piece, weights)
        return start + size, [old + share * new for old, new in zip(sums, terms, strict=True)]

    zeros = [tf.zeros(shape) for shape in shapes]
    _, sums = tf.while_loop(
        lambda start, _: start < count, add_slice, (0, zeros), parallel_iterations=1
    )
    return sums


class RowStep:
    """A step of `SampledSoftmaxModel` that reads and writes only the entity rows of its batch."""

    def __init__(self, model: Any) -> None:
        self._model = model
        self._tables = [part.entities.table for part in model.scorers]
        # The other weights are small, and take dense steps.
        self._others = [w for w in model.trainable_weights if all(w is not t for t in self._tables)]
        optimizer = model.optimizer
        self._gradients = under_xla(self._differentiate)
        self._changes = under_xla(lambda *rows: optimizer.changes(*rows, optimizer.learning_rate))
        self._update_others = under_xla(lambda gradients: optimizer.apply(gradients, self._others))

    def __call__(self, batch: Batch) -> Tensor:
        """Train on the batch, and return its loss."""
        rows = [tf.gather(table.value, batch["entities"]) for table in self._tables]
        loss, of_rows, of_others = self._gradients(rows, batch)
        # Padded to one size, or XLA would compile again for each count of distinct rows.
        distinct, indices = tf.unique(batch["entities"])
        size = tf.size(indices)
        count = tf.size(distinct)
        padded = tf.pad(distinct, [[0, size - count]])
        for table, gradient in zip(self._tables, of_rows, strict=True):
            sums = self._model.optimizer.accumulator(table).value
            summed = tf.math.unsorted_segment_sum(gradient, indices, size)
            squares, steps = self._changes(summed, tf.gather(sums, padded))
            sums.scatter_update(tf.IndexedSlices(squares[:count], distinct))
            table.value.scatter_sub(tf.IndexedSlices(steps[:count], distinct))
        self._update_others(of_others)
        return loss

    def _differentiate(
        self, rows: list[Tensor], batch: Batch
    ) -> tuple[Tensor, list[Tensor], list[Tensor]]:
        with tf.GradientTape() as tape:
            tape.watch(rows)
            loss = self._model.loss_of_rows(rows, batch)
        sources = rows, [weight.value for weight in self._others]
        of_rows, of_others = tape.gradient(loss, sources, unconnected_gradients="zero")
        return loss, of_rows, [dense(gradient) for gradient in of_others]


def _fuse(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Return `function` under XLA, which cannot take a whole step that calls the kernel.

    The gradient computes `function` again, which is twice as fast as storing what it made.
    """

    @tf.custom_gradient
    def fused(*inputs: Tensor) -> Any:
        def gradients(upstream: Tensor, variables: Any = None) -> Any:
            @under_xla
            def pull_back(inputs: list[Tensor], upstream: Tensor) -> Any:
                sources = [x for x in inputs if x.dtype.is_floating], list(variables or [])
                with tf.GradientTape() as tape:
                    tape.watch(sources)
                    output = function(*inputs)
                found = tape.gradient(output, sources, upstream, unconnected_gradients="zero")
                return tf.nest.map_structure(dense, found)

            of_floats, of_variables = pull_back(list(inputs), upstream)
            of_inputs = [of_floats.pop(0) if x.dtype.is_floating else None for x in inputs]
            return (of_inputs, of_variables) if variables else of_inputs

        return under_xla(function)(*inputs), gradients

    return lambda *inputs: fused(*map(tf.convert_to_tensor, inputs))


def _tuned_dots(queries: Tensor, table: Tensor, answers: Tensor, negatives: Tensor) -> Tensor:
    """Return `list_products` by the CPU kernel. Each row of `negatives` must be sorted."""

    @tf.custom_gradient
    def dots(queries: Tensor, table: Tensor) -> Any:
        inputs = [queries, table, answers, negatives]

        def gradients(weights: Tensor) -> list[Tensor]:
            return _call(products.gradients, [*inputs, weights], queries.shape, table.shape)

        (found,) = _call(products.dots, inputs, (negatives.shape[0], 1 + negatives.shape[1]))
        return found, gradients

    return dots(tf.convert_to_tensor(queries), tf.convert_to_tensor(table))


def _call(function: Callable[..., Any], inputs: list[Tensor], *shapes: Any) -> list[Tensor]:
    outputs = tf.numpy_function(function, inputs, [tf.float32] * len(shapes), stateful=False)
    return list(map(tf.ensure_shape, tf.nest.flatten(outputs), shapes))


TUNED_KERNEL = Kernel(_tuned_dots, _fuse)


def as_dataset(batches: keras.utils.PyDataset) -> tf.data.Dataset:
    """Return the batches as a dataset, each pass over which is one of their epochs.

    `Dataset.from_generator` is avoided. It retunes the process's `malloc`, so that every later
    NumPy array over 128 kB takes fresh pages, which slows the re-ranker's fit.
    """
    first = batches[0]
    examples = tf.nest.flatten(first)
    fixed = getattr(batches, "fixed_shapes", False)
    shapes = [x.shape if fixed else (None, *x.shape[1:]) for x in examples]

    def arrays_at(index: np.int64) -> list[np.ndarray]:
        if index == 0:
            batches.on_epoch_begin()
        arrays = tf.nest.flatten(batches[int(index)])
        if index == len(batches) - 1:
            arrays = [*map(np.array, arrays)]  # they may be views of what is shuffled next
            batches.on_epoch_end()
        return arrays

    @tf.autograph.experimental.do_not_convert
    def batch_at(index: Tensor) -> Any:
        tensors = tf.numpy_function(arrays_at, [index], [x.dtype for x in examples])
        return tf.nest.pack_sequence_as(
            first, [*map(tf.ensure_shape, tf.nest.flatten(tensors), shapes)]
        )

    return batch_indices(len(batches)).map(batch_at).prefetch(1)


def batch_indices(count: int) -> tf.data.Dataset:
    """Return the numbers of an epoch's batches, without the tuning that Keras's pipeline has.

    That runs on a thread that sleeps, and each epoch's end waits for it: up to a third of training.
    """
    options = tf.data.Options()
    options.autotune.enabled = False
    return tf.data.Dataset.range(count).with_options(options)
