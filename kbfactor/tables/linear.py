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
        """Return these rows, each filled under the covariance of the folds that it is not in."""
        x = self._x[rows]
        gaps = self._gaps[rows]
        folds = np.where(gaps[:, span.start], _FOLDS, self._folds[rows])
        gaps[:, span] = True

        def fill(fold: int) -> None:
            if (ridge, fold) not in self._inverses:
                covariance = self._covariances[fold] + ridge * np.eye(x.shape[1])
                self._inverses[ridge, fold] = covariance, np.linalg.inv(covariance)
            part = x[folds == fold]
            _fill(part, gaps[folds == fold], *self._inverses[ridge, fold], np.empty((2, 0, 0)))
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
            doubt = _condition(part, self._gaps[self._folds == fold], covariance, precision)
            moments[fold] = doubt + part.T @ part

        in_parallel(add, range(_FOLDS))
        return moments


def _condition(
    x: np.ndarray, gaps: np.ndarray, covariance: np.ndarray, precision: np.ndarray
) -> np.ndarray:
    """Fill the gaps of `x` in place, and return the sum of their conditional covariances."""
    of_gaps, of_values = inverses = np.zeros((2, *covariance.shape))
    sparse_rows = _fill(x, gaps, covariance, precision, inverses)
    return of_gaps + (sparse_rows * covariance - covariance @ of_values @ covariance)


@compiled
def _fill(
    x: np.ndarray,
    gaps: np.ndarray,
    covariance: np.ndarray,
    precision: np.ndarray,
    inverses: np.ndarray,
) -> int:
    """Fill each row's gaps with their conditional means, and return the number of sparse rows.

    A row inverts the precision of its gaps. A sparse one, which is mostly gaps, inverts the
    covariance of its values. The two `inverses` get the sum of each kind, unless they are empty.
    """
    sparse_rows = 0
    columns = np.empty(x.shape[1], np.int64)
    for row in range(len(x)):
        gap_count = 0
        for column in range(x.shape[1]):
            if gaps[row, column]:
                x[row, column] = 0
                gap_count += 1
        is_sparse = 2 * gap_count > x.shape[1]
        sparse_rows += is_sparse
        size = 0
        for column in range(x.shape[1]):
            columns[size] = column
            size += gaps[row, column] != is_sparse
        if size == 0:
            continue
        chosen = columns[:size]
        matrix_rows = (covariance if is_sparse else precision)[chosen]
        part = np.empty((size, size))
        for first in range(size):
            for second in range(size):
                part[first, second] = matrix_rows[first, chosen[second]]
        inverse = np.linalg.inv(part)
        if is_sparse:
            for column, mean in enumerate((inverse @ x[row][chosen]) @ matrix_rows):
                x[row, column] = mean
        else:
            for gap, shift in enumerate(inverse @ (matrix_rows @ x[row])):
                x[row, chosen[gap]] = -shift
        for first in range(size if inverses.size else 0):
            for second in range(size):
                inverses[int(is_sparse), chosen[first], chosen[second]] += inverse[first, second]
    return sparse_rows
