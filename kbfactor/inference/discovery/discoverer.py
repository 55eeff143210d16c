"""Finding missing facts: search for a pool of them, fit their probabilities, and take the best."""

import logging
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from kbfactor.data.candidates import allowed_entities, narrows
from kbfactor.data.reading.header import COLUMNS
from kbfactor.errors import InputError
from kbfactor.inference.context import Context
from kbfactor.inference.discovery.curve import Curve, fit_curve
from kbfactor.inference.discovery.demand import MISSING_ODDS
from kbfactor.inference.discovery.novelty import Mirrors
from kbfactor.inference.discovery.query_scores import QueryScores
from kbfactor.inference.discovery.search import SERVED, Scope, Scorers, Search
from kbfactor.ranking.calibration import MIN_FACTS

logger = logging.getLogger(__name__)

Say = Callable[[str], None]
LEAST_EFFORT = 0.2  # for an instant run
_SPARE_EFFORT = 1.25  # the standard pool also serves a list this much longer than it is for


class Discoverer:
    """Remembers each relation's pool, so that a second search is quick."""

    def __init__(self, context: Context) -> None:
        self._predictor, self._data, self._run = context.predictor, context.data, context.run
        self._query_scores, self._mirrors = (
            QueryScores(self._data, context.trained),
            Mirrors(self._data),
        )
        self._standard: dict[str | None, tuple[pd.DataFrame, Curve | None]] = {}

    def scope(self, relation: str | None) -> Scope:
        relations = np.arange(self._query_scores.facts.relation_count)
        if relation is not None:
            relations = relations[self._data.relations[relations] == relation]
            if not len(relations):
                raise InputError(f"Training has no fact of {relation}. Choose another relation.")
        return Scope(relations, allowed_entities(self._data), np.empty((0, 3), np.int32))

    def best(
        self, relation: str | None, top: int, say: Say, **controls: Any
    ) -> tuple[np.ndarray, np.ndarray]:
        """New triples and their probabilities, the likeliest first. `controls` are a `Scope`'s."""
        scope = self.scope(relation)._replace(**controls)
        effort = (top + len(scope.excluded)) / SERVED
        if self._run.settings.preset == "instant" and self._stored(relation):
            # No curve has to be fitted, so a short list needs only a small pool.
            scope = scope._replace(effort=max(LEAST_EFFORT, effort))
            pool = self.pool(scope, say)
            return self._chosen(pool, self._curve(pool, relation), scope, top)
        scope = scope._replace(effort=max(1, effort))
        pool, curve = self._calibrated(relation, say)
        found = self._chosen(pool, curve, scope, top)
        runs_short = scope.per_entity and len(found[0]) < top
        if narrows(scope.allowed) or scope.exhaustive or scope.effort > _SPARE_EFFORT or runs_short:
            found = self._chosen(self.pool(scope, say), curve, scope, top)
        if len(found[0]) and self._is_rough(relation, pool):
            logger.warning("Too few validation facts back these probabilities: they are rough.")
        return found

    def curve_to_store(self, relation: str | None, say: Say) -> dict[str, Any] | None:
        """The curve for a later run that trains on all facts, and so cannot fit its own."""
        if not len(self._data.ids["valid"]):
            return self._stored(relation)
        pool, curve = self._calibrated(relation, say)
        if curve is None:
            return None
        offsets = dict(zip(self._data.relations, curve.offsets.tolist(), strict=True))
        about = {"relation": relation, "rough": self._is_rough(relation, pool)}
        return {"weights": curve.weights.tolist(), "offsets": offsets, **about}

    def _stored(self, relation: str | None) -> dict[str, Any] | None:
        """The run's stored curve, unless it was fitted on another relation alone."""
        stored = self._run.summary.discovery
        fitted_on = stored and stored.get("relation", self._run.settings.target)
        return stored if fitted_on in (None, relation) else None

    def _is_rough(self, relation: str | None, pool: pd.DataFrame) -> bool:
        if stored := self._stored(relation):
            return pool.empty or stored.get("rough", False)
        return pool.empty or bool(pool["valid"].sum() < MIN_FACTS)

    def _calibrated(self, relation: str | None, say: Say) -> tuple[pd.DataFrame, Curve | None]:
        """The pool without controls, so that no control changes a fact's probability."""
        if relation not in self._standard:
            pool = self.pool(self.scope(relation), say)
            self._standard[relation] = pool, None if pool.empty else self._curve(pool, relation)
        return self._standard[relation]

    def _curve(self, pool: pd.DataFrame, relation: str | None) -> Curve:
        if stored := self._stored(relation):
            offsets = [stored["offsets"].get(label, 0) for label in self._data.relations]
            return Curve(np.array(stored["weights"]), np.array(offsets))
        own = self._data.only(relation)
        valid_count = len(own.ids["valid"])
        missing_per_valid = MISSING_ODDS * len(own.known()) / max(1, valid_count)
        seen = pool if valid_count else pool[:0]
        return fit_curve(seen, len(self._data.relations), missing_per_valid)

    def pool(self, scope: Scope, say: Say) -> pd.DataFrame:
        """The likeliest facts in scope, with what a curve needs to know of each."""
        scorers = Scorers(*self._predictor.logit_scorers(scope.allowed))
        return Search(self._query_scores, self._mirrors, scorers, scope, say).pool()

    def _chosen(
        self, pool: pd.DataFrame, curve: Curve | None, scope: Scope, top: int
    ) -> tuple[np.ndarray, np.ndarray]:
        if pool.empty or curve is None:
            return np.empty((0, 3), np.int32), np.empty(0)
        pool = pool[~pool["valid"]].sort_values(COLUMNS)
        triples, chances = pool[COLUMNS].to_numpy(np.int32), curve.probabilities(pool)
        order = np.argsort(-chances, kind="stable")
        order = order[~self._mirrors.stated(triples[order], scope.excluded)]
        order = order[self._mirrors.first_distinct(triples[order], top, scope.per_entity)]
        return triples[order], chances[order]
