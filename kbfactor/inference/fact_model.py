"""The probability that a fact which the graph does not state is true.

It is a logistic model of the estimates of the fact's two queries, and of how much its relation
lacks. A query costs time, so the second is asked only of a fact that the first finds at all likely.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
import pandas as pd

from kbfactor.data.index import SIDE_COLUMNS
from kbfactor.inference.missing import REFERENCE_ODDS

# The columns of `QueryScores.pool`. A further one, `least_odds`, raises the odds of a relation.
Pool: TypeAlias = pd.DataFrame | dict[str, np.ndarray]

UNLIKELY = 0.02  # under this probability, one query's word is enough
NEARLY_ALL = 0.15  # at most this many queries with no answer, for each that has one
OTHER_SIDE = {"head": "tail", "tail": "head"}
_SURE = 1e-3  # a share this near to 1 says no more than 1 does
_FLOOR = 1e-9
_OUTSIDE_DOMAIN = 1e-4  # stands for an expected count of 0
_FULL_SUPPORT = 1.5  # more says no more, since a rule that sure may as well have exceptions
_MAX_GUESS = 0.9  # of a share that was not asked for
_HUB = 400  # known answers
# The fields that are stored by relation, with the value for a relation that is not stored.
_BY_RELATION = {"offsets": 0, "odds": None, "first_odds": 0, "exceptions": [0, 0]}
HOLD_ODDS = np.isin(range(18), [0, 7, 14])  # which features hold the log of the odds


def expit(logits: np.ndarray) -> np.ndarray:
    """Return the probabilities of log-odds. SciPy's would delay a first answer."""
    return np.exp(-np.logaddexp(0, -logits))


class FactModel(NamedTuple):
    """The weights of `features`, and what is known of each relation."""

    weights: np.ndarray
    offsets: np.ndarray  # (relations,)
    odds: np.ndarray  # (relations,): its missing facts for each stated one
    first_odds: np.ndarray  # (relations,): the least, for a query that ought to have an answer
    # (relations, 2): its false candidates that look like gaps, for each stated fact, by `parts_of`
    exceptions: np.ndarray
    # Of the missing facts that have an inverse, the share that leave it stated.
    single_share: float = 0.5
    is_rough: bool = False  # the trial found too few hidden facts, or no sure ones

    def odds_of(self, pool: Pool) -> tuple[np.ndarray, np.ndarray]:
        """Return the (n,) odds of a gap and of an exception, among the facts like a pool's."""
        relations = np.asarray(pool["relation"])
        shares = share_of_gaps(pool, self.single_share)
        odds = self.odds[relations] * shares
        for side in SIDE_COLUMNS:
            is_usual = np.asarray(pool[f"{side}_demand"]) > REFERENCE_ODDS / NEARLY_ALL
            is_due = is_usual & (np.asarray(pool[f"{side}_known"]) == 0)
            odds = np.maximum(odds, is_due * self.first_odds[relations])
        # The expected count of a first answer already allows for the questions that have none.
        exceptions = self.exceptions[relations, parts_of(pool)] * shares * are_further(pool)
        return np.maximum(odds, np.asarray(pool.get("least_odds", 0))), exceptions

    def logits(self, pool: Pool) -> np.ndarray:
        """Return the (n,) log-odds of a pool's facts, from both of their queries."""
        odds, exceptions = self.odds_of(pool)
        logits = features(pool, odds) @ self.weights + self.offsets[np.asarray(pool["relation"])]
        return -np.logaddexp(-logits, np.log(exceptions / odds + _FLOOR**2))

    def one_sided_logits(self, pool: Pool, side: str) -> np.ndarray:
        """Return the (n,) log-odds of a pool's facts, without the other side's share.

        Both queries estimate one number, the expected count times the share. That gives a guess.
        A hub's shortlist has no room for all its answers, so it never finds a fact unlikely.
        """
        other = OTHER_SIDE[side]
        expected = pool[f"{side}_demand"] * pool[f"{side}_share"]
        guess = np.minimum(expected / (pool[f"{other}_demand"] + _FLOOR), _MAX_GUESS)
        guessed = {f"{other}_share": guess, f"{other}_rest": pool[f"{side}_rest"]}
        logits = self.logits({name: pool[name] for name in pool} | guessed)
        return np.where(np.asarray(pool[f"{side}_known"]) > _HUB, np.maximum(logits, 0), logits)

    def with_missing_share(self, share: float | None) -> Self:
        """Return the model for a graph whose relations all lack this share, if one is given."""
        if share is None:
            return self
        odds = np.full(len(self.odds), share / (1 - share))
        # What was taken for exceptions may be the gaps that the user knows of.
        exceptions = self.exceptions - np.maximum(odds - self.odds, 0)[:, None]
        return self._replace(odds=odds, first_odds=0 * odds, exceptions=exceptions.clip(0))

    def to_stored(self, relations: pd.Index) -> dict[str, Any]:
        """Return the model as JSON, with labels in place of the relations' ids."""
        stored = {name: np.asarray(value).tolist() for name, value in self._asdict().items()}
        return stored | {
            name: dict(zip(relations, stored[name], strict=False)) for name in _BY_RELATION
        }

    @classmethod
    def from_stored(cls, stored: dict[str, Any], relations: pd.Index) -> Self:
        """Return the model that `to_stored` gave. A relation that it lacks is like the others."""
        fields: dict[str, Any] = stored | {"weights": np.array(stored["weights"])}
        usual_odds = np.median([*stored["odds"].values()])
        for name, usual in (_BY_RELATION | {"odds": usual_odds}).items():
            fields[name] = np.array([stored[name].get(label, usual) for label in relations])
        return cls(**fields)


