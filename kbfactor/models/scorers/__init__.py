"""The scoring functions, one Keras layer each. Importing a scorer registers it."""

from kbfactor.models.scorers import complex, distmult, e, f, mfreq, transe

__all__ = ["complex", "distmult", "e", "f", "mfreq", "transe"]
