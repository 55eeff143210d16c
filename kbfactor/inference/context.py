"""A run that is ready to answer, perhaps with some more facts in its graph."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from kbfactor.data.candidates import Allowed
from kbfactor.data.index import SIDE_COLUMNS
from kbfactor.errors import InputError, unknown_name
from kbfactor.inference.predictor import Predictor
from kbfactor.inference.rankers import newcomer_ranker, usual_ranker
from kbfactor.inference.state import RunState
from kbfactor.ranking.ranks import Queries, scored_blocks
from kbfactor.remembering import Remembering


class ScoredBlock(NamedTuple):
    """The scores of some distinct queries, with the triples that asked them."""

    positions: np.ndarray  # of those triples
    rows: np.ndarray  # each triple's query
    queries: Queries
    scores: np.ndarray
    predictor: Predictor


class Context(Remembering):
    """Holds what takes time to prepare, such as the graph, from one question to the next.

    `facts` are labelled triples that join the training graph, with no training. Their new entities
    get ids after all others, so no id of the run changes.
    """

    def __init__(self, run: RunState, facts: pd.DataFrame | None = None) -> None:
        self.run, self.data, self._has_facts = run, run.data, facts is not None
        self.trained = run.data.training_facts()
        self.known = dict(run.data.ids)  # facts, by the name that the column `known` shows
        if facts is not None:
            self._require_usable(facts)
            self.data = run.data.with_facts(facts)
            self.known["facts"] = self.data.encode(facts)

    @cached_property
    def predictor(self) -> Predictor:
        return Predictor(self.run, usual_ranker(self.run, self.data.training_facts()), self.data)

    def predictors(self, entities: np.ndarray) -> Iterator[tuple[Predictor, np.ndarray]]:
        """For questions about these entities: each predictor, with the positions that it suits."""
        is_new = entities >= self.trained.entity_count
        # Embeddings that rank alone cannot see the added facts, so the graph answers for them too.
        by_graph = self._has_facts & (is_new | (not self.run.summary.uses_reranker))
        for uses_graph in np.unique(by_graph):
            predictor = self._newcomer_predictor if uses_graph else self.predictor
            yield predictor, np.flatnonzero(by_graph == uses_graph)

    def scored_blocks(
        self, triples: np.ndarray, side: str, allowed: Allowed | None = None
    ) -> Iterator[ScoredBlock]:
        """Ask each triple's query for this side."""
        for predictor, own in self.predictors(triples[:, SIDE_COLUMNS[side][0]]):
            score = predictor.block_scorer(allowed=allowed)
            blocks = scored_blocks(self.data, score, triples[own], side)
            for positions, rows, queries, scores in blocks:
                yield ScoredBlock(own[positions], rows, queries, scores, predictor)

    @cached_property
    def _newcomer_predictor(self) -> Predictor:
        assert self.run.paths
        ranker = newcomer_ranker(self.run, self.run.paths, self.data.training_facts())
        return Predictor(self.run, ranker, self.data)

    def _require_usable(self, facts: pd.DataFrame) -> None:
        if not self.run.paths:
            raise InputError(
                f"--facts needs paths, and this run's model is {self.run.settings.model}. Train "
                "the default model, or paths."
            )
        relations = self.run.data.relations[: self.trained.relation_count]
        for relation in facts["relation"][~facts["relation"].isin(relations)]:
            raise InputError(
                f"{unknown_name('relation', relation, relations)} No rule knows it: correct or "
                "remove its facts, or train again with them."
            )
