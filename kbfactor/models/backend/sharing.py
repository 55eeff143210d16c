"""Passing a large table between NumPy and a Keras variable, without a copy on a CPU.

TensorFlow's usual conversions copy it, once on the way out and twice on the way in.
"""

import keras
import numpy as np

from kbfactor.kernels.buffers import CACHE_LINE, aligned_copy
from kbfactor.models.backend.portable import Tensor

_IS_TENSORFLOW = keras.backend.backend() == "tensorflow"


def tensor_of(variable: keras.Variable) -> Tensor:
    return variable.value.read_value() if _IS_TENSORFLOW else variable.value


def view_of(variable: keras.Variable) -> np.ndarray:
    """Its values, which must not be written to."""
    return np.asarray(tensor_of(variable))


def as_tensor(array: np.ndarray) -> Tensor:
    """It shares the memory of an array from `aligned_zeros`, and so does a variable given it."""
    if not _IS_TENSORFLOW:
        return array.copy()
    import tensorflow as tf

    if array.ctypes.data % CACHE_LINE or not (array.flags.writeable and array.flags.c_contiguous):
        array = aligned_copy(array)
    return tf.experimental.dlpack.from_dlpack(array.__dlpack__())


class InPlace:
    """A variable's values as an array that a step may write to."""

    def __init__(self, variable: keras.Variable) -> None:
        self._variable, self._array = variable, np.empty(0)

    def borrow(self, as_new: bool = False) -> np.ndarray:
        """Memory that came from elsewhere is copied first, since another variable may share it."""
        values = view_of(self._variable)
        if as_new or not np.may_share_memory(values, self._array):
            del self._array
            self._array = aligned_copy(values)
            self.give_back()
        return self._array

    def give_back(self) -> None:
        self._variable.assign(as_tensor(self._array))
