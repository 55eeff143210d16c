"""The general latent type model (GLTM): given a rank, it learns each column's type.

Every cell picks one of its column's candidate types, and a type's weight is its share of the cells.
The variances of the rows' vectors, of the weights and of the pseudo-observations are all 1.
"""

from collections.abc import Sequence

import numpy as np

from kbfactor.tables.models.gaussian import by_precision
from kbfactor.tables.models.likelihoods import Cells, likelihood_for, spans_of


class GLTM:
    """The sampler. For each column, `shares` holds the current weights of its `candidates`."""

    def __init__(
        self,
        cells: Cells,
        candidates: Sequence[Sequence[str]],
        rank: int,
        gamma: float,
        random: np.random.Generator,
    ) -> None:
        self._cells, self._gamma, self._random = cells, gamma, random
        likelihoods = [
            [likelihood_for(kind, values, seen, False, random) for kind in kinds]
            for kinds, values, seen in zip(candidates, cells.values.T, cells.seen, strict=True)
        ]
        spans, self._free = spans_of(own for column in likelihoods for own in column)
        remaining = iter(spans)
        self._columns = [[(own, next(remaining)) for own in column] for column in likelihoods]
        self.shares = [random.dirichlet(np.full(len(kinds), gamma)) for kinds in candidates]
        self._weights = random.standard_normal((rank, len(self._free))) * self._free
        self._means = np.zeros((len(cells.values), len(self._free)))

    def sweep(self) -> None:
        random, means = self._random, self._means
        pseudo = means + random.standard_normal(means.shape)
        for column, (parts, rows) in enumerate(zip(self._columns, self._cells.seen, strict=True)):
            picks = np.zeros(len(rows), int)
            if len(parts) > 1:
                logs = self._log_joints(column, rows)
                picks = (logs - np.log(random.standard_exponential(logs.shape))).argmax(axis=0)
                masses = random.gamma(self._gamma + np.bincount(picks, minlength=len(parts)))
                self.shares[column] = np.maximum(masses / masses.sum(), 1e-300)
            for place, (own, span) in enumerate(parts):
                chosen = rows[picks == place]
                pseudo[chosen, span] = own.draw(chosen, means[chosen, span], 1.0, random)

        weights, prior = self._weights, np.eye(len(self._weights))
        vectors = by_precision(prior + weights @ weights.T, weights @ pseudo.T, random)
        drawn = by_precision(prior + vectors @ vectors.T, vectors @ pseudo, random)
        self._weights = drawn * self._free
        self._means = vectors.T @ self._weights

    def hidden_log_p(self) -> np.ndarray:
        hidden = enumerate(self._cells.hidden)
        return np.concatenate(
            [np.logaddexp.reduce(self._log_joints(c, rows)) for c, rows in hidden if len(rows)]
            or [[]]
        )

    def _log_joints(self, column: int, rows: np.ndarray) -> np.ndarray:
        logs = [
            own.log_p(rows, self._means[rows, span], 1.0) for own, span in self._columns[column]
        ]
        return np.log(self.shares[column])[:, None] + logs
