"""How much each relation of a graph lacks, as odds: its missing facts for each stated one.

There are two kinds of evidence. In a trial, the hidden facts show how many stated facts look as a
given candidate does. Where candidates look sure, their number over that one is the relation's
*apparent odds*. And a missing fact can leave a question with no answer, so a relation with few such
questions lacks little.

The apparent odds are those of gaps plus those of *exceptions*: candidates that look sure and are
false. If seven in ten of a team's people work on its project, the other three look just like gaps.
Only the other relations can tell the two apart. So each relation is taken to lack about as much as
the whole graph, but for a few outliers that lack far more.
"""

from typing import NamedTuple, Self

import numpy as np

from kbfactor.inference.fact_model import NEARLY_ALL

# The odds that are weighed. Real gaps are not random, and curators fill the easy ones first, so no
# graph is taken to lack less than the first.
ODDS = np.geomspace(0.0005, 4, 30)
USUAL_ODDS = 0.02  # of a graph, before any evidence
_LOGS = np.log(ODDS)

# Each spread is the standard deviation of a log.
_GRAPH_SPREAD = (0.75, 1.5)  # by trust: with no sure fact, only this bounds the odds from above
_EVEN_SPREAD = 0.2  # of relations that lack alike
_WIDE_SPREAD = 1.2  # of outliers and of exceptions
_OUTLIER = 0.03  # the chance that a relation has nothing to do with the others
_OUTLIER_ODDS = 0.2

# Even the surest rule has a few exceptions. They hide odds under these, and hardly add to larger.
_FEW_EXCEPTIONS = 0.002
_MANY_EXCEPTIONS = 0.3  # the usual odds, in a relation that has more
_HAS_MANY = (0.02, 0.15)  # the chance of that, for first answers and for further ones

_ALL_HAVE_ONE = 0.7  # the chance that every question which is counted does have an answer
_MIN_QUESTIONS = 40  # with fewer, the tightest of many bounds is mostly luck
_FEW_GAPS = 3  # in a relation, however complete the rest of the graph is


class Evidence(NamedTuple):
    """What a trial says of some relations' apparent odds, under each of several readings.

    A relation has two *parts*: the facts whose inverse fact is not stated, and those whose is.
    """

    relations: np.ndarray
    likelihoods: np.ndarray  # (relations, parts, readings, odds), as logs
    priors: np.ndarray  # (readings,), as logs
    further_shares: np.ndarray  # (relations, parts): of the facts, those that are no first answer
    trust: float  # from 0 to 1: how sure the surest candidates look

    @classmethod
    def none(cls, readings: int) -> Self:
        """Return the evidence of no trial."""
        likelihoods = np.zeros((0, 2, readings, len(ODDS)))
        return cls(np.zeros(0, int), likelihoods, np.zeros(readings), np.zeros((0, 2)), trust=1)


class Gaps(NamedTuple):
    odds: np.ndarray  # (relations,)
    exceptions: np.ndarray  # (relations, parts), as odds
    readings: np.ndarray  # (readings,): the chance of each


def gaps(evidence: Evidence, unanswered: tuple[np.ndarray, np.ndarray]) -> Gaps:
    """Return what all relations lack, given a trial and `MissingAnswers.unanswered`."""
    lacking, once = unanswered
    counted = np.flatnonzero(once >= _MIN_QUESTIONS)
    # A graph may have thousands of relations of which nothing is known. They share row 0.
    informed = np.union1d(evidence.relations, counted)
    rows = np.zeros(len(once), int)
    rows[informed] = 1 + np.arange(len(informed))

    likelihoods = np.zeros((1 + len(informed), *evidence.likelihoods.shape[1:]))
    likelihoods[rows[evidence.relations]] = evidence.likelihoods
    likelihoods[rows[counted], 0] += _by_questions(lacking[counted], once[counted])[:, None]
    further_shares = np.full((len(likelihoods), 2), 0.5)
    further_shares[rows[evidence.relations]] = evidence.further_shares
    found = _posterior(evidence._replace(likelihoods=likelihoods, further_shares=further_shares))
    return Gaps(found.odds[rows], found.exceptions[rows], found.readings)


