"""The nested latent feature model (NLFM), and the two Gibbs samplers that it runs in turn.

The general latent type model (GLTM) picks each column's type, given a rank. The general latent
feature model (GLFM) finds a number of binary row features under those types, and that number is
GLTM's next rank.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logsumexp

from kbfactor.tables.models.buffet import resample_features
from kbfactor.tables.models.likelihoods import Categorical, Cells, likelihood_for, spans_of
from kbfactor.tables.models.maps import by_precision
from kbfactor.tables.requests import Schedule

_WEIGHT_VARIANCE = 1.0  # in units of a column's noise
_NOISE_SHAPE = _NOISE_SCALE = _FIRST_NOISE = 2.0
_FIRST_DENSITY = 0.2
Tick = Callable[[], object]  # called after each sweep
HIDDEN_SHARE = 0.01


class GLTM:
    """The sampler of types. `shares` holds the current weights of each column's `candidates`.

    Every cell picks one of its column's candidate types, and a type's weight is its share of the
    cells. The variances of the rows' vectors, of the weights and of the pseudo-observations are 1.
    """

    def __init__(
        self,
        cells: Cells,
        candidates: Sequence[Sequence[str]],
        rank: int,
        gamma: float,
        random: np.random.Generator,
    ) -> None:
        self._cells = cells
        self._gamma = gamma
        self._random = random
        likelihoods = [
            [likelihood_for(kind, values, seen, False, random) for kind in kinds]
            for kinds, values, seen in zip(candidates, cells.values.T, cells.seen, strict=True)
        ]
        spans, self._free = spans_of(likelihood for column in likelihoods for likelihood in column)
        remaining = iter(spans)
        self._columns = [
            [(likelihood, next(remaining)) for likelihood in column] for column in likelihoods
        ]
        self.shares = [random.dirichlet(np.full(len(kinds), gamma)) for kinds in candidates]
        self._weights = random.standard_normal((rank, len(self._free))) * self._free
        self._means = np.zeros((len(cells.values), len(self._free)))

    def sweep(self) -> None:
        """Update each cell's type and pseudo-observation, then the row vectors and the weights."""
        random = self._random
        means = self._means
        pseudo = means + random.standard_normal(means.shape)
        for column, (parts, rows) in enumerate(zip(self._columns, self._cells.seen, strict=True)):
            picks = np.zeros(len(rows), int)
            if len(parts) > 1:
                logs = self._log_joints(column, rows)
                picks = (logs - np.log(random.standard_exponential(logs.shape))).argmax(axis=0)
                masses = random.gamma(self._gamma + np.bincount(picks, minlength=len(parts)))
                self.shares[column] = np.maximum(masses / masses.sum(), 1e-300)
            for candidate, (likelihood, span) in enumerate(parts):
                chosen = rows[picks == candidate]
                pseudo[chosen, span] = likelihood.draw(chosen, means[chosen, span], 1.0, random)

        weights = self._weights
        prior = np.eye(len(self._weights))
        vectors = by_precision(prior + weights @ weights.T, weights @ pseudo.T, random)
        drawn = by_precision(prior + vectors @ vectors.T, vectors @ pseudo, random)
        self._weights = drawn * self._free
        self._means = vectors.T @ self._weights

    def hidden_log_p(self) -> np.ndarray:
        """Return the log probability of each hidden cell, column by column."""
        hidden = enumerate(self._cells.hidden)
        return np.concatenate(
            [np.logaddexp.reduce(self._log_joints(c, rows)) for c, rows in hidden if len(rows)]
            or [[]]
        )

    def _log_joints(self, column: int, rows: np.ndarray) -> np.ndarray:
        """Return the log probability (candidates, rows) of each cell together with each type."""
        logs = [
            likelihood.log_p(rows, self._means[rows, span], 1.0)
            for likelihood, span in self._columns[column]
        ]
        return np.log(self.shares[column])[:, None] + logs


