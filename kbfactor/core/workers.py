"""Where tasks run: in this process, or on a Ray cluster.

A stage cuts its work into tasks in one fixed way, and takes their results in order. So its result
is the same wherever they run.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from importlib.util import find_spec
from typing import Any, NamedTuple, TypeVar

from kbfactor.core.errors import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")


class Node(NamedTuple):
    """A machine of a cluster, with the bytes of memory that its tasks may use."""

    cores: int
    memory: float


class Workers:
    """Runs each task in this process. A *handle* stands for a value, and here it is that value."""

    nodes: Sequence[Node] = ()

    def map(self, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Yield `work` of each item, in order. It must not change the arrays that it holds."""
        return map(work, items)

    def put(self, value: Any) -> Any:
        """Return a handle to the value."""
        return value

    def submit(self, work: Callable[..., Any], handles: Sequence[Any], **needs: int) -> list[Any]:
        """Start `work` on the handles' values. It returns `num_returns` values, each a handle."""
        return list(work(*handles))

    def get(self, handle: Any) -> Any:
        """Return the value of a handle."""
        return handle


THIS_PROCESS = Workers()
_current = ContextVar("workers", default=THIS_PROCESS)


def current_workers() -> Workers:
    return _current.get()


def parallel_map(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Yield `work` of each item, in order, computed on the current workers."""
    return current_workers().map(work, items)


@contextmanager
def using(workers: Workers) -> Iterator[None]:
    """Make these the current workers within the block."""
    token = _current.set(workers)
    try:
        yield
    finally:
        _current.reset(token)


@contextmanager
def on_ray(address: str | None) -> Iterator[None]:
    """Within the block, tasks run on this Ray cluster. With no address, nothing changes."""
    if address is None:
        yield
        return
    if not find_spec("ray"):
        raise InputError(
            '--ray needs the extra ray. In kbfactor\'s folder, run pip install ".[ray]".'
        )
    from kbfactor.core.ray_workers import RayWorkers, connected

    with connected(address) as nodes, using(RayWorkers(nodes)):
        yield
