"""Linear guesses for the cells of a table.

One multivariate Gaussian is fitted to all columns by expectation-maximisation (EM). A cell's guess
is its mean under that Gaussian, given the other cells of its row.
"""

import numpy as np

from kbfactor.core.compiled import compiled, in_parallel

_ROUNDS = 12
_FOLDS = 5
_RIDGES = (0.001, 0.01, 0.1, 0.5, 2.0)
_FLOOR = 1e-3


class Linear:
    """The fitted Gaussian. `x` has standardised columns, with NaN for gaps.

    The rows are divided into folds. A cell that has a value is guessed from the other folds, so
    that its error is a fair estimate of the error in a gap.
    """

    def __init__(self, x: np.ndarray, random: np.random.Generator) -> None:
        self._gaps = np.isnan(x)
        self._x = np.nan_to_num(x)
        self._folds = random.permutation(len(x)) % _FOLDS
        covariance = self._pairwise()
        count = len(x)
        for _ in range(_ROUNDS if self._gaps.any() else 1):
            moments = self._moments(covariance + _FLOOR * np.eye(x.shape[1]))
            covariance = moments.sum(axis=0) / count
        sizes = np.bincount(self._folds, minlength=_FOLDS)
        self._covariances = [
            *(
                (count * covariance - moment) / max(1, count - n)
                for moment, n in zip(moments, sizes, strict=True)
            ),
            covariance,
        ]
        self._inverses: dict[tuple[float, int], tuple[np.ndarray, np.ndarray]] = {}

    def without(self, span: slice, rows: np.ndarray, scored: int) -> np.ndarray:
        """Return these rows with their gaps filled, treating the dimensions in `span` as gaps.

        Of several ridge penalties, it uses the one that best guesses the first `scored` dimensions
        of the span.
        """
        seen = rows[~self._gaps[rows, span.start]]
        target = slice(span.start, span.start + scored)

        def error(ridge: float) -> float:
            sample = seen[:: 1 + len(seen) // 2000]
            return np.square(self._filled(span, sample, ridge) - self._x[sample])[:, target].sum()

        return self._filled(span, rows, min(_RIDGES, key=error))

    def _filled(self, span: slice, rows: np.ndarray, ridge: float) -> np.ndarray:
        x = self._x[rows]
        gaps = self._gaps[rows]
        folds = np.where(gaps[:, span.start], _FOLDS, self._folds[rows])
        gaps[:, span] = True

        def fill(fold: int) -> None:
            if (ridge, fold) not in self._inverses:
                covariance = self._covariances[fold] + ridge * np.eye(x.shape[1])
                self._inverses[ridge, fold] = covariance, np.linalg.inv(covariance)
            part = x[folds == fold]
            _condition(part, gaps[folds == fold], *self._inverses[ridge, fold], np.empty((0, 0)))
            x[folds == fold] = part

        in_parallel(fill, range(_FOLDS + 1))
        return x

    def _pairwise(self) -> np.ndarray:
        """Return a first covariance, from the rows that have both columns of each pair.

        Without it, EM converges slowly when most cells are missing.
        """
        present = (~self._gaps).astype(float)
        sizes, axes = np.linalg.eigh(self._x.T @ self._x / (present.T @ present + 1))
        return (axes * np.maximum(sizes, 0.01)) @ axes.T

    def _moments(self, covariance: np.ndarray) -> np.ndarray:
        """Take the E step: return the expected sums of products (folds, columns, columns)."""
        precision = np.linalg.inv(covariance)
        moments = np.zeros((_FOLDS, *covariance.shape))

        def add(fold: int) -> None:
            part = self._x[self._folds == fold]
            _condition(part, self._gaps[self._folds == fold], covariance, precision, moments[fold])
            moments[fold] += part.T @ part

        in_parallel(add, range(_FOLDS))
        return moments


@compiled
def _condition(
    x: np.ndarray,
    gaps: np.ndarray,
    covariance: np.ndarray,
    precision: np.ndarray,
    gap_covariance: np.ndarray,
) -> None:
    """Fill each row's gaps with their conditional means, in place.

    Unless `gap_covariance` is empty, the gaps' conditional covariances are added to it. Each row
    inverts a matrix the size of its gaps or of its values, whichever is smaller.
    """
    sparse_rows = 0
    explained = np.zeros_like(gap_covariance)
    for row in range(len(x)):
        absent = np.flatnonzero(gaps[row])
        present = np.flatnonzero(~gaps[row])
        for column in absent:
            x[row, column] = 0
        if len(absent) > len(present):
            sparse_rows += 1
            if len(present):
                inverse = _inverse_of_part(covariance, present)
                x[row] = (inverse @ x[row][present]) @ covariance[present]
                _add_to_part(explained, present, inverse)
        elif len(absent):
            inverse = _inverse_of_part(precision, absent)
            means = -(inverse @ (precision[absent] @ x[row]))
            for gap in range(len(absent)):
                x[row, absent[gap]] = means[gap]
            _add_to_part(gap_covariance, absent, inverse)
    if len(gap_covariance):
        gap_covariance += sparse_rows * covariance - covariance @ explained @ covariance


@compiled
def _inverse_of_part(matrix: np.ndarray, indices: np.ndarray) -> np.ndarray:
    part = np.empty((len(indices), len(indices)))
    for row in range(len(indices)):
        for column in range(len(indices)):
            part[row, column] = matrix[indices[row], indices[column]]
    return np.linalg.inv(part)


@compiled
def _add_to_part(matrix: np.ndarray, indices: np.ndarray, part: np.ndarray) -> None:
    for row in range(len(indices) if len(matrix) else 0):
        for column in range(len(indices)):
            matrix[indices[row], indices[column]] += part[row, column]
