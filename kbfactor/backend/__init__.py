"""The only home of `tf.*` calls and of the tuned CPU kernel."""

import keras

from kbfactor.backend.portable import Dots, Tensor, portable_dots

if keras.backend.backend() == "tensorflow":
    from kbfactor.backend.tensorflow import Trainer, device, fused, tuned_dots
else:
    from kbfactor.backend.portable import Trainer, device, fused  # type: ignore[assignment]

    tuned_dots = None  # type: ignore[assignment]

__all__ = ["Dots", "Tensor", "Trainer", "device", "fused", "portable_dots", "tuned_dots"]
