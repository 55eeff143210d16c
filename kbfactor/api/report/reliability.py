"""Do a run's probabilities come true? The test split tells."""

from dataclasses import replace

import numpy as np
import pandas as pd

from kbfactor.curation.discovery.discoverer import Discoverer, LeadCriteria
from kbfactor.data.dataset import find_triples
from kbfactor.data.verdicts import Verdicts
from kbfactor.inference.answer_scorer import AnswerScorer
from kbfactor.inference.predictor import Predictor
from kbfactor.ranking.held_out import answers_by_side, held_out_blocks
from kbfactor.ranking.top import top_k

TOP = 10
_BINS = 10
_MAX_QUERIES = 2000
_MAX_LEADS = 1000


def reliability(scorer: AnswerScorer, test: np.ndarray) -> pd.DataFrame:
    """Return the bins of `predict`'s shares, for the best new answers to test queries."""
    data = scorer.data
    seen = []
    earlier = answers_by_side(np.vstack([data.ids["train"], data.ids["valid"]]))
    score = scorer.block_scorer()
    for block in held_out_blocks(data, test, 0, _MAX_QUERIES):
        scores = np.asarray(score(block.queries))
        new = scores.copy()
        new[earlier[block.queries.side].entries(block.queries.keys)] = -np.inf
        rows, candidates = top_k(new, TOP)
        stated = scorer.columns(block.queries, scores, rows, candidates)["share"]
        seen.append(pd.DataFrame({"stated": stated, "true": block.holds(rows, candidates)}))
    return _binned(pd.concat(seen, ignore_index=True))


def lead_reliability(predictor: Predictor) -> pd.DataFrame:
    """Return the bins of `discover`'s probabilities, in a search that lacks the test facts."""
    run = predictor.run
    target = run.settings.target
    data = run.data
    held = run.data.only(target)
    hidden = replace(data, ids={**data.ids, "test": data.ids["test"][:0]})
    blind = Predictor(run._replace(data=hidden, verdicts=Verdicts()))
    criteria = LeadCriteria(len(held.ids["test"]) / len(held.known()))
    count = min(_MAX_LEADS, len(held.ids["test"]))
    leads = Discoverer(blind).best(target, count, False, criteria)
    found = find_triples(leads.triples, data.ids["test"]) >= 0
    return _binned(pd.DataFrame({"stated": leads.probabilities, "true": found}))


def _binned(answers: pd.DataFrame) -> pd.DataFrame:
    """Return each tenth of probability, with its `count`, `stated` mean and `true` share."""
    groups = answers.groupby(
        np.minimum(answers["stated"] * _BINS, _BINS - 1).astype(int).to_numpy()
    )
    return groups.mean().assign(count=groups.size())
