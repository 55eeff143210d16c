"""Guessing a column's empty cells, either from GLFM's draws or by the regressions of `auto`.

When a few values dwarf the rest, as with p-values or one mistyped number, the column's mean is
unlike any of its usual values, and a regression fits those few alone. Such a column is modelled by
its normal scores: each value is replaced by the point of a standard normal that has the same rank.
"""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import skew

from kbfactor.core.choices import LEVELLED
from kbfactor.core.compiled import THREADS
from kbfactor.tables.linear import Linear
from kbfactor.tables.ordering import normal_scores
from kbfactor.tables.reading.columns import Column
from kbfactor.tables.reading.numbers import Style, standard_deviation

# The standard deviation over the median distance from the median. It is 1.5 for a normal
# distribution, 2 for an exponential one, and about 20 for a lognormal one whose sigma is 2.
_MAX_SPREAD_RATIO = 20

COVERAGE = 0.9
_ENDS = (1 - COVERAGE) / 2, (1 + COVERAGE) / 2
_COMMON_LEVELS = 16  # levels of a categorical column that get an indicator
_TREES = 96
_MAX_TREE_ROWS = 4000
_MAX_FITTED = 20_000
_MIN_FOR_TREES = 20
_FAR_MISS = 0.15
_ROWS_FOR_INTERVAL = 100  # an interval comes from the errors of at least this many similar guesses


def is_very_skewed(column: Column) -> bool:
    """Return whether a few values dwarf the rest.

    Each value counts once, so that a column is not skewed merely by being mostly zero.
    """
    values = np.unique(column.seen)
    usual_distance = np.median(np.abs(values - np.median(values)))
    return bool(standard_deviation(values) > _MAX_SPREAD_RATIO * usual_distance)


def ranked(column: Column) -> Column:
    """Return a copy of the column that holds the normal scores of its values."""
    scores = column.values.copy()
    scores[~np.isnan(scores)] = normal_scores(column.seen)
    return replace(column, values=scores, style=Style(places=6))


def nearest_values(column: Column, scale: Column, guesses: np.ndarray) -> np.ndarray:
    """Return for each guess the value of `column` whose counterpart in `scale` is nearest.

    `scale` is the column itself, or its `ranked` copy.
    """
    steps = np.unique(scale.seen)
    return np.unique(column.seen)[np.searchsorted((steps[1:] + steps[:-1]) / 2, guesses)]


class Guesses(NamedTuple):
    """The fills of one column's gaps.

    A number comes with the ends of an interval, and a level with its probability. The fields that
    do not apply hold NaN.
    """

    values: np.ndarray
    low: np.ndarray
    high: np.ndarray
    probabilities: np.ndarray

    @classmethod
    def of_levels(cls, column: Column, kind: str, probabilities: np.ndarray) -> "Guesses":
        """Choose each cell's likeliest level. If the levels are ordered, far misses cost more."""
        levels = np.unique(column.seen)
        blank = np.full(len(probabilities), np.nan)
        scaled = _near_one(levels)
        misses = np.square(scaled[:, None] - scaled) / _near_one(column.seen).var()
        penalty = _FAR_MISS if kind == "ordinal" else 0
        best = (probabilities - penalty * probabilities @ misses).argmax(axis=1)
        return cls(levels[best], blank, blank, probabilities[np.arange(len(best)), best])

    @classmethod
    def of_numbers(cls, column: Column, means: np.ndarray, ends: np.ndarray) -> "Guesses":
        """Round the guesses to the column's precision, and keep them within its range."""
        rounded = column.style.rounded(np.vstack([means, ends]))
        value, low, high = rounded.clip(column.seen.min(), column.seen.max())
        return cls(
            value, np.minimum(low, value), np.maximum(high, value), np.full(len(low), np.nan)
        )


def from_draws(column: Column, kind: str, draws: np.ndarray) -> Guesses:
    """Summarise a sampler's draws, which have one column for each cell to fill."""
    if kind not in LEVELLED:
        return Guesses.of_numbers(column, draws.mean(axis=0), np.quantile(draws, _ENDS, axis=0))
    levels = np.unique(column.seen)
    return Guesses.of_levels(column, kind, np.array([(draws == x).mean(axis=0) for x in levels]).T)


