"""A progress bar on standard error, for a terminal or a notebook."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress_bar(title: str, steps: int, shown: bool) -> Iterator[Callable[[int], object]]:
    """Yield the function that advances the bar by so many steps."""
    if not shown:
        yield lambda count: None
        return
    from rich.console import Console  # too slow to import for a bar that is not shown
    from rich.progress import Progress

    console = Console(stderr=True)
    hidden = not (console.is_terminal or console.is_jupyter)
    with Progress(console=console, transient=True, redirect_stdout=False, disable=hidden) as bar:
        task = bar.add_task(title, total=steps)
        yield lambda count: bar.advance(task, count)
