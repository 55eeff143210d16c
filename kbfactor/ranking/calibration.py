"""From a query's scores to the probability that a candidate is among its held-out answers.

A candidate's share is its softmax weight among the query's best new candidates. A logistic curve
on that share, and on how many answers training knows, is the probability.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from kbfactor.data.index import Groups
from kbfactor.ranking.held_out import Block
from kbfactor.ranking.ranks import Queries
from kbfactor.ranking.top import take_best

MIN_FACTS = 10  # of validation
MAX_QUERIES = 6000
_LEADERS = 32
_NOBODY = -1e9  # the score of a training answer, which is no candidate
_MAX_GAIN = 10  # in odds, from knowing that a candidate is not in validation
_SURE = 1e-3  # a share this near to 1 says no more than 1 does


class TopCandidates(NamedTuple):
    """For each query: the best candidates that training does not give, and how many it gives."""

    ids: np.ndarray
    scores: np.ndarray
    known_counts: np.ndarray

    @classmethod
    def of(cls, queries: Queries, scores: np.ndarray, known: dict[str, Groups]) -> Self:
        """Return the leaders by scores (queries, entities).

        The scores cover the entities of training alone, so that no other split has a say.
        """
        rows, answers = known[queries.side].entries(queries.keys)
        new = np.pad(scores, [(0, 0), (0, max(0, _LEADERS - scores.shape[1]))], "edge")
        new[rows, answers] = new[:, scores.shape[1] :] = _NOBODY
        ids = np.empty((len(new), _LEADERS), np.int32)
        for row, leaders in zip(new, ids, strict=True):
            take_best(row, leaders)
        best = np.take_along_axis(new, ids, axis=1).astype(np.float64)
        return cls(ids, best, np.bincount(rows, minlength=len(queries)))


class Calibration(NamedTuple):
    """A logistic curve on a share. The defaults make the probability equal to the share."""

    sharpness: float = 1.0
    of_share: float = 1.0
    of_rest: float = 1.0
    of_known: float = 0.0
    of_none_known: float = 0.0
    offset: float = 0.0

    def probabilities(
        self, leaders: TopCandidates, rows: np.ndarray, scores: np.ndarray
    ) -> np.ndarray:
        """Return the probabilities (n,) of candidates with these scores, in the queries `rows`."""
        features = _features(self.sharpness, leaders, rows, scores)
        logits = sum(weight * feature for weight, feature in zip(self[1:], features, strict=True))
        return np.exp(-np.logaddexp(0, -logits))


def _features(
    sharpness: float, leaders: TopCandidates, rows: np.ndarray, scores: np.ndarray
) -> list[np.ndarray]:
    """Return what each weight of a `Calibration` after the first multiplies, for (n,) scores."""
    best = leaders.scores[:, :1]
    gaps = np.exp(sharpness * (leaders.scores - best))
    totals = sharpness * best[:, 0] + np.log(gaps.sum(axis=1))
    log_shares = np.minimum(sharpness * scores.astype(np.float64) - totals[rows], 0)
    log_rests = np.log(_SURE - np.expm1(log_shares))
    known = leaders.known_counts
    return [log_shares, -log_rests, np.log1p(known)[rows], known[rows] == 0, np.ones(rows.shape)]


def given_not_in_valid(probabilities: np.ndarray, expected_answers: np.ndarray) -> np.ndarray:
    """Return the chance to be in a second sample like validation, given not in the first.

    The first holds a candidate with the same chance, if it asks the query at all: that is the
    Poisson chance of any answer. Those candidates are known, and no longer count as misses.
    """
    in_first = probabilities * -np.expm1(-expected_answers)
    misses = np.maximum(1 - probabilities - in_first, (1 - probabilities) / _MAX_GAIN)
    return probabilities / (probabilities + misses)


def calibrate(seen: Sequence[tuple[Block, TopCandidates]]) -> Calibration:
    """Return the curve of maximum likelihood, weakly pulled to the defaults for few queries."""
    from scipy.optimize import minimize  # too slow to import for a prediction

    leaders = TopCandidates(*map(np.concatenate, zip(*(top for _, top in seen), strict=True)))
    is_answer = np.concatenate(
        [block.holds(np.arange(len(top.ids))[:, None], top.ids) for block, top in seen]
    )
    # The bounds keep a query's probabilities in the order of its scores.
    bounds = [(0.05, 100), (0.05, None), (0, None), *[(None, None)] * 3]
    options = {"method": "L-BFGS-B", "jac": True, "bounds": bounds, "options": {"ftol": 1e-6}}
    found = minimize(_loss, np.array(Calibration()), (leaders, is_answer), **options)
    return Calibration(*found.x.tolist())


def _loss(
    values: np.ndarray, leaders: TopCandidates, is_answer: np.ndarray
) -> tuple[float, np.ndarray]:
    """Return a curve's penalised log loss for each query, and its gradient by the curve's fields.

    `is_answer` flags the true ones among the `leaders`.
    """
    from scipy.special import expit, softmax

    curve = Calibration(*values)
    is_candidate = leaders.scores > _NOBODY
    rows = np.nonzero(is_candidate)[0]
    scores = leaders.scores[is_candidate]
    features = np.array(_features(curve.sharpness, leaders, rows, scores))
    logits = values[1:] @ features
    errors = expit(logits) - is_answer[is_candidate]

    means = np.vecdot(softmax(curve.sharpness * leaders.scores, axis=1), leaders.scores)
    slopes = curve.of_share + curve.of_rest * np.exp(features[0] + features[1])  # by the log share
    gradient = np.append(errors @ (slopes * (scores - means[rows])), features @ errors)
    loss = np.logaddexp(0, logits).sum() - logits[is_answer[is_candidate]].sum()
    shifts = values - Calibration()
    return (loss + shifts @ shifts) / len(means), (gradient + 2 * shifts) / len(means)
