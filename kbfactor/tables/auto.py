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
    EncodedTable,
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
_MAX_LOG_ODDS = 8.0  # the cap on the log odds from any one kind of evidence

Weights = dict[str, float]


def continuous_scores(values: np.ndarray) -> dict[str, float]:
    """Return the log weights of real, positive and interval.

    Each is a prior plus how well a normal distribution fits the values under that type's map.
    """
    spread = np.ptp(values)

    def fit(*maps: Map) -> float:
        logs = (map.log_slope(values).mean() - np.log(map.inverse(values).std()) for map in maps)
        return min(len(values), _TRUSTED_ROWS) * max(logs)

    low = values.min()
    high = values.max()
    is_round = any(
        min(low - first, last - high) >= 0 and max(low - first, last - high) < (last - first) / 30
        for first, last in _ROUND_BOUNDS
    )
    scores = {"real": fit(Real(low, 1 / spread))}
    # Bounds that hug the extremes would give those two any density, so few values leave more room.
    bounded = fit(*(Interval.around(values, room / len(values)) for room in (0.5, 2, 10)))
    if low >= 0:
        lifted = -values[values > 0].min() / 2 if low == 0 else 0
        maps = [Positive(lifted, scale / high) for scale in 4.0 ** np.arange(-2, 5)]
        scores["positive"] = fit(*maps) + 1.5
    # A skewed column fits the logistic map's one end, so both ends must be crowded.
    ends = min(np.mean(values < low + spread / 10), np.mean(values > high - spread / 10))
    gain = bounded - max(scores.values()) if ends > 0.05 else min(0, bounded - max(scores.values()))
    scores["interval"] = max(scores.values()) + gain + (2 if is_round else -5)
    return scores


def count_log_factor(levels: np.ndarray, counts: np.ndarray) -> float:
    """Return the log Bayes factor of a count, which has no upper end, against a scale."""
    origin = 0 if levels[0] == 0 else levels[0] if levels[0] <= 2 else levels[0] - 1
    x = levels - origin
    counts = counts * min(1, _TRUSTED_COUNTS / counts.sum())
    mean = np.average(x, weights=counts)
    noise = 1 / np.sqrt(counts.sum())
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
    """Return the log Bayes factor of a scale against arbitrary codes, from the histogram.

    A scale's histogram tends to have one peak. That of arbitrary codes has one only by chance.
    """
    peak = counts.argmax()
    slack = np.sqrt(counts)
    rises = counts[: peak + 1] + slack[: peak + 1] >= np.maximum.accumulate(counts[: peak + 1])
    falls = counts[peak:] - slack[peak:] <= np.minimum.accumulate(counts[peak:])
    if np.ptp(counts) < 4 * slack.mean():  # flat, which says nothing
        return 0.0
    if not (rises.all() and falls.all()):
        return float(np.log(0.5))
    by_chance = (len(counts) - 1) * np.log(2) - lgamma(len(counts) + 1)
    return float(np.logaddexp(0, -by_chance) - np.log(2))


def _softplus_evidence(x: np.ndarray, counts: np.ndarray, scale: float, noise: float) -> float:
    """Return the log marginal likelihood of the counts under the models' map for counts.

    The normal's mean and spread are integrated out over a grid.
    """
    low, high, middle = (inverse_softplus(scale * (x + shift)) for shift in (0, 1, 0.5))
    centre = np.average(middle, weights=counts)
    sd = np.sqrt(np.average((middle - centre) ** 2, weights=counts))
    grid = np.array([*product(centre + 2 * sd * noise * _STEPS, sd * np.exp(2 * noise * _STEPS))])
    mean = grid[:, :1]
    spread = grid[:, 1:]
    fits = log_between((low - mean) / spread, (high - mean) / spread) @ counts
    return float(logsumexp(fits) + 2 * np.log(noise / 3))


