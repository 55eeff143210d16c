"""Compiled loops for the categorical type.

Each level has a normal pseudo-observation of variance 1, and the level with the largest wins.
"""

import numpy as np
from numba.extending import register_jitable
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
    sums = np.empty(_POINTS)
    for row in range(len(means)):
        _, step, log_scale = _integrate(means[row], winners[row], sums)
        found[row] = log_scale + np.log(step * sums[-1])
    return found


@compiled
def fresh_draws(means: np.ndarray, winners: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Draw each row's pseudo-observations given its winner, without needing earlier ones."""
    pseudo = np.empty(means.shape)
    sums = np.empty(_POINTS)
    for row in range(len(means)):
        start, step, _ = _integrate(means[row], winners[row], sums)
        drawn = random.random() * sums[-1]
        point = 0
        while sums[point] < drawn:
            point += 1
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
        winning = means[row, winner] + _above(max(pseudo[row]) - means[row, winner], random)
        _draw_losers(means[row], winner, winning, pseudo[row], random)
    return pseudo


@register_jitable
def _integrate(means: np.ndarray, winner: int, sums: np.ndarray) -> tuple[float, float, float]:
    """Fill `sums` with the running total of the density of winning with each value of a grid.

    Returns the grid's start and step, and the log of the factor by which the sums were divided.
    """
    logs = sums  # the densities' logs come first, in the same array
    highest = max(means)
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
    log_scale = max(logs)
    total = 0.0
    for point in range(_POINTS):
        total += np.exp(logs[point] - log_scale)
        sums[point] = total
    return start, step, log_scale


@register_jitable
def _draw_losers(
    means: np.ndarray, winner: int, winning: float, pseudo: np.ndarray, random: np.random.Generator
) -> None:
    """Fill one row of pseudo-observations, all below the winner's."""
    for level in range(len(means)):
        if level != winner:
            pseudo[level] = means[level] - _above(means[level] - winning, random)
    pseudo[winner] = winning


@register_jitable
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