def share_of_gaps(pool: Pool, single_share: float) -> np.ndarray:
    """Return the (n,) shares of their relations' gaps that are like a pool's facts.

    Where a fact has an inverse, its gap leaves the inverse fact stated or takes it along.
    """
    inverse = np.asarray(pool.get("inverse", 0))
    return np.where(inverse > 0, single_share, 1 + inverse * single_share)


def parts_of(pool: Pool) -> np.ndarray:
    """Return 1 for each of a pool's facts whose inverse fact is stated, and 0 for the others."""
    return (np.asarray(pool.get("inverse", 0)) > 0).astype(int)


def are_further(pool: Pool) -> np.ndarray:
    """Return whether both queries of each of a pool's facts have an answer already."""
    return (np.asarray(pool["head_known"]) > 0) & (np.asarray(pool["tail_known"]) > 0)


def combined(one_sided: Callable[[str], np.ndarray], two_sided: np.ndarray) -> np.ndarray:
    """Return (n,) probabilities: the two-sided ones, except where a side finds a fact unlikely."""
    tail, head = map(one_sided, SIDE_COLUMNS)
    return np.select([tail < UNLIKELY, head < UNLIKELY], [tail, head], two_sided)


def features(pool: Pool, odds: np.ndarray | float) -> np.ndarray:
    """Return the features (facts, 18), for relations that have these odds of a missing fact.

    There are seven for the query with fewer known answers and seven for the other, then the log of
    the odds, the clash, the support and a constant. Queries with as many answers get their mean.
    """
    tail, head = (_of_side(pool, side, odds) for side in SIDE_COLUMNS)
    surplus = np.asarray(pool["head_known"]) - np.asarray(pool["tail_known"])
    of_tail = (1 + np.sign(surplus)[:, None]) / 2
    narrow = of_tail * tail + (1 - of_tail) * head
    constant = np.ones(len(tail))
    log_odds = constant * np.log(odds / REFERENCE_ODDS)
    clash = np.asarray(pool["clash"], np.float64)
    # A link that goes with the fact is no support where another link excludes it.
    support = np.minimum(np.asarray(pool["support"], np.float64), _FULL_SUPPORT) * np.exp(-clash)
    return np.column_stack([narrow, tail + head - narrow, log_odds, clash, support, constant])


def _of_side(pool: Pool, side: str, odds: np.ndarray | float) -> np.ndarray:
    """Return one query's features (facts, 7)."""
    names = "demand", "share", "rest", "known"
    demand, share, rest, known = (np.asarray(pool[f"{side}_{name}"], np.float64) for name in names)
    expected = np.where(demand > 0, demand, _OUTSIDE_DOMAIN) * odds / REFERENCE_ODDS
    is_unanswered = known == 0
    # A query with no answer lacks its first one with at most the chance 1.
    expected = np.where(is_unanswered, np.minimum(expected, 1), expected)
    columns = (
        np.log(expected),
        np.log(share + _FLOOR),
        -np.log(1 + _SURE - share),
        is_unanswered,
        -np.log(1 + 10 * _SURE - is_unanswered * expected * share),
        np.log(rest + _SURE / 10),
        np.log1p(known),
    )
    return np.column_stack(columns)
