"""Python runs this as it starts, in each process that a test starts."""

import atexit
import gc
import os
import sys

# Searches for garbage among the libraries' modules would be a fifth of a short process's time.
gc.set_threshold(100_000, 10, 100)
atexit.register(gc.freeze)

if os.getenv("KERAS_BACKEND") == "jax":
    sys.modules["tensorflow"] = None  # a machine that trains on JAX need not have it