class TypeScorer:
    """Weighs the candidate types of each column, which is named by its `position` in the list."""

    def __init__(self, columns: Sequence[Column], random: np.random.Generator) -> None:
        rows = np.sort(random.permutation(len(columns[0].values))[:_MAX_ROWS])
        self._columns = columns
        self._table = EncodedTable(columns, rows)
        numeric = [np.unique(column.seen) for column in columns if column.levels is None]
        self._ranges = Counter((levels[0], levels[-1]) for levels in numeric if len(levels) > 2)

    def order(self, position: int) -> np.ndarray:
        """Return the likeliest order of a column of text, as positions in its levels."""
        return self._text_order(position)[0]

    def weights(self, position: int) -> Weights:
        """Return the weight of each type that the column could have. They add up to 1."""
        column = self._columns[position]
        levels, counts = np.unique(column.seen, return_counts=True)
        if column.levels is not None:
            odds = self._text_order(position)[1]
            scores = {"categorical": 0, "ordinal": odds} if len(levels) > 2 else {"binary": 0.0}
        elif len(levels) == 2 and (counts.max() > 1 or np.ptp(levels) == 1):
            scores = {"binary": 0.0}
        elif column.is_whole:
            scores = self._whole_scores(position, levels, counts)
        else:
            scores = continuous_scores(column.seen)
            if len(levels) <= _LONGEST_SCALE and counts.mean() >= 10:  # half stars, or doses
                scores["ordinal"] = max(scores.values()) + 1
        return dict(zip(scores, softmax(list(scores.values())).tolist(), strict=True))

    def _text_order(self, position: int) -> tuple[np.ndarray, float]:
        """Return the likeliest order of a column of text, and the log odds that it is ordinal."""
        levels = self._columns[position].levels or []
        if (stated := stated_order(levels)) is not None:
            return stated, 4.0
        if not 2 < len(levels) <= _MAX_CODES:
            return np.arange(len(levels)), -_MAX_LOG_ODDS
        means = self._table.levels_of(position, np.arange(len(levels)))
        best = means.best_order()
        options = [(best, -0.7 - 4 * has_catch_all(levels) + means.log_factor_of_any(best))]
        if (coded := coded_order(levels)) is not None:  # such as A, B, C or q1, q2, q3
            counts = np.bincount(self._columns[position].seen.astype(int))[coded]
            options.append((coded, -0.5 + _order_evidence(means, coded, counts)))
        odds = np.logaddexp.reduce([log_odds for _, log_odds in options])
        return max(options, key=lambda option: option[1])[0], _capped(odds)

    def _whole_scores(self, position: int, levels: np.ndarray, counts: np.ndarray) -> Weights:
        """Return the log weights of the types that a column of whole numbers could have."""
        size = len(levels)
        span = np.ptp(levels) + 1
        is_scale = size <= _LONGEST_SCALE and span <= 2 * _LONGEST_SCALE
        if levels[0] < 0:
            values = self._columns[position].seen
            scores = {"ordinal": 0.0} if is_scale else continuous_scores(values)
            scores = {kind: score - max(scores.values()) for kind, score in scores.items()}
        elif is_scale:
            # Several columns over one range are a questionnaire's, or a grader's.
            shared = min(3, self._ranges[levels[0], levels[-1]] - 1)
            prior = 0.5 * (size - 7) + (0.5 if levels[0] == 0 else -0.5) - shared
            odds = prior + np.clip(count_log_factor(levels, counts), -3, _MAX_LOG_ODDS)
            scores = {"ordinal": -np.logaddexp(0, odds), "count": -np.logaddexp(0, -odds)}
        else:
            scores = {"count": 0.0, "positive": -0.7 if levels[0] > 10 else -2.0}
        if size <= _MAX_CODES and counts.mean() >= 2:
            means = self._table.levels_of(position, levels)
            is_numbering = size == span and levels[0] in (0, 1)
            prior = -0.5 * min(size - 3, 3) - 1.5 * (not is_numbering) - 3 * (size > _LONGEST_SCALE)
            scores["categorical"] = prior - _order_evidence(means, np.arange(size), counts)
        return scores


def _order_evidence(means: LevelMeans, order: np.ndarray, counts: np.ndarray) -> float:
    """Return the log Bayes factor of this order, from the other columns and the histogram."""
    return _capped(means.log_factor(order)) + min(smoothness_log_factor(counts), _MAX_LOG_ODDS / 2)


def _capped(log_odds: float) -> float:
    return float(np.clip(log_odds, -_MAX_LOG_ODDS, _MAX_LOG_ODDS))