def _posterior(evidence: Evidence) -> Gaps:
    """Return the medians of the posterior. A mean would fit neither gaps nor exceptions."""
    logs = evidence.likelihoods
    by_apparent = np.exp(logs - logs.max(axis=(2, 3), keepdims=True)) + 1e-100
    apparent_priors = _apparent_priors(evidence.further_shares)
    by_part = by_apparent @ apparent_priors.swapaxes(2, 3)
    by_odds = by_part.prod(axis=1)

    even = _around(ODDS, _EVEN_SPREAD)  # (the graph's odds, the relation's)
    odds_priors = (1 - _OUTLIER) * even + _OUTLIER * _around(_OUTLIER_ODDS, _WIDE_SPREAD)
    by_graph = by_odds @ odds_priors.T  # (relations, readings, the graph's odds)
    totals = np.log(by_graph).sum(axis=0) + evidence.priors[:, None]
    # Only sure facts show the odds. Among others, the ranker's noise would pass for gaps.
    gains = np.logaddexp.reduce(totals)
    gains -= gains[np.searchsorted(ODDS, USUAL_ODDS)]
    of_graph = _around(USUAL_ODDS, float(np.interp(evidence.trust, (0, 1), _GRAPH_SPREAD)))
    totals += np.log(of_graph) - (1 - evidence.trust) * np.maximum(gains, 0)
    posterior = np.exp(totals - np.logaddexp.reduce(totals.ravel()))

    from_others = (posterior / by_graph) @ odds_priors  # (relations, readings, odds)
    odds = _medians((from_others * by_odds).sum(axis=1))
    of_apparent = (from_others[:, None] * by_part[:, ::-1]) @ apparent_priors * by_apparent
    exceptions = _medians(of_apparent.sum(axis=2)) - odds[:, None]
    return Gaps(odds, np.maximum(exceptions, 0), posterior.sum(axis=1))


def _by_questions(lacking: np.ndarray, once: np.ndarray) -> np.ndarray:
    """Return the log-likelihoods (relations, odds) of so many questions with no answer.

    Their count is Poisson. A question may also have no true answer, at an unknown rate.
    """
    rates = np.append(0, np.geomspace(1e-3, 1e3, 60))
    priors = np.append(_ALL_HAVE_ONE, np.full(60, (1 - _ALL_HAVE_ONE) / 60))
    # Large counts would be sharper than the grids are fine, and than the counting is exact.
    scale = 1 / (1 + lacking / 20)
    counts = (scale * lacking)[:, None, None]
    means = (scale * once)[:, None, None] * (ODDS[:, None] + rates)
    return np.logaddexp.reduce(counts * np.log(means) - means + np.log(priors), axis=2)


def first_odds(lacking: np.ndarray, once: np.ndarray, odds: np.ndarray) -> np.ndarray:
    """Return the (relations,) odds at which every question with no answer does lack one, or 0.

    That holds where nearly all others have exactly one, and gaps could well account for the rest.
    """
    expected = odds * once
    is_required = (lacking > 0) & (lacking + 1 < NEARLY_ALL * once)
    is_required &= lacking <= expected + 2 * np.sqrt(expected) + _FEW_GAPS
    return is_required * (lacking + 1) / np.maximum(once, 1)


def bell(distances: np.ndarray, spread: float) -> np.ndarray:
    """Return the chances of a normal distribution on a grid, which is the last axis."""
    weights = np.exp(-((distances / spread) ** 2) / 2) + 1e-30
    return weights / weights.sum(axis=-1, keepdims=True)


def _around(odds: np.ndarray | float, spread: float) -> np.ndarray:
    """Return the chances of `ODDS`, on a new last axis."""
    return bell(np.log(odds)[..., None] - _LOGS, spread)


def _apparent_priors(further_shares: np.ndarray) -> np.ndarray:
    """Return the chances (relations, parts, odds, apparent odds)."""
    few = _around(np.hypot(ODDS, _FEW_EXCEPTIONS), _EVEN_SPREAD)
    sums = _around(np.minimum(ODDS[:, None] + ODDS, ODDS[-1]), _EVEN_SPREAD)
    many = _around(_MANY_EXCEPTIONS, _WIDE_SPREAD) @ sums
    has_many = np.interp(further_shares, (0, 1), _HAS_MANY)[..., None, None]
    return (1 - has_many) * few + has_many * many


def _medians(weights: np.ndarray) -> np.ndarray:
    """Return the median odds of distributions over `ODDS`, which are the last axis."""
    chances = weights / weights.sum(axis=-1, keepdims=True) + 1e-30
    steps = ((0.5 - chances.cumsum(axis=-1)) / chances + 1).clip(0, 1).sum(axis=-1)
    return np.exp(np.interp(steps - 0.5, np.arange(len(ODDS)), _LOGS))
