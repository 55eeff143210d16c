"""Measuring a run's answers about entities that it was not trained on."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from kbfactor.data.candidates import allowed_entities
from kbfactor.data.dataset import distinct, find_triples
from kbfactor.data.index import HEAD, TAIL
from kbfactor.errors import InputError
from kbfactor.inference.context import Context
from kbfactor.ranking.metrics import Evaluation
from kbfactor.ranking.ranks import Queries, rank

logger = logging.getLogger(__name__)


def evaluate_file(context: Context, test: pd.DataFrame, **choices: Any) -> Evaluation:
    """Rank the labelled facts of `test`. The context may hold a further graph, from `--facts`.

    If that graph shares no entity with the run's, its own entities are the only candidates.
    """
    data, own_count = context.data, len(context.run.data.entities)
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
        context.known.get("facts"),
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
        for predictor, own in context.predictors(queries.entity_ids):
            ids = {"entity_ids": queries.entity_ids[own], "relation_ids": queries.relation_ids[own]}
            scores[own] = predictor.block_scorer(allowed=allowed)(replace(queries, **ids))
        return scores

    return rank(data, score, **choices)
