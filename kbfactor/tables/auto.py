"""`--method auto`: each type's weight is a prior times the evidence of the column's values."""

from collections import Counter
from collections.abc import Sequence
from itertools import product
from math import lgamma

import numpy as np
from scipy import stats
from scipy.special import gammaln, logsumexp, softmax

from kbfactor.tables.models.maps import Interval, Map, Positive, Real, inverse_softplus, log_between
from kbfactor.tables.ordering import (
    Context,
    LevelMeans,
    coded_order,
    has_catch_all,
    stated_order,
)
from kbfactor.tables.reading.columns import Column

_TRUSTED_ROWS = 50  # no real column follows a map exactly, so further rows add no evidence
_TRUSTED_COUNTS = 300
_ROUND_BOUNDS = ((0, 1), (0, 100), (-1, 1), (-90, 90), (-180, 180), (0, 360))
_STEPS = np.linspace(-3, 3, 13)

_MAX_ROWS = 20_000  # for the evidence across columns
_LONGEST_SCALE = 12  # levels, past which a count is likelier than a scale
_MAX_CODES = 60
_MAX_SAID = 8.0  # the cap on the log odds from any one kind of evidence

Weights = dict[str, float]


def continuous_scores(values: np.ndarray) -> dict[str, float]:
    """Log weights of real, positive and interval.

    Each is a prior plus how well a normal distribution fits the values under that type's map.
    """
    spread = np.ptp(values)

    def fit(*maps: Map) -> float:
        logs = (own.log_slope(values).mean() - np.log(own.inverse(values).std()) for own in maps)
        return min(len(values), _TRUSTED_ROWS) * max(logs)

    low, high = values.min(), values.max()
    is_round = any(
        min(low - first, last - high) >= 0 and max(low - first, last - high) < (last - first) / 30
        for first, last in _ROUND_BOUNDS
    )
    scores = {"real": fit(Real(low, 1 / spread))}
    # Bounds that hug the extremes would give those two any density, so few values leave more room.
    bounded = fit(*(Interval.around(values, room / len(values)) for room in (0.5, 2, 10)))
    if low >= 0:
        lifted = -values[values > 0].min() / 2 if low == 0 else 0
        scores["positive"] = (
            fit(*(Positive(lifted, c / high) for c in 4.0 ** np.arange(-2, 5))) + 1.5
        )
    # A skewed column fits the logistic map's one end, so both ends must be crowded.
    ends = min(np.mean(values < low + spread / 10), np.mean(values > high - spread / 10))
    gain = bounded - max(scores.values()) if ends > 0.05 else min(0, bounded - max(scores.values()))
    scores["interval"] = max(scores.values()) + gain + (2 if is_round else -5)
    return scores


def count_log_factor(levels: np.ndarray, counts: np.ndarray) -> float:
    """The log Bayes factor of a count, which has no upper end, against a scale of these levels."""
    origin = 0 if levels[0] == 0 else levels[0] if levels[0] <= 2 else levels[0] - 1
    x, counts = levels - origin, counts * min(1, _TRUSTED_COUNTS / counts.sum())
    mean, noise = np.average(x, weights=counts), 1 / np.sqrt(counts.sum())
    means = mean * np.exp(2 * noise * _STEPS)[:, None]
    fits = [
        stats.nbinom.logpmf(x, size, size / (size + means)) @ counts
        for size in 2.0 ** np.arange(-2, 8)
    ]
    families = [logsumexp(fits) - np.log(10) + np.log(noise / 4)]
    for scale in (0.25, 1.0, 4.0):
        families.append(_softplus_evidence(x, counts, scale / (mean + 0.5), noise))
    size = np.ptp(levels) + 1
    free = gammaln(size) - gammaln(size + counts.sum()) + gammaln(counts + 1).sum()
    return float(logsumexp(families) - np.log(len(families)) - free)


def smoothness_log_factor(counts: np.ndarray) -> float:
    """The log Bayes factor of a scale against arbitrary codes, from the histogram's peaks.

    A scale's histogram tends to have one peak. That of arbitrary codes has one only by chance.
    """
    peak, slack = counts.argmax(), np.sqrt(counts)
    rises = counts[: peak + 1] + slack[: peak + 1] >= np.maximum.accumulate(counts[: peak + 1])
    falls = counts[peak:] - slack[peak:] <= np.minimum.accumulate(counts[peak:])
    if np.ptp(counts) < 4 * slack.mean():  # flat, which says nothing
        return 0.0
    if not (rises.all() and falls.all()):
        return float(np.log(0.5))
    by_chance = (len(counts) - 1) * np.log(2) - lgamma(len(counts) + 1)
    return float(np.logaddexp(0, -by_chance) - np.log(2))


