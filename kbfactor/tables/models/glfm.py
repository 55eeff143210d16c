"""The general latent feature model (GLFM): given the types, it learns binary row features."""

from collections.abc import Sequence

import numpy as np

from kbfactor.tables.models.buffet import resample_features
from kbfactor.tables.models.gaussian import by_precision
from kbfactor.tables.models.likelihoods import Categorical, Cells, likelihood_for, spans_of

_WEIGHT_VARIANCE = 1.0  # in units of a column's noise
_NOISE_SHAPE = _NOISE_SCALE = _FIRST_NOISE = 2.0
_FIRST_DENSITY = 0.2


class GLFM:
    def __init__(
        self,
        cells: Cells,
        types: Sequence[str],
        random: np.random.Generator,
        first_count: int = 2,
        alpha: float = 1.0,
        bias: bool = False,
    ) -> None:
        self._cells, self._random, self._alpha, self._bias = cells, random, alpha, bias
        self._likelihoods = [
            likelihood_for(kind, values, seen, True, random)
            for kind, values, seen in zip(types, cells.values.T, cells.seen, strict=True)
        ]
        self._spans, self._free = spans_of(self._likelihoods)
        self._variances = np.array([_FIRST_NOISE if x.has_scale else 1 for x in self._likelihoods])
        rows = len(cells.values)
        drawn = random.random((rows, first_count)) < _FIRST_DENSITY
        self._z = np.hstack([np.ones((rows, int(bias))), drawn[:, drawn.any(axis=0)]])
        self._means, self._pseudo = np.zeros((2, rows, len(self._free)))
        self._draw_pseudo(fresh=True)

    @property
    def features(self) -> np.ndarray:
        """A row of flags for each row of the table, without the bias."""
        return self._z[:, int(self._bias) :] > 0

    def sweep(self) -> None:
        random, widths = self._random, [own.width for own in self._likelihoods]
        scales = np.sqrt(np.repeat(self._variances, widths))
        unit = (self._pseudo / scales)[:, self._free]
        prior = self._alpha, _WEIGHT_VARIANCE, self._bias
        self._z = z = resample_features(self._z, unit, *prior, random)
        weights = np.zeros((z.shape[1], len(self._free)))
        precision = z.T @ z + np.eye(z.shape[1]) / _WEIGHT_VARIANCE
        weights[:, self._free] = by_precision(precision, z.T @ unit, random) * scales[self._free]
        self._means = z @ weights
        self._draw_pseudo(fresh=False)
        for column, span in enumerate(self._spans):
            if self._likelihoods[column].has_scale:
                errors = np.square(self._pseudo[:, span] - self._means[:, span]).sum()
                sizes = np.square(weights[:, span]).sum() / _WEIGHT_VARIANCE
                precision = random.gamma(_NOISE_SHAPE + sum(z.shape) / 2)
                self._variances[column] = (_NOISE_SCALE + (errors + sizes) / 2) / precision

    def hidden_log_p(self) -> np.ndarray:
        parts = zip(
            self._likelihoods, self._cells.hidden, self._spans, self._variances, strict=True
        )
        return np.concatenate(
            [own.log_p(rows, self._means[rows, span], noise) for own, rows, span, noise in parts]
        )

    def predictive_draws(self, column: int, rows: np.ndarray) -> np.ndarray:
        """Draw two values for each of these cells. Opposite noise makes their mean steadier."""
        means = self._means[rows, self._spans[column]]
        noise = self._random.normal(0, self._variances[column] ** 0.5, means.shape)
        emit = self._likelihoods[column].emit
        return np.array([emit(means + sign * noise, self._random) for sign in (1, -1)])

    def _draw_pseudo(self, fresh: bool) -> None:
        parts = zip(self._likelihoods, self._cells.seen, self._spans, self._variances, strict=True)
        for own, rows, span, variance in parts:
            means, unseen = self._means[rows, span], np.ones(len(self._z), bool)
            if isinstance(own, Categorical) and not fresh:
                drawn = own.redraw(rows, means, self._pseudo[rows, span], self._random)
            else:
                drawn = own.draw(rows, means, variance, self._random)
            self._pseudo[rows, span], unseen[rows] = drawn, False
            self._pseudo[unseen, span] = self._random.normal(
                self._means[unseen, span], variance**0.5
            )
