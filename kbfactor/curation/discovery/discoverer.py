"""Finding missing facts: search for a pool of them, fit their probabilities, and take the best."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from kbfactor.core.errors import InputError
from kbfactor.curation.discovery.search import SERVED, Mirrors, Scorers, Search, SearchSpace
from kbfactor.data.candidates import allowed_entities, narrows
from kbfactor.data.dataset import Dataset, find_triples
from kbfactor.data.index import HEAD, RELATION, SIDE_COLUMNS, TAIL, query_keys
from kbfactor.data.reading.column_names import COLUMNS
from kbfactor.data.schema import SINGLE_SHARE, takes_one
from kbfactor.inference.missing import MISSING_ODDS, MISSING_SHARE, MissingFactModel, fit_curve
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
    chances: np.ndarray
    missing_share: float  # as the verdicts suggest it, if there are any


def choose(
    pools: Sequence[pd.DataFrame],
    curve: MissingFactModel | None,
    mirrors: Mirrors,
    data: Dataset,
    scope: SearchSpace,
    criteria: LeadCriteria,
    top: int,
) -> Leads:
    """Where pools share a fact, the first one's estimates count."""
    if curve is None or all(pool.empty for pool in pools):
        return Leads(np.empty((0, 3), np.int32), np.empty(0), criteria.missing_share)
    pool = pd.concat(own for own in pools if len(own)).drop_duplicates(COLUMNS).sort_values(COLUMNS)
    reviewed = np.vstack([criteria.reviewed.accepted, criteria.reviewed.rejected])
    pool = pool[~pool["valid"] & (find_triples(pool[COLUMNS].to_numpy(), reviewed) < 0)]
    triples = pool[COLUMNS].to_numpy(np.int32)
    chances, share = _chances(pool, triples, curve, criteria)
    chances = _coherent(triples, chances, data, criteria.reviewed.accepted)

    is_answered = criteria.novel & (pool[["head_known", "tail_known"]].to_numpy() > 0).all(axis=1)
    order = np.argsort(-chances * np.where(is_answered, _OF_ANSWERED, 1), kind="stable")
    is_allowed = scope.allowed["head"][triples[:, HEAD]] & scope.allowed["tail"][triples[:, TAIL]]
    if scope.entity is not None:
        is_allowed &= (triples[:, [HEAD, TAIL]] == scope.entity).any(axis=1)
    order = order[(is_allowed & ~mirrors.stated(triples, scope.excluded))[order]]
    if criteria.qualifies:
        passed = order[:0]
        for part in np.array_split(order, 1 + len(order) // _TRIED_AT_ONCE):
            passed = np.append(passed, part[criteria.qualifies(triples[part])])
            if len(mirrors.first_distinct(triples[passed], top, scope.per_entity)) == top:
                break
        order = passed
    order = order[mirrors.first_distinct(triples[order], top, scope.per_entity)]
    return Leads(triples[order], chances[order], share)


def _chances(
    pool: pd.DataFrame, triples: np.ndarray, curve: MissingFactModel, criteria: LeadCriteria
) -> tuple[np.ndarray, float]:
    """The probabilities, and the share of missing facts that they imply."""
    shift = logit(criteria.missing_share) - np.log(MISSING_ODDS)
    curve = curve._replace(offsets=curve.offsets + shift)
    logits = curve.logits(pool)
    if not len(criteria.reviewed.leads) or not len(pool):
        return expit(logits), criteria.missing_share
    chances = expit(logits + criteria.reviewed.correction(curve).of(triples, logits))
    return chances, expit(
        logit(criteria.missing_share) + np.log(chances.sum() / expit(logits).sum())
    )


def _coherent(
    triples: np.ndarray, chances: np.ndarray, data: Dataset, accepted: np.ndarray
) -> np.ndarray:
    """Where a relation takes one answer, a question's leads share a probability of at most 1.

    If one of its answers has been accepted, they share only the chance of an exception.
    """
    for side in SIDE_COLUMNS:
        is_single = takes_one(data.known(), side, len(data.relations))[triples[:, RELATION]]
        keys, query_of = np.unique(query_keys(triples, side), return_inverse=True)
        rooms = np.where(np.isin(keys, query_keys(accepted, side)), 1 - SINGLE_SHARE, 1)
        rows = np.flatnonzero(is_single & (np.bincount(query_of, chances) > rooms)[query_of])
        chances[rows] = _within(chances[rows], query_of[rows], rooms)
    return chances


def _within(chances: np.ndarray, query_of: np.ndarray, rooms: np.ndarray) -> np.ndarray:
    """Lower each query's odds by one factor, which bisection finds, until they fit its room."""
    logits, low, high = logit(chances.clip(max=1 - 1e-9)), 0 * rooms - 40.0, 0.0 * rooms
    for _ in range(30):
        middle = (low + high) / 2
        is_over = np.bincount(query_of, expit(logits + middle[query_of]), len(rooms)) > rooms
        low, high = np.where(is_over, low, middle), np.where(is_over, middle, high)
    return expit(logits + low[query_of])


class Discoverer:
    """Remembers each relation's pool, so that a second search is quick."""

    def __init__(self, predictor: Predictor) -> None:
        self._scorer, self._data, self._run = predictor.scorer, predictor.data, predictor.run
        self._query_scores, self._mirrors = (
            QueryScores(self._data, predictor.trained),
            Mirrors(self._data),
        )
        self._standard: dict[str | None, tuple[pd.DataFrame, MissingFactModel | None]] = {}

    def scope(self, relation: str | None) -> SearchSpace:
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
        standard, curve = self._calibrated(relation, progress)
        pools = [standard]

        def chosen() -> Leads:
            return choose(pools, curve, self._mirrors, self._data, scope, criteria, top)

        if criteria.novel:
            pools.append(self.pool(scope._replace(unanswered=True), progress))
        if scope.entity is not None:
            pools.append(
                self.pool(scope._replace(search_budget=top / SERVED, exhaustive=True), progress)
            )
        found = chosen()
        is_wider = (
            scope.exhaustive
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
        """These facts as a pool."""
        nothing = pd.DataFrame(columns=[*COLUMNS, "backward"], dtype=np.int32)
        return self._search(self.scope(None), False).from_both_sides(triples, nothing)

    def curve_to_store(self, relation: str | None, progress: bool) -> dict[str, Any] | None:
        """The curve for a later run that trains on all facts, and so cannot fit its own."""
        if not len(self._data.ids["valid"]):
            return self._stored(relation)
        pool, curve = self._calibrated(relation, progress)
        if curve is None:
            return None
        offsets = dict(zip(self._data.relations, curve.offsets.tolist(), strict=True))
        about = {"relation": relation, "rough": self._is_rough(relation, pool)}
        return {"weights": curve.weights.tolist(), "offsets": offsets, **about}

    def _min_search_budget(self, relation: str | None) -> float:
        """An instant run has no curve to fit, so a short list needs only a small pool."""
        is_instant = self._run.settings.preset == "instant" and self._stored(relation)
        return MIN_SEARCH_BUDGET if is_instant else 1

    def _stored(self, relation: str | None) -> dict[str, Any] | None:
        """The run's stored curve, unless it was fitted on another relation alone."""
        stored = self._run.summary.discovery
        fitted_on = stored and stored.get("relation", self._run.settings.target)
        return stored if fitted_on in (None, relation) else None

    def _is_rough(self, relation: str | None, pool: pd.DataFrame) -> bool:
        if stored := self._stored(relation):
            return pool.empty or stored.get("rough", False)
        return pool.empty or bool(pool["valid"].sum() < MIN_FACTS)

    def _calibrated(
        self, relation: str | None, progress: bool
    ) -> tuple[pd.DataFrame, MissingFactModel | None]:
        """The pool without controls, so that no control changes a fact's probability."""
        if relation not in self._standard:
            pool = self.pool(
                self.scope(relation)._replace(search_budget=self._min_search_budget(relation)),
                progress,
            )
            is_known = len(pool) or self._stored(relation)
            self._standard[relation] = pool, self._curve(pool, relation) if is_known else None
        return self._standard[relation]

    def _curve(self, pool: pd.DataFrame, relation: str | None) -> MissingFactModel:
        if stored := self._stored(relation):
            offsets = [stored["offsets"].get(label, 0) for label in self._data.relations]
            return MissingFactModel(np.array(stored["weights"]), np.array(offsets))
        own = self._data.only(relation)
        valid_count = len(own.ids["valid"])
        missing_per_valid = MISSING_ODDS * len(own.known()) / max(1, valid_count)
        seen = pool if valid_count else pool[:0]
        return fit_curve(seen, len(self._data.relations), missing_per_valid)

    def pool(self, scope: SearchSpace, progress: bool) -> pd.DataFrame:
        """The likeliest facts in scope, with what a curve needs to know of each."""
        return self._search(scope, progress).pool()

    def _search(self, scope: SearchSpace, progress: bool) -> Search:
        scorers = Scorers(*self._scorer.logit_scorers(scope.allowed))
        return Search(self._query_scores, self._mirrors, scorers, scope, progress)
