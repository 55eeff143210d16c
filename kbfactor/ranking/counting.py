"""The one pass over a block of scores that ranking needs: a count, and no sort."""

import numpy as np

from kbfactor.compiled import compiled


@compiled
def count_rivals(
    scores: np.ndarray,
    candidate_count: int,
    answers: np.ndarray,
    known: np.ndarray,
    known_starts: np.ndarray,
    known_stops: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Write to each row of `counts`: rivals above the answer, rivals tied, scores not finite.

    A query's known answers, which include its own, are no rivals.
    """
    for query in range(len(answers)):
        row = scores[query]
        true_score = row[answers[query]]
        # 32-bit sums keep the loop as wide as the scores are.
        above = tied = broken = np.int32(0)
        for candidate in range(candidate_count):
            score = row[candidate]
            above = np.int32(above + (score > true_score))
            tied = np.int32(tied + (score == true_score))
            broken = np.int32(broken + (score - score != 0))
        for other in known[known_starts[query] : known_stops[query]]:
            above = np.int32(above - (row[other] > true_score))
            tied = np.int32(tied - (row[other] == true_score))
        counts[query, 0], counts[query, 1], counts[query, 2] = above, tied, broken