class Regressions:
    """Guess a column from the others with a linear model, and with trees for what that misses.

    The parts are mixed according to their errors on rows that they were not fitted to.
    """

    def __init__(
        self, columns: Sequence[Column], types: Sequence[str], random: np.random.Generator
    ) -> None:
        self._columns = columns
        self._types = types
        self._random = random
        blocks = [_encoded(column, kind) for column, kind in zip(columns, types, strict=True)]
        self._starts = np.cumsum([0, *(block.shape[1] for block in blocks)])
        self._linear = Linear(np.hstack(blocks), random)

    def guesses(self, position: int, rows: np.ndarray) -> Guesses:
        """Guess these rows of the column at `position`."""
        column = self._columns[position]
        span = slice(*self._starts[position : position + 2])
        seen = self._random.permutation(np.flatnonzero(~np.isnan(column.values)))[:_MAX_FITTED]
        is_level = self._types[position] in LEVELLED
        scored = span.stop - span.start if is_level else 1
        x = self._linear.without(span, np.append(seen, rows), scored)
        with warnings.catch_warnings(action="ignore"):  # of rare levels, and of few iterations
            if is_level:
                probabilities = self._probabilities(
                    column.values[seen], x, x[:, span], np.unique(column.seen)
                )
                return Guesses.of_levels(column, self._types[position], probabilities)
            return self._numbers(column, column.values[seen], x, x[:, span.start])

    def _numbers(self, column: Column, y: np.ndarray, x: np.ndarray, line: np.ndarray) -> Guesses:
        """Guess numbers. `x` and the linear guesses `line` have `y`'s rows, then the gaps."""
        from sklearn.ensemble import ExtraTreesRegressor

        count = len(y)
        centre = column.seen.mean()
        scale = standard_deviation(column.seen)
        y = (y - centre) / scale
        means = line
        if count >= _MIN_FOR_TREES:
            parts = [line]
            for base in (line, np.zeros_like(line)):
                trees = self._forest(ExtraTreesRegressor, x[:count], y - base[:count])
                parts.append(base + np.append(trees.oob_prediction_, trees.predict(x[count:])))
            means = _best_mix(np.array(parts), lambda mixed: np.square(mixed[:count] - y).sum())
        order = np.argsort(means[:count])
        groups = np.array_split(order, np.clip(count // _ROWS_FOR_INTERVAL, 1, 10))
        errors = np.array([np.quantile(y[g] - means[g], _ENDS, method="weibull") for g in groups])
        group_of = np.searchsorted([means[group[0]] for group in groups[1:]], means[count:])
        ends = means[count:] + errors[group_of].T
        return Guesses.of_numbers(column, centre + scale * means[count:], centre + scale * ends)

    def _probabilities(
        self, y: np.ndarray, x: np.ndarray, lines: np.ndarray, every: np.ndarray
    ) -> np.ndarray:
        """Return the probabilities (gaps, levels) of `every` level, even one that `y` lacks."""
        from sklearn.ensemble import ExtraTreesClassifier
        from sklearn.linear_model import LogisticRegression

        levels, codes = np.unique(y, return_inverse=True)
        count = len(y)
        if len(levels) == 1:
            return np.ones((len(x) - count, 1)) * (levels == every)
        probabilities = LogisticRegression().fit(lines[:count], codes).predict_proba(lines)
        if count >= _MIN_FOR_TREES:
            trees = self._forest(ExtraTreesClassifier, x[:count], codes)
            votes = np.vstack([trees.oob_decision_function_, trees.predict_proba(x[count:])])
            truths = np.eye(len(levels))[codes]
            parts = np.array([probabilities, votes])
            probabilities = _best_mix(parts, lambda mixed: np.square(mixed[:count] - truths).sum())
        return probabilities[count:] @ (levels[:, None] == every)

    def _forest(self, kind: Any, x: np.ndarray, y: np.ndarray) -> Any:
        """Return a fitted forest of this class, with its out-of-bag guesses."""
        trees = kind(
            _TREES,
            max_features=min(x.shape[1], max(4, round(2 * x.shape[1] ** 0.5))),
            min_samples_leaf=2,
            bootstrap=True,
            oob_score=True,
            max_samples=min(len(y), _MAX_TREE_ROWS),
            n_jobs=THREADS,
            random_state=self._random.integers(2**31),
        )
        return trees.fit(x, y).set_params(n_jobs=1)  # threads would add the trees up in any order


def _best_mix(parts: np.ndarray, loss: Any) -> np.ndarray:
    """Return the weighted mean of the parts that has the least loss.

    The weights are tried in steps of a sixth, and every part keeps a little weight.
    """
    sixths = [mix for mix in np.ndindex(*[7] * len(parts)) if sum(mix) == 6]
    weights = (np.array(sixths) + 0.25) / (6 + 0.25 * len(parts))
    return np.tensordot(min(weights, key=lambda mix: loss(np.tensordot(mix, parts, 1))), parts, 1)


def _near_one(values: np.ndarray) -> np.ndarray:
    """Scale the values by a power of two, so that the squares of tiny numbers do not vanish."""
    return np.ldexp(values, -np.frexp(np.abs(values).max())[1])


def _encoded(column: Column, kind: str) -> np.ndarray:
    """Return a column as standardised inputs (rows, width) for the regressions.

    A categorical column gives an indicator for each common level. Any other column gives its value,
    and also its normal score if it is skewed.
    """
    seen = _near_one(column.seen)
    levels, codes, counts = np.unique(seen, return_inverse=True, return_counts=True)
    if kind == "categorical":
        common = np.argsort(-counts, kind="stable")[: min(_COMMON_LEVELS, len(levels) - 1)]
        raw = (codes[:, None] == common).astype(float)
    elif len(levels) > 2 and abs(skew(seen - seen.mean())) > 1:
        raw = np.column_stack([seen, normal_scores(seen)])
    else:
        raw = seen[:, None]
    block = np.full((len(column.values), raw.shape[1]), np.nan)
    block[~np.isnan(column.values)] = (raw - raw.mean(axis=0)) / raw.std(axis=0)
    return block
