"""The best answers to questions that ask for a head or a tail."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from kbfactor.data.candidates import Allowed
from kbfactor.data.dataset import Dataset
from kbfactor.data.index import SIDE_COLUMNS, Groups
from kbfactor.inference.context import Context
from kbfactor.inference.predictor import Columns
from kbfactor.ranking.held_out import answers_to
from kbfactor.ranking.ranks import require_finite
from kbfactor.ranking.top import best_places


class Wishes(NamedTuple):
    """The options of `predict`."""

    top: int
    include_known: bool
    explain: bool
    allowed: Allowed

    def hidden(self, data: Dataset) -> np.ndarray:
        """The triples that are never listed."""
        return data.negatives if self.include_known else np.vstack([data.negatives, data.known()])


class Answers(NamedTuple):
    """Some answers, each with the position of its question. Those of a question are best first."""

    questions: np.ndarray
    triples: np.ndarray
    columns: Columns


def best_entities(
    context: Context, questions: np.ndarray, side: str, wishes: Wishes
) -> Iterator[Answers]:
    """`questions` are rows of ids, in which the column of this `side` is ignored."""
    hidden = wishes.hidden(context.data)
    for block in context.scored_blocks(questions, side, wishes.allowed):
        require_finite(block.scores)
        open_scores = np.where(wishes.allowed[side], block.scores, -np.inf)
        open_scores[answers_to(block.queries, hidden).entries(block.queries.keys)] = -np.inf
        rows, candidates = best_places(open_scores, wishes.top)
        shown = block.queries, block.scores, rows, candidates, wishes.explain
        columns = block.predictor.columns(*shown)
        # A question that is asked twice gets its answers twice.
        askers, places = Groups(rows, np.arange(len(rows))).entries(block.rows)
        positions = block.positions[askers]
        triples = questions[positions]
        triples[:, SIDE_COLUMNS[side][1]] = candidates[places]
        yield Answers(positions, triples, {name: own[places] for name, own in columns.items()})
