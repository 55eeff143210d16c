"""The chance that a fact is missing, as a logistic curve on its two queries' estimates."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

_SURE = 1e-3  # a share this near to 1 says no more than 1 does
_FLOOR = 1e-9
# The curve has four weights for the query with fewer known answers, four for the other, and a
# constant. The four are for the logs of its demand, of its share and of one minus its share, and
# for whether it has no answer. With these defaults, the odds are the geometric mean of the two
# queries' demand times share.
_DEFAULTS = np.array([0.5, 0.5, 0.0, 0.0, 0.5, 0.5, 0.0, 0.0, 0.0])
_PULL, _OFFSET_PULL = 4.0, 2.0  # to the defaults, and of each relation's offset to 0


class Curve(NamedTuple):
    weights: np.ndarray
    offsets: np.ndarray  # by relation

    def logits(self, pool: pd.DataFrame) -> np.ndarray:
        return _features(pool) @ self.weights + self.offsets[pool["relation"]]


def default_curve(relation_count: int) -> Curve:
    return Curve(_DEFAULTS, np.zeros(relation_count))


def fit_curve(
    pool: pd.DataFrame, relation_count: int, missing_per_valid: float | np.ndarray
) -> Curve:
    """Fit the curve to the pool's validation facts, by maximum likelihood.

    With k missing facts for each of validation, a candidate that is missing with the chance q,
    given that it is not in validation, is in validation with the chance q / (k + q).
    """
    from scipy.optimize import minimize  # too slow to import for a run that has its curve

    features, relations = _features(pool), pool["relation"].to_numpy()
    is_valid, count = pool["valid"].to_numpy(), len(_DEFAULTS)
    start = np.append(_DEFAULTS, np.zeros(relation_count))
    pulls = np.append(np.full(count, _PULL), np.full(relation_count, _OFFSET_PULL))

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        logits = features @ values[:count] + values[count:][relations]
        chances = expit(logits)
        value = np.log(missing_per_valid + chances).sum() + np.logaddexp(0, -logits[is_valid]).sum()
        slopes = (1 - chances) * (chances / (missing_per_valid + chances) - is_valid)
        gradient = np.append(slopes @ features, np.bincount(relations, slopes, relation_count))
        return value + pulls @ (values - start) ** 2 / 2, gradient + pulls * (values - start)

    # The bounds keep the order of a query's scores.
    side = [(0, None), (0.05, None), (0, None), (None, None)]
    bounds = [*side, *side, *[(None, None)] * (1 + relation_count)]
    found = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds).x
    return Curve(found[:count], found[count:])


def _features(pool: pd.DataFrame) -> np.ndarray:
    tail, head = (_of_side(pool, side) for side in ("tail", "head"))
    narrow_tail = (pool["tail_known"] <= pool["head_known"]).to_numpy()[:, None]
    sides = np.where(narrow_tail, np.hstack([tail, head]), np.hstack([head, tail]))
    return np.column_stack([sides, np.ones(len(pool))])


def _of_side(pool: pd.DataFrame, side: str) -> np.ndarray:
    demand, share, known = (pool[f"{side}_{name}"] for name in ("demand", "share", "known"))
    logs = (
        np.log(np.where(demand > 0, demand, _SURE)),
        np.log(share + _FLOOR),
        -np.log(1 + _SURE - share),
    )
    return np.column_stack([*logs, known == 0])
