"""Finding missing facts: search for a pool of them, fit their probabilities, and take the best."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from kbfactor.core.errors import InputError
from kbfactor.curation.discovery.consistency import LeadRules
from kbfactor.curation.discovery.search import SERVED, Scorers, Search, SearchSpace
from kbfactor.data.candidates import allowed_entities, narrows
from kbfactor.data.dataset import Dataset, find_triples
from kbfactor.data.index import HEAD, RELATION, SIDE_COLUMNS, TAIL, query_keys
from kbfactor.data.reading.column_names import COLUMNS
from kbfactor.data.schema import SINGLE_SHARE
from kbfactor.inference.missing import (
    MISSING_ODDS,
    MISSING_SHARE,
    MissingFactModel,
    default_missing_model,
    fit_missing_model,
)
from kbfactor.inference.notes import NoteKind, note
from kbfactor.inference.predictor import Predictor
from kbfactor.inference.query_scores import QueryScores
from kbfactor.inference.verdicts import VerdictIndex
from kbfactor.ranking.calibration import MIN_FACTS

_OF_ANSWERED = 0.02  # under --novel, the weight of a lead whose questions both have an answer
_TRIED_AT_ONCE = 200

MIN_SEARCH_BUDGET = 0.2  # for an instant run
_SPARE_BUDGET = 1.25  # the standard pool also serves a list this much longer than it is for


class LeadCriteria(NamedTuple):
    """What decides among the facts of a pool. `qualifies` gives a flag for each triple."""

    reviewed: VerdictIndex
    missing_share: float = MISSING_SHARE
    novel: bool = False
    qualifies: Callable[[np.ndarray], np.ndarray] | None = None


class Leads(NamedTuple):
    triples: np.ndarray
    probabilities: np.ndarray
    missing_share: float  # as the verdicts suggest it, if there are any


def _probabilities(
    pool: pd.DataFrame, missing_model: MissingFactModel, criteria: LeadCriteria, rules: LeadRules
) -> tuple[np.ndarray, float]:
    """Return the pool's probabilities, and the share of missing facts that they imply."""
    triples = pool[COLUMNS].to_numpy(np.int32)
    shift = logit(criteria.missing_share) - np.log(MISSING_ODDS)
    missing_model = missing_model._replace(offsets=missing_model.offsets + shift)
    logits = missing_model.logits(pool)
    # The fit saw no reverse of a stated fact, so it may not raise one above the default model.
    limits = default_missing_model(len(missing_model.offsets)).logits(pool) + shift
    logits = np.where(rules.could_be_held_out(triples), logits, np.minimum(logits, limits))
    if not len(criteria.reviewed.leads) or not len(pool):
        return expit(logits), criteria.missing_share
    probabilities = expit(logits + criteria.reviewed.correction(missing_model).of(triples, logits))
    growth = np.log(probabilities.sum() / expit(logits).sum())
    return probabilities, expit(logit(criteria.missing_share) + growth)


def _coherent(
    triples: np.ndarray, probabilities: np.ndarray, data: Dataset, accepted: np.ndarray
) -> np.ndarray:
    """Return the probabilities of (n, 3) leads, lowered where a relation takes one answer.

    There, a question's leads share a probability of at most 1. If one of its answers has been
    accepted, they share only the chance of an exception.
    """
    for side in SIDE_COLUMNS:
        is_single = data.schema.takes_one(side, triples[:, RELATION])
        keys, query_of = np.unique(query_keys(triples, side), return_inverse=True)
        rooms = np.where(np.isin(keys, query_keys(accepted, side)), 1 - SINGLE_SHARE, 1)
        rows = np.flatnonzero(is_single & (np.bincount(query_of, probabilities) > rooms)[query_of])
        probabilities[rows] = _within(probabilities[rows], query_of[rows], rooms)
    return probabilities


def _within(probabilities: np.ndarray, query_of: np.ndarray, rooms: np.ndarray) -> np.ndarray:
    """Lower each query's odds by one factor, which bisection finds, until they fit its room."""
    logits = logit(probabilities.clip(max=1 - 1e-9))
    low = np.full(len(rooms), -40.0)
    high = np.zeros(len(rooms))
    for _ in range(30):
        middle = (low + high) / 2
        is_over = np.bincount(query_of, expit(logits + middle[query_of]), len(rooms)) > rooms
        low = np.where(is_over, low, middle)
        high = np.where(is_over, middle, high)
    return expit(logits + low[query_of])


