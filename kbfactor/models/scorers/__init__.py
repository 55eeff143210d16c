"""The scoring functions, one Keras layer each. Importing a scorer registers it."""

from kbfactor.models.scorers import f, mfreq, tensor_models

__all__ = ["f", "mfreq", "tensor_models"]
