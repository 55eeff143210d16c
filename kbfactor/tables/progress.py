"""The progress bar of the table commands."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress
from threadpoolctl import threadpool_limits


@contextmanager
def working(title: str, steps: int, shown: bool) -> Iterator[Callable[[], object]]:
    """Show a progress bar, and yield the function that advances it by one step.

    Meanwhile BLAS uses one thread, because more threads only slow down such small matrix products.
    """
    console = Console(stderr=True)
    hidden = not (shown and (console.is_terminal or console.is_jupyter))
    bar = Progress(console=console, transient=True, redirect_stdout=False, disable=hidden)
    with bar, threadpool_limits(1, "blas"):
        task = bar.add_task(title, total=steps)
        yield lambda: bar.advance(task)
