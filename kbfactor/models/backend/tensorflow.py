"""The training step under TensorFlow, and the tuned kernel as a differentiable operation."""

from collections.abc import Callable, Iterator
from typing import Any

import keras
import tensorflow as tf
from threadpoolctl import threadpool_limits

from kbfactor.kernels.lists import products
from kbfactor.models.adagrad import FADED
from kbfactor.models.backend.loops import Loop
from kbfactor.models.backend.portable import Kernel, Tensor

_SLICE_FLOATS = 2**25  # in the negatives' rows that the portable path gathers at once


def dense(gradient: Tensor) -> Tensor:
    """A gradient of the table's shape, in which the repeats of a gathered row are summed."""
    return tf.convert_to_tensor(gradient)


def device() -> str:
    return "GPU" if tf.config.list_logical_devices("GPU") else "CPU"


def under_xla(function: Callable[..., Any]) -> Callable[..., Any]:
    return tf.function(function, jit_compile=True, autograph=False, reduce_retracing=True)


def _fuse(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """`function` under XLA, which cannot take a whole step that calls the kernel.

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


def tuned_dots(queries: Tensor, table: Tensor, answers: Tensor, negatives: Tensor) -> Tensor:
    """`portable_dots` on the CPU kernel. Each row of `negatives` must be sorted."""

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


TUNED: Kernel | None = Kernel(tuned_dots, _fuse)


def _untuned(dataset: tf.data.Dataset) -> tf.data.Dataset:
    """Keras's own pipeline tunes itself on a thread that sleeps, and each epoch's end waits for it.

    That wait is up to a third of training.
    """
    options = tf.data.Options()
    options.autotune.enabled = False
    return dataset.with_options(options)


def _pipeline(batches: keras.utils.PyDataset) -> tf.data.Dataset:
    def epoch() -> Iterator[Any]:
        batches.on_epoch_begin()
        yield from (batches[index] for index in range(len(batches)))
        batches.on_epoch_end()

    fixed = getattr(batches, "fixed_shapes", False)
    specs = tf.nest.map_structure(
        lambda x: tf.TensorSpec(x.shape if fixed else (None, *x.shape[1:]), x.dtype), batches[0]
    )
    dataset = tf.data.Dataset.from_generator(epoch, output_signature=specs)
    sized = dataset.apply(tf.data.experimental.assert_cardinality(len(batches)))
    return _untuned(sized.prefetch(1))


class Trainer(keras.Model):
    """A model whose step takes bounded memory.

    `tuned`, `loop_for`, `batch_loss`, `penalty` and `gathered_floats` come from `Model`.
    """

    loop: Loop | None = None  # during a fit that Python drives

    def fit(self, x: Any = None, *args: Any, callbacks: Any = None, **kwargs: Any) -> Any:
        if not isinstance(x, keras.utils.PyDataset):
            return super().fit(x, *args, callbacks=callbacks, **kwargs)
        callbacks = tf.nest.flatten(getattr(callbacks, "callbacks", callbacks) or [])
        kwargs["shuffle"] = False
        if not (loop := self.loop_for(x, callbacks)):
            return super().fit(_pipeline(x), *args, callbacks=callbacks, **kwargs)
        self.loop = loop
        self.train_function: Any = loop.step
        indices = _untuned(tf.data.Dataset.range(len(x)))
        try:
            # The compiled steps have threads of their own, which BLAS's would spin against.
            with threadpool_limits(1, "blas"):
                return super().fit(indices, *args, callbacks=[loop, *callbacks], **kwargs)
        finally:
            loop.give_back()  # so that an interrupted fit keeps what it has learned
            self.loop = self.train_function = None

    def get_metrics_result(self) -> dict[str, Any]:
        return self.loop.logs if self.loop and self.loop.logs else super().get_metrics_result()

    def train_step(self, data: Any) -> dict[str, Tensor]:
        batch = keras.utils.unpack_x_y_sample_weight(data)[0]
        loss, gradients = self.loss_and_gradients(batch)
        loss += (self._fused_update if self.tuned else self._update)(gradients)
        return self.log_loss(loss, batch)

    def log_loss(self, loss: Tensor, batch: Any) -> dict[str, Tensor]:
        """Add the batch's loss to the epoch's mean, and return the logs."""
        for metric in self.metrics:
            if metric.name == "loss":
                metric.update_state(loss, sample_weight=tf.shape(batch["triples"])[0])
        return self.get_metrics_result()

    def make_train_function(self, force: bool = False) -> None:
        self._fused_update = under_xla(self._update)
        super().make_train_function(force)

    def _update(self, gradients: list[Tensor]) -> Tensor:
        """Returns the penalty, which joins here so that XLA folds it into the update's passes."""
        with tf.GradientTape() as tape:
            penalty = self.penalty()
        pulls = tape.gradient(penalty, [weight.value for weight in self.trainable_weights])
        sums = [g if pull is None else g + pull for g, pull in zip(gradients, pulls, strict=True)]
        self.optimizer.apply(sums, self.trainable_weights)
        for weight, pull in zip(self.trainable_weights, pulls, strict=True):
            if pull is not None:
                weight.assign(tf.where(tf.abs(weight.value) < FADED, 0.0, weight.value))
        return penalty

    def loss_and_gradients(self, batch: Any) -> tuple[Tensor, list[Tensor]]:
        """The batch's mean loss less the penalty, and a dense gradient for each weight."""
        if self.tuned:
            return self._differentiate(batch, None)

        count = tf.shape(batch["triples"])[0]
        size = tf.minimum(count, max(1, _SLICE_FLOATS // self.gathered_floats(batch)))

        def add_slice(start: Tensor, sums: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
            # XLA needs slices of one size: the last repeats a triple, with no weight.
            rows = start + tf.range(size)
            piece = tf.nest.map_structure(
                lambda x: tf.gather(x, tf.minimum(rows, count - 1)), batch
            )
            weights = tf.cast(rows < count, tf.float32)
            share = tf.reduce_sum(weights) / tf.cast(count, tf.float32)
            terms = tf.nest.flatten(self._differentiate(piece, weights))
            return start + size, [old + share * new for old, new in zip(sums, terms, strict=True)]

        zeros = [tf.zeros([]), *(tf.zeros(weight.shape) for weight in self.trainable_weights)]
        _, sums = tf.while_loop(
            lambda start, _: start < count, add_slice, (0, zeros), parallel_iterations=1
        )
        return sums[0], sums[1:]

    def _differentiate(self, batch: Any, weights: Tensor | None) -> tuple[Tensor, list[Tensor]]:
        with tf.GradientTape() as tape:
            loss = self.batch_loss(batch, weights)
        gradients = tape.gradient(
            loss, [weight.value for weight in self.trainable_weights], unconnected_gradients="zero"
        )
        return loss, [dense(gradient) for gradient in gradients]
