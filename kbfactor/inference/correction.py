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
_OF_ALL, _OF_SLOPE, _OF_RELATION, _OF_QUESTION, _OF_ENTITY = 1.5, 0.25, 2.5, 0.8, 0.5
_MIN_SLOPE = -0.8  # the model's order must still count


class Correction:
    def __init__(self, triples: np.ndarray, logits: np.ndarray, is_true: np.ndarray) -> None:
        """From the reviewed leads, with the log-odds that they had."""
        self._keys, self._centre = pd.Index(np.unique(_keys(triples))), logits.mean()
        by_kind = np.array([_OF_RELATION, _OF_QUESTION, _OF_QUESTION, _OF_ENTITY])
        spreads = np.r_[_OF_ALL, _OF_SLOPE, by_kind[self._keys.to_numpy() % 4]]
        overall = np.column_stack([np.ones(len(logits)), logits - self._centre])
        features = sparse.hstack([overall, self._shared(triples)], "csr")

        def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
            own = logits + features @ weights
            value = (
                np.logaddexp(0, np.where(is_true, -own, own)).sum()
                + np.sum((weights / spreads) ** 2) / 2
            )
            return value, features.T @ (expit(own) - is_true) + weights / spreads**2

        bounds = [(None, None), (_MIN_SLOPE, None), *[(None, None)] * len(self._keys)]
        self._weights = minimize(loss, 0 * spreads, jac=True, method="L-BFGS-B", bounds=bounds).x

    def of(self, triples: np.ndarray, logits: np.ndarray) -> np.ndarray:
        """The whole correction, for a lead that has these log-odds."""
        return self._weights[0] + self._weights[1] * (logits - self._centre) + self.local(triples)

    def local(self, triples: np.ndarray) -> np.ndarray:
        """The part that comes from a relation, a question or an entity."""
        return self._shared(triples) @ self._weights[2:]

    def _shared(self, triples: np.ndarray) -> sparse.csr_array:
        keys = _keys(triples)
        places = self._keys.get_indexer(keys.ravel()).reshape(keys.shape)
        entries = np.ones((places >= 0).sum()), (np.nonzero(places >= 0)[0], places[places >= 0])
        return sparse.csr_array(entries, (len(triples), len(self._keys)))


def _keys(triples: np.ndarray) -> np.ndarray:
    """A fact's relation, two questions and two entities. The last two bits tell these apart."""
    heads, relations, tails = (triples[:, column] for column in (HEAD, RELATION, TAIL))
    own = [relations, pack(relations, heads), pack(relations, tails), heads, tails]
    return 4 * np.column_stack(own).astype(np.int64) + [0, 1, 2, 3, 3]
