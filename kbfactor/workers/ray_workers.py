"""Tasks on Ray, which schedules them, moves their data, and repeats those that a node took with it.

Only kbfactor's own objects are pickled here, to pass between its own processes.
"""

import ctypes
import pickle
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np
import ray
from threadpoolctl import threadpool_limits

from kbfactor import compiled
from kbfactor.errors import ClusterError
from kbfactor.workers import Item, Node, Result, Workers

_TASKS_PER_CORE = 2  # that are under way, so that a core never waits for the driver
_unpacked: dict[str, Any] = {}  # in a worker: the `work` of the latest `map`, by its handle


class RayWorkers(Workers):
    def __init__(self, nodes: Sequence[Node]) -> None:
        self.nodes = nodes
        self._task = ray.remote(num_cpus=1)(_on_one_core)

    def map(self, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        shared, started = self.put(_packed(work)), deque[Any]()
        most = _TASKS_PER_CORE * sum(node.cores for node in self.nodes)
        for item in items:
            started.append(self._task.remote(_apply, shared.hex(), shared, pickle.dumps(item)))
            if len(started) > most:
                yield pickle.loads(self.get(started.popleft()))
        while started:
            yield pickle.loads(self.get(started.popleft()))

    def put(self, value: Any) -> Any:
        return ray.put(value)

    def submit(self, work: Callable[..., Any], handles: Sequence[Any], **needs: int) -> list[Any]:
        return self._task.options(**needs).remote(work, *handles)

    def get(self, handle: Any) -> Any:
        try:
            return ray.get(handle)
        except ray.exceptions.RayTaskError as error:
            if not isinstance(error.cause, ray.exceptions.RayError):
                raise error.cause from error
            failure: BaseException = error.cause
        except ray.exceptions.RayError as error:
            failure = error
        cause = str(failure).strip().partition("\n")[0]
        raise ClusterError(f"Ray could not finish a task ({type(failure).__name__}): {cause}")


def _on_one_core(work: Callable[..., Any], *arguments: Any) -> Any:
    _use_one_thread()
    return work(*arguments)


@cache
def _use_one_thread() -> None:
    compiled.THREADS = 1
    threadpool_limits(1)


def _packed(work: Callable[..., Any]) -> list[np.ndarray]:
    """Its pickle, and then the bytes of its arrays, which a node's workers share in memory."""
    buffers: list[Any] = []
    outline = ray.cloudpickle.dumps(work, protocol=5, buffer_callback=buffers.append)
    return [np.frombuffer(own, np.uint8) for own in (outline, *(b.raw() for b in buffers))]


def _apply(key: str, packed: list[np.ndarray], item: bytes) -> bytes:
    if key not in _unpacked:
        _unpacked.clear()
        # Ray marks the arrays as read-only, and numba would compile every loop again for those.
        buffers = [(ctypes.c_char * own.size).from_address(own.ctypes.data) for own in packed[1:]]
        _unpacked[key] = pickle.loads(packed[0].data, buffers=buffers), packed
    return pickle.dumps(_unpacked[key][0](pickle.loads(item)))
