"""From pools of likely facts to a list of leads: their probabilities, their order, and the cut."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from kbfactor.data.cardinality import SINGLE_SHARE, takes_one
from kbfactor.data.dataset import Dataset, find_triples
from kbfactor.data.index import HEAD, RELATION, SIDE_COLUMNS, TAIL, query_keys
from kbfactor.data.reading.column_names import COLUMNS
from kbfactor.inference.discovery.curve import Curve
from kbfactor.inference.discovery.demand import MISSING_ODDS, MISSING_SHARE
from kbfactor.inference.discovery.novelty import Mirrors
from kbfactor.inference.discovery.search import Scope
from kbfactor.inference.review.reviewed import Reviewed

_OF_ANSWERED = 0.02  # under --novel, the weight of a lead whose questions both have an answer
_TRIED_AT_ONCE = 200


class Wishes(NamedTuple):
    """What decides among the facts of a pool. `qualifies` gives a flag for each triple."""

    reviewed: Reviewed
    missing_share: float = MISSING_SHARE
    novel: bool = False
    qualifies: Callable[[np.ndarray], np.ndarray] | None = None


class Leads(NamedTuple):
    triples: np.ndarray
    chances: np.ndarray
    missing_share: float  # as the verdicts suggest it, if there are any


def choose(
    pools: Sequence[pd.DataFrame],
    curve: Curve | None,
    mirrors: Mirrors,
    data: Dataset,
    scope: Scope,
    wishes: Wishes,
    top: int,
) -> Leads:
    """Where pools share a fact, the first one's estimates count."""
    if curve is None or all(pool.empty for pool in pools):
        return Leads(np.empty((0, 3), np.int32), np.empty(0), wishes.missing_share)
    pool = pd.concat(own for own in pools if len(own)).drop_duplicates(COLUMNS).sort_values(COLUMNS)
    reviewed = np.vstack([wishes.reviewed.accepted, wishes.reviewed.rejected])
    pool = pool[~pool["valid"] & (find_triples(pool[COLUMNS].to_numpy(), reviewed) < 0)]
    triples = pool[COLUMNS].to_numpy(np.int32)
    chances, share = _chances(pool, triples, curve, wishes)
    chances = _coherent(triples, chances, data, wishes.reviewed.accepted)

    is_answered = wishes.novel & (pool[["head_known", "tail_known"]].to_numpy() > 0).all(axis=1)
    order = np.argsort(-chances * np.where(is_answered, _OF_ANSWERED, 1), kind="stable")
    is_allowed = scope.allowed["head"][triples[:, HEAD]] & scope.allowed["tail"][triples[:, TAIL]]
    if scope.entity is not None:
        is_allowed &= (triples[:, [HEAD, TAIL]] == scope.entity).any(axis=1)
    order = order[(is_allowed & ~mirrors.stated(triples, scope.excluded))[order]]
    if wishes.qualifies:
        passed = order[:0]
        for part in np.array_split(order, 1 + len(order) // _TRIED_AT_ONCE):
            passed = np.append(passed, part[wishes.qualifies(triples[part])])
            if len(mirrors.first_distinct(triples[passed], top, scope.per_entity)) == top:
                break
        order = passed
    order = order[mirrors.first_distinct(triples[order], top, scope.per_entity)]
    return Leads(triples[order], chances[order], share)


def _chances(
    pool: pd.DataFrame, triples: np.ndarray, curve: Curve, wishes: Wishes
) -> tuple[np.ndarray, float]:
    """The probabilities, and the share of missing facts that they imply."""
    shift = logit(wishes.missing_share) - np.log(MISSING_ODDS)
    curve = curve._replace(offsets=curve.offsets + shift)
    logits = curve.logits(pool)
    if not len(wishes.reviewed.leads) or not len(pool):
        return expit(logits), wishes.missing_share
    chances = expit(logits + wishes.reviewed.correction(curve).of(triples, logits))
    return chances, expit(logit(wishes.missing_share) + np.log(chances.sum() / expit(logits).sum()))


def _coherent(
    triples: np.ndarray, chances: np.ndarray, data: Dataset, accepted: np.ndarray
) -> np.ndarray:
    """Where a relation takes one answer, a question's leads share a probability of at most 1.

    If one of its answers has been accepted, they share only the chance of an exception.
    """
    for side in SIDE_COLUMNS:
        is_single = takes_one(data.known(), side, len(data.relations))[triples[:, RELATION]]
        keys, query_of = np.unique(query_keys(triples, side), return_inverse=True)
        rooms = np.where(np.isin(keys, query_keys(accepted, side)), 1 - SINGLE_SHARE, 1)
        rows = np.flatnonzero(is_single & (np.bincount(query_of, chances) > rooms)[query_of])
        chances[rows] = _within(chances[rows], query_of[rows], rooms)
    return chances


def _within(chances: np.ndarray, query_of: np.ndarray, rooms: np.ndarray) -> np.ndarray:
    """Lower each query's odds by one factor, which bisection finds, until they fit its room."""
    logits, low, high = logit(chances.clip(max=1 - 1e-9)), 0 * rooms - 40.0, 0.0 * rooms
    for _ in range(30):
        middle = (low + high) / 2
        is_over = np.bincount(query_of, expit(logits + middle[query_of]), len(rooms)) > rooms
        low, high = np.where(is_over, low, middle), np.where(is_over, middle, high)
    return expit(logits + low[query_of])
