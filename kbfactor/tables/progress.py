"""The progress bar of the table commands."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from threadpoolctl import threadpool_limits

from kbfactor.progress import progress_bar


@contextmanager
def working(title: str, steps: int, shown: bool) -> Iterator[Callable[[], object]]:
    """Show a progress bar, and yield the function that advances it by one step.

    Meanwhile BLAS uses one thread, because more threads only slow down such small matrix products.
    """
    with progress_bar(title, steps, shown) as advance, threadpool_limits(1, "blas"):
        yield lambda: advance(1)
