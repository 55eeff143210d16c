"""Ranking a run's held-out facts, or those of a file."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from kbfactor.core.errors import InputError
from kbfactor.data.candidates import Choice, allowed_entities
from kbfactor.data.dataset import distinct, find_triples
from kbfactor.data.index import HEAD, TAIL
from kbfactor.inference.answer_scorer import AnswerScorer
from kbfactor.inference.predictor import Predictor
from kbfactor.ranking.metrics import Evaluation
from kbfactor.ranking.ranks import Queries, rank
from kbfactor.store.state import RunState

logger = logging.getLogger(__name__)


def evaluate(
    predictor: Predictor,
    split: str,
    sides: str | None = None,
    relation: str | None = None,
    heads: Choice = None,
    tails: Choice = None,
    scorer: AnswerScorer | None = None,
    **choices: Any,
) -> Evaluation:
    """`choices` go to `rank`. The run's own settings stand in for `sides` and `relation`."""
    run, data = predictor.run, predictor.data
    require_held_out(run)
    if choices.get("protocol") == "old" and "f" not in run.settings.scorers:
        raise InputError(
            "The old protocol is for the model f or a sum with it, and this run's is "
            f"{run.settings.model}. Use the protocol kbi."
        )
    allowed = allowed_entities(data, heads, tails)
    return rank(
        data,
        (scorer or predictor.scorer).block_scorer(split == "valid", allowed),
        heads=None if heads is None else data.entities[allowed["head"]],
        tails=None if tails is None else data.entities[allowed["tail"]],
        split=split,
        sides=sides or run.settings.sides,
        relation=run.settings.target if relation is None else relation,
        unseen_pair_score=run.embeddings.score_with_random_pairs,
        **choices,
    )


def require_held_out(run: RunState) -> None:
    if run.summary.all_facts:
        raise InputError(
            "This run trained with --all-facts, so no fact is held out, and any figure would "
            "only measure its memory. Evaluate a run trained without --all-facts."
        )


def evaluate_file(predictor: Predictor, test: pd.DataFrame, **choices: Any) -> Evaluation:
    """Rank the labelled facts of `test`. The context may hold a further graph, from `--facts`.

    If that graph shares no entity with the run's, its own entities are the only candidates.
    """
    data, own_count = predictor.data, len(predictor.run.data.entities)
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
    allowed, added = (
        allowed_entities(data, choices["heads"], choices["tails"]),
        predictor.known.get("facts"),
    )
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