class Discoverer:
    """Searches for missing facts, and keeps each relation's pool so that the next is quick."""

    def __init__(self, predictor: Predictor) -> None:
        self._scorer = predictor.scorer
        self._data = predictor.data
        self._run = predictor.run
        self._query_scores = QueryScores(self._data, predictor.trained)
        self._rules = LeadRules(self._data)
        self._standard: dict[str | None, tuple[pd.DataFrame, MissingFactModel | None]] = {}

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
        scope = self.scope(relation)._replace(**controls)
        search_budget = (top + len(scope.excluded) + len(criteria.reviewed.leads)) / SERVED
        scope = scope._replace(search_budget=max(self._min_search_budget(relation), search_budget))
        standard, missing_model = self._calibrated(relation, progress)
        pools = [standard]

        def chosen() -> Leads:
            return self._choose(pools, missing_model, scope, criteria, top)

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
            or scope.search_budget > _SPARE_BUDGET * self._min_search_budget(relation)
        )
        if narrows(scope.allowed) or is_wider or (scope.per_entity and len(found.triples) < top):
            pools.append(self.pool(scope, progress))
            found = chosen()
        if len(found.triples) and self._is_rough(relation, standard):
            note(
                NoteKind.PROBABILITIES,
                "Too few validation facts back these probabilities: they are rough.",
            )
        return found

    def estimates(self, triples: np.ndarray) -> pd.DataFrame:
        """Return (n, 3) triples as a pool."""
        nothing = pd.DataFrame(columns=[*COLUMNS, "backward"], dtype=np.int32)
        return self._search(self.scope(None), False).from_both_sides(triples, nothing)

    def missing_model_to_store(self, relation: str | None, progress: bool) -> dict[str, Any] | None:
        """Return the `MissingFactModel` to store in a run on all facts, which cannot fit one."""
        if not len(self._data.ids["valid"]):
            return self._stored(relation)
        pool, missing_model = self._calibrated(relation, progress)
        if missing_model is None:
            return None
        offsets = dict(zip(self._data.relations, missing_model.offsets.tolist(), strict=True))
        about = {"relation": relation, "rough": self._is_rough(relation, pool)}
        return {"weights": missing_model.weights.tolist(), "offsets": offsets, **about}

    def _choose(
        self,
        pools: Sequence[pd.DataFrame],
        missing_model: MissingFactModel | None,
        scope: SearchSpace,
        criteria: LeadCriteria,
        top: int,
    ) -> Leads:
        """Return the `top` leads of some pools. Where they share a fact, the first one counts."""
        if missing_model is None or all(pool.empty for pool in pools):
            return Leads(np.empty((0, 3), np.int32), np.empty(0), criteria.missing_share)
        pool = (
            pd.concat(found for found in pools if len(found))
            .drop_duplicates(COLUMNS)
            .sort_values(COLUMNS)
        )
        reviewed = np.vstack([criteria.reviewed.accepted, criteria.reviewed.rejected])
        pool = pool[~pool["valid"] & (find_triples(pool[COLUMNS].to_numpy(), reviewed) < 0)]
        triples = pool[COLUMNS].to_numpy(np.int32)
        probabilities, share = _probabilities(pool, missing_model, criteria, self._rules)
        probabilities = _coherent(triples, probabilities, self._data, criteria.reviewed.accepted)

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
            accepted = criteria.reviewed.accepted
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
        return Leads(triples[order], probabilities[order], share)

    def _min_search_budget(self, relation: str | None) -> float:
        """Return the least budget. An instant run has no model to fit, so it needs less."""
        is_instant = self._run.settings.preset == "instant" and self._stored(relation)
        return MIN_SEARCH_BUDGET if is_instant else 1

    def _stored(self, relation: str | None) -> dict[str, Any] | None:
        """Return the run's stored model, unless it was fitted on another relation alone."""
        stored = self._run.summary.discovery
        return stored if stored and stored["relation"] in (None, relation) else None

    def _is_rough(self, relation: str | None, pool: pd.DataFrame) -> bool:
        if stored := self._stored(relation):
            return pool.empty or stored["rough"]
        return pool.empty or bool(pool["valid"].sum() < MIN_FACTS)

    def _calibrated(
        self, relation: str | None, progress: bool
    ) -> tuple[pd.DataFrame, MissingFactModel | None]:
        """Return the pool without controls and its model, so no control changes a probability."""
        if relation not in self._standard:
            pool = self.pool(
                self.scope(relation)._replace(search_budget=self._min_search_budget(relation)),
                progress,
            )
            is_known = len(pool) or self._stored(relation)
            self._standard[relation] = (
                pool,
                self._missing_model(pool, relation) if is_known else None,
            )
        return self._standard[relation]

    def _missing_model(self, pool: pd.DataFrame, relation: str | None) -> MissingFactModel:
        if stored := self._stored(relation):
            offsets = [stored["offsets"].get(label, 0) for label in self._data.relations]
            return MissingFactModel(np.array(stored["weights"]), np.array(offsets))
        data = self._data.only(relation)
        valid_count = len(data.ids["valid"])
        missing_per_valid = MISSING_ODDS * len(data.known()) / max(1, valid_count)
        seen = pool if valid_count else pool[:0]
        if len(seen):
            seen = seen[self._rules.could_be_held_out(seen[COLUMNS].to_numpy())]
        return fit_missing_model(seen, len(self._data.relations), missing_per_valid)

    def pool(self, scope: SearchSpace, progress: bool) -> pd.DataFrame:
        """Return the likeliest facts in scope, with the estimates of both their queries."""
        return self._search(scope, progress).pool()

    def _search(self, scope: SearchSpace, progress: bool) -> Search:
        scorers = Scorers(*self._scorer.logit_scorers(scope.allowed))
        return Search(self._query_scores, self._rules, scorers, scope, progress)
