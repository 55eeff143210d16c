"""The one pass over a block of scores that ranking needs: a count, and no sort."""

import numpy as np

from kbfactor.core.compiled import compiled, in_parallel, shares


def count_above_and_tied(
    scores: np.ndarray,
    candidate_count: int,
    rows: np.ndarray,
    answers: np.ndarray,
    known: np.ndarray,
    known_starts: np.ndarray,
    known_stops: np.ndarray,
) -> np.ndarray:
    """Return (queries, 3) counts: candidates above the answer, tied with it, and not finite.

    `scores` is (rows, entities), of which the first `candidate_count` columns compete. `rows`,
    `answers`, `known_starts` and `known_stops` are (queries,). A query's span of `known` holds its
    known answers, which include its true one and are filtered out.
    """
    scores = scores.view()
    scores.flags.writeable = False  # else numba compiles twice, as only some scores are writable
    counts = np.empty((len(answers), 3), np.int64)

    def count(share: slice) -> None:
        _count(
            scores,
            candidate_count,
            rows[share],
            answers[share],
            known,
            known_starts[share],
            known_stops[share],
            counts[share],
        )

    in_parallel(count, shares(len(answers)))
    return counts


def warm_up() -> None:
    """Compile the loop, or load it from the cache, before a clock starts."""
    ids = np.zeros(1, np.int32)
    indices = np.zeros(1, np.intp)
    count_above_and_tied(np.zeros((1, 1), np.float32), 1, indices, ids, ids, indices, indices)


@compiled
def _count(
    scores: np.ndarray,
    candidate_count: int,
    rows: np.ndarray,
    answers: np.ndarray,
    known: np.ndarray,
    known_starts: np.ndarray,
    known_stops: np.ndarray,
    counts: np.ndarray,
) -> None:
    for query in range(len(answers)):
        row = scores[rows[query]]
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
        counts[query, 0] = above
        counts[query, 1] = tied
        counts[query, 2] = broken
