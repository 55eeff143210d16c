"""The logistic model that weighs a pair's comparisons, and learns a source's own weights."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from kbfactor.data.index import pack

Comparisons = dict[str, np.ndarray]  # by name, one number for each pair
CONSTANT = "constant"
_MAX_EXAMPLES = 60_000
_NEWTON_STEPS = 6


class Known(NamedTuple):
    """The (n, 2) pairs that are surely one entity, and those that are surely two."""

    accepted: np.ndarray = np.empty((0, 2), np.int64)
    rejected: np.ndarray = np.empty((0, 2), np.int64)


class Candidates:
    """The pairs under study, with their comparisons. Each pair is compared only once."""

    def __init__(self, compare: Callable[[np.ndarray], Comparisons], pairs: np.ndarray) -> None:
        self._compare = compare
        self.pairs = distinct_pairs(pairs)
        self.comparisons = compare(self.pairs)

    def add(self, pairs: np.ndarray) -> None:
        """Append those of the (n, 2) pairs that are new."""
        pairs = distinct_pairs(pairs)
        if len(new := pairs[~are_among(pairs, self.pairs)]):
            self.pairs = np.vstack([self.pairs, new])
            for name, values in self._compare(new).items():
                self.comparisons[name] = np.append(self.comparisons[name], values)


def weigh(comparisons: Comparisons, weights: Mapping[str, float]) -> np.ndarray:
    """Return each pair's log-odds, as (n,). A comparison that has no weight counts for nothing."""
    total = np.full(len(next(iter(comparisons.values()))), weights.get(CONSTANT, 0), np.float32)
    for name, values in comparisons.items():
        if weight := weights.get(name):
            total += np.float32(weight) * values
    return total


def fit(
    comparisons: Comparisons,
    targets: np.ndarray,
    start: Mapping[str, float],
    stiffness: float,
    counts: np.ndarray | float = 1.0,
) -> dict[str, float]:
    """Return the weights that best give the (n,) target probabilities, each `counts` times over.

    A normal prior with the precision `stiffness` holds them near `start`, so a few pairs move them
    little. scikit-learn's model has no such centre, and takes no target between 0 and 1.
    """
    if not len(targets):
        return dict(start)
    # Of many pairs a sample is enough, in which the likely ones are favoured.
    worth = counts * (0.1 + targets)
    chances = np.minimum(worth * _MAX_EXAMPLES / worth.sum(), 1)
    kept = np.flatnonzero(np.random.default_rng(0).random(len(targets)) < chances)
    counts = (counts / chances)[kept]
    targets = targets[kept]
    names = [CONSTANT, *comparisons]
    rows = np.array([np.ones(len(kept)), *(values[kept] for values in comparisons.values())]).T
    centre = np.array([start.get(name, 0) for name in names], float)

    def loss(weights: np.ndarray) -> float:
        odds = rows @ weights
        misfit = counts @ (np.logaddexp(0, odds) - targets * odds)
        return misfit + stiffness / 2 * ((weights - centre) ** 2).sum()

    weights = centre
    for _ in range(_NEWTON_STEPS):
        found = expit(rows @ weights)
        slope = rows.T @ (counts * (found - targets)) + stiffness * (weights - centre)
        curvature = (rows.T * (counts * found * (1 - found))) @ rows
        step = np.linalg.solve(curvature + stiffness * np.eye(len(names)), slope)
        if slope @ step < 1e-3:
            break
        before = loss(weights)
        while loss(weights - step) > before + 1e-6:
            step /= 2
        weights = weights - step
    return dict(zip(names, weights.tolist(), strict=True))


def are_among(pairs: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return whether each of (n, 2) pairs is one of the (m, 2) others, in either order."""
    return pd.Index(pair_keys(pairs)).isin(pair_keys(others))


def distinct_pairs(pairs: np.ndarray) -> np.ndarray:
    """Return the distinct ones of (n, 2) pairs in order, each with the lower id first."""
    keys = np.sort(pair_keys(pairs))
    keys = keys[np.diff(keys, prepend=-1) > 0]
    pairs = unpacked(keys)
    return pairs[pairs[:, 0] != pairs[:, 1]]


def pair_keys(pairs: np.ndarray) -> np.ndarray:
    """Return a number for each of (n, 2) pairs, whichever of its ids comes first."""
    return pack(np.minimum(*pairs.T), np.maximum(*pairs.T))


def unpacked(keys: np.ndarray) -> np.ndarray:
    """Return the (n, 2) pairs that have these `pair_keys`."""
    return np.column_stack([keys >> 32, keys & 0xFFFFFFFF])
