"""Telling stated facts from made-up errors of one kind.

There are two classifiers, each fitted on half of the pairs of entities. A fact is judged by the one
that has met neither it nor its mirror.
"""

import numpy as np
from scipy.special import logit
from sklearn.ensemble import HistGradientBoostingClassifier

from kbfactor.data.index import HEAD, TAIL, pack
from kbfactor.errors import InputError


class CrossFitted:
    def __init__(self, triples: np.ndarray, features: np.ndarray, is_made: np.ndarray) -> None:
        self._fitted, folds = [], _folds(triples)
        for rows in (folds != 0, folds != 1):
            if len(set(is_made[rows])) < 2:
                raise InputError("An audit needs facts about more pairs of entities.")
            classifier = HistGradientBoostingClassifier(
                max_iter=int(np.clip(np.sqrt((~is_made[rows]).sum()), 40, 80)),
                learning_rate=0.2,
                min_samples_leaf=50,
                l2_regularization=5,
                max_features=0.3,
                early_stopping=False,
                random_state=0,
            )
            classifier.fit(features[rows], is_made[rows])
            self._fitted.append((classifier, logit(is_made[rows].mean())))

    def log_ratios(self, triples: np.ndarray, features: np.ndarray) -> np.ndarray:
        """How much likelier each triple's features are for an error than for a stated fact."""
        found, folds = np.empty(len(triples)), _folds(triples)
        for fold, (classifier, prior) in enumerate(self._fitted):
            if (own := folds == fold).any():
                found[own] = classifier.decision_function(features[own]) - prior
        return found


def _folds(triples: np.ndarray) -> np.ndarray:
    pairs = pack(*np.sort(triples[:, [HEAD, TAIL]], axis=1).T).astype(np.uint64)
    return pairs * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(63)
