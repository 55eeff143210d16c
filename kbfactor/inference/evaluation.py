"""Ranking a run's held-out facts, or those of a file."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np

from kbfactor.core.errors import InputError
from kbfactor.data.candidates import Allowed, allowed_entities
from kbfactor.data.dataset import distinct, find_triples
from kbfactor.data.index import HEAD, TAIL
from kbfactor.inference.answer_scorer import AnswerScorer
from kbfactor.inference.predictor import Predictor
from kbfactor.inference.questions import labelled_triples
from kbfactor.inference.requests import EvaluateRequest
from kbfactor.ranking.metrics import Evaluation
from kbfactor.ranking.ranks import Queries, rank
from kbfactor.store.state import RunState

logger = logging.getLogger(__name__)


def evaluate(
    predictor: Predictor, request: EvaluateRequest, scorer: AnswerScorer | None = None
) -> Evaluation:
    """Rank a held-out split, with the run's own scorer unless another is given."""
    run, data = predictor.run, predictor.data
    require_held_out(run)
    if request.protocol == "old" and "f" not in run.settings.scorers:
        raise InputError(
            "The old protocol is for the model f or a sum with it, and this run's is "
            f"{run.settings.model}. Use the protocol kbi."
        )
    allowed = allowed_entities(data, request.heads, request.tails)
    score = (scorer or predictor.scorer).block_scorer(request.split == "valid", allowed)
    choices = _rank_options(predictor, request, allowed)
    return rank(data, score, unseen_pair_score=run.embeddings.score_with_random_pairs, **choices)


def _rank_options(
    predictor: Predictor, request: EvaluateRequest, allowed: Allowed
) -> dict[str, Any]:
    """Return the keywords of `rank`. The run's settings stand in for `sides` and `relation`."""
    settings, entities = predictor.run.settings, predictor.data.entities
    return {
        "split": request.split,
        "sides": request.sides or settings.sides,
        "relation": settings.target if request.relation is None else request.relation,
        "protocol": request.protocol,
        "ties": request.ties,
        "sample": request.sample,
        "heads": None if request.heads is None else entities[allowed["head"]],
        "tails": None if request.tails is None else entities[allowed["tail"]],
    }


def require_held_out(run: RunState) -> None:
    if run.summary.all_facts:
        raise InputError(
            "This run trained with --all-facts, so no fact is held out, and any figure would "
            "only measure its memory. Evaluate a run trained without --all-facts."
        )


def evaluate_file(predictor: Predictor, request: EvaluateRequest) -> Evaluation:
    """Rank the facts of `--test`. The predictor may hold a further graph, from `--facts`.

    If that graph shares no entity with the run's, its own entities are the only candidates.
    """
    data, own_count = predictor.data, len(predictor.run.data.entities)
    assert request.test is not None
    test = labelled_triples(data, request.test, request.reading, as_questions=False)
    triples = data.encode(test)
    if (unknown := (triples < 0).any(axis=1)).any():
        raise InputError(
            f"{test[unknown].iloc[0].tolist()} in --test has a label that neither the run nor "
            f"--facts has. Remove such facts, of which there are {unknown.sum():,}."
        )
    if (seen := find_triples(triples, data.ids["train"]) >= 0).any():
        raise InputError(
            f"{test[seen].iloc[0].tolist()} in --test is also in the graph, so it would test "
            f"nothing. Remove such facts, of which there are {seen.sum():,}, from one of the two."
        )
    # The run's own held-out facts are true too, so they are still filtered out.
    held_out = np.vstack([data.ids["valid"], data.ids["test"]])
    data = replace(data, ids={**data.ids, "valid": held_out, "test": distinct(triples)})
    allowed = allowed_entities(data, request.heads, request.tails)
    choices = _rank_options(predictor, request, allowed)
    added = predictor.known.get("facts")
    if (
        added is not None
        and min(own[:, [HEAD, TAIL]].min() for own in (added, triples)) >= own_count
    ):
        logger.warning(
            "--facts shares no entity with the run, so only its entities are candidates."
        )
        for end in ("heads", "tails"):
            choices[end] = data.entities[own_count:] if choices[end] is None else choices[end]

    def score(queries: Queries) -> np.ndarray:
        scores = np.empty((len(queries), len(data.entities)), np.float32)
        for scorer, own in predictor.scorers_for(queries.entity_ids):
            ids = {"entity_ids": queries.entity_ids[own], "relation_ids": queries.relation_ids[own]}
            scores[own] = scorer.block_scorer(allowed=allowed)(replace(queries, **ids))
        return scores

    return rank(data, score, **choices)
