"""The path that runs on any device and under any Keras backend."""

import os
from collections.abc import Callable
from importlib import import_module
from typing import Any, NamedTuple

import keras
from keras import ops

Tensor = Any  # of whichever backend Keras runs on

Trainer = RowTrainer = keras.Model


class Kernel(NamedTuple):
    """A way to run the heavy parts of a step."""

    dots: Callable[..., Tensor]  # as `portable_dots`
    fuse: Callable[[Callable[..., Tensor]], Callable[..., Tensor]]  # same result, in fewer passes


def portable_dots(queries: Tensor, table: Tensor, answers: Tensor, negatives: Tensor) -> Tensor:
    """Each query times its own rows of `table`: first its answer, and then its negatives."""
    ids = ops.concatenate([answers[:, None], ops.cast(negatives, "int32")], axis=1)
    return ops.einsum("bd,bkd->bk", queries, ops.take(table, ids, axis=0))


def dense(gradient: Tensor) -> Tensor:
    return gradient


def device() -> str:
    return keras.distribution.list_devices()[0].split(":")[0].upper()


def takes_gpu_path(device: str) -> bool:
    """`KBFACTOR_GPU_PATH=1` takes that path on a CPU too, to test it."""
    return device != "CPU" or os.environ.get("KBFACTOR_GPU_PATH") == "1"


def under_xla(function: Callable[..., Any]) -> Callable[..., Any]:
    """Any weights that it reads must stay as they are."""
    return import_module("jax").jit(function) if keras.backend.backend() == "jax" else function


# This path runs under XLA as a whole, so it has nothing left to fuse.
PORTABLE = Kernel(portable_dots, fuse=lambda function: function)
TUNED: Kernel | None = None
