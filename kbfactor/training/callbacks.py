"""The Keras callbacks that average, stop, time, show and save a fit.

`saved` names the members that a resumed fit needs back.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from datetime import timedelta
from time import perf_counter
from typing import Any

import keras
import numpy as np
from keras import ops
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from kbfactor.core.errors import InputError
from kbfactor.core.settings import Settings
from kbfactor.kernels.buffers import aligned_copy, aligned_zeros
from kbfactor.models.backend import as_tensor, off_cpu, tensor_of, view_of
from kbfactor.store.checkpoint import Checkpoint
from kbfactor.training.loops import SyncingCallback

Logs = dict[str, Any]
_FLOATS_AT_ONCE = 2**20  # so that no whole table is copied on the way
_EPOCHS_BETWEEN_LINES = 5  # when there are no checks
_TRAINING_PER_SAVE = 50  # an epoch is not saved if saving would then take over 2% of the time


class WeightAverage(SyncingCallback):
    """Ends the fit on a mean of the epochs' weights, which evens out the noise of sampling.

    An epoch counts by the cube of its number, so that the first ones fade.
    """

    saved = ("_means", "_total")

    def on_train_begin(self, logs: Logs | None = None) -> None:
        self._means = [aligned_zeros(tuple(w.shape)) for w in self.model.trainable_weights]
        self._total = 0

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        self.sync_weights()
        mass = (epoch + 1) ** 3
        self._total += mass
        for index, weight in enumerate(self.model.trainable_weights):
            if off_cpu():  # the mean stays on the device, so no table is copied back
                mean = ops.convert_to_tensor(self._means[index])
                self._means[index] = mean + mass / self._total * (tensor_of(weight) - mean)
                continue
            means = self._means[index].reshape(-1)
            values = view_of(weight).reshape(-1)
            for start in range(0, means.size, _FLOATS_AT_ONCE):
                piece = slice(start, start + _FLOATS_AT_ONCE)
                means[piece] += mass / self._total * (values[piece] - means[piece])

    def on_train_end(self, logs: Logs | None = None) -> None:
        self._apply()

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Give the model the mean for a while. Training then goes on from its last weights."""
        last = [tensor_of(weight) for weight in self.model.trainable_weights]
        self._apply()
        yield
        for weight, tensor in zip(self.model.trainable_weights, last, strict=True):
            weight.assign(tensor)

    def _apply(self) -> None:
        for mean, weight in zip(self._means, self.model.trainable_weights, strict=True):
            weight.assign(mean if ops.is_tensor(mean) else as_tensor(mean))


class EarlyStopping(SyncingCallback):
    """Logs `valid_mrr` at each check, stops when it stalls, and restores the best weights.

    The weights are those that the model has within `view`. Under `least_mrr`, learning has not
    begun, and so has not stalled.
    """

    saved = ("_checks", "_best_weights", "best_epoch")

    def __init__(
        self,
        valid_mrr: Callable[[], float],
        settings: Settings,
        *,
        view: Callable[[], AbstractContextManager[None]] = nullcontext,
        least_mrr: float = 0.0,
    ) -> None:
        super().__init__()
        self._valid_mrr = valid_mrr
        self._view = view
        self._least_mrr = least_mrr
        self._check_every = settings.check_every
        self._patience = settings.patience
        self._min_gain = settings.min_gain
        self._checks: list[float] = []
        self._best_weights: list[np.ndarray] = []
        self.best_epoch = 0

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        done = epoch + 1
        is_last = done >= self.params["epochs"] or self.model.stop_training
        if done % self._check_every and not is_last:
            return
        self.sync_weights()
        with self._view():
            logs["valid_mrr"] = mrr = self._valid_mrr()
            if mrr > max(self._checks, default=-1):
                self.best_epoch = done
                self._best_weights.clear()  # first, so that there is only ever one
                self._best_weights += (aligned_copy(view_of(w)) for w in self.model.weights)
        self._checks.append(mrr)
        has_begun = max(self._checks) >= self._least_mrr
        if self._patience and has_begun and (earlier := self._checks[: -self._patience]):
            self.model.stop_training |= max(self._checks) - max(earlier) < self._min_gain

    def on_train_end(self, logs: Logs | None = None) -> None:
        for weight, best in zip(self.model.weights, self._best_weights, strict=False):
            weight.assign(as_tensor(best))


class Guard(SyncingCallback):
    """Ends the fit when time runs out, or with an error when the loss is NaN or infinite."""

    def __init__(self, out_of_time: Callable[[], bool]) -> None:
        super().__init__()
        self._out_of_time = out_of_time

    def on_epoch_begin(self, epoch: int, logs: Logs | None = None) -> None:
        self._epoch = epoch + 1

    def on_train_batch_end(self, batch: int, logs: Logs) -> None:
        if not math.isfinite(logs["loss"]):
            raise InputError(
                f"The loss became {float(logs['loss'])} in epoch {self._epoch}. Lower "
                "--learning-rate, or check your own scorer or loss."
            )
        if self._out_of_time():  # under JAX, each use of `model` copies the state into it
            self.model.stop_training = True


