"""Filling a very skewed column by the ranks of its values.

When a few values dwarf the rest, as with p-values or one mistyped number, the column's mean is
unlike any of its usual values, and a regression fits those few alone. Such a column is modelled by
its normal scores: each value is replaced by the point of a standard normal that has the same rank.
"""

from dataclasses import replace

import numpy as np
from scipy.special import ndtri
from scipy.stats import rankdata

from kbfactor.tables.reading.columns import Column
from kbfactor.tables.reading.numbers import Style, standard_deviation

# The standard deviation over the median distance from the median. It is 1.5 for a normal
# distribution, 2 for an exponential one, and about 20 for a lognormal one whose sigma is 2.
_MAX_SPREAD_RATIO = 20


def is_very_skewed(column: Column) -> bool:
    """Each value counts once, so that a column is not skewed merely by being mostly zero."""
    values = np.unique(column.seen)
    usual_distance = np.median(np.abs(values - np.median(values)))
    return bool(standard_deviation(values) > _MAX_SPREAD_RATIO * usual_distance)


def normal_scores(values: np.ndarray) -> np.ndarray:
    return ndtri(rankdata(values) / (len(values) + 1))


def ranked(column: Column) -> Column:
    """A copy of the column that holds the normal scores of its values."""
    scores = column.values.copy()
    scores[~np.isnan(scores)] = normal_scores(column.seen)
    return replace(column, values=scores, style=Style(places=6))


def nearest_values(column: Column, scale: Column, guesses: np.ndarray) -> np.ndarray:
    """For each guess, the value of `column` whose counterpart in `scale` is nearest to it.

    `scale` is the column itself, or its `ranked` copy.
    """
    steps = np.unique(scale.seen)
    return np.unique(column.seen)[np.searchsorted((steps[1:] + steps[:-1]) / 2, guesses)]
