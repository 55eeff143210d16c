"""How each type makes a cell from Gaussian pseudo-observations, and a table of such cells.

A likelihood holds one column's cells. Its methods take `rows`, the positions of some cells that
have a value, and `means`, which has a row for each of those and a column for each
pseudo-observation.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from kbfactor.tables.models import categorical
from kbfactor.tables.models.maps import Map, log_between, log_density, map_for, truncated

_ROWS_FOR_METROPOLIS = 100  # a threshold's Gibbs step shrinks as 1 / rows


class Likelihood(ABC):
    width = 1
    has_scale = False  # whether the data can tell the variance of its pseudo-observation
    is_pinned = False  # whether the last pseudo-observation's weights stay at zero

    @abstractmethod
    def log_p(self, rows: np.ndarray, means: np.ndarray, variance: float) -> np.ndarray:
        """Return the cells' log probabilities or densities (rows,)."""

    @abstractmethod
    def draw(
        self, rows: np.ndarray, means: np.ndarray, variance: float, random: np.random.Generator
    ) -> np.ndarray:
        """Draw the pseudo-observations (rows, width), given the cells."""

    @abstractmethod
    def emit(self, pseudo: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """Return the cells (rows,) that these pseudo-observations (rows, width) make."""


class Continuous(Likelihood):
    has_scale = True

    def __init__(self, values: np.ndarray, map: Map, noise: float) -> None:
        self._map = map
        self._noise = noise
        with np.errstate(invalid="ignore", divide="ignore"):  # a hidden cell may be out of range
            self._targets = map.inverse(values)
            self._log_slopes = map.log_slope(values)

    def log_p(self, rows: np.ndarray, means: np.ndarray, variance: float) -> np.ndarray:
        density = log_density(self._targets[rows], means[:, 0], variance + self._noise)
        return np.fmax(density + self._log_slopes[rows], -np.inf)

    def draw(
        self, rows: np.ndarray, means: np.ndarray, variance: float, random: np.random.Generator
    ) -> np.ndarray:
        posterior_variance = 1 / (1 / variance + 1 / self._noise)
        centres = posterior_variance * (means / variance + self._targets[rows, None] / self._noise)
        return centres + np.sqrt(posterior_variance) * random.standard_normal(means.shape)

    def emit(self, pseudo: np.ndarray, random: np.random.Generator) -> np.ndarray:
        return self._map.forward(random.normal(pseudo[:, 0], np.sqrt(self._noise)))


class _Cut(Likelihood):
    """A discrete type: a cell's value tells between which bounds its pseudo-observation lies."""

    @abstractmethod
    def _bounds(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]: ...

    def log_p(self, rows: np.ndarray, means: np.ndarray, variance: float) -> np.ndarray:
        return log_between(*((bound - means[:, 0]) / variance**0.5 for bound in self._bounds(rows)))

    def draw(
        self, rows: np.ndarray, means: np.ndarray, variance: float, random: np.random.Generator
    ) -> np.ndarray:
        return truncated(means[:, 0], variance**0.5, *self._bounds(rows), random)[:, None]


class Count(_Cut):
    """The lowest count takes all the mass below it."""

    has_scale = True

    def __init__(self, values: np.ndarray, map: Map, lowest: float) -> None:
        self._map = map
        self._lowest = lowest
        self._low = np.where(values <= lowest, -np.inf, map.inverse(values))
        self._high = map.inverse(np.maximum(values, lowest) + 1)

    def _bounds(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._low[rows], self._high[rows]

    def emit(self, pseudo: np.ndarray, random: np.random.Generator) -> np.ndarray:
        return np.maximum(np.floor(self._map.forward(pseudo[:, 0])), self._lowest)


class Ordinal(_Cut):
    """Ordered levels, divided by thresholds. With two levels, this is the binary type."""

    def __init__(
        self, values: np.ndarray, levels: np.ndarray, prior: float, random: np.random.Generator
    ) -> None:
        self._levels = levels
        self._prior = prior
        self._codes = np.searchsorted(levels, values).clip(max=len(levels) - 1)
        rises = np.cumsum(np.append(0, 4 * random.random(len(levels) - 2) / len(levels)))
        self.cuts = np.r_[-np.inf, rises - (len(levels) > 2), np.inf]  # below each level, and above

    def _bounds(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.cuts[self._codes[rows]], self.cuts[self._codes[rows] + 1]

    def draw(
        self, rows: np.ndarray, means: np.ndarray, variance: float, random: np.random.Generator
    ) -> np.ndarray:
        """Draw the pseudo-observations, and update the thresholds too.

        Alternate thresholds are independent given the rest, so they move in two halves.
        """
        count = len(self._levels)
        halves = [np.arange(first, count, 2) for first in (2, 3) if first < count]
        for half in halves if len(rows) >= _ROWS_FOR_METROPOLIS else ():
            self._leap(half, rows, means, variance, random)
        pseudo = super().draw(rows, means, variance, random)
        largest = np.full(count, -np.inf)
        smallest = np.full(count, np.inf)
        np.maximum.at(largest, self._codes[rows], pseudo[:, 0])
        np.minimum.at(smallest, self._codes[rows], pseudo[:, 0])
        for half in halves:
            low = np.maximum(self.cuts[half - 1], largest[half - 1])
            high = np.minimum(self.cuts[half + 1], smallest[half])
            self.cuts[half] = truncated(0, self._prior**0.5, low, high, random)
        return pseudo

    def _leap(
        self,
        half: np.ndarray,
        rows: np.ndarray,
        means: np.ndarray,
        variance: float,
        random: np.random.Generator,
    ) -> None:
        """Take a Metropolis step on these thresholds, integrating out the pseudo-observations."""

        def log_posteriors() -> np.ndarray:
            cells = self.log_p(rows, means, variance)
            by_level = np.bincount(self._codes[rows], cells, len(self._levels))
            return by_level[half - 1] + by_level[half] - self.cuts[half] ** 2 / (2 * self._prior)

        old = self.cuts[half]
        before = log_posteriors()
        new = random.normal(old, 2 / np.sqrt(len(rows)))
        self.cuts[half] = np.where(
            (self.cuts[half - 1] < new) & (new < self.cuts[half + 1]), new, old
        )
        accepted = -random.exponential(size=len(half)) < log_posteriors() - before
        self.cuts[half] = np.where(accepted, self.cuts[half], old)

    def emit(self, pseudo: np.ndarray, random: np.random.Generator) -> np.ndarray:
        return self._levels[np.searchsorted(self.cuts[1:-1], pseudo[:, 0])]


class Categorical(Likelihood):
    """A cell is the level with the largest pseudo-observation. Their variance is always 1."""

    is_pinned = True

    def __init__(self, values: np.ndarray, levels: np.ndarray) -> None:
        self._levels = levels
        self.width = len(levels)
        self._codes = np.searchsorted(levels, values).clip(max=len(levels) - 1)

    def log_p(self, rows: np.ndarray, means: np.ndarray, variance: float) -> np.ndarray:
        return categorical.log_probabilities(np.ascontiguousarray(means), self._codes[rows])

    def draw(
        self, rows: np.ndarray, means: np.ndarray, variance: float, random: np.random.Generator
    ) -> np.ndarray:
        return categorical.fresh_draws(np.ascontiguousarray(means), self._codes[rows], random)

    def redraw(
        self, rows: np.ndarray, means: np.ndarray, pseudo: np.ndarray, random: np.random.Generator
    ) -> np.ndarray:
        """Take a Gibbs step from pseudo-observations that fit the cells, without an integral."""
        return categorical.gibbs_draws(
            np.ascontiguousarray(means), self._codes[rows], pseudo, random
        )

    def emit(self, pseudo: np.ndarray, random: np.random.Generator) -> np.ndarray:
        return self._levels[pseudo.argmax(axis=1)]


def likelihood_for(
    kind: str, values: np.ndarray, seen: np.ndarray, is_glfm: bool, random: np.random.Generator
) -> Likelihood:
    """Return the likelihood of one type for a column, with the constants of the authors' code.

    `values` has NaN for a gap. A map's constants come from the rows in `seen` alone, but the levels
    come from all cells.
    """
    if kind in ("ordinal", "categorical", "binary"):
        levels = np.unique(values[~np.isnan(values)])
        if not is_glfm and kind != "binary" and np.ptp(levels) < 100 and not (levels % 1).any():
            levels = np.arange(levels[0], levels[-1] + 1)  # GLTM keeps the gaps
        if kind == "categorical":
            return Categorical(values, levels)
        return Ordinal(values, levels, 2.0 if is_glfm else 1.0, random)
    map = map_for(kind, values[seen], by_spread=is_glfm)
    if kind == "count":
        return Count(values, map, values[seen].min())
    return Continuous(values, map, 0.01 if is_glfm else 0.001)


class Cells(NamedTuple):
    """`values` has NaN for a gap. `seen` and `hidden` list each column's rows of that kind."""

    values: np.ndarray
    seen: list[np.ndarray]
    hidden: list[np.ndarray]

    @classmethod
    def of(cls, values: np.ndarray, hidden_share: float, random: np.random.Generator) -> "Cells":
        """Hide a share of the cells at random.

        A column's extremes are never hidden, so that every hidden cell is within the range of its
        maps.
        """
        present = ~np.isnan(values)
        hide = present & (random.random(values.shape) < hidden_share)
        for extreme in (np.nanargmin, np.nanargmax):
            hide[extreme(values, axis=0), np.arange(values.shape[1])] = False
        return cls(values, *([*map(np.flatnonzero, mask.T)] for mask in (present & ~hide, hide)))


def spans_of(likelihoods: Iterable[Likelihood]) -> tuple[list[slice], np.ndarray]:
    """Lay the likelihoods' pseudo-observations side by side in one matrix.

    Returns each likelihood's slice of the columns, and a mask of the columns whose weights are
    learned rather than pinned at zero.
    """
    spans = []
    free: list[bool] = []
    for likelihood in likelihoods:
        spans.append(slice(len(free), len(free) + likelihood.width))
        free += [True] * (likelihood.width - 1) + [not likelihood.is_pinned]
    return spans, np.array(free)
