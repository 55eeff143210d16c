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
# The weights that come with the package are a fit over many graphs, times this factor: one curve
# through all is flatter than that of any one. A trial on a validation split starts without it,
# since its many answers would take too steep a curve for a sign of many gaps.
SHARPENING = 1.3
OTHER_SIDE = {"head": "tail", "tail": "head"}
_SURE = 1e-3  # a share this near to 1 says no more than 1 does
_FLOOR = 1e-9
_OUTSIDE_DOMAIN = 1e-4  # stands for an expected count of 0
_FULL_SUPPORT = 1.5  # more says no more, since a rule that sure may as well have exceptions
_MAX_GUESS = 0.9  # of a share that was not asked for
# How far a fit may stray from the weights that it starts from, as standard deviations.
_OF_SCALE = 0.03  # of all weights together, as a share of their size
_OF_WEIGHT = 0.03
_OF_LINKS = 0.5
_OF_CONSTANT = 0.3
_OF_OFFSET = 0.9
_STEPS = 8
_STEP_SIZE = 0.8


def expit(logits: np.ndarray) -> np.ndarray:
    """Return the probabilities of log-odds. SciPy's would delay a first answer."""
    return np.exp(-np.logaddexp(0, -logits))


class FactModel(NamedTuple):
    """The weights of `features`, and what is known of each relation."""

    weights: np.ndarray
    offsets: np.ndarray  # (relations,)
    odds: np.ndarray  # (relations,): its missing facts for each stated one
    is_rough: bool = False  # too few facts were hidden to fit it

    def logits(self, pool: Pool) -> np.ndarray:
        """Return the (n,) log-odds of a pool's facts, from both of their queries."""
        relations = np.asarray(pool["relation"])
        odds = np.maximum(self.odds[relations], np.asarray(pool.get("least_odds", 0)))
        return features(pool, odds) @ self.weights + self.offsets[relations]

    def one_sided_logits(self, pool: Pool, side: str) -> np.ndarray:
        """Return the (n,) log-odds of a pool's facts, without the other side's share.

        Both queries estimate one number, the expected count times the share. That gives a guess.
        """
        other = OTHER_SIDE[side]
        expected = pool[f"{side}_demand"] * pool[f"{side}_share"]
        guess = np.minimum(expected / (pool[f"{other}_demand"] + _FLOOR), _MAX_GUESS)
        guessed = {f"{other}_share": guess, f"{other}_rest": pool[f"{side}_rest"]}
        return self.logits({name: pool[name] for name in pool} | guessed)

    def with_missing_share(self, share: float | None) -> Self:
        """Return the model for a graph whose relations all lack this share, if one is given."""
        if share is None:
            return self
        return self._replace(odds=np.full(len(self.odds), share / (1 - share)))

    def to_stored(self, relations: pd.Index) -> dict[str, Any]:
        """Return the model as JSON, with labels in place of the relations' ids."""
        by_label = {
            name: dict(zip(relations, getattr(self, name).tolist(), strict=False))
            for name in ("offsets", "odds")
        }
        return {"weights": self.weights.tolist(), "is_rough": self.is_rough, **by_label}

    @classmethod
    def from_stored(cls, stored: dict[str, Any], relations: pd.Index) -> Self:
        """Return the model that `to_stored` gave. A relation that it lacks is like the others."""
        usual = np.median([*stored["odds"].values()])
        offsets = np.array([stored["offsets"].get(label, 0) for label in relations])
        odds = np.array([stored["odds"].get(label, usual) for label in relations])
        return cls(np.array(stored["weights"]), offsets, odds, stored["is_rough"])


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


class Trial(NamedTuple):
    """Candidates of a graph from which some facts were hidden, as the model sees them."""

    features: np.ndarray  # (n, 18)
    relations: np.ndarray  # (n,)
    is_hidden: np.ndarray  # (n,)
    hidden_shares: np.ndarray  # (n,): the chance that a true candidate is one of the hidden facts


class Fit(NamedTuple):
    weights: np.ndarray
    offsets: np.ndarray  # (relations,)
    by_relation: np.ndarray  # (relations,): the log-likelihood, less the pull on the offset
    pull: float  # on the weights, as a cost in log-likelihood


def fit(trial: Trial, start: np.ndarray, relation_count: int) -> Fit:
    """Fit the weights and offsets by Fisher scoring, with a pull to the weights `start`.

    A candidate is hidden with the chance that it is true, times its `hidden_shares`.
    """
    inputs, relations, is_hidden, hidden_shares = trial
    deviations = np.r_[np.full(len(start) - 3, _OF_WEIGHT), _OF_LINKS, _OF_LINKS, _OF_CONSTANT]
    pull = np.linalg.inv(_OF_SCALE**2 * np.outer(start, start) + np.diag(deviations**2))
    weights = start.copy()
    offsets = np.zeros(relation_count)

    def chances() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each candidate's chance to be hidden, and the slope and curvature of its loss."""
        true = expit(inputs @ weights + offsets[relations])
        hidden = (hidden_shares * true).clip(_FLOOR, 1 - _FLOOR)
        ratio = (1 - true) / (1 - hidden)
        return hidden, (hidden - is_hidden) * ratio, hidden * (1 - true) * ratio

    def by_relation(values: np.ndarray) -> np.ndarray:
        return np.bincount(relations, values, relation_count)

    for _ in range(_STEPS):
        _, slopes, curvatures = chances()
        hessian = (inputs.T * curvatures) @ inputs + pull
        step = np.linalg.solve(hessian, slopes @ inputs + pull @ (weights - start))
        # A full step can overshoot where the probabilities are near 0 or 1.
        weights -= _STEP_SIZE * step / max(1, np.std(inputs @ step) if len(inputs) else 0)
        _, slopes, curvatures = chances()
        gradient = by_relation(slopes) + offsets / _OF_OFFSET**2
        offsets -= _STEP_SIZE * (gradient / (by_relation(curvatures) + _OF_OFFSET**-2)).clip(-1, 1)
    hidden = chances()[0]
    likelihoods = by_relation(np.log(np.where(is_hidden, hidden, 1 - hidden)))
    likelihoods = likelihoods - (offsets / _OF_OFFSET) ** 2 / 2
    moved = weights - start
    return Fit(weights, offsets, likelihoods, moved @ pull @ moved / 2)
