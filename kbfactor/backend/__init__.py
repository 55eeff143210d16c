"""The only home of `tf.*` calls and of the tuned CPU kernel."""

import os
from typing import TYPE_CHECKING

import keras

from kbfactor.backend.portable import PORTABLE, Kernel, Tensor

# TensorFlow's plain allocator maps fresh pages for each large tensor, and the page faults halve
# the speed of ranking. This one keeps its memory. It is read when TensorFlow first runs.
os.environ.setdefault("TF_CPU_ALLOCATOR_USE_BFC", "true")

if TYPE_CHECKING or keras.backend.backend() == "tensorflow":
    from kbfactor.backend.row_trainer import RowTrainer
    from kbfactor.backend.tensorflow import TUNED, Trainer, dense, device, under_xla
else:
    from kbfactor.backend.portable import TUNED, RowTrainer, Trainer, dense, device, under_xla

__all__ = [
    "PORTABLE",
    "TUNED",
    "Kernel",
    "RowTrainer",
    "Tensor",
    "Trainer",
    "dense",
    "device",
    "under_xla",
]
