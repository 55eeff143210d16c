"""The progress bar, and a line for each check that also serves a log file."""

from datetime import timedelta
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from kbfactor.models.backend.loops import Watcher
from kbfactor.training.callbacks.monitors import Logs

_EPOCHS_BETWEEN_LINES = 5  # when there are no checks


class ProgressBar(Watcher):
    """Use it in a `with` block, which gives the terminal back however the fit ends."""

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
        line = f"{self._epoch}  loss {logs['loss']:.4f}{check}  {self._time_left()}"
        self._bar.console.print(line.rstrip())

    def _time_left(self) -> str:
        seconds = self._bar.tasks[0].time_remaining
        if not seconds or self.model.stop_training:
            return ""
        # Early stopping may end it sooner.
        return f"{'at most ' if self._has_checks else ''}{timedelta(seconds=seconds)} left"
