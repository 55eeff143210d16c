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
from kbfactor.inference.discovery.choosing import Leads, Wishes, choose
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
        self, relation: str | None, top: int, say: Say, wishes: Wishes, **controls: Any
    ) -> Leads:
        """New triples and their probabilities, the likeliest first. `controls` are a `Scope`'s."""
        scope = self.scope(relation)._replace(**controls)
        effort = (top + len(scope.excluded) + len(wishes.reviewed.leads)) / SERVED
        scope = scope._replace(effort=max(self._least_effort(relation), effort))
        standard, curve = self._calibrated(relation, say)
        pools = [standard]

        def chosen() -> Leads:
            return choose(pools, curve, self._mirrors, self._data, scope, wishes, top)

        if wishes.novel:
            pools.append(self.pool(scope._replace(unanswered=True), say))
        if scope.entity is not None:
            pools.append(self.pool(scope._replace(effort=top / SERVED, exhaustive=True), say))
        found = chosen()
        is_wider = scope.exhaustive or scope.effort > _SPARE_EFFORT * self._least_effort(relation)
        if narrows(scope.allowed) or is_wider or (scope.per_entity and len(found.triples) < top):
            pools.append(self.pool(scope, say))
            found = chosen()
        if len(found.triples) and self._is_rough(relation, standard):
            logger.warning("Too few validation facts back these probabilities: they are rough.")
        return found

    def estimates(self, triples: np.ndarray) -> pd.DataFrame:
        """These facts as a pool."""
        nothing = pd.DataFrame(columns=[*COLUMNS, "backward"], dtype=np.int32)
        return self._search(self.scope(None), lambda line: None).from_both_sides(triples, nothing)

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

    def _least_effort(self, relation: str | None) -> float:
        """An instant run has no curve to fit, so a short list needs only a small pool."""
        is_instant = self._run.settings.preset == "instant" and self._stored(relation)
        return LEAST_EFFORT if is_instant else 1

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
            pool = self.pool(
                self.scope(relation)._replace(effort=self._least_effort(relation)), say
            )
            is_known = len(pool) or self._stored(relation)
            self._standard[relation] = pool, self._curve(pool, relation) if is_known else None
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
        return self._search(scope, say).pool()

    def _search(self, scope: Scope, say: Say) -> Search:
        scorers = Scorers(*self._predictor.logit_scorers(scope.allowed))
        return Search(self._query_scores, self._mirrors, scorers, scope, say)
