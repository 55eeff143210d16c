"""What the network learns from: a held-out answer, with a sample of its shortlist's rivals."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from kbfactor.core.workers import parallel_map
from kbfactor.ranking.held_out import Block
from kbfactor.reranker.reranker import Reranker
from kbfactor.reranker.shortlists import Shortlists

RIVALS = 39
NO_FOLD = -1  # every network learns from these
_TOP_PLACES = 5  # the sample is about even over these, and thins out below them
_NO_RIVAL = -1e4


class Examples(NamedTuple):
    """The answer comes first in each. A rival's weight is the count that it stands for."""

    features: np.ndarray
    log_weights: np.ndarray
    directed_relations: np.ndarray
    folds: np.ndarray


def join(parts: list[Examples]) -> Examples:
    """`parts` is emptied on the way, so that the examples are never in memory twice."""
    count = sum(len(part.folds) for part in parts)
    whole = Examples(*(np.empty((count, *own.shape[1:]), own.dtype) for own in parts[0]))
    while parts:
        part = parts.pop()
        count -= len(part.folds)
        for column, own in zip(whole, part, strict=True):
            column[count : count + len(own)] = own
    return whole


def shortlists_of(reranker: Reranker, blocks: Sequence[Block]) -> Iterator[Shortlists]:
    """Each block's lists, which are made in a task."""
    return parallel_map(
        lambda own: reranker.shortlist(own.queries)[1], map(Block.without_labels, blocks)
    )


def examples_of(
    block: Block, lists: Shortlists, folds: np.ndarray, random: np.random.Generator
) -> Examples:
    """An answer that missed its shortlist gives none: it is never put in by hand."""
    rows = lists.rows
    is_answer = block.holds(rows, lists.candidates)
    answers = np.flatnonzero(is_answer)
    own = rows[answers]
    sizes = np.diff(lists.starts)[own, None]

    span = np.log1p(sizes / _TOP_PLACES)
    dice = (np.arange(RIVALS) + random.random((len(own), 1))) / RIVALS
    drawn = _TOP_PLACES * np.exp(span * dice)
    places = np.where(sizes > RIVALS, (drawn - _TOP_PLACES).astype(int), np.arange(RIVALS))
    log_weights = np.where(sizes > RIVALS, np.log(drawn * span / RIVALS), 0)
    rivals = lists.starts[own, None] + np.minimum(places, sizes - 1)
    log_weights[is_answer[rivals] | (places >= sizes)] = _NO_RIVAL
    return Examples(
        lists.features[np.column_stack([answers, rivals])].astype(np.float16),
        np.pad(log_weights, [(0, 0), (1, 0)]).astype(np.float32),
        lists.directed_relations[own],
        folds[own],
    )
