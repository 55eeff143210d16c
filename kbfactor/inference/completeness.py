"""How much a graph lacks, by relation, and the `FactModel` that goes with it.

There are two kinds of evidence. In a trial, the hidden facts show how many stated facts look as a
given candidate does. Where candidates are surely true, their number over that one is the odds that
a fact is missing. And a missing fact can leave a question with no answer, so a relation with few
such questions lacks little. Each relation's estimate is drawn toward the whole graph's.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from kbfactor.inference.fact_model import NEARLY_ALL, FactModel, expit, features, share_of_gaps
from kbfactor.inference.missing import REFERENCE_ODDS

_ENOUGH_HIDDEN = 10  # among a trial's answers
_SUREST = 0.99  # the quantile of their probabilities that shows whether any are sure
_MIN_TRUST = 0.25  # with a lower one, the model is rough
# The odds of a missing fact that are weighed. Real gaps are not random, and curators fill the easy
# ones first, so no graph is taken to lack less than the first.
_ODDS = np.geomspace(0.0005, 1, 26)
_SINGLE_SHARES = np.array(
    [0.05, 0.5, 0.9]
)  # the values of `FactModel.single_share` that are weighed
_USUAL_ODDS = 0.02  # of a graph, before any evidence
_GRAPH_SPREAD = 1.0  # the standard deviation of its log
_RELATION_SPREAD = 0.3  # that of a relation, around its graph's
_EXCEPTIONAL = 0.01  # the chance that a relation's odds have nothing to do with its graph's
_MAX_TRIAL_GAIN = 2.0  # in log-likelihood, for such a relation
_ALL_HAVE_ONE = 0.5  # the chance that every question which is counted does have an answer
_MIN_QUESTIONS = 40  # with fewer, the tightest of many bounds is mostly luck
_FEW_GAPS = 3
# A trial on so few facts cannot show that a graph lacks less than is usual. With four times as
# many, it can show the least odds.
_FEW_FACTS = 1000

# How far a fit may stray from where it starts, as standard deviations. A curve that could bend
# freely would fit any smaller odds as well, so the odds are weighed under a stiff one.
_OF_SCALE = 0.05  # of all weights together, as a share of their size
_OF_WEIGHT = 0.05
_OF_LAST = 0.5  # of the clash, the support and the constant
_OF_OFFSET = 0.5
# Among sure facts, the probability has no room to say which are the surest. So their order is
# fitted as if the odds were this much smaller. Then a curve is fitted to that order.
_ORDER_ODDS = 0.05
_OF_CURVE = np.array([0.5, 2.0])  # its slope and its constant
_WITH_ODDS = [0, 7, 14]  # the features that hold the log of the odds
_FIXED = 1e-4
_STEPS = 8
_NEARBY_STEPS = 2  # from the fit of the next smaller odds
_STEP_SIZE = 0.8


class Examples(NamedTuple):
    """The candidates and the hidden facts of a trial, as a model sees them."""

    features: np.ndarray  # (n, weights)
    relations: np.ndarray  # (n,)
    is_hidden: np.ndarray  # (n,)
    hidden_odds: np.ndarray  # (n,): the facts that were hidden for each that is missing


class Prior(NamedTuple):
    weights: np.ndarray
    covariance: np.ndarray
    offset_spreads: np.ndarray  # (relations,)


class Fit(NamedTuple):
    weights: np.ndarray
    offsets: np.ndarray  # (relations,)
    by_relation: np.ndarray  # (relations,): the log-likelihood, less the pull on the offset
    total: float  # their sum, less the pull on the weights


def estimate(
    trial: pd.DataFrame,
    unanswered: tuple[np.ndarray, np.ndarray],
    start: np.ndarray,
    fact_count: int,
) -> FactModel:
    """Return the model of a graph, from the pool of its trial.

    `unanswered` is as `MissingAnswers` gives it, and `start` are the weights for a graph of which
    nothing is known.
    """
    count = len(unanswered[0])
    by_questions = _by_questions(*unanswered)
    first_odds = _first_odds(*unanswered)
    if trial.empty or trial["hidden"].sum() < _ENOUGH_HIDDEN:  # so few would only mislead
        odds = _of_relations(_of_graph(np.zeros((1, len(_ODDS))), by_questions, 1)[0], by_questions)
        return FactModel(start, np.zeros(count), odds, first_odds, is_rough=True)

    pool = {name: trial[name].to_numpy() for name in trial}
    relations = pool["relation"]

    def examples(odds: np.ndarray | float, single_share: float) -> Examples:
        odds = odds * share_of_gaps(pool, single_share)
        return Examples(features(pool, odds), relations, pool["hidden"], pool["rate"] / odds)

    def fits(prior: Prior, single_share: float) -> list[Fit]:
        found = [fit(examples(_ODDS[0], single_share), prior)]
        for odds in _ODDS[1:]:
            found.append(fit(examples(odds, single_share), prior, found[-1]))
        return found

    stiff = _stiff_prior(start, count)
    shares = _SINGLE_SHARES if pool["inverse"].any() else _SINGLE_SHARES[1:2]
    # Only sure facts show the odds. Among others, the ranker's noise would pass for gaps.
    trust = float(np.quantile(expit(features(pool, _USUAL_ODDS) @ start), _SUREST))
    by_trial = np.array([[found.total for found in fits(stiff, x)] for x in shares])
    posterior = _of_graph(by_trial, by_questions, trust)
    single_share = float(posterior.sum(axis=1) @ shares)
    of_graph = posterior.sum(axis=0)

    likeliest = of_graph.argmax()
    weights = fit(examples(_ODDS[likeliest], single_share), stiff).weights
    fixed = stiff._replace(weights=weights, covariance=_FIXED**2 * np.eye(len(weights)))
    by_relation = np.column_stack([found.by_relation for found in fits(fixed, single_share)])
    # A rule with exceptions looks like one with gaps, so a trial alone sets no relation far apart.
    by_relation = np.minimum(by_relation, by_relation[:, [likeliest]] + _MAX_TRIAL_GAIN)
    odds = _of_relations(of_graph, _doubted(by_relation + by_questions, trust))
    odds = np.maximum(odds, _USUAL_ODDS * min(1, _FEW_FACTS / fact_count) ** 3)

    order = fit(examples(_ORDER_ODDS * odds[relations], single_share), stiff)
    weights, offsets = _rescaled(order, examples(odds[relations], single_share))
    # At any other odds of a gap, a fact's odds must follow in proportion, as Bayes has it.
    excess = weights[_WITH_ODDS].sum() - 1
    weights[_WITH_ODDS[-1]] -= excess
    offsets += excess * np.log(odds / REFERENCE_ODDS)
    return FactModel(weights, offsets, odds, first_odds, single_share, trust < _MIN_TRUST)


def fit(examples: Examples, prior: Prior, nearby: Fit | None = None) -> Fit:
    """Fit the weights and offsets by Fisher scoring, perhaps from those of a `nearby` fit.

    The odds that an example is a hidden fact are its probability times its `hidden_odds`.
    """
    inputs, relations, is_hidden, hidden_odds = examples
    pull = np.linalg.inv(prior.covariance)
    offset_pulls = prior.offset_spreads**-2
    weights, offsets = nearby[:2] if nearby else (prior.weights, 0 * offset_pulls)

    def chances() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each example's odds to be hidden, and the slope and curvature of its loss."""
        true = expit(inputs @ weights + offsets[relations])
        odds = true * hidden_odds
        hidden = odds / (1 + odds)
        return odds, (hidden - is_hidden) * (1 - true), hidden / (1 + odds) * (1 - true) ** 2

    def by_relation(values: np.ndarray) -> np.ndarray:
        return np.bincount(relations, values, len(offsets))

    for _ in range(_NEARBY_STEPS if nearby else _STEPS):
        _, slopes, curvatures = chances()
        hessian = (inputs.T * curvatures) @ inputs + pull
        step = np.linalg.solve(hessian, slopes @ inputs + pull @ (weights - prior.weights))
        # A full step can overshoot where the probabilities are near 0 or 1.
        weights = weights - _STEP_SIZE * step / max(1, np.std(inputs @ step))
        _, slopes, curvatures = chances()
        step = (by_relation(slopes) + offset_pulls * offsets) / (
            by_relation(curvatures) + offset_pulls
        )
        offsets = offsets - _STEP_SIZE * step.clip(-1, 1)
    odds = chances()[0]
    likelihoods = by_relation(is_hidden * np.log(odds + 1e-9) - np.log1p(odds))
    likelihoods -= offset_pulls * offsets**2 / 2
    moved = weights - prior.weights
    return Fit(weights, offsets, likelihoods, likelihoods.sum() - moved @ pull @ moved / 2)


