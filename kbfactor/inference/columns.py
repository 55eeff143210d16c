"""The figures and reasons beside a fact: `score`, `probability`, `share`, `evidence`, `reason`."""

from typing import NamedTuple

import numpy as np

from kbfactor.data.dataset import find_triples
from kbfactor.data.index import SIDE_COLUMNS, about
from kbfactor.inference.answer_scorer import Columns
from kbfactor.inference.predictor import Predictor, ScoredBlock
from kbfactor.ranking.ranks import require_finite
from kbfactor.reranker.graph.evidence import PathChoice


class Detail(NamedTuple):
    """What the columns hold."""

    explain: bool = False
    paths: PathChoice | None = None  # the kind of path that a reason must show
    missing_share: float | None = None
    is_narrowed: bool = False  # the scores favour some candidates, which no probability may follow
    has_probability: bool = True


def triple_columns(
    predictor: Predictor, triples: np.ndarray, detail: Detail, side: str = "tail"
) -> Columns:
    """Return the columns of (n, 3) triples, from their queries for a side. An id may be -1."""
    columns = empty_columns(predictor, len(triples), detail.explain)
    usable = np.flatnonzero((triples >= 0).all(axis=1))
    for block in predictor.scored_blocks(triples[usable], side):
        positions = usable[block.positions]
        answers = triples[positions, SIDE_COLUMNS[side][1]]
        require_finite(block.scores[block.rows, answers])
        found = candidate_columns(predictor, block, block.rows, answers, detail)
        for name, values in found.items():
            columns.setdefault(name, np.full(len(triples), np.nan))[positions] = values
    return columns


def candidate_columns(
    predictor: Predictor,
    block: ScoredBlock,
    rows: np.ndarray,
    candidates: np.ndarray,
    detail: Detail,
) -> Columns:
    """Return the columns of (n,) candidates, each for the block's query that `rows` gives."""
    queries = block.queries
    side = queries.side
    triples = queries.triples(rows, candidates)
    columns = block.scorer.columns(
        queries, block.scores, rows, candidates, explain=detail.explain, paths=detail.paths
    )
    # A held-out fact is scored as `evaluate` scores it: by the graph that lacks it.
    near = about(predictor.walked_held_out, side, queries.entity_ids)
    if (is_held_out := find_triples(triples, near) >= 0).any():
        plain = detail._replace(has_probability=False)
        blind = triple_columns(predictor.blind, triples[is_held_out], plain, side)
        for name in columns.keys() & blind.keys():
            columns[name][is_held_out] = blind[name]
    if "share" not in columns or not detail.has_probability:
        return columns

    new_entities = predictor.new_entities
    if new_entities and new_entities.are_in(triples).all():
        # These need no model of what the graph lacks, which would take a trial to fit.
        of_new = predictor.probabilities.of_new_entities(triples)
        return columns | {"probability": of_new}
    probabilities = predictor.probabilities
    if detail.is_narrowed:
        shares = probabilities.shares(triples, side)
    else:
        logits = block.scorer.ranker.as_logits(block.scores)
        shares = probabilities.query_scores.shares(queries, logits, rows, candidates)
    return columns | {
        "probability": probabilities.of_answers(triples, side, shares, detail.missing_share),
        "share": adjusted_shares(predictor, triples, columns["share"]),
    }


def adjusted_shares(predictor: Predictor, triples: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Return the column `share` of (n, 3) triples, after verdicts."""
    return predictor.reviewed.adjusted(triples, shares, predictor.probabilities.model)


def empty_columns(predictor: Predictor, count: int, explain: bool) -> Columns:
    """Return the columns of `count` rows that have no score."""
    columns: Columns = {"score": np.full(count, np.nan, np.float32)}
    if predictor.scorer.ranker.calibration:
        columns["probability"] = np.full(count, np.nan)
        columns["share"] = np.full(count, np.nan)
    if explain:
        columns["evidence"] = np.fromiter(([] for _ in range(count)), object, count)
        columns["reason"] = np.full(count, None, object)
    return columns
