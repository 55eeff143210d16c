"""A run's scores for a block of queries, with their probabilities and their reasons."""

from typing import Any

import numpy as np

from kbfactor.data.candidates import Allowed
from kbfactor.data.dataset import Dataset
from kbfactor.data.index import pack
from kbfactor.inference.rankers import Ranker
from kbfactor.inference.reasons import describe, in_words
from kbfactor.inference.state import RunState
from kbfactor.ranking.calibration import TopCandidates, given_not_in_valid
from kbfactor.ranking.held_out import answers_to
from kbfactor.ranking.ranks import Queries, ScoreBlock

Columns = dict[str, np.ndarray]


class Predictor:
    """A ranker on some data: the run's own, or that with the facts of `--facts` added."""

    def __init__(self, run: RunState, ranker: Ranker, data: Dataset) -> None:
        self.ranker, self.data, self.facts = ranker, data, data.training_facts()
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
        explain: bool,
    ) -> Columns:
        """What is shown of some candidates. `rows` gives each one's query and row of `scores`."""
        columns: Columns = {"score": scores[rows, candidates]}
        if calibration := self.ranker.calibration:
            answers = answers_to(queries, self.facts.triples)
            trained = scores[:, : self.facts.entity_count]
            top = TopCandidates.of(queries, trained, {queries.side: answers})
            chances = calibration.probabilities(top, rows, columns["score"])
            chances = given_not_in_valid(chances, self._valid_share * top.known_counts[rows])
            is_known = np.isin(pack(rows, candidates), pack(*answers.entries(queries.keys)))
            columns["probability"] = np.where(is_known, 1, chances)
        return columns | (self.reasons(queries, rows, candidates) if explain else {})

    def reasons(self, queries: Queries, rows: np.ndarray, candidates: np.ndarray) -> Columns:
        """The columns `evidence` and `reason`."""
        found = self.ranker.evidence(queries, rows, candidates)
        evidence: list[list[dict[str, Any]]] = [
            [describe(item, relation, self.data) for item in items]
            for items, relation in zip(found, queries.relation_ids[rows], strict=True)
        ]
        basis = "embeddings" if self.ranker.has_vectors else "counts of answers"
        reasons = [in_words(items) or f"Only the {basis} speak for it." for items in evidence]
        return {
            "evidence": np.fromiter(evidence, object, len(rows)),
            "reason": np.array(reasons, object),
        }