class GLFM:
    """The sampler of the rows' binary features, given the type of each column."""

    def __init__(
        self,
        cells: Cells,
        types: Sequence[str],
        random: np.random.Generator,
        *,
        first_count: int = 2,
        alpha: float = 1.0,
        bias: bool = False,
    ) -> None:
        self._cells = cells
        self._random = random
        self._alpha = alpha
        self._bias = bias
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
        """The rows' flags (rows, K), without the bias."""
        return self._z[:, int(self._bias) :] > 0

    def sweep(self) -> None:
        """Update the features, the weights, the pseudo-observations and the columns' noise."""
        random = self._random
        widths = [likelihood.width for likelihood in self._likelihoods]
        scales = np.sqrt(np.repeat(self._variances, widths))
        unit = (self._pseudo / scales)[:, self._free]
        self._z = z = resample_features(
            self._z,
            unit,
            alpha=self._alpha,
            weight_variance=_WEIGHT_VARIANCE,
            bias=self._bias,
            random=random,
        )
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
        """Return the log probability of each hidden cell, column by column."""
        parts = zip(
            self._likelihoods, self._cells.hidden, self._spans, self._variances, strict=True
        )
        return np.concatenate(
            [
                likelihood.log_p(rows, self._means[rows, span], noise)
                for likelihood, rows, span, noise in parts
            ]
        )

    def predictive_draws(self, column: int, rows: np.ndarray) -> np.ndarray:
        """Draw two values for each of these cells. Opposite noise makes their mean steadier."""
        means = self._means[rows, self._spans[column]]
        noise = self._random.normal(0, self._variances[column] ** 0.5, means.shape)
        emit = self._likelihoods[column].emit
        return np.array([emit(means + sign * noise, self._random) for sign in (1, -1)])

    def _draw_pseudo(self, fresh: bool) -> None:
        parts = zip(self._likelihoods, self._cells.seen, self._spans, self._variances, strict=True)
        for likelihood, rows, span, variance in parts:
            means = self._means[rows, span]
            unseen = np.ones(len(self._z), bool)
            if isinstance(likelihood, Categorical) and not fresh:
                drawn = likelihood.redraw(rows, means, self._pseudo[rows, span], self._random)
            else:
                drawn = likelihood.draw(rows, means, variance, self._random)
            self._pseudo[rows, span] = drawn
            unseen[rows] = False
            self._pseudo[unseen, span] = self._random.normal(
                self._means[unseen, span], variance**0.5
            )


class Loop(NamedTuple):
    """The outcome of one loop. A score is the mean log probability of the hidden cells."""

    shares: list[np.ndarray]
    rank: int  # that the loop ends with
    gltm_score: float | None
    glfm_score: float | None = None


def fit_types(
    cells: Cells,
    candidates: Sequence[Sequence[str]],
    *,
    rank: int,
    schedule: Schedule,
    random: np.random.Generator,
    tick: Tick,
) -> Loop:
    """Run GLTM once, and average each column's weights over the second half of the sweeps."""
    model = GLTM(cells, candidates, rank, schedule.gamma, random)
    kept, score = run(model, schedule.gltm_sweeps, tick, lambda: list(model.shares))
    return Loop([np.mean(shares, axis=0) for shares in zip(*kept, strict=True)], rank, score)


def nest(
    cells: Cells,
    candidates: Sequence[Sequence[str]],
    schedule: Schedule,
    random: np.random.Generator,
    tick: Tick,
) -> list[Loop]:
    """Alternate the two samplers. Each run starts afresh, and passes on only the rank or types."""
    loops = []
    rank = schedule.rank
    for _ in range(schedule.loops):
        inner = fit_types(cells, candidates, rank=rank, schedule=schedule, random=random, tick=tick)
        types = [
            kinds[int(shares.argmax())]
            for kinds, shares in zip(candidates, inner.shares, strict=True)
        ]
        outer = GLFM(cells, types, random, first_count=rank, alpha=schedule.alpha)
        _, score = run(outer, schedule.typing_sweeps, tick, list)
        rank = max(1, outer.features.shape[1])
        loops.append(inner._replace(rank=rank, glfm_score=score))
    return loops


def run(
    model: GLFM | GLTM, sweeps: int, tick: Tick, observe: Callable[[], Any]
) -> tuple[list[Any], float | None]:
    """Run a sampler, treating the first half of the sweeps as burn-in.

    Returns what `observe` gave after each later sweep, and the mean log probability of the hidden
    cells, or None if none is hidden.
    """
    kept = []
    logs = []
    for sweep in range(sweeps):
        model.sweep()
        if sweep >= sweeps // 2:
            kept.append(observe())
            logs.append(model.hidden_log_p())
        tick()
    if not len(logs[0]):
        return kept, None
    return kept, float(np.mean(logsumexp(logs, axis=0)) - np.log(len(logs)))
