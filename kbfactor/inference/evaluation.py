"""Ranking a run's held-out facts, or those of a file."""

import logging
from dataclasses import replace

import numpy as np
import pandas as pd

from kbfactor.core.errors import InputError
from kbfactor.data.candidates import allowed_entities
from kbfactor.data.dataset import Dataset, distinct, find_triples
from kbfactor.data.formats.table import TableSource
from kbfactor.data.index import HEAD, TAIL
from kbfactor.data.options import ReadOptions
from kbfactor.inference.answer_scorer import AnswerScorer
from kbfactor.inference.predictor import Predictor
from kbfactor.inference.questions import labelled_triples
from kbfactor.inference.requests import EvaluateRequest
from kbfactor.ranking.metrics import Evaluation
from kbfactor.ranking.ranks import rank
from kbfactor.store.state import RunState

logger = logging.getLogger(__name__)


def evaluate(
    predictor: Predictor, request: EvaluateRequest, scorer: AnswerScorer | None = None
) -> Evaluation:
    """Rank a held-out split, or the facts of `--test`.

    The predictor may hold a further graph, from `--facts`. It scores, unless a `scorer` is given.
    """
    predictor = predictor.blind
    run = predictor.run
    data = predictor.data
    if request.test is None:
        require_held_out(run)
    else:
        data = _with_test(data, request.test, request.reading)
    if request.protocol == "old" and "f" not in run.settings.scorers:
        raise InputError(
            "The old protocol is for the model f or a sum with it, and this run's is "
            f"{run.settings.model}. Use the protocol kbi."
        )
    allowed = allowed_entities(data, request.heads, request.tails, request.encoding)
    candidates = _new_graph_entities(predictor, data.ids["test"])
    return rank(
        data,
        (scorer or predictor).block_scorer(out_of_fold=request.split == "valid", allowed=allowed),
        split=request.split,
        sides=request.sides or run.settings.sides,
        protocol=request.protocol,
        ties=request.ties,
        relation=run.settings.target if request.relation is None else request.relation,
        heads=candidates if request.heads is None else data.entities[allowed["head"]],
        tails=candidates if request.tails is None else data.entities[allowed["tail"]],
        sample=request.sample,
        keep_trained=follows_paper(run),
        unseen_pair_score=run.embeddings.score_with_random_pairs,
    )


def follows_paper(run: RunState) -> bool:
    """Return whether the run is evaluated by a paper's protocol, which ranks every test fact."""
    return run.settings.preset in ("paper", "ijcai")


def require_held_out(run: RunState) -> None:
    if run.summary.all_facts:
        raise InputError(
            "This run trained with --all-facts, so no fact is held out, and any figure would "
            "only measure its memory. Evaluate a run trained without --all-facts."
        )


def _with_test(data: Dataset, source: TableSource, reading: ReadOptions) -> Dataset:
    """Return the data with the facts of a table as its test split."""
    test = labelled_triples(data, source, reading, as_questions=False)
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
    return replace(data, ids={**data.ids, "valid": held_out, "test": distinct(triples)})


def _new_graph_entities(predictor: Predictor, test: np.ndarray) -> pd.Index | None:
    """Return the entities of `--facts`, if neither it nor the test triples have any of the run."""
    if "facts" not in predictor.known:
        return None
    first_new = len(predictor.run.data.entities)
    if np.vstack([predictor.known["facts"], test])[:, [HEAD, TAIL]].min() < first_new:
        return None
    logger.warning("--facts shares no entity with the run, so only its entities are candidates.")
    return predictor.data.entities[first_new:]
