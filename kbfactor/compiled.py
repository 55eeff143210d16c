"""Compiling loops with numba, and running them on every core.

Compiled loops release the GIL and run on plain threads. numba's own `parallel=True` is not used:
its fallback threading layer aborts the process when TensorFlow calls it from two threads at once.
"""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from itertools import pairwise
from typing import Any, TypeVar

import numba

from kbfactor.compiled_cache import enable_cache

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


def shares(size: int, count: int = THREADS) -> list[slice]:
    """Cut `range(size)` into `count` even slices."""
    return [slice(*ends) for ends in pairwise(size * i // count for i in range(count + 1))]


def in_parallel(work: Callable[[Task], object], tasks: Iterable[Task]) -> None:
    list(_pool(os.getpid()).map(work, tasks))


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One for each process, since threads do not survive a fork."""
    return ThreadPoolExecutor(THREADS, "kbfactor")
