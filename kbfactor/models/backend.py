"""What `keras.ops` lacks: the device, XLA, and passing a large table to NumPy without a copy."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import keras
import numpy as np

from kbfactor.core.device import chosen_device, imitates_gpu
from kbfactor.core.errors import InputError
from kbfactor.kernels.buffers import CACHE_LINE, aligned_copy

# TensorFlow's plain allocator maps fresh pages for each large tensor, and the page faults halve
# the speed of ranking. This one keeps its memory. It is read when TensorFlow first runs.
os.environ.setdefault("TF_CPU_ALLOCATOR_USE_BFC", "true")
# Or the first tensor claims all of a GPU, which others may share.
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

IS_TENSORFLOW = keras.backend.backend() == "tensorflow"
IS_JAX = keras.backend.backend() == "jax"
# By default, a recent GPU rounds the factors of a product to 10 bits, which would reorder answers.
if IS_TENSORFLOW:
    import tensorflow as tf

    tf.config.experimental.enable_tensor_float_32_execution(False)
    if chosen_device() == "cpu":
        with suppress(RuntimeError):  # it has started already, which `device` reports
            tf.config.set_visible_devices([], "GPU")
elif IS_JAX:
    import jax

    jax.config.update("jax_default_matmul_precision", "highest")
    if chosen_device() == "cpu":
        jax.config.update("jax_platforms", "cpu")

Tensor = Any  # of whichever backend Keras runs on
# For weights. TensorFlow keeps an int32 variable on the host, where XLA on a GPU cannot read it.
INTEGER = "int64" if IS_TENSORFLOW else "int32"
# The second is what TensorFlow says when a copy to a GPU finds no room.
_OUT_OF_MEMORY = ("RESOURCE_EXHAUSTED", "Dst tensor is not initialized")
_MIN_PADDED = 1024


def device() -> str:
    """Return the kind of device that Keras computes on, such as "CPU" or "GPU"."""
    if IS_TENSORFLOW:
        found = "GPU" if tf.config.list_logical_devices("GPU") else "CPU"
    else:
        found = keras.distribution.list_devices()[0].split(":")[0].upper()
    if chosen_device() == "gpu" and found == "CPU":
        raise InputError(
            "The device is set to gpu, but Keras sees none. Install the extra, as in pip install "
            '".[gpu]", or leave out --device and KBFACTOR_DEVICE.'
        )
    if chosen_device() == "cpu" and found != "CPU":
        raise InputError(
            f"The device is set to cpu, but Keras has already started on the {found}. Set "
            "KBFACTOR_DEVICE before Python starts."
        )
    return found


def device_memory() -> int | None:
    """Return the bytes that Keras may use on its GPU, or None if it has none or does not say."""
    if device() == "CPU":
        return None
    if IS_TENSORFLOW:
        from tensorflow.python.client import device_lib  # no public function gives the limit

        found = device_lib.list_local_devices()
        return next((gpu.memory_limit for gpu in found if gpu.device_type == "GPU"), None)
    return (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit") if IS_JAX else None


@contextmanager
def memory_errors_explained() -> Iterator[None]:
    """Turn the backend's errors for a lack of memory into an `InputError`. It may decorate."""
    try:
        yield
    except Exception as error:
        is_exhausted = IS_TENSORFLOW and isinstance(error, tf.errors.ResourceExhaustedError)
        if not (is_exhausted or any(words in str(error) for words in _OUT_OF_MEMORY)):
            raise
        remedy = "Lower --batch-size, --negatives or --dim"
        if device() != "CPU":
            remedy += ", stop other programs that use it, or pass --device cpu"
        raise InputError(f"The {device()} ran out of memory. {remedy}.") from error


def off_cpu() -> bool:
    """Return whether to take a GPU's path. `KBFACTOR_GPU_PATH=1` tests it on a CPU."""
    return device() != "CPU" or imitates_gpu()


def under_xla(function: Callable[..., Any]) -> Callable[..., Any]:
    """Return the function compiled by XLA.

    A size that changes between calls is known only to `ops.shape`. Under JAX, any weights that the
    function reads must stay as they are.
    """
    if IS_TENSORFLOW:
        return tf.function(function, jit_compile=True, autograph=False, reduce_retracing=True)
    return jax.jit(function) if IS_JAX else function


def padded_size(size: int) -> int:
    """Return a power of four that is over `size`, so that XLA compiles for few shapes."""
    return max(_MIN_PADDED, 4 ** ((size.bit_length() + 1) // 2))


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