def _stiff_prior(start: np.ndarray, relation_count: int) -> Prior:
    spreads = np.r_[np.full(len(start) - 3, _OF_WEIGHT), np.full(3, _OF_LAST)]
    covariance = _OF_SCALE**2 * np.outer(start, start) + np.diag(spreads**2)
    return Prior(start, covariance, np.full(relation_count, _OF_OFFSET))


def _rescaled(order: Fit, examples: Examples) -> tuple[np.ndarray, np.ndarray]:
    """Return the weights and offsets that fit the examples best, and keep their `order`."""
    logits = examples.features @ order.weights + order.offsets[examples.relations]
    inputs = np.column_stack([logits, np.ones(len(logits))])
    prior = Prior(np.array([1.0, 0]), np.diag(_OF_CURVE**2), np.full(len(order.offsets), _FIXED))
    slope, constant = fit(examples._replace(features=inputs), prior).weights
    weights = slope * order.weights
    weights[-1] += constant
    return weights, slope * order.offsets


def _by_questions(lacking: np.ndarray, once: np.ndarray) -> np.ndarray:
    """Return the log-likelihoods (relations, odds) of so many questions with no answer.

    Their count is Poisson. A question may also have no true answer, at an unknown rate.
    """
    rates = np.append(0, np.geomspace(1e-3, 1e3, 60))
    priors = np.append(_ALL_HAVE_ONE, np.full(60, (1 - _ALL_HAVE_ONE) / 60))
    # Large counts would be sharper than the grids are fine, and than the counting is exact.
    scale = 1 / (1 + lacking / 20)
    counts = (scale * lacking)[:, None, None]
    means = (scale * once + 1e-3)[:, None, None] * (_ODDS[:, None] + rates)
    likelihoods = np.logaddexp.reduce(counts * np.log(means) - means + np.log(priors), axis=2)
    return likelihoods * (once >= _MIN_QUESTIONS)[:, None]


