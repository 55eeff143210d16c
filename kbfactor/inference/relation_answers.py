"""The best answers to questions that ask which relation links a head to a tail.

The scores of different queries cannot be compared: every query has a best answer, even "Lima
borders ?". So a relation is weighed as `discover` weighs a fact. From each end, we take the number
of answers that the query is likely to lack, times the other end's share of them. The relation's
weight is the geometric mean of the two.

Without embeddings a share is costly, so only the relations whose queries lack the most are ranked.
Under any other, every entity is taken to have the same share.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from kbfactor.data.dataset import find_triples
from kbfactor.data.index import HEAD, RELATION, SIDE_COLUMNS, TAIL
from kbfactor.inference.answer_scorer import AnswerScorer, Columns
from kbfactor.inference.entity_answers import SPARE_CANDIDATES, AnswerFilter, Answers
from kbfactor.inference.missing import REFERENCE_ODDS
from kbfactor.inference.predictor import Predictor
from kbfactor.inference.query_scores import triples_of
from kbfactor.ranking.ranks import Queries
from kbfactor.ranking.top import top_k

# These two are added before a log.
_MIN_EXPECTED = 1e-5
_MIN_SHARE = 1e-9
_MAX_RANKED = 40  # relations of one pair, where each costs two shortlists
_TRIPLES_AT_ONCE = 200_000


def best_relations(
    predictor: Predictor, questions: np.ndarray, wanted: AnswerFilter
) -> Iterator[Answers]:
    """Yield the best answers to (n, 3) questions, whose relation's column is ignored."""
    count = predictor.trained.relation_count
    hidden = wanted.hidden(predictor)
    searched = wanted.top + SPARE_CANDIDATES if wanted.paths else wanted.top
    step = max(1, _TRIPLES_AT_ONCE // count)
    # Where held-out facts are listed, they must not be scored by a graph that holds them.
    ranking = predictor.blind if wanted.include_known else predictor
    for scorer, suited in ranking.scorers_for(questions[:, [HEAD, TAIL]].max(axis=1)):
        for start in range(0, len(suited), step):
            positions = suited[start : start + step]
            triples = questions[positions].repeat(count, axis=0)
            triples[:, RELATION] = np.tile(np.arange(count), len(positions))
            scores = _log_shares(ranking, scorer, triples, wanted)
            open_scores = np.where(find_triples(triples, hidden) < 0, scores, -np.inf)
            rows, relations = top_k(open_scores.reshape(-1, count), searched)
            chosen = rows * count + relations
            if wanted.paths:
                chosen = chosen[wanted.have_paths(scorer, *_as_candidates(scorer, triples[chosen]))]
                chosen = chosen[wanted.are_listed(chosen // count)]
            columns = _columns(scorer, triples[chosen], scores[chosen], wanted)
            if "share" in columns:
                probabilities = predictor.probabilities.of_triples
                columns["probability"] = probabilities(triples[chosen], wanted.missing_share)
            yield Answers(positions[chosen // count], triples[chosen], columns)


def _log_shares(
    predictor: Predictor, scorer: AnswerScorer, triples: np.ndarray, wanted: AnswerFilter
) -> np.ndarray:
    """Return the log of each of (n, 3) triples' share of its pair. A fact of the graph gets 0.

    The triples hold every relation for each pair in turn.
    """
    quick, best = scorer.logit_scorers(wanted.allowed)
    # On validation, the embeddings alone tell relations apart as well as the re-ranker does.
    score = quick if scorer.ranker.has_vectors else best
    facts = scorer.facts
    is_trained = find_triples(triples, facts.triples) >= 0
    query_scores = predictor.graph_scores
    lacking = [query_scores.counts(triples, side)["expected_missing"] for side in SIDE_COLUMNS]
    weights = np.log(np.add(lacking, _MIN_EXPECTED)).mean(axis=0)

    count = predictor.trained.relation_count
    promise = np.where(is_trained, -np.inf, weights).reshape(-1, count)
    order = np.argsort(-promise, kind="stable")[:, : count if score is quick else _MAX_RANKED]
    ranked = np.sort((order + count * np.arange(len(order))[:, None]).ravel())
    for side in SIDE_COLUMNS:
        found = pd.concat(query_scores.about(score, triples[ranked], side))
        rows = find_triples(triples[ranked], triples_of(found))
        shares = np.full(len(triples), 1 / facts.entity_count)
        shares[ranked] = found["share"].to_numpy()[rows] + _MIN_SHARE
        weights += np.log(shares) / 2

    by_pair = np.where(is_trained, -np.inf, weights).reshape(-1, count)
    # "No relation" competes too, with the total weight that a random pair would have.
    unlinked = np.log(REFERENCE_ODDS * len(facts.triples) / facts.entity_count**2)
    totals = np.logaddexp(unlinked, np.logaddexp.reduce(by_pair, axis=1, keepdims=True))
    return np.where(is_trained, 0, (by_pair - totals).ravel()).astype(np.float32)


def _columns(
    scorer: AnswerScorer, triples: np.ndarray, scores: np.ndarray, wanted: AnswerFilter
) -> Columns:
    columns = {"score": scores}
    if scorer.ranker.calibration:
        columns["share"] = np.exp(scores, dtype=np.float64)
    if wanted.explain:
        columns |= scorer.explainer.columns(*_as_candidates(scorer, triples), wanted.paths)
    return columns


def _as_candidates(
    scorer: AnswerScorer, triples: np.ndarray
) -> tuple[Queries, np.ndarray, np.ndarray]:
    """Return the tail queries of (n, 3) triples, with each triple's row there and its tail."""
    queries = Queries("tail", triples[:, HEAD], triples[:, RELATION], scorer.data)
    return queries, np.arange(len(triples)), triples[:, TAIL]
