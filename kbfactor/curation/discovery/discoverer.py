"""Finding missing facts: search for a pool of them, and take the likeliest."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from kbfactor.core.errors import InputError
from kbfactor.curation.discovery.consistency import LeadRules
from kbfactor.curation.discovery.search import SERVED, Scorers, Search, SearchSpace
from kbfactor.data.candidates import allowed_entities, narrows
from kbfactor.data.dataset import find_triples
from kbfactor.data.index import HEAD, RELATION, TAIL
from kbfactor.data.reading.column_names import COLUMNS
from kbfactor.inference.fact_model import UNLIKELY
from kbfactor.inference.predictor import Predictor
from kbfactor.inference.query_scores import triples_of

_OF_ANSWERED = 0.001  # under --novel, the weight of a lead whose questions both have an answer
_TRIED_AT_ONCE = 200

MIN_SEARCH_BUDGET = 0.2  # for an instant run
_SPARE_BUDGET = 1.25  # the standard pool also serves a list this much longer than it is for


class LeadCriteria(NamedTuple):
    """What decides among the facts of a pool. `qualifies` gives a flag for each triple."""

    missing_share: float | None = None
    novel: bool = False
    qualifies: Callable[[np.ndarray], np.ndarray] | None = None
    least: float = 0  # probability


class Leads(NamedTuple):
    triples: np.ndarray
    probabilities: np.ndarray
    missing_share: float  # of the graph or the relation, after any verdicts


class Discoverer:
    """Searches for missing facts, and keeps each relation's pool so that the next is quick."""

    def __init__(self, predictor: Predictor) -> None:
        self._predictor = predictor
        self._data = predictor.data
        self._probabilities = predictor.probabilities
        self._query_scores = predictor.probabilities.query_scores
        self._rules = LeadRules(self._data)
        self._premises = np.empty((0, 3), np.int32)
        self._least_budget = MIN_SEARCH_BUDGET if predictor.run.settings.preset == "instant" else 1
        self._standard: dict[tuple[str | None, bool], pd.DataFrame] = {}

    def scope(self, relation: str | None) -> SearchSpace:
        """Return the search of one relation, or of all, without any control."""
        relations = np.arange(self._query_scores.facts.relation_count)
        if relation is not None:
            relations = relations[self._data.relations[relations] == relation]
            if not len(relations):
                raise InputError(f"Training has no fact of {relation}. Choose another relation.")
        return SearchSpace(relations, allowed_entities(self._data), np.empty((0, 3), np.int32))

    def best(
        self,
        relation: str | None,
        top: int,
        progress: bool,
        criteria: LeadCriteria,
        **controls: Any,
    ) -> Leads:
        """Return the likeliest new triples. `controls` are fields of a `SearchSpace`."""
        self._follow_rejections()
        scope = self.scope(relation)._replace(**controls)
        passed_over = len(scope.excluded) + len(self._predictor.reviewed.leads)
        scope = scope._replace(search_budget=max(self._least_budget, (top + passed_over) / SERVED))
        is_usual = criteria.missing_share is None and not self._predictor.reviewed.verdicts
        pools = [self._standard_pool(relation, progress, is_usual and criteria.least >= UNLIKELY)]

        def chosen() -> Leads:
            return self._choose(pools, scope, criteria, top)

        if criteria.novel:
            pools.append(self.pool(scope._replace(unanswered=True), progress))
        if scope.entity is not None:
            pools.append(
                self.pool(scope._replace(search_budget=top / SERVED, exhaustive=True), progress)
            )
        found = chosen()
        is_wider = (
            scope.exhaustive
            or scope.include_implied
            or len(scope.relations) < len(self.scope(relation).relations)
            or scope.search_budget > _SPARE_BUDGET * self._least_budget
        )
        if narrows(scope.allowed) or is_wider or (scope.per_entity and len(found.triples) < top):
            pools.append(self.pool(scope, progress))
            found = chosen()
        return found

    def estimates(self, triples: np.ndarray) -> pd.DataFrame:
        """Return (n, 3) triples as a pool."""
        score = self._predictor.logit_scorers(allowed_entities(self._data))[1]
        return self._query_scores.pool(score, triples)

    def _choose(
        self,
        pools: Sequence[pd.DataFrame],
        scope: SearchSpace,
        criteria: LeadCriteria,
        top: int,
    ) -> Leads:
        """Return the `top` leads of some pools. Where they share a fact, the first one counts."""
        if all(pool.empty for pool in pools):
            share = self._probabilities.missing_share(scope.relations, criteria.missing_share)
            return Leads(np.empty((0, 3), np.int32), np.empty(0), share)
        pool = (
            pd.concat(found for found in pools if len(found))
            .drop_duplicates(COLUMNS)
            .sort_values(COLUMNS)
        )
        reviewed = self._predictor.reviewed
        judged = np.vstack([reviewed.accepted, reviewed.rejected])
        pool = pool[find_triples(triples_of(pool), judged) < 0]
        triples = triples_of(pool).astype(np.int32)
        probabilities = self._probabilities.of_pool(triples, pool, criteria.missing_share)
        share = self._probabilities.missing_share(scope.relations, criteria.missing_share, pool)

        is_answered = criteria.novel & (pool[["head_known", "tail_known"]].to_numpy() > 0).all(
            axis=1
        )
        order = np.argsort(-probabilities * np.where(is_answered, _OF_ANSWERED, 1), kind="stable")
        is_allowed = (
            scope.allowed["head"][triples[:, HEAD]] & scope.allowed["tail"][triples[:, TAIL]]
        )
        if scope.entity is not None:
            is_allowed &= (triples[:, [HEAD, TAIL]] == scope.entity).any(axis=1)
        is_allowed &= np.isin(triples[:, RELATION], scope.relations)
        order = order[(is_allowed & ~self._rules.are_among(triples, scope.excluded))[order]]

        def consistent(order: np.ndarray) -> np.ndarray:
            accepted = reviewed.accepted
            return order[
                self._rules.first_consistent(triples[order], top, scope.per_entity, accepted)
            ]

        if criteria.qualifies:
            passed = order[:0]
            for part in np.array_split(order, 1 + len(order) // _TRIED_AT_ONCE):
                passed = np.append(passed, part[criteria.qualifies(triples[part])])
                if len(consistent(passed)) == top:
                    break
            order = passed
        order = consistent(order)
        order = order[probabilities[order] >= criteria.least]
        return Leads(triples[order], probabilities[order], share)

    def _follow_rejections(self) -> None:
        """Search anew if a verdict has changed what the stated facts imply."""
        reviewed = self._predictor.reviewed
        if not np.array_equal(reviewed.premises, self._premises):
            self._premises = reviewed.premises
            self._rules = LeadRules(self._data, reviewed.schema)
            self._standard = {}

    def _standard_pool(
        self, relation: str | None, progress: bool, only_likely: bool
    ) -> pd.DataFrame:
        """Return the pool of a search without any control, which is made only once.

        The full pool also serves where only likely facts are wanted.
        """
        key = relation, only_likely and (relation, False) not in self._standard
        if key not in self._standard:
            scope = self.scope(relation)._replace(search_budget=self._least_budget)
            self._standard[key] = self.pool(scope, progress, only_likely)
        return self._standard[key]

    def pool(self, scope: SearchSpace, progress: bool, only_likely: bool = False) -> pd.DataFrame:
        """Return the likeliest facts in scope, with the estimates of both their queries."""
        scorers = Scorers(*self._predictor.logit_scorers(scope.allowed))
        are_unlikely = self._probabilities.are_unlikely if only_likely else None
        search = Search(self._query_scores, self._rules, scorers, scope, progress, are_unlikely)
        return search.pool()
