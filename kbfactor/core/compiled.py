"""Compiling loops with numba, and running them on every core.

Compiled loops release the GIL and run on plain threads. numba's own `parallel=True` is not used:
its fallback threading layer aborts the process when TensorFlow calls it from two threads at once.
"""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache, lru_cache, partial
from itertools import pairwise
from typing import Any, TypeVar

import numba
import numpy as np
from numba.core import event

from kbfactor.core.compiled_cache import enable_cache
from kbfactor.core.text import log_progress

THREADS: int = numba.config.NUMBA_NUM_THREADS

Task = TypeVar("Task")


def compiled(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """A decorator: compile the function on its first call, and cache the code on disk."""
    dispatcher = numba.njit(function, nogil=True, no_cfunc_wrapper=True, **options)
    enable_cache(dispatcher)
    return dispatcher


# For a sum that may be added up in any order, which lets it use vector registers. It is inlined:
# a call would reach one version of it when just compiled, and another when loaded from the cache.
compiled_sum = partial(compiled, fastmath={"reassoc", "contract"}, forceinline=True)

# For a helper that a hot loop calls with a tuple of arrays, which a real call would have to copy.
compiled_inline = partial(compiled, forceinline=True)

# numba tests every signed index for being negative. In a tight loop, that is a third of the work.
unsigned = np.uint32


class _CompileNotice(event.Listener):
    """Tells someone at a terminal why the first command after an install takes longer."""

    is_due = True

    def on_start(self, event: Any) -> None:
        if self.is_due and event.data["dispatcher"].__module__.startswith("kbfactor."):
            self.is_due = False
            is_watched = bool(sys.stderr and sys.stderr.isatty())
            log_progress(
                is_watched, "Compiling for this machine. That is needed only once after an install."
            )

    def on_end(self, event: Any) -> None: ...


event.register("numba:compile", _CompileNotice())


def shares(size: int, count: int | None = None) -> list[slice]:
    """Cut `range(size)` into `count` even slices, or into one for each thread."""
    count = THREADS if count is None else count
    return [slice(*ends) for ends in pairwise(size * i // count for i in range(count + 1))]


def in_parallel(work: Callable[[Task], object], tasks: Iterable[Task]) -> None:
    """This thread takes tasks too, so a short job never waits for another thread's long one."""
    left = deque(tasks)

    def take_tasks() -> None:
        try:
            while True:
                try:
                    task = left.popleft()
                except IndexError:
                    return
                work(task)
        finally:
            left.clear()  # after an error, the others stop too

    helpers = [_pool(os.getpid()).submit(take_tasks) for _ in range(min(THREADS, len(left)) - 1)]
    try:
        take_tasks()
    finally:
        for helper in helpers:
            if not helper.cancel():
                helper.result()


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One for each process, since threads do not survive a fork."""
    return ThreadPoolExecutor(max(1, THREADS - 1), "kbfactor")


def one_blas_thread() -> AbstractContextManager[Any]:
    """Return a context in which BLAS uses one thread: more only slow down small products."""
    return _loaded_libraries(len(sys.modules)).limit(limits=1, user_api="blas")


@lru_cache(maxsize=1)
def _loaded_libraries(modules: int) -> Any:
    """Scan for native libraries. That is slow, so it is repeated only after a new import.

    An import may load another BLAS, as `scipy.linalg` does.
    """
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
