"""A run's scores for a block of queries, with their probabilities and their reasons."""

from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from kbfactor.data.candidates import Allowed, narrows
from kbfactor.data.dataset import Dataset
from kbfactor.data.index import SIDE_COLUMNS, Groups, pack
from kbfactor.graph.adjacency import directed_relations_of
from kbfactor.graph.evidence import find_evidence
from kbfactor.graph.index import PathIndex
from kbfactor.inference.reasons import describe, in_words
from kbfactor.model import Model
from kbfactor.ranking.calibration import Calibration, TopCandidates, given_not_in_valid
from kbfactor.ranking.held_out import answers_by_side
from kbfactor.ranking.ranks import Queries, ScoreBlock
from kbfactor.rerank.embedding_scorer import EmbeddingScorer
from kbfactor.rerank.reranker import Reranker, with_columns
from kbfactor.store.run_files import RunState

_UNCOUNTED = 1e-3  # a baseline's count for an answer that it never saw


class Predictor:
    """`source` is what scores: `embeddings` (the Keras model alone), `paths`, or both, `joint`.

    `hedged` is `paths` for a new entity: `data` may have more training facts and entities than the
    run's own.
    """

    def __init__(self, run: RunState, source: str, data: Dataset) -> None:
        self.data, self.facts = data, data.training_facts()
        self._model: Model = run.model
        curve = run.record.calibrations.get(source)
        self.calibration = Calibration(**curve) if curve else None
        held = run.data.only(run.settings.target).ids
        self._valid_share = len(held["valid"]) / len(held["train"])
        self._index = self._reranker = None
        if run.paths and source != "embeddings":
            self._index = index = PathIndex(self.facts, run.settings, run.paths.rules)
            embedding_scorer = (
                EmbeddingScorer(run.model, self.facts.entity_count + 1)
                if source == "joint"
                else None
            )
            network = run.paths.networks.get("joint" if embedding_scorer else "paths")
            hedged, fold_ids = source == "hedged", run.paths.fold_ids
            self._reranker = Reranker(
                index.shortlister, embedding_scorer, network, hedged, fold_ids
            )
        self._counts = not run.settings.learns
        has_vectors = run.settings.learns and source != "hedged"
        speakers = "embeddings" if has_vectors else "counts of answers"
        self._silence = f"Only the {speakers} speak for it."

    def block_scorer(self, out_of_fold: bool = False, allowed: Allowed | None = None) -> ScoreBlock:
        """`allowed` entities have the first claim on a shortlist. All still get a score."""
        if not self._reranker:
            return self._model.block_scorer(len(self.data.entities))
        reranker = replace(
            self._reranker, allowed=allowed if allowed and narrows(allowed) else None
        )
        return self._for_all_entities(partial(reranker, out_of_fold=out_of_fold))

    def logit_scorers(self, allowed: Allowed) -> tuple[ScoreBlock, ScoreBlock]:
        """Scores that a softmax makes shares of: quick ones, and the best, out of fold."""
        full = self.block_scorer(True, allowed)
        if self._reranker:
            return self._for_all_entities(self._reranker.plain_scores), full
        sharpness = np.float32(self.calibration.sharpness if self.calibration else 1)

        def logits(queries: Queries) -> np.ndarray:
            scores = np.asarray(full(queries))
            return np.log(scores + np.float32(_UNCOUNTED)) if self._counts else sharpness * scores

        return logits, logits

    def columns(
        self,
        queries: Queries,
        scores: np.ndarray,
        rows: np.ndarray,
        candidates: np.ndarray,
        explain: bool,
    ) -> dict[str, Any]:
        """What is shown of some candidates, each in the query and the scores that `rows` gives."""
        columns: dict[str, Any] = {"score": scores[rows, candidates]}
        if self.calibration:
            answers = self._answers_to(queries)
            leaders = TopCandidates.of(queries, scores[:, : self.facts.entity_count], answers)
            chances = self.calibration.probabilities(leaders, rows, columns["score"])
            chances = given_not_in_valid(chances, self._valid_share * leaders.known_counts[rows])
            known = pack(*answers[queries.side].entries(queries.keys))
            columns["probability"] = np.where(np.isin(pack(rows, candidates), known), 1, chances)
        if explain:
            evidence = self._evidence(queries, rows, candidates)
            columns["evidence"] = np.fromiter(evidence, object, len(rows))
            columns["reason"] = np.array([in_words(e) or self._silence for e in evidence], object)
        return columns

    def _for_all_entities(self, score: ScoreBlock) -> ScoreBlock:
        return lambda queries: with_columns(score(queries), len(self.data.entities))

    def _evidence(
        self, queries: Queries, rows: np.ndarray, candidates: np.ndarray
    ) -> list[list[dict[str, Any]]]:
        found: list[list[dict[str, Any]]] = [[] for _ in rows]
        if not self._index:
            return found
        by_row = Groups(rows, np.arange(len(rows)))
        directed_relations, outsider = (
            directed_relations_of(queries.relation_ids, queries.side),
            self.facts.entity_count,
        )
        for row in np.flatnonzero(queries.relation_ids < self.facts.relation_count):
            places = by_row.entries(np.array([row]))[1]
            asked = min(int(queries.entity_ids[row]), outsider), int(directed_relations[row])
            own = find_evidence(self._index, *asked, candidates[places].clip(max=outsider).tolist())
            for place, items in zip(places, own, strict=True):
                found[place] = [describe(item, asked[1] // 2, self.data) for item in items]
        return found

    def _answers_to(self, queries: Queries) -> dict[str, Groups]:
        """One query need not wait for an index of all facts."""
        if len(queries) > 1:
            return self._answers
        triples, given = self.facts.triples, SIDE_COLUMNS[queries.side][0]
        return answers_by_side(triples[triples[:, given] == queries.entity_ids[0]])

    @cached_property
    def _answers(self) -> dict[str, Groups]:
        return answers_by_side(self.facts.triples)