def _near() -> np.ndarray:
    """Return the chance of a relation's odds (columns), given its graph's (rows)."""
    near = np.exp(-((np.log(_ODDS[:, None] / _ODDS) / _RELATION_SPREAD) ** 2) / 2)
    return (1 - _EXCEPTIONAL) * near / near.sum(axis=1, keepdims=True) + _EXCEPTIONAL / len(_ODDS)


def _of_graph(by_trial: np.ndarray, by_questions: np.ndarray, trust: float) -> np.ndarray:
    """Return the graph's posterior, from a trial's log-likelihoods (single shares, odds)."""
    prior = -((np.log(_ODDS / _USUAL_ODDS) / _GRAPH_SPREAD) ** 2) / 2
    evidence = by_trial + np.log(_normalised(by_questions, 1) @ _near().T).sum(axis=0)
    return _normalised(prior + _doubted(evidence, trust), None)


def _doubted(likelihoods: np.ndarray, trust: float) -> np.ndarray:
    """Return log-likelihoods (n, odds) that keep only this share of any gain on the usual odds."""
    usual = likelihoods[:, [np.searchsorted(_ODDS, _USUAL_ODDS)]]
    return np.minimum(likelihoods, usual + trust * (likelihoods - usual))


def _of_relations(of_graph: np.ndarray, likelihoods: np.ndarray) -> np.ndarray:
    """Return each relation's median odds, given their log-likelihoods (relations, odds)."""
    cumulative = np.cumsum(_normalised(np.log(of_graph @ _near()) + likelihoods, 1), axis=1)
    logs = np.log(_ODDS)
    edges = np.append(logs[0], logs + (logs[1] - logs[0]) / 2)
    return np.exp([np.interp(0.5, np.append(0, row), edges) for row in cumulative])


def _normalised(logs: np.ndarray, axis: int | None) -> np.ndarray:
    weights = np.exp(logs - logs.max(axis, keepdims=True))
    return weights / weights.sum(axis, keepdims=True)


def _first_odds(lacking: np.ndarray, once: np.ndarray) -> np.ndarray:
    """Return the (relations,) odds at which a few questions with no answer do lack one.

    That holds where nearly all others have exactly one, however complete the rest of the graph is.
    """
    is_required = (lacking > 0) & (lacking + 1 < NEARLY_ALL * once)
    return is_required * np.minimum(lacking + 1, _FEW_GAPS) / np.maximum(once, 1)
