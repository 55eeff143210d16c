"""The paper's model, trained by the quickest step that gives the same result."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import keras
from keras import ops

from kbfactor.core.compiled import one_blas_thread
from kbfactor.models.adagrad import Adagrad
from kbfactor.models.backend import IS_JAX, IS_TENSORFLOW, Tensor, off_cpu
from kbfactor.models.batches import Batch
from kbfactor.models.losses import Loss
from kbfactor.models.model import Model
from kbfactor.training.loops import ListLoop, Loop, SoftmaxLoop, watches_batches
from kbfactor.training.steps import Step, choose_step

if IS_TENSORFLOW:  # under another backend, every step is Keras's
    from kbfactor.training import graph_steps

_LOOPS = {Step.COMPILED_LISTS: ListLoop, Step.COMPILED_SOFTMAX: SoftmaxLoop}
_STEPS_AHEAD = 20  # the most that a GPU is given before their loss is read


@keras.saving.register_keras_serializable("kbfactor")
class TunedModel(Model):
    """`compile` chooses the `step`. A `Loop` drives a compiled one, and the rest are graphs."""

    step = Step.PORTABLE
    loop: Loop | None = None  # during a fit on a compiled step

    @property
    def tuned(self) -> bool:
        return self.step is not Step.PORTABLE

    def compile(
        self,
        optimizer: Any = None,
        loss: Loss | str | None = None,
        kernel: str | None = None,
        **kwargs: Any,
    ) -> None:
        """Set the optimizer. The loss and the kernel stay as they were, unless they are given."""
        self.settings = replace(self.settings, kernel=kernel or self.settings.kernel)
        optimizer = optimizer or Adagrad.of(self.settings)
        self._use_loss(loss)
        self.step = choose_step(self, optimizer, kwargs.get("steps_per_execution", 1))
        # XLA cannot take a whole step that calls numba, so the tuned steps apply it to their parts.
        kwargs.setdefault("jit_compile", not self.tuned)
        super().compile(optimizer, **kwargs)

    def batch_loss(self, batch: Batch, weights: Tensor | None) -> Tensor:
        if not self.tuned:
            return super().batch_loss(batch, weights)
        losses = self.objective.triple_losses(self.scorers, batch, graph_steps.TUNED_KERNEL)
        return ops.average(losses, weights=weights) + sum(self.losses)

    def make_train_function(self, force: bool = False) -> None:
        if IS_TENSORFLOW:
            on_rows = self.tuned and self.settings.shared_negatives
            self._graph_step = (graph_steps.RowStep if on_rows else graph_steps.DenseStep)(self)
        super().make_train_function(force)

    def train_step(self, *arguments: Any) -> Any:
        if not IS_TENSORFLOW:
            return super().train_step(*arguments)
        batch = keras.utils.unpack_x_y_sample_weight(*arguments)[0]
        return self._log_loss(self._graph_step(batch), batch)

    def test_step(self, *arguments: Any) -> Any:
        if not IS_TENSORFLOW:
            return super().test_step(*arguments)
        batch = keras.utils.unpack_x_y_sample_weight(*arguments)[0]
        (loss,) = graph_steps.mean_over_slices(self, batch, lambda *s: [self.batch_loss(*s)], [()])
        return self._log_loss(loss + self.penalty(), batch)

    def _log_loss(self, loss: Tensor, batch: Batch) -> dict[str, Tensor]:
        """Add the batch's loss to the epoch's mean, and return the logs."""
        for metric in self.metrics:
            if metric.name == "loss":
                metric.update_state(loss, sample_weight=ops.shape(batch["triples"])[0])
        return super().get_metrics_result()

    def get_metrics_result(self) -> dict[str, Any]:
        return self.loop.logs if self.loop and self.loop.logs else super().get_metrics_result()

    def evaluate(self, *args: Any, **kwargs: Any) -> Any:
        """Return the mean loss. Within a fit, the loop hands back the weights and stands aside."""
        loop = self.loop
        if loop:
            loop.give_back()
        self.loop = None
        try:
            return super().evaluate(*args, **kwargs)
        finally:
            self.loop = loop

    def _evaluation_batches(self, data: Any, batch_size: int | None) -> Any:
        batches = super()._evaluation_batches(data, batch_size)
        return graph_steps.as_dataset(batches) if _takes_dataset(batches) else batches

    def _fit_batches(self, batches: Any, *args: Any, **kwargs: Any) -> Any:
        if not (_takes_dataset(batches) and self.step in _LOOPS):
            return self._fit_by_graph(batches, *args, **kwargs)
        callbacks = _as_list(kwargs.pop("callbacks", None))
        self.loop = loop = _LOOPS[self.step](batches, callbacks)
        self.train_function: Any = loop.step
        indices = graph_steps.batch_indices(len(batches))
        try:
            # The compiled steps have their threads, which BLAS's would spin against.
            with one_blas_thread():
                return super()._fit_batches(indices, *args, callbacks=[loop, *callbacks], **kwargs)
        finally:
            loop.give_back()  # so that an interrupted fit keeps what it has learned
            self.loop = None
            self.train_function = None

    def _fit_by_graph(self, batches: Any, *args: Any, **kwargs: Any) -> Any:
        data = graph_steps.as_dataset(batches) if _takes_dataset(batches) else batches
        may_run_ahead = off_cpu() and self.compiled and isinstance(batches, keras.utils.PyDataset)
        if not may_run_ahead or watches_batches(_as_list(kwargs.get("callbacks"))):
            return super()._fit_batches(data, *args, **kwargs)
        self.make_train_function()
        step = self.train_function
        self.train_function = _seldom_awaited(step, len(batches))
        try:
            return super()._fit_batches(data, *args, **kwargs)
        finally:
            self.train_function = step


def _seldom_awaited(step: Callable[..., Any], epoch_steps: int) -> Callable[..., Any]:
    """Return a train function whose logs are numbers, which are a few steps old.

    Keras reads the logs after each step, and so would wait for a GPU before it prepares the next.
    An epoch's first step and its last two are awaited, so that its loss and its time are exact.
    """
    done = 0
    latest: dict[str, float] = {}

    def train(*arguments: Any) -> Any:
        nonlocal done, latest
        result = step(*arguments)
        logs = result[0] if IS_JAX else result
        if done % _STEPS_AHEAD == 0 or done >= epoch_steps - 2:
            latest = {name: float(value) for name, value in logs.items()}
        done = (done + 1) % epoch_steps
        return (latest, *result[1:]) if IS_JAX else latest

    return train


def _takes_dataset(batches: Any) -> bool:
    return IS_TENSORFLOW and isinstance(batches, keras.utils.PyDataset)


def _as_list(callbacks: Any) -> Sequence[keras.callbacks.Callback]:
    """Return the callbacks of `fit`, which may be none, one, a nest, or a `CallbackList`."""
    return keras.tree.flatten(getattr(callbacks, "callbacks", callbacks) or [])
