"""A run's scores for a block of queries, with their shares and their reasons."""

from functools import cached_property

import numpy as np

from kbfactor.data.candidates import Allowed
from kbfactor.data.dataset import Dataset, Facts
from kbfactor.data.index import pack
from kbfactor.data.schema import TakesOne
from kbfactor.inference.rankers import Ranker
from kbfactor.inference.reasons.explaining import Explainer
from kbfactor.ranking.calibration import Calibration, TopCandidates, given_not_in_valid
from kbfactor.ranking.held_out import answers_to
from kbfactor.ranking.ranks import Queries, ScoreBlock
from kbfactor.reranker.graph.evidence import PathChoice
from kbfactor.store.state import RunState

Columns = dict[str, np.ndarray]

_MAY_PASS_ONE = 0.8  # if a query's best candidates have this much, all of them may have over 1


class AnswerScorer:
    """A ranker on some data: the run's own, or that with the facts of `--facts` added."""

    def __init__(self, run: RunState, ranker: Ranker, data: Dataset, facts: Facts) -> None:
        self.ranker = ranker
        self.data = data
        self.facts = facts
        self._takes_one = TakesOne(facts.triples)
        held = run.data.only(run.settings.target).ids
        self._valid_share = len(held["valid"]) / len(held["train"])

    def block_scorer(self, out_of_fold: bool = False, allowed: Allowed | None = None) -> ScoreBlock:
        return self.ranker.block_scorer(len(self.data.entities), out_of_fold, allowed)

    def logit_scorers(self, allowed: Allowed) -> tuple[ScoreBlock, ScoreBlock]:
        return self.ranker.logit_scorers(len(self.data.entities), allowed)

    def columns(
        self,
        queries: Queries,
        scores: np.ndarray,
        rows: np.ndarray,
        candidates: np.ndarray,
        *,
        explain: bool = False,
        paths: PathChoice | None = None,
    ) -> Columns:
        """Return the score, share and reasons of (n,) candidates.

        `scores` has the shape (queries, entities), and `rows` gives each candidate's row of it.
        """
        columns: Columns = {"score": scores[rows, candidates]}
        if calibration := self.ranker.calibration:
            columns["share"] = self._shares(calibration, queries, scores, rows, candidates)
        if explain:
            columns |= self.explainer.columns(queries, rows, candidates, paths)
        return columns

    @cached_property
    def explainer(self) -> Explainer:
        return Explainer(self.ranker, self.data)

    def _shares(
        self,
        calibration: Calibration,
        queries: Queries,
        scores: np.ndarray,
        rows: np.ndarray,
        candidates: np.ndarray,
    ) -> np.ndarray:
        """Return the chances of (n,) candidates, given that their questions lack an answer.

        A fact of the graph has 1. Under a one-answer relation, a query's others sum to at most 1.
        """
        triples = self.facts.triples
        trained = scores[:, : self.facts.entity_count]
        answers = answers_to(queries, triples)
        top = TopCandidates.of(queries, trained, {queries.side: answers})
        known = answers.entries(queries.keys)

        def probabilities_of(rows: np.ndarray, scores: np.ndarray) -> np.ndarray:
            calibrated = calibration.probabilities(top, rows, scores)
            return given_not_in_valid(calibrated, self._valid_share * top.known_counts[rows])

        totals = np.ones(len(queries))
        is_single = self._takes_one(queries.side, queries.relation_ids)
        of_top = probabilities_of(np.arange(len(queries))[:, None], top.scores)
        may_pass = of_top.sum(axis=1) > _MAY_PASS_ONE
        for row in np.flatnonzero(is_single & may_pass):
            new = np.delete(trained[row], known[1][known[0] == row])
            totals[row] = max(1, probabilities_of(np.full(len(new), row), new).sum())
        is_known = np.isin(pack(rows, candidates), pack(*known))
        return np.where(
            is_known, 1, probabilities_of(rows, scores[rows, candidates]) / totals[rows]
        )
