"""The only home of `tf.*` calls and of the compiled training steps."""

import os
from functools import partial
from typing import TYPE_CHECKING

import keras

from kbfactor.models.backend import counting
from kbfactor.models.backend.portable import PORTABLE, Kernel, Tensor, takes_gpu_path

# TensorFlow's plain allocator maps fresh pages for each large tensor, and the page faults halve
# the speed of ranking. This one keeps its memory. It is read when TensorFlow first runs.
os.environ.setdefault("TF_CPU_ALLOCATOR_USE_BFC", "true")
# Or the first tensor claims all of a GPU, which others may share.
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")

if TYPE_CHECKING or keras.backend.backend() == "tensorflow":
    from kbfactor.models.backend.row_trainer import RowTrainer
    from kbfactor.models.backend.tensorflow import TUNED, Trainer, dense, device, under_xla
else:
    from kbfactor.models.backend.portable import (
        TUNED,
        RowTrainer,
        Trainer,
        dense,
        device,
        under_xla,
    )

count_rivals = partial(counting.count_rivals, under_xla(counting.counts))


def off_cpu() -> bool:
    return takes_gpu_path(device())


__all__ = [
    "PORTABLE",
    "TUNED",
    "Kernel",
    "RowTrainer",
    "Tensor",
    "Trainer",
    "count_rivals",
    "dense",
    "device",
    "off_cpu",
    "under_xla",
]
