"""Compiled loops for the categorical type.

Each level has a normal pseudo-observation of variance 1, and the level with the largest wins.
"""

import numpy as np
from scipy.special import log_ndtr

from kbfactor.core.compiled import compiled

_POINTS = 48  # of the midpoint rule over the winner's value
# A look-up with a straight line between entries is within 5e-7, and ten times as fast.
_FIRST = -30.0
_LAST = 6.0
_PER_UNIT = 512
_LOG_PHI = log_ndtr(np.arange(_FIRST * _PER_UNIT, _LAST * _PER_UNIT + 2) / _PER_UNIT)
_LOG_ROOT_TAU = 0.5 * np.log(2 * np.pi)


@compiled
def log_probabilities(means: np.ndarray, winners: np.ndarray) -> np.ndarray:
    """Return for each row of `means` (rows, levels) the log probability that its winner wins."""
    found = np.empty(len(means))
    logs = np.empty(_POINTS)
    for row in range(len(means)):
        _, step = _integrand(means[row], winners[row], logs)
        top = logs.max()
        found[row] = top + np.log(step * np.exp(logs - top).sum())
    return found


@compiled
def fresh_draws(means: np.ndarray, winners: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Draw each row's pseudo-observations given its winner, without needing earlier ones."""
    pseudo = np.empty_like(means)
    logs = np.empty(_POINTS)
    for row in range(len(means)):
        start, step = _integrand(means[row], winners[row], logs)
        sums = np.cumsum(np.exp(logs - logs.max()))
        point = np.searchsorted(sums, random.random() * sums[-1])
        winning = start + step * (point + random.random())
        _draw_losers(means[row], winners[row], winning, pseudo[row], random)
    return pseudo


@compiled
def gibbs_draws(
    means: np.ndarray, winners: np.ndarray, pseudo: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """Update pseudo-observations that already agree with the winners, in place."""
    for row in range(len(means)):
        winner = winners[row]
        pseudo[row, winner] = -np.inf
        winning = means[row, winner] + _above(pseudo[row].max() - means[row, winner], random)
        _draw_losers(means[row], winner, winning, pseudo[row], random)
    return pseudo


@compiled
def _integrand(means: np.ndarray, winner: int, logs: np.ndarray) -> tuple[float, float]:
    """Fill `logs` with the log density of winning with each value of a grid.

    Returns the grid's start and step.
    """
    highest = means.max()
    start = (means[winner] + highest) / 2 - 5
    step = (highest + 6 - start) / _POINTS
    for point in range(_POINTS):
        logs[point] = -((start + step * (point + 0.5) - means[winner]) ** 2) / 2 - _LOG_ROOT_TAU
    for level in range(len(means)):
        for point in range(_POINTS if level != winner else 0):
            gap = start + step * (point + 0.5) - means[level]
            if gap >= _LAST:
                break
            if gap > _FIRST:
                index = (gap - _FIRST) * _PER_UNIT
                entry = np.uint32(index)
                below = _LOG_PHI[entry]
                logs[point] += below + (index - entry) * (_LOG_PHI[entry + np.uint32(1)] - below)
            else:
                logs[point] += -(gap**2) / 2 - np.log(-gap) - _LOG_ROOT_TAU - 1 / gap**2
    return start, step


@compiled
def _draw_losers(
    means: np.ndarray, winner: int, winning: float, pseudo: np.ndarray, random: np.random.Generator
) -> None:
    for level in range(len(means)):
        value = (
            winning if level == winner else means[level] - _above(means[level] - winning, random)
        )
        pseudo[level] = value


@compiled
def _above(bound: float, random: np.random.Generator) -> float:
    """Draw a standard normal that exceeds the bound. The tail uses Robert's rejection sampler."""
    while bound < 0.3:
        value = random.standard_normal()
        if value > bound:
            return value
    rate = (bound + np.sqrt(bound**2 + 4)) / 2
    while True:
        value = bound + random.standard_exponential() / rate
        if random.standard_exponential() >= (value - rate) ** 2 / 2:
            return value
