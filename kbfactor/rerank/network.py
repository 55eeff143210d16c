"""The small network that scores a candidate from its features, as NumPy arrays.

`training/reranker/network.py` has its gradients, with which these weights are fitted.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from kbfactor.rerank.features.counts import PRIOR
from kbfactor.rerank.shortlists import Shortlists

FOLDS = 4
WIDTH = 64  # of a hidden layer
_ROWS_AT_ONCE = 2048  # so that the hidden layers stay in the cache


class Network(NamedTuple):
    """`FOLDS` networks, each of which was fitted without one part of the validation queries.

    A network adds a correction to the log of a candidate's prior. It has two hidden layers, and a
    vector for each directed relation, which shifts the first layer and gives the output's weights.
    """

    features: Sequence[str]  # the names of its inputs, in order
    arrays: Mapping[str, np.ndarray]  # by the names under which a run saves them
    sources: Mapping[str, float]  # of the lists that it was fitted on, each with its weight


def score_candidates(network: Network, lists: Shortlists) -> np.ndarray:
    """A row of scores for each fold's network, with a column for each candidate."""
    weights, columns = network.arrays, [lists.names.index(name) for name in network.features]
    relations, relation_of = np.unique(lists.directed_relations[lists.rows], return_inverse=True)
    effects = weights["step_vectors"][:, relations] @ weights["step_effects"] + weights["biases"]
    shifts, lasts, directs = map(np.ascontiguousarray, np.split(effects, [WIDTH, 2 * WIDTH], -1))

    scores = np.tile(lists.feature(PRIOR), (FOLDS, 1))
    for start in range(0, len(lists.candidates), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        standard = (lists.features[rows].take(columns, 1) - weights["centres"]) * weights["scales"]
        own = relation_of[rows]
        for fold in range(FOLDS):
            hidden = _layer(standard, weights["first"][fold], shifts[fold].take(own, 0))
            hidden += _layer(hidden, weights["second"][fold], weights["second_bias"][fold])
            scores[fold, rows] += np.vecdot(hidden, lasts[fold].take(own, 0))
            scores[fold, rows] += np.vecdot(standard, directs[fold].take(own, 0))
    return scores


def _layer(inputs: np.ndarray, matrix: np.ndarray, bias: np.ndarray) -> np.ndarray:
    outputs = inputs @ matrix
    outputs += bias
    return np.maximum(outputs, 0, out=outputs)
