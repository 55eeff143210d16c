"""Normal probabilities and draws that stay exact far into the tails."""

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import log_ndtr, ndtri_exp

Number = np.ndarray | float


def softplus(y: Number) -> np.ndarray:
    return np.logaddexp(0, y)


def inverse_softplus(t: Number) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return t + np.log(-np.expm1(-t))


def log_density(x: Number, mean: Number, variance: float) -> np.ndarray:
    return -0.5 * (np.log(2 * np.pi * variance) + np.square(x - mean) / variance)


def log_between(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """The log of a standard normal's mass between the bounds."""
    _, low, high = _reflected(low, high)
    upper = log_ndtr(high)
    with np.errstate(divide="ignore"):
        return upper + np.log(-np.expm1(np.minimum(log_ndtr(low) - upper, 0)))


def truncated(
    mean: Number, sd: float, low: np.ndarray, high: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    sign, low, high = _reflected((low - mean) / sd, (high - mean) / sd)
    uniform = random.uniform(np.finfo(float).tiny, 1, low.shape)
    mass = np.logaddexp(log_ndtr(low) + np.log1p(-uniform), log_ndtr(high) + np.log(uniform))
    return mean + sd * sign * np.clip(ndtri_exp(np.minimum(mass, -1e-300)), low, high)


def by_precision(
    precision: np.ndarray, shifts: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """For each column h of `shifts`, a draw with the mean P^-1 h and the covariance P^-1."""
    root = solve_triangular(np.linalg.cholesky(precision), np.eye(len(precision)), lower=True)
    return root.T @ (root @ shifts + random.standard_normal(shifts.shape))


def _reflected(low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Mirror bounds in the upper tail into the lower one, where `log_ndtr` is precise.

    Returns the sign that undoes this, and the new bounds.
    """
    flip = low > 0
    return 1 - 2 * flip, np.where(flip, -high, low), np.where(flip, -low, high)
