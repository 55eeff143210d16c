"""GLFM's update of the rows' binary features, with the weights integrated out."""

import math

import numpy as np
from numba.extending import register_jitable

from kbfactor.core.compiled import compiled
from kbfactor.tables.requests import MAX_FEATURES

_MAX_NEW = 4  # for one row at once, and more when alpha / rows is not small


def resample_features(
    features: np.ndarray,
    pseudo: np.ndarray,
    *,
    alpha: float,
    weight_variance: float,
    bias: bool,
    random: np.random.Generator,
) -> np.ndarray:
    """Update every row's features once, under an Indian buffet prior.

    `pseudo` holds the pseudo-observations, scaled to unit noise. With `bias`, the first feature is
    all ones and stays so.
    """
    rows, count = features.shape
    room = max(MAX_FEATURES, count)
    z = np.zeros((rows, room))
    q = np.zeros((room, room))
    weights = np.zeros((room, pseudo.shape[1]))
    z[:, :count] = features
    q[:count, :count] = np.linalg.inv(features.T @ features + np.eye(count) / weight_variance)
    weights[:count] = q[:count, :count] @ (features.T @ pseudo)
    pseudo = np.ascontiguousarray(pseudo)
    rate = alpha / rows
    _sweep(
        z, z.sum(axis=0), q, weights, count, pseudo, rate, float(weight_variance), int(bias), random
    )
    return z[:, z.any(axis=0)]


@compiled
def _sweep(
    z: np.ndarray,
    holders: np.ndarray,
    q: np.ndarray,
    weights: np.ndarray,
    count: int,
    pseudo: np.ndarray,
    rate: float,
    weight_variance: float,
    fixed: int,
    random: np.random.Generator,
) -> None:
    """Update the features `z` in place, one row at a time. `holders` counts each one's rows.

    `q` and `weights` are the posterior covariance and mean of the weights. Only the first `count`
    features are in use. A deleted feature leaves a slot of zeros among them, which a new feature
    may take.
    """
    qz = np.empty(len(q))
    misfit = np.empty(pseudo.shape[1])
    for row in range(len(z)):
        flags = z[row]
        cells = pseudo[row]
        _move_row(flags, cells, q, weights, count, qz, misfit, -1.0)
        for feature in range(count):
            holders[feature] -= flags[feature]
        spread = _predict(flags, cells, q, weights, count, qz, misfit)
        error = _squared(misfit, misfit, 0.0)

        for feature in _shuffled(fixed, count, random):
            if holders[feature] > 0:
                change = 1 - 2 * flags[feature]
                new_spread = spread + 2 * change * qz[feature] + q[feature, feature]
                new_error = _squared(misfit, weights[feature], -change)
                odds = change * math.log(holders[feature] / (len(z) - holders[feature]))
                odds += _fit(new_spread, new_error, len(cells)) - _fit(spread, error, len(cells))
                if random.logistic() < odds:
                    flags[feature] += change
                    spread = new_spread
                    error = new_error
                    for other in range(count):
                        qz[other] += change * q[feature, other]
                    for column in range(len(cells)):
                        misfit[column] -= change * weights[feature, column]

        for feature in range(fixed, count):
            if holders[feature] == 0 and q[feature, feature] > 0:
                spread -= flags[feature] * weight_variance
                flags[feature] = q[feature] = q[:, feature] = weights[feature] = 0
        new = _new_count(spread, error, len(cells), rate, weight_variance, random)
        for feature in range(fixed, len(q) if new else 0):
            if new and holders[feature] == 0:
                flags[feature] = 1
                q[feature, feature] = weight_variance
                new -= 1
                count = max(count, feature + 1)
        _move_row(flags, cells, q, weights, count, qz, misfit, 1.0)
        for feature in range(count):
            holders[feature] += flags[feature]


@register_jitable
def _predict(
    flags: np.ndarray,
    cells: np.ndarray,
    q: np.ndarray,
    weights: np.ndarray,
    count: int,
    qz: np.ndarray,
    misfit: np.ndarray,
) -> float:
    """Set `qz` to Q z and `misfit` to the row's cells minus their means, and return z'Q z."""
    qz[:count] = 0
    spread = 0.0
    for column in range(len(cells)):
        misfit[column] = cells[column]
    for feature in range(count):
        if flags[feature]:
            for other in range(count):
                qz[other] += q[feature, other]
            for column in range(len(cells)):
                misfit[column] -= weights[feature, column]
    for feature in range(count):
        spread += flags[feature] * qz[feature]
    return spread


@register_jitable
def _move_row(
    flags: np.ndarray,
    cells: np.ndarray,
    q: np.ndarray,
    weights: np.ndarray,
    count: int,
    qz: np.ndarray,
    misfit: np.ndarray,
    sign: float,
) -> None:
    """Add a row to the weights' posterior if `sign` is 1, or remove it if `sign` is -1."""
    gain = sign / (1 + sign * _predict(flags, cells, q, weights, count, qz, misfit))
    for feature in range(count):
        pull = gain * qz[feature]
        for other in range(count):
            q[feature, other] -= pull * qz[other]
        for column in range(len(cells)):
            weights[feature, column] += pull * misfit[column]


@register_jitable
def _new_count(
    spread: float,
    error: float,
    width: int,
    rate: float,
    weight_variance: float,
    random: np.random.Generator,
) -> int:
    """Draw the number of features that this row alone has, by the Gumbel-max trick."""
    best = 0
    best_value = -np.inf
    for new in range(_MAX_NEW + 1 + int(4 * rate)):
        log_prior = new * math.log(rate) - math.lgamma(new + 1)
        value = log_prior - math.log(random.standard_exponential())
        value += _fit(spread + new * weight_variance, error, width)
        if value > best_value:
            best = new
            best_value = value
    return best


@register_jitable
def _fit(spread: float, error: float, width: int) -> float:
    """Return a row's log likelihood, up to a constant, with the weights integrated out."""
    return -(width * math.log1p(spread) + error / (1 + spread)) / 2


@register_jitable
def _squared(first: np.ndarray, second: np.ndarray, factor: float) -> float:
    """Return the squared length of `first + factor * second`."""
    total = 0.0
    for index in range(len(first)):
        total += (first[index] + factor * second[index]) ** 2
    return total


@register_jitable
def _shuffled(start: int, stop: int, random: np.random.Generator) -> np.ndarray:
    """Return a range in a random order."""
    order = np.arange(start, stop)
    for index in range(1, len(order)):
        other = int(random.random() * (index + 1))
        order[index], order[other] = order[other], order[index]
    return order
