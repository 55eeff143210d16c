"""Large arrays that are made again in every step.

Fresh memory costs a page fault for each page, which takes as long as the arithmetic done on it. So
an array's memory is kept when its last user lets go, and serves the next array of about that size.
"""

import math
import weakref
from collections import defaultdict

import numpy as np
from numpy.typing import DTypeLike

CACHE_LINE = 64

_spare: defaultdict[int, list[np.ndarray]] = defaultdict(list)


def empty(shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> np.ndarray:
    """Return an array that starts on a cache line, so TensorFlow takes it without a copy."""
    count = math.prod(shape)
    size = count * np.dtype(dtype).itemsize + CACHE_LINE
    # Four sizes to a doubling, or arrays of varying size would all be kept and never reused.
    size += -size % 2 ** (size.bit_length() - 3)
    spare = _spare[size]
    try:
        memory = spare.pop()
    except IndexError:
        memory = np.empty(size, np.uint8)
    # Through a memoryview, so that every view of `array` holds `array` itself, and not `memory`.
    array = np.frombuffer(memory.data, dtype, count, offset=-memory.ctypes.data % CACHE_LINE)
    weakref.finalize(array, spare.append, memory).atexit = False
    return array.reshape(shape)


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> np.ndarray:
    """Return zeros that TensorFlow takes without a copy. They have no memory until written."""
    memory = np.zeros(math.prod(shape) * np.dtype(dtype).itemsize + CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % CACHE_LINE
    return memory[start : start - CACHE_LINE].view(dtype).reshape(shape)


def aligned_copy(array: np.ndarray) -> np.ndarray:
    copy = aligned_zeros(array.shape, array.dtype)
    copy[...] = array
    return copy


def release() -> None:
    """Give the kept memory back."""
    _spare.clear()
