"""What `keras.ops` lacks: the device, XLA, and passing a large table to NumPy without a copy."""

import os
from collections.abc import Callable
from importlib import import_module
from typing import Any

import keras
import numpy as np

from kbfactor.kernels.buffers import CACHE_LINE, aligned_copy

# TensorFlow's plain allocator maps fresh pages for each large tensor, and the page faults halve
# the speed of ranking. This one keeps its memory. It is read when TensorFlow first runs.
os.environ.setdefault("TF_CPU_ALLOCATOR_USE_BFC", "true")
# Or the first tensor claims all of a GPU, which others may share.
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")

IS_TENSORFLOW = keras.backend.backend() == "tensorflow"
if IS_TENSORFLOW:
    import tensorflow as tf

Tensor = Any  # of whichever backend Keras runs on


def device() -> str:
    """Return the kind of device that Keras computes on, such as "CPU" or "GPU"."""
    if IS_TENSORFLOW:
        return "GPU" if tf.config.list_logical_devices("GPU") else "CPU"
    return keras.distribution.list_devices()[0].split(":")[0].upper()


def off_cpu() -> bool:
    """Return whether to take a GPU's path. `KBFACTOR_GPU_PATH=1` tests it on a CPU."""
    return device() != "CPU" or os.environ.get("KBFACTOR_GPU_PATH") == "1"


def under_xla(function: Callable[..., Any]) -> Callable[..., Any]:
    """Return the function compiled by XLA.

    A size that changes between calls is known only to `ops.shape`. Under JAX, any weights that the
    function reads must stay as they are.
    """
    if IS_TENSORFLOW:
        return tf.function(function, jit_compile=True, autograph=False, reduce_retracing=True)
    return import_module("jax").jit(function) if keras.backend.backend() == "jax" else function


def dense(gradient: Tensor) -> Tensor:
    """Return a gradient of its table's shape, in which the repeats of a row are summed."""
    return tf.convert_to_tensor(gradient) if IS_TENSORFLOW else gradient


def tensor_of(variable: keras.Variable) -> Tensor:
    """Return the variable's present value, which a later `assign` does not change."""
    return variable.value.read_value() if IS_TENSORFLOW else variable.value


def view_of(variable: keras.Variable) -> np.ndarray:
    """Return the variable's values without a copy. They must not be written to."""
    return np.asarray(tensor_of(variable))


def as_tensor(array: np.ndarray) -> Tensor:
    """Return a tensor that shares the memory of an array from `aligned_zeros`.

    So does a variable that is given the tensor. TensorFlow's usual conversion copies twice.
    """
    if not IS_TENSORFLOW:
        return array.copy()
    if array.ctypes.data % CACHE_LINE or not (array.flags.writeable and array.flags.c_contiguous):
        array = aligned_copy(array)
    return tf.experimental.dlpack.from_dlpack(array.__dlpack__())