class History(SyncingCallback):
    """Keeps a row for each epoch, with the `seconds` of its training steps alone.

    Keras's own history loses which epochs had a check.
    """

    saved = ("rows", "_firsts", "_others")

    def __init__(self, triple_count: int, batch_size: int) -> None:
        super().__init__()
        self.rows: list[dict[str, float]] = []
        self._triple_count = triple_count
        self._batch_size = batch_size
        self._compiled_sizes: set[int] = set()
        # Triples and seconds: of the first step of each size, which compiles, and of the others.
        self._firsts = [0.0, 0.0]
        self._others = [0.0, 0.0]

    def on_epoch_begin(self, epoch: int, logs: Logs | None = None) -> None:
        self._epoch_seconds = 0.0

    def on_train_batch_begin(self, batch: int, logs: Logs | None = None) -> None:
        self._started = perf_counter()

    def on_train_batch_end(self, batch: int, logs: Logs) -> None:
        seconds = perf_counter() - self._started
        size = min(self._batch_size, self._triple_count - batch * self._batch_size)
        totals = self._others if size in self._compiled_sizes else self._firsts
        totals[0] += size
        totals[1] += seconds
        self._compiled_sizes.add(size)
        self._epoch_seconds += seconds

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        logs["seconds"] = self._epoch_seconds
        names: list[str] = [name for name in ("loss", "seconds", "valid_mrr") if name in logs]
        self.rows.append({"epoch": epoch + 1, **{name: float(logs[name]) for name in names}})

    @property
    def triples_per_second(self) -> float:
        """The speed, without the steps that compile, if there is another."""
        triples, seconds = self._others if self._others[0] else self._firsts
        return triples / seconds


class ProgressBar(SyncingCallback):
    """Shows a bar, and a line for each check. Its `with` block restores the terminal at any end."""

    def __init__(self, has_checks: bool) -> None:
        super().__init__()
        self._has_checks = has_checks
        console = Console(stderr=True, highlight=False, soft_wrap=True)
        self._bar = Progress(
            TextColumn("{task.description}"),
            BarColumn(),
            TextColumn("{task.fields[left]}"),
            console=console,
            transient=True,
            redirect_stdout=False,
            disable=not (console.is_terminal or console.is_jupyter),
        )
        self._task = self._bar.add_task("compiling", total=None, left="")

    def __enter__(self) -> "ProgressBar":
        self._bar.start()
        return self

    def __exit__(self, *exception: Any) -> None:
        self._bar.stop()

    def on_epoch_begin(self, epoch: int, logs: Logs | None = None) -> None:
        self._epoch = f"epoch {epoch + 1}/{self.params['epochs']}"
        if not self._bar.tasks[0].completed:  # a resumed fit starts part of the way
            self._bar.reset(self._task, completed=epoch * self.params["steps"], left="")

    def on_train_batch_end(self, batch: int, logs: Logs) -> None:
        self._bar.update(
            self._task,
            total=self.params["epochs"] * self.params["steps"],
            advance=1,
            description=f"{self._epoch}  loss {float(logs['loss']):.4f}",
            left=self._time_left(),
        )

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        if "valid_mrr" in logs:
            check = f"  valid MRR {logs['valid_mrr']:.4f}"
        elif not self._has_checks and (epoch + 1) % _EPOCHS_BETWEEN_LINES == 0:
            check = ""
        else:
            return
        left = "" if self.model.stop_training else self._time_left()
        line = f"{self._epoch}  loss {logs['loss']:.4f}{check}  {left}"
        self._bar.console.print(line.rstrip())

    def _time_left(self) -> str:
        seconds = self._bar.tasks[0].time_remaining
        if not seconds:
            return ""
        # Early stopping may end it sooner.
        return f"{'at most ' if self._has_checks else ''}{timedelta(seconds=seconds)} left"


class Resumable(SyncingCallback):
    """Saves the fit after an epoch. It comes after the `callbacks` whose state it saves."""

    def __init__(
        self, checkpoint: Checkpoint, name: str, callbacks: Sequence[Any], every_epoch: bool = False
    ) -> None:
        super().__init__()
        self._spacing = 0 if every_epoch else _TRAINING_PER_SAVE
        self._checkpoint = checkpoint
        self._name = name
        self._next_save = 0.0
        self._slots = {
            f"{type(callback).__name__}.{member}": (callback, member)
            for callback in callbacks
            for member in getattr(callback, "saved", ())
        }
        self._state = checkpoint.load(name, aligned_copy)

    def restore(self, model: keras.Model) -> int:
        """Give the model its weights and sums, and return the count of epochs to leave out."""
        if not self._state:
            return 0
        values = self._state.pop("variables")
        for variable, value in zip(_state_variables(model), values, strict=True):
            variable.assign(as_tensor(value))
        return self._state["done"]

    def on_train_begin(self, logs: Logs | None = None) -> None:
        if self._state:
            for key, slot in self._slots.items():
                setattr(*slot, self._state[key])
        self._state = None

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        done = self.params["epochs"] if self.model.stop_training else epoch + 1
        if (started := perf_counter()) < self._next_save and done < self.params["epochs"]:
            return
        self.sync_weights()
        state = {key: getattr(*slot) for key, slot in self._slots.items()}
        state = keras.tree.map_structure(lambda x: np.asarray(x) if ops.is_tensor(x) else x, state)
        variables = [view_of(variable) for variable in _state_variables(self.model)]
        self._checkpoint.save(self._name, state | {"done": done, "variables": variables})
        self._next_save = started + self._spacing * (perf_counter() - started)


def _state_variables(model: keras.Model) -> list[keras.Variable]:
    """Return the weights, the optimizer's state, and that of a plugin's random numbers."""
    of_scorers = [variable for part in model.scorers for variable in part.variables]
    return of_scorers + model.optimizer.variables
