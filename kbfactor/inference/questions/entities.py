"""The best answers to questions that ask for a head or a tail."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from kbfactor.data.candidates import Allowed
from kbfactor.data.index import SIDE_COLUMNS, Groups
from kbfactor.graph.evidence import PathChoice
from kbfactor.inference.context import Context, ScoredBlock
from kbfactor.inference.predictor import Columns
from kbfactor.ranking.held_out import answers_to
from kbfactor.ranking.ranks import require_finite
from kbfactor.ranking.top import best_places

_TRIED = 200  # further candidates, when verdicts or --via may bring them to the top


class Wishes(NamedTuple):
    """The options of `predict`."""

    top: int
    include_known: bool
    explain: bool
    allowed: Allowed
    paths: PathChoice | None = None  # an answer must have such a path

    def hidden(self, context: Context) -> np.ndarray:
        """The triples that are never listed."""
        data, reviewed = context.data, context.reviewed
        known = [] if self.include_known else [data.known(), reviewed.accepted]
        return np.vstack([data.negatives, reviewed.rejected, *known])


class Answers(NamedTuple):
    """Some answers, each with the position of its question. Those of a question are best first."""

    questions: np.ndarray
    triples: np.ndarray
    columns: Columns


def best_entities(
    context: Context, questions: np.ndarray, side: str, wishes: Wishes
) -> Iterator[Answers]:
    """`questions` are rows of ids, in which the column of this `side` is ignored."""
    hidden = wishes.hidden(context)
    for block in context.scored_blocks(questions, side, wishes.allowed):
        require_finite(block.scores)
        open_scores = np.where(wishes.allowed[side], block.scores, -np.inf)
        open_scores[answers_to(block.queries, hidden).entries(block.queries.keys)] = -np.inf
        rows, candidates = _best(context, block, open_scores, wishes)
        shown = block.queries, block.scores, rows, candidates, wishes.explain, wishes.paths
        columns = block.predictor.columns(*shown)
        if "probability" in columns:
            triples = block.queries.triples(rows, candidates)
            columns["probability"] = context.reviewed.adjusted(triples, columns["probability"])
        # A question that is asked twice gets its answers twice.
        askers, places = Groups(rows, np.arange(len(rows))).entries(block.rows)
        positions = block.positions[askers]
        triples = questions[positions]
        triples[:, SIDE_COLUMNS[side][1]] = candidates[places]
        yield Answers(positions, triples, {name: own[places] for name, own in columns.items()})


def _best(
    context: Context, block: ScoredBlock, open_scores: np.ndarray, wishes: Wishes
) -> tuple[np.ndarray, np.ndarray]:
    """Each query's best answers: their rows of the block, and the candidates."""
    predictor, queries = block.predictor, block.queries
    is_reordered = len(context.reviewed.leads) and predictor.ranker.calibration
    rows, candidates = best_places(
        open_scores, wishes.top + _TRIED * bool(is_reordered or wishes.paths)
    )
    if wishes.paths:
        has_path = [*map(bool, predictor.ranker.evidence(queries, rows, candidates, wishes.paths))]
        rows, candidates = rows[has_path], candidates[has_path]
    if is_reordered:
        chances = predictor.columns(queries, block.scores, rows, candidates, False)["probability"]
        order = np.lexsort(
            (-context.reviewed.adjusted(queries.triples(rows, candidates), chances), rows)
        )
        rows, candidates = rows[order], candidates[order]
    is_kept = np.arange(len(rows)) - np.searchsorted(rows, rows) < wishes.top
    return rows[is_kept], candidates[is_kept]
