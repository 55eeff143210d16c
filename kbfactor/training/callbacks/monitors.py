"""What watches a fit: averaging, early stopping, the clock, and a guard against NaN.

`saved` names the members that a resumed fit needs back.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from time import perf_counter
from typing import Any

import numpy as np

from kbfactor.core.errors import InputError
from kbfactor.kernels.buffers import aligned_copy, aligned_zeros
from kbfactor.models.backend.loops import Watcher
from kbfactor.models.backend.sharing import as_tensor, tensor_of, view_of

Logs = dict[str, Any]
_FLOATS_AT_ONCE = 2**20  # so that no whole table is copied on the way


class WeightAverage(Watcher):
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
        for mean, weight in zip(self._means, self.model.trainable_weights, strict=True):
            means, values = mean.reshape(-1), view_of(weight).reshape(-1)
            for start in range(0, mean.size, _FLOATS_AT_ONCE):
                own = slice(start, start + _FLOATS_AT_ONCE)
                means[own] += mass / self._total * (values[own] - means[own])

    def on_train_end(self, logs: Logs | None = None) -> None:
        self._apply()

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Training goes on from its own weights afterwards."""
        own = [tensor_of(weight) for weight in self.model.trainable_weights]
        self._apply()
        yield
        for weight, tensor in zip(self.model.trainable_weights, own, strict=True):
            weight.assign(tensor)

    def _apply(self) -> None:
        for mean, weight in zip(self._means, self.model.trainable_weights, strict=True):
            weight.assign(as_tensor(mean))


class EarlyStopping(Watcher):
    """Logs `valid_mrr` at each check, stops when it stalls, and restores the best weights.

    The weights are those that the model has within `view`. Under `least_mrr`, learning has not
    begun, and so has not stalled.
    """

    saved = ("_checks", "_best_weights", "best_epoch")

    def __init__(
        self,
        valid_mrr: Callable[[], float],
        check_every: int,
        patience: int,
        min_gain: float,
        view: Callable[[], AbstractContextManager[None]] = nullcontext,
        least_mrr: float = 0.0,
    ) -> None:
        super().__init__()
        self._valid_mrr, self._view, self._least_mrr = valid_mrr, view, least_mrr
        self._check_every, self._patience, self._min_gain = check_every, patience, min_gain
        self._checks: list[float] = []
        self._best_weights: list[np.ndarray] = []
        self.best_epoch = 0

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        done = epoch + 1
        if (
            done % self._check_every
            and done < self.params["epochs"]
            and not self.model.stop_training
        ):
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


class Deadline(Watcher):
    """Ends the fit after the batch in which time runs out."""

    def __init__(self, out_of_time: Callable[[], bool]) -> None:
        super().__init__()
        self._out_of_time = out_of_time

    def on_train_batch_end(self, batch: int, logs: Logs) -> None:
        self.model.stop_training |= self._out_of_time()


class FiniteLoss(Watcher):
    def on_epoch_begin(self, epoch: int, logs: Logs | None = None) -> None:
        self._epoch = epoch + 1

    def on_train_batch_end(self, batch: int, logs: Logs) -> None:
        if not math.isfinite(logs["loss"]):
            raise InputError(
                f"The loss became {float(logs['loss'])} in epoch {self._epoch}. Lower "
                "--learning-rate, or check your own scorer or loss."
            )


class Stopwatch(Watcher):
    """Times the training steps alone, and logs each epoch's as `seconds`."""

    saved = ("_firsts", "_others")

    def __init__(self, triple_count: int, batch_size: int) -> None:
        super().__init__()
        self._triple_count, self._batch_size = triple_count, batch_size
        self._compiled_sizes: set[int] = set()
        self._firsts, self._others = [0.0, 0.0], [0.0, 0.0]  # triples, and their seconds

    def on_epoch_begin(self, epoch: int, logs: Logs | None = None) -> None:
        self._epoch_seconds = 0.0

    def on_train_batch_begin(self, batch: int, logs: Logs | None = None) -> None:
        self._started = perf_counter()

    def on_train_batch_end(self, batch: int, logs: Logs) -> None:
        float(logs["loss"])  # waits for a GPU to finish
        seconds = perf_counter() - self._started
        size = min(self._batch_size, self._triple_count - batch * self._batch_size)
        totals = self._others if size in self._compiled_sizes else self._firsts
        totals[:] = totals[0] + size, totals[1] + seconds
        self._compiled_sizes.add(size)
        self._epoch_seconds += seconds

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        logs["seconds"] = self._epoch_seconds

    @property
    def triples_per_second(self) -> float:
        """The first step of each size compiles, and is left out unless there is no other."""
        triples, seconds = self._others if self._others[0] else self._firsts
        return triples / seconds


class History(Watcher):
    """A row for each epoch. Keras's own history loses which epochs had a check."""

    saved = ("rows",)

    def __init__(self) -> None:
        super().__init__()
        self.rows: list[dict[str, float]] = []

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        row: dict[str, float] = {"epoch": epoch + 1}
        row |= {
            name: float(logs[name]) for name in ("loss", "seconds", "valid_mrr") if name in logs
        }
        self.rows.append(row)
