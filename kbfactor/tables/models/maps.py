"""The maps from a pseudo-observation y to a cell's number x, one for each continuous type."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from kbfactor.tables.models.gaussian import inverse_softplus, softplus
from kbfactor.tables.reading.numbers import standard_deviation

_ZERO = 1e-6  # stands for an exact 0, which has no density under `Positive`


class Real(NamedTuple):
    origin: float
    scale: float

    def forward(self, y: np.ndarray) -> np.ndarray:
        return self.origin + y / self.scale

    def inverse(self, x: np.ndarray) -> np.ndarray:
        return self.scale * (x - self.origin)

    def log_slope(self, x: np.ndarray) -> np.ndarray:
        """The log derivative of the inverse map, needed to compare the maps' densities."""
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
