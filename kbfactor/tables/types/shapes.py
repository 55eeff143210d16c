"""Evidence for a column's type from the shape of its own histogram."""

from itertools import product
from math import lgamma

import numpy as np
from scipy import stats
from scipy.special import gammaln, logsumexp

from kbfactor.tables.models.gaussian import inverse_softplus, log_between
from kbfactor.tables.models.maps import Interval, Map, Positive, Real

_TRUSTED_ROWS = 50  # no real column follows a map exactly, so further rows add no evidence
_TRUSTED_COUNTS = 300
_ROUND_BOUNDS = ((0, 1), (0, 100), (-1, 1), (-90, 90), (-180, 180), (0, 360))
_STEPS = np.linspace(-3, 3, 13)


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
