"""A run that is ready to answer, perhaps with some more facts in its graph."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from kbfactor.core.errors import InputError, unknown_name
from kbfactor.data.candidates import Allowed
from kbfactor.data.dataset import Dataset, Facts, distinct
from kbfactor.data.index import HEAD, RELATION, SIDE_COLUMNS, TAIL
from kbfactor.data.verdicts import Verdicts
from kbfactor.inference import questions
from kbfactor.inference.answer_scorer import AnswerScorer
from kbfactor.inference.masking import masked
from kbfactor.inference.rankers import PathRanker, Ranker, unseen_entity_ranker, usual_ranker
from kbfactor.inference.requests import NewData
from kbfactor.inference.verdicts import VerdictIndex
from kbfactor.ranking.ranks import Queries, ScoreBlock, scored_blocks
from kbfactor.store.state import RunState

if TYPE_CHECKING:
    from kbfactor.inference.new_entities import NewEntities
    from kbfactor.inference.probabilities import Probabilities
    from kbfactor.inference.query_scores import QueryScores
    from kbfactor.reranker.nodes.index import NodeIndex


class ScoredBlock(NamedTuple):
    """The scores of some distinct queries, with the triples that asked them."""

    positions: np.ndarray  # of those triples
    rows: np.ndarray  # each triple's query
    queries: Queries
    scores: np.ndarray
    scorer: AnswerScorer


class Predictor:
    """Holds what takes time to prepare, such as the graph, from one question to the next.

    `facts` are labelled triples that join the training graph, with no training. `described` is the
    run's data with more node data. New entities get ids after all others, so no id of the run
    changes. The held-out facts join the graph too, unless the predictor `is_blind`.
    """

    def __init__(
        self,
        run: RunState,
        facts: pd.DataFrame | None = None,
        described: Dataset | None = None,
        *,
        is_blind: bool = False,
    ) -> None:
        self.run = run
        self.without_new_data = self
        self._new_data = facts, described
        self._masked_columns = run.summary.restating_columns if is_blind else []
        self.data = described or run.data
        self._reviewed: VerdictIndex | None = None
        self._has_facts = facts is not None
        self.trained = run.data.training_facts()
        self.known = dict(run.data.ids)  # facts, by the name that the column `known` shows
        if facts is not None:
            self._require_usable(facts)
            self.data = self.data.with_facts(facts)
            self.known["facts"] = self.data.encode(facts)
        self.graph = self.data.training_facts()
        self.walked_held_out = self.graph.triples[:0]
        if run.summary.uses_reranker and run.summary.walks_held_out and not is_blind:
            self._walk_held_out()
        if run.node_model:
            self.data = self.data.with_described()
            self.graph = replace(self.graph, entity_count=len(self.data.entities))

    def with_new_data(self, request: NewData) -> "Predictor":
        """Return a predictor whose graph also has the request's facts and node data, if any."""
        if request.facts is None and request.nodes is None and request.attributes is None:
            return self
        data = questions.described(self.run, request.nodes, request.attributes, request.reading)
        facts = request.facts
        if facts is not None:
            facts = questions.labelled_triples(data, facts, request.reading, as_questions=False)
        predictor = Predictor(self.run, facts, data)
        predictor.without_new_data = self
        return predictor

    @cached_property
    def blind(self) -> "Predictor":
        """The same predictor with no held-out fact in its graph, as every measurement needs."""
        if not len(self.walked_held_out):
            return self
        return Predictor(self.run, *self._new_data, is_blind=True)

    @cached_property
    def probabilities(self) -> "Probabilities":
        from kbfactor.inference.probabilities import Probabilities  # slow to import

        return Probabilities(self)

    @cached_property
    def graph_scores(self) -> "QueryScores":
        """Estimates from the graph alone, where a held-out fact that it lacks is a candidate."""
        from kbfactor.inference.query_scores import QueryScores  # slow to import

        triples = self.graph.triples
        data = replace(self.data, ids={"train": triples, "valid": triples[:0], "test": triples[:0]})
        return QueryScores(data, replace(self.graph, entity_count=len(data.entities)))

    @cached_property
    def scorer(self) -> AnswerScorer:
        return self.scorer_of(usual_ranker(self.run, self.graph, self.nodes))

    @cached_property
    def new_entities(self) -> "NewEntities | None":
        """The entities that are in no fact, if there are any and the run has a network for them."""
        first = len(self.run.data.entities)
        if not (self.run.node_model and len(self.data.entities) > first):
            return None
        from kbfactor.inference.new_entities import NewEntities  # slow to import

        ranker = self.scorer.ranker
        of_new = ranker.reranker.of_new if isinstance(ranker, PathRanker) else None
        return NewEntities(self.data, of_new, first) if of_new else None

    @cached_property
    def nodes(self) -> "NodeIndex | None":
        if not (model := self.run.node_model):
            return None
        from kbfactor.reranker.nodes.index import NodeIndex  # slow to import

        return NodeIndex(model, masked(self.data, self._masked_columns))

    @property
    def reviewed(self) -> VerdictIndex:
        verdicts = self.run.verdicts
        index = self._reviewed
        if index is None or index.verdicts is not verdicts:
            index = VerdictIndex(self.data, verdicts)
            self._reviewed = index
        return index

    def take_verdicts(self, verdicts: Verdicts) -> None:
        """Replace the verdicts. Nothing else that has been prepared depends on them."""
        self.run = self.run._replace(verdicts=verdicts)

    def scorer_of(self, ranker: Ranker) -> AnswerScorer:
        return AnswerScorer(self.run, ranker, self.data, self.graph)

    def scorers_for(self, entities: np.ndarray) -> Iterator[tuple[AnswerScorer, np.ndarray]]:
        """Yield each scorer, with the positions of those of (n,) asked entities that it suits."""
        is_new = entities >= self.trained.entity_count
        is_new &= self._is_linked[entities]
        # Embeddings that rank alone cannot see the added facts, so the graph answers for them too.
        by_graph = is_new | (self._has_facts and not self.run.summary.uses_reranker)
        for uses_graph in np.unique(by_graph):
            scorer = self._unseen_entity_scorer if uses_graph else self.scorer
            yield scorer, np.flatnonzero(by_graph == uses_graph)

    def block_scorer(self, out_of_fold: bool = False, allowed: Allowed | None = None) -> ScoreBlock:
        """Return a function that scores each query of a block with the scorer that suits it."""
        return self._suited(lambda scorer: scorer.block_scorer(out_of_fold, allowed))

    def logit_scorers(self, allowed: Allowed) -> tuple[ScoreBlock, ScoreBlock]:
        """Return a quick and a best scorer of that kind, whose scores are logits."""
        quick = self.scorer.logit_scorers(allowed)[0]
        return quick, self._suited(lambda scorer: scorer.logit_scorers(allowed)[1])

    def scored_blocks(
        self, triples: np.ndarray, side: str, allowed: Allowed | None = None
    ) -> Iterator[ScoredBlock]:
        """Yield the scores of the queries that (n, 3) triples ask for this side."""
        for scorer, suited in self.scorers_for(triples[:, SIDE_COLUMNS[side][0]]):
            score = scorer.block_scorer(allowed=allowed)
            blocks = scored_blocks(self.data, score, triples[suited], side)
            for positions, rows, queries, scores in blocks:
                yield ScoredBlock(suited[positions], rows, queries, scores, scorer)

    def _suited(self, score_with: Callable[[AnswerScorer], ScoreBlock]) -> ScoreBlock:
        """Return a function that hands each query of a block to the scorer that suits it."""
        if not (self._has_facts or self._is_linked[self.trained.entity_count :].any()):
            return score_with(self.scorer)

        def score(queries: Queries) -> np.ndarray:
            scores = np.empty((len(queries), len(self.data.entities)), np.float32)
            for scorer, rows in self.scorers_for(queries.entity_ids):
                suited = replace(
                    queries,
                    entity_ids=queries.entity_ids[rows],
                    relation_ids=queries.relation_ids[rows],
                )
                scores[rows] = score_with(scorer)(suited)
            return scores

        return score

    def _walk_held_out(self) -> None:
        """Add the held-out facts to the graph, but for those of a relation that has no rules."""
        held_out = np.vstack([self.data.ids["valid"], self.data.ids["test"]])
        held_out = held_out[held_out[:, RELATION] < self.trained.relation_count]
        if len(held_out):
            triples = distinct(np.vstack([self.graph.triples, held_out]))
            self.walked_held_out = triples[len(self.graph.triples) :]
            self.graph = Facts(triples, len(self.data.entities), self.graph.relation_count)

    @cached_property
    def _is_linked(self) -> np.ndarray:
        """Whether each entity is in a fact that has joined the training graph, as flags."""
        flags = np.zeros(len(self.data.entities), bool)
        for triples in (self.walked_held_out, self.known.get("facts", self.walked_held_out)):
            flags[triples[:, [HEAD, TAIL]]] = True
        return flags

    @cached_property
    def _unseen_entity_scorer(self) -> AnswerScorer:
        return self.scorer_of(unseen_entity_ranker(self.run, self.graph, self.nodes))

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
