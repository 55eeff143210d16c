"""The best answers to questions that ask for a head or a tail. All triples are rows of ids."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from kbfactor.data.candidates import Allowed, allowed_entities, narrows
from kbfactor.data.index import SIDE_COLUMNS, Groups
from kbfactor.inference.answer_scorer import AnswerScorer, Columns
from kbfactor.inference.columns import Detail, adjusted_shares, candidate_columns
from kbfactor.inference.predictor import Predictor, ScoredBlock
from kbfactor.inference.reasons.explaining import path_choice
from kbfactor.inference.requests import AnswerOptions
from kbfactor.ranking.held_out import answers_to
from kbfactor.ranking.ranks import Queries, require_finite
from kbfactor.ranking.top import top_k
from kbfactor.reranker.graph.evidence import PathChoice

SPARE_CANDIDATES = 200  # beyond `top`, since verdicts or --via may bring them into the list


@dataclass(frozen=True, kw_only=True)
class AnswerFilter:
    """Which answers are listed: the `AnswerOptions`, with entities and paths as ids."""

    top: int
    allowed: Allowed
    include_known: bool = False
    explain: bool = False
    paths: PathChoice | None = None  # an answer must have such a path
    missing_share: float | None = None

    @classmethod
    def of(cls, predictor: Predictor, request: AnswerOptions) -> Self:
        data = predictor.data
        return cls(
            top=request.top,
            allowed=allowed_entities(data, request.heads, request.tails, request.encoding),
            include_known=request.include_known,
            explain=request.explain,
            paths=path_choice(data, predictor.scorer.ranker, request.via, request.avoid),
            missing_share=request.missing_share,
        )

    def hidden(self, predictor: Predictor) -> np.ndarray:
        """Return the triples that are never listed, as an array of shape (n, 3)."""
        data = predictor.data
        reviewed = predictor.reviewed
        known = [] if self.include_known else [data.known(), reviewed.accepted]
        return data.schema.both_ways(np.vstack([data.negatives, reviewed.rejected, *known]))

    def have_paths(
        self, scorer: AnswerScorer, queries: Queries, rows: np.ndarray, candidates: np.ndarray
    ) -> list[bool]:
        """Return whether each candidate has a wanted path, for the query that `rows` gives."""
        return [*map(bool, scorer.ranker.evidence(queries, rows, candidates, self.paths))]

    def are_listed(self, questions: np.ndarray) -> np.ndarray:
        """Flag the `top` first answers of each question, given their sorted (n,) questions."""
        return np.arange(len(questions)) - np.searchsorted(questions, questions) < self.top

    @property
    def detail(self) -> Detail:
        return Detail(self.explain, self.paths, self.missing_share, narrows(self.allowed))

    def reversed(self) -> Self:
        """Return the filter for the same questions, asked from the other end."""
        return replace(self, allowed={"head": self.allowed["tail"], "tail": self.allowed["head"]})


class Answers(NamedTuple):
    """Some answers, each with the position of its question. Those of a question are best first."""

    questions: np.ndarray  # (n,)
    triples: np.ndarray  # (n, 3)
    columns: Columns


def best_entities(
    predictor: Predictor, questions: np.ndarray, side: str, wanted: AnswerFilter
) -> Iterator[Answers]:
    """Yield the best answers to (n, 3) questions, whose column for this `side` is ignored."""
    hidden = wanted.hidden(predictor)
    is_open = wanted.allowed[side] & ~predictor.data.schema.is_retired
    if predictor.new_entities:
        is_open &= ~predictor.new_entities.is_blank
    for block in predictor.scored_blocks(questions, side, wanted.allowed):
        require_finite(block.scores)
        open_scores = np.where(is_open, block.scores, -np.inf)
        open_scores[answers_to(block.queries, hidden).entries(block.queries.keys)] = -np.inf
        if wanted.include_known:
            _rank_held_out(predictor, block, open_scores)
        rows, candidates = _best_candidates(predictor, block, open_scores, wanted)
        columns = candidate_columns(predictor, block, rows, candidates, wanted.detail)
        # A question that is asked twice gets its answers twice.
        askers, chosen = Groups(rows, np.arange(len(rows))).entries(block.rows)
        positions = block.positions[askers]
        triples = questions[positions]
        triples[:, SIDE_COLUMNS[side][1]] = candidates[chosen]
        columns = {name: values[chosen] for name, values in columns.items()}
        yield Answers(positions, triples, columns)


def _rank_held_out(predictor: Predictor, block: ScoredBlock, open_scores: np.ndarray) -> None:
    """Give the held-out answers the scores that they have where the graph lacks them."""
    queries = block.queries
    held_out = answers_to(queries, predictor.walked_held_out).entries(queries.keys)
    if len(held_out[0]):
        blind = predictor.blind.block_scorer()(queries)[held_out]
        open_scores[held_out] = np.where(open_scores[held_out] > -np.inf, blind, -np.inf)


def _best_candidates(
    predictor: Predictor, block: ScoredBlock, open_scores: np.ndarray, wanted: AnswerFilter
) -> tuple[np.ndarray, np.ndarray]:
    """Return each query's best answers, as their rows of the block and their entities."""
    scorer = block.scorer
    queries = block.queries
    is_reordered = len(predictor.reviewed.leads) and scorer.ranker.calibration
    count = wanted.top
    if is_reordered or wanted.paths:
        count += SPARE_CANDIDATES
    rows, candidates = top_k(open_scores, count)
    if wanted.paths:
        has_path = wanted.have_paths(scorer, queries, rows, candidates)
        rows = rows[has_path]
        candidates = candidates[has_path]
    if is_reordered:
        shares = scorer.columns(queries, block.scores, rows, candidates)["share"]
        adjusted = adjusted_shares(predictor, queries.triples(rows, candidates), shares)
        order = np.lexsort((-adjusted, rows))
        rows = rows[order]
        candidates = candidates[order]
    is_kept = wanted.are_listed(rows)
    return rows[is_kept], candidates[is_kept]
