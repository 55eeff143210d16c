"""The Gaussian pseudo-observation y, and the maps from it to a cell's number x.

The probabilities and draws stay exact far into the tails. There is one map for each continuous
type, and a count uses the positive one.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import expit, log_ndtr, ndtri_exp

from kbfactor.tables.reading.numbers import standard_deviation

Number = np.ndarray | float
_ZERO = 1e-6  # stands for an exact 0, which has no density under `Positive`


def softplus(y: Number) -> np.ndarray:
    return np.logaddexp(0, y)


def inverse_softplus(t: Number) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return t + np.log(-np.expm1(-t))


def log_density(x: Number, mean: Number, variance: float) -> np.ndarray:
    return -0.5 * (np.log(2 * np.pi * variance) + np.square(x - mean) / variance)


def log_between(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Return the log of a standard normal's mass between the bounds."""
    _, low, high = _reflected(low, high)
    upper = log_ndtr(high)
    with np.errstate(divide="ignore"):
        return upper + np.log(-np.expm1(np.minimum(log_ndtr(low) - upper, 0)))


def truncated(
    mean: Number, sd: float, low: np.ndarray, high: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """Draw from a normal distribution, once between each pair of bounds."""
    sign, low, high = _reflected((low - mean) / sd, (high - mean) / sd)
    uniform = random.uniform(np.finfo(float).tiny, 1, low.shape)
    mass = np.logaddexp(log_ndtr(low) + np.log1p(-uniform), log_ndtr(high) + np.log(uniform))
    return mean + sd * sign * np.clip(ndtri_exp(np.minimum(mass, -1e-300)), low, high)


def by_precision(
    precision: np.ndarray, shifts: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """Draw for each column h of `shifts` a vector with the mean P^-1 h and the covariance P^-1."""
    root = solve_triangular(np.linalg.cholesky(precision), np.eye(len(precision)), lower=True)
    return root.T @ (root @ shifts + random.standard_normal(shifts.shape))


def _reflected(low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Mirror bounds in the upper tail into the lower one, where `log_ndtr` is precise.

    Returns the sign that undoes this, and the new bounds.
    """
    flip = low > 0
    return 1 - 2 * flip, np.where(flip, -high, low), np.where(flip, -low, high)


class Real(NamedTuple):
    origin: float
    scale: float

    def forward(self, y: np.ndarray) -> np.ndarray:
        return self.origin + y / self.scale

    def inverse(self, x: np.ndarray) -> np.ndarray:
        return self.scale * (x - self.origin)

    def log_slope(self, x: np.ndarray) -> np.ndarray:
        """Return the log derivative of the inverse map, needed to compare the maps' densities."""
        return np.full(np.shape(x), np.log(self.scale))


class Positive(NamedTuple):
    origin: float
    scale: float

    def forward(self, y: np.ndarray) -> np.ndarray:
        return self.origin + softplus(y) / self.scale

    def inverse(self, x: np.ndarray) -> np.ndarray:
        return inverse_softplus(self._scaled(x))

    def log_slope(self, x: np.ndarray) -> np.ndarray:
        return np.log(self.scale) - np.log(-np.expm1(-self._scaled(x)))

    def _scaled(self, x: np.ndarray) -> np.ndarray:
        scaled = np.maximum(self.scale * (x - self.origin), np.finfo(float).tiny)
        return np.where(x > self.origin, scaled, _ZERO)


class Interval(NamedTuple):
    low: float
    high: float

    @classmethod
    def around(cls, values: np.ndarray, margin: float = 1e-4) -> "Interval":
        gap = max(margin * np.ptp(values), np.spacing(np.abs(values).max()))
        return cls(values.min() - gap, values.max() + gap)

    def forward(self, y: np.ndarray) -> np.ndarray:
        return self.low + (self.high - self.low) * expit(2 * y)

    def inverse(self, x: np.ndarray) -> np.ndarray:
        return np.log((x - self.low) / (self.high - x)) / 2

    def log_slope(self, x: np.ndarray) -> np.ndarray:
        return np.log((1 / (x - self.low) + 1 / (self.high - x)) / 2)


Map = Real | Positive | Interval


def map_for(kind: str, values: np.ndarray, by_spread: bool) -> Map:
    """Fit a type's map to a column.

    With `by_spread` it is scaled by the standard deviation, as in GLFM. Otherwise it is scaled by
    the largest value, as in GLTM.
    """
    if kind == "interval":
        return Interval.around(values)
    origin = {"real": values.mean(), "positive": 0.0, "count": values.min() - 1}[kind]
    scale = 1 / standard_deviation(values) if by_spread else 2 / (values.max() - origin)
    return (Real if kind == "real" else Positive)(origin, scale)
