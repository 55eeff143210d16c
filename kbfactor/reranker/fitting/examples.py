"""What the network learns from: a held-out answer, with negatives from its shortlist."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from kbfactor.core.workers import parallel_map
from kbfactor.ranking.held_out import Block
from kbfactor.reranker.reranker import Reranker
from kbfactor.reranker.shortlists import Shortlists

NEGATIVES = 39  # in an example, unless more are asked for
NO_FOLD = -1  # every network learns from these
_TOP_RANKS = 5  # the sample is about even over these, and thins out below them
_NO_NEGATIVE = -1e4


class Examples(NamedTuple):
    """Lists in which the answer comes first. A negative's weight is the count it stands for.

    `features` is (examples, 1 + negatives, features), `log_weights` is (examples, 1 + negatives),
    and the others are (examples,).
    """

    features: np.ndarray
    log_weights: np.ndarray
    directed_relations: np.ndarray
    folds: np.ndarray


def join(parts: list[Examples], feature_count: int = 0) -> Examples:
    """Return the parts as one. `parts` is emptied, so no example is in memory twice.

    `feature_count` is needed only if there may be no part.
    """
    if not parts:
        features = np.empty((0, 1 + NEGATIVES, feature_count), np.float16)
        return Examples(features, np.empty(features.shape[:2]), *np.empty((2, 0), int))
    count = sum(len(part.folds) for part in parts)
    whole = Examples(*(np.empty((count, *array.shape[1:]), array.dtype) for array in parts[0]))
    while parts:
        part = parts.pop()
        count -= len(part.folds)
        for column, array in zip(whole, part, strict=True):
            column[count : count + len(array)] = array
    return whole


def shortlists_of(reranker: Reranker, blocks: Sequence[Block]) -> Iterator[Shortlists]:
    """Yield each block's lists, which are made in a task."""
    return parallel_map(
        lambda block: reranker.shortlist(block.queries)[1], map(Block.without_labels, blocks)
    )


def examples_of(
    block: Block,
    lists: Shortlists,
    folds: np.ndarray,
    random: np.random.Generator,
    count: int = NEGATIVES,
) -> Examples:
    """Return an example for each held-out answer that is on its shortlist.

    Each has `count` negatives. An answer that missed its list is never put in by hand. `folds` is
    (queries,).
    """
    rows = lists.rows
    is_answer = block.holds(rows, lists.candidates)
    answers = np.flatnonzero(is_answer)
    answer_rows = rows[answers]
    sizes = np.diff(lists.starts)[answer_rows, None]

    span = np.log1p(sizes / _TOP_RANKS)
    dice = (np.arange(count) + random.random((len(answer_rows), 1))) / count
    drawn = _TOP_RANKS * np.exp(span * dice)
    ranks = np.where(sizes > count, (drawn - _TOP_RANKS).astype(int), np.arange(count))
    log_weights = np.where(sizes > count, np.log(drawn * span / count), 0)
    negatives = lists.starts[answer_rows, None] + np.minimum(ranks, sizes - 1)
    log_weights[is_answer[negatives] | (ranks >= sizes)] = _NO_NEGATIVE
    return Examples(
        lists.features[np.column_stack([answers, negatives])].astype(np.float16),
        np.pad(log_weights, [(0, 0), (1, 0)]).astype(np.float32),
        lists.directed_relations[answer_rows],
        folds[answer_rows],
    )