def _softplus_evidence(x: np.ndarray, counts: np.ndarray, scale: float, noise: float) -> float:
    """The log marginal likelihood of the counts under the models' own map for counts.

    The normal's mean and spread are integrated out over a grid.
    """
    low, high, middle = (inverse_softplus(scale * (x + shift)) for shift in (0, 1, 0.5))
    centre = np.average(middle, weights=counts)
    sd = np.sqrt(np.average((middle - centre) ** 2, weights=counts))
    grid = np.array([*product(centre + 2 * sd * noise * _STEPS, sd * np.exp(2 * noise * _STEPS))])
    mean, spread = grid[:, :1], grid[:, 1:]
    fits = log_between((low - mean) / spread, (high - mean) / spread) @ counts
    return float(logsumexp(fits) + 2 * np.log(noise / 3))


class Judge:
    """Weighs the candidate types of each column. A column is named by its `place` in the list."""

    def __init__(self, columns: Sequence[Column], random: np.random.Generator) -> None:
        rows = np.sort(random.permutation(len(columns[0].values))[:_MAX_ROWS])
        self._columns, self._context = columns, Context(columns, rows)
        numeric = [np.unique(column.seen) for column in columns if column.levels is None]
        self._ranges = Counter((own[0], own[-1]) for own in numeric if len(own) > 2)

    def order(self, place: int) -> np.ndarray:
        """The likeliest order of a column of text, as positions in its levels."""
        return self._text_order(place)[0]

    def weights(self, place: int) -> Weights:
        column = self._columns[place]
        levels, counts = np.unique(column.seen, return_counts=True)
        if column.levels is not None:
            odds = self._text_order(place)[1]
            scores = {"categorical": 0, "ordinal": odds} if len(levels) > 2 else {"binary": 0.0}
        elif len(levels) == 2 and (counts.max() > 1 or np.ptp(levels) == 1):
            scores = {"binary": 0.0}
        elif column.is_whole:
            scores = self._whole_scores(place, levels, counts)
        else:
            scores = continuous_scores(column.seen)
            if len(levels) <= _LONGEST_SCALE and counts.mean() >= 10:  # half stars, or doses
                scores["ordinal"] = max(scores.values()) + 1
        return dict(zip(scores, softmax(list(scores.values())).tolist(), strict=True))

    def _text_order(self, place: int) -> tuple[np.ndarray, float]:
        """The likeliest order of a column of text, and the log odds that the column is ordinal."""
        levels = self._columns[place].levels or []
        if (stated := stated_order(levels)) is not None:
            return stated, 4.0
        if not 2 < len(levels) <= _MAX_CODES:
            return np.arange(len(levels)), -_MAX_SAID
        means = self._context.levels_of(place, np.arange(len(levels)))
        best = means.best_order()
        options = [(best, -0.7 - 4 * has_catch_all(levels) + means.log_factor_of_any(best))]
        if (coded := coded_order(levels)) is not None:  # such as A, B, C or q1, q2, q3
            counts = np.bincount(self._columns[place].seen.astype(int))[coded]
            options.append((coded, -0.5 + _order_evidence(means, coded, counts)))
        odds = np.logaddexp.reduce([own for _, own in options])
        return max(options, key=lambda option: option[1])[0], _capped(odds)

    def _whole_scores(self, place: int, levels: np.ndarray, counts: np.ndarray) -> Weights:
        """Log weights of the types that a column of whole numbers could have."""
        size, span = len(levels), np.ptp(levels) + 1
        is_scale = size <= _LONGEST_SCALE and span <= 2 * _LONGEST_SCALE
        if levels[0] < 0:
            scores = {"ordinal": 0.0} if is_scale else continuous_scores(self._columns[place].seen)
            scores = {kind: own - max(scores.values()) for kind, own in scores.items()}
        elif is_scale:
            # Several columns over one range are a questionnaire's, or a grader's.
            shared = min(3, self._ranges[levels[0], levels[-1]] - 1)
            prior = 0.5 * (size - 7) + (0.5 if levels[0] == 0 else -0.5) - shared
            odds = prior + np.clip(count_log_factor(levels, counts), -3, _MAX_SAID)
            scores = {"ordinal": -np.logaddexp(0, odds), "count": -np.logaddexp(0, -odds)}
        else:
            scores = {"count": 0.0, "positive": -0.7 if levels[0] > 10 else -2.0}
        if size <= _MAX_CODES and counts.mean() >= 2:
            means = self._context.levels_of(place, levels)
            is_numbering = size == span and levels[0] in (0, 1)
            prior = -0.5 * min(size - 3, 3) - 1.5 * (not is_numbering) - 3 * (size > _LONGEST_SCALE)
            scores["categorical"] = prior - _order_evidence(means, np.arange(size), counts)
        return scores


def _order_evidence(means: LevelMeans, order: np.ndarray, counts: np.ndarray) -> float:
    return _capped(means.log_factor(order)) + min(smoothness_log_factor(counts), _MAX_SAID / 2)


def _capped(log_odds: float) -> float:
    return float(np.clip(log_odds, -_MAX_SAID, _MAX_SAID))
