"""What verdicts teach: a correction to the log-odds of every other fact.

It is a logistic regression on the reviewed leads, whose weights are pulled towards zero. One weight
is for all facts, and learns how much the graph really lacks. The others are for a relation, for a
question and for an entity, so a verdict moves the facts that share any of these with it.
"""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit

from kbfactor.data.index import HEAD, RELATION, TAIL, pack

# The prior standard deviations of the weights, in log-odds.
_OF_ALL = 1.5
_OF_SLOPE = 0.25
_OF_RELATION = 2.5
_OF_QUESTION = 0.8
_OF_ENTITY = 0.5
_HALF_TRUST = 10  # with so many verdicts, the priors have half of their full variance
_MIN_SLOPE = -0.8  # the model's order must still count


class Correction:
    """The fitted correction. All triples have the shape (n, 3), and all log-odds (n,)."""

    def __init__(self, triples: np.ndarray, logits: np.ndarray, is_true: np.ndarray) -> None:
        """Fit it to the reviewed leads, with the log-odds that they had."""
        self._keys = pd.Index(np.unique(_keys(triples)))
        self._centre = logits.mean()
        by_kind = np.array([_OF_RELATION, _OF_QUESTION, _OF_QUESTION, _OF_ENTITY])
        deviations = np.r_[_OF_ALL, _OF_SLOPE, by_kind[self._keys.to_numpy() % 4]]
        # A few verdicts cannot show that the model is far off, so they move it only a little.
        deviations *= np.sqrt(len(logits) / (len(logits) + _HALF_TRUST))
        overall = np.column_stack([np.ones(len(logits)), logits - self._centre])
        features = sparse.hstack([overall, self._shared(triples)], "csr")

        def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
            corrected = logits + features @ weights
            value = (
                np.logaddexp(0, np.where(is_true, -corrected, corrected)).sum()
                + np.sum((weights / deviations) ** 2) / 2
            )
            return value, features.T @ (expit(corrected) - is_true) + weights / deviations**2

        bounds = [(None, None), (_MIN_SLOPE, None), *[(None, None)] * len(self._keys)]
        self._weights = minimize(loss, 0 * deviations, jac=True, method="L-BFGS-B", bounds=bounds).x

    def of(self, triples: np.ndarray, logits: np.ndarray) -> np.ndarray:
        """Return the whole correction for leads that have these log-odds."""
        return self._weights[0] + self._weights[1] * (logits - self._centre) + self.local(triples)

    def local(self, triples: np.ndarray) -> np.ndarray:
        """Return the part of the correction that comes from a relation, question or entity."""
        return self._shared(triples) @ self._weights[2:]

    def _shared(self, triples: np.ndarray) -> sparse.csr_array:
        """Return a matrix (triples, keys), with a 1 where a triple shares a reviewed lead's key."""
        keys = _keys(triples)
        columns = self._keys.get_indexer(keys.ravel()).reshape(keys.shape)
        rows, slots = np.nonzero(columns >= 0)
        shape = len(triples), len(self._keys)
        return sparse.csr_array((np.ones(len(rows)), (rows, columns[rows, slots])), shape)


def _keys(triples: np.ndarray) -> np.ndarray:
    """Return (n, 5) keys: each fact's relation, two questions and two entities.

    The last two bits of a key tell these kinds apart.
    """
    heads, relations, tails = (triples[:, column] for column in (HEAD, RELATION, TAIL))
    keys = [relations, pack(relations, heads), pack(relations, tails), heads, tails]
    return 4 * np.column_stack(keys).astype(np.int64) + [0, 1, 2, 3, 3]
