"""The choice between the CPU and a GPU, as far as it can be made without importing Keras.

A backend fixes its devices when it starts, so the choice holds for a whole process. That is why it
is the variable `KBFACTOR_DEVICE`, which `--device` sets, and no argument of a function.
"""

import os
import shutil
import sys
from ctypes.util import find_library
from functools import cache
from pathlib import Path

from kbfactor.core.errors import require_known

DEVICES = ("auto", "cpu", "gpu")
DEVICE_VARIABLE = "KBFACTOR_DEVICE"


def chosen_device() -> str:
    """Return the one of `DEVICES` that the user asks for."""
    chosen = os.environ.get(DEVICE_VARIABLE, "").lower() or "auto"
    require_known("device", chosen, DEVICES)
    return chosen


def imitates_gpu() -> bool:
    """Return whether to take a GPU's path on any device, as the tests do."""
    return os.environ.get("KBFACTOR_GPU_PATH") == "1"


def may_use_gpu() -> bool:
    """Return whether a GPU is likely enough to be worth the seconds that Keras takes to start."""
    if imitates_gpu() or chosen_device() == "gpu":
        return True
    if chosen_device() == "cpu" or os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return False
    return bool(shutil.which("nvidia-smi")) and _has_cuda_libraries()


@cache
def _has_cuda_libraries() -> bool:
    """Return whether cuDNN, which both backends need, is installed by pip or for the system."""
    by_pip = any(Path(folder, "nvidia", "cudnn").is_dir() for folder in sys.path)
    return by_pip or bool(find_library("cudnn"))
