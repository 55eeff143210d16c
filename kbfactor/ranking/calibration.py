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
        return np.exp(-np.logaddexp(0, -self._logits(leaders, rows, scores)))

    def _logits(self, leaders: TopCandidates, rows: np.ndarray, scores: np.ndarray) -> np.ndarray:
        best = leaders.scores[:, :1]
        gaps = np.exp(self.sharpness * (leaders.scores - best))
        totals = self.sharpness * best[:, 0] + np.log(gaps.sum(axis=1))
        log_shares = np.minimum(self.sharpness * scores.astype(np.float64) - totals[rows], 0)
        known = leaders.known_counts
        shifts = self.of_known * np.log1p(known) + self.of_none_known * (known == 0) + self.offset
        rests = np.log(_SURE - np.expm1(log_shares))
        return self.of_share * log_shares - self.of_rest * rests + shifts[rows]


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
    rows, columns = np.nonzero(leaders.scores > _NOBODY)
    scores = leaders.scores[rows, columns]
    signs = np.where(is_answer[rows, columns], -1, 1)
    start = np.array(Calibration())

    def loss(values: np.ndarray) -> float:
        logits = Calibration(*values)._logits(leaders, rows, scores)
        return (np.logaddexp(0, signs * logits).sum() + np.sum((values - start) ** 2)) / count

    count = len(leaders.ids)
    # The bounds keep a query's probabilities in the order of its scores.
    bounds = [(0.05, 100), (0.05, None), (0, None), *[(None, None)] * 3]
    found = minimize(loss, start, method="L-BFGS-B", bounds=bounds, options={"ftol": 1e-6})
    return Calibration(*found.x.tolist())
