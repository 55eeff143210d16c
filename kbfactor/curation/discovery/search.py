"""Narrowing all possible queries down to a pool of likely facts, in three stages.

1. Keep the queries that are most likely to lack an answer.
2. Of those, keep the ones where the quick scores favour some candidate.
3. Rank their candidates in full, and then ask about the best facts from the other end too.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from kbfactor.core.text import log_progress
from kbfactor.curation.discovery.consistency import LeadRules
from kbfactor.data.candidates import Allowed
from kbfactor.data.index import SIDE_COLUMNS
from kbfactor.data.reading.column_names import COLUMNS
from kbfactor.inference.query_scores import TOP_ANSWERS, Estimates, QueryScores, triples_of
from kbfactor.ranking.ranks import ScoreBlock

SERVED = 1000  # the length of list that a search budget of 1 is for
_PLAIN_SCORES = 1_500_000_000
# The limits on the queries that get quick scores.
_MIN_PLAIN = 20_000
_MAX_PLAIN = 120_000
# Between these limits, one query is ranked in full for each training fact.
_MIN_RANKED = 2000
_MAX_RANKED = 12_000
_POOL = 8000
_CAP_ROOM = 4  # the pool takes this many times `per_entity`, as its order is not the final one


class Scorers(NamedTuple):
    """Both give logits. The `plain` ones are quick, and the `full` ones use any re-ranker."""

    plain: ScoreBlock
    full: ScoreBlock


class SearchSpace(NamedTuple):
    """What to search. The pool and the work grow in proportion to `search_budget`."""

    relations: np.ndarray
    allowed: Allowed
    excluded: np.ndarray  # triples
    per_entity: int | None = None
    search_budget: float = 1.0
    exhaustive: bool = False
    unanswered: bool = False  # ask only the queries that have no known answer
    entity: int | None = None  # ask only its queries, and list only facts about it
    include_implied: bool = False


@dataclass(frozen=True)
class Search:
    """One search, in the stages that this module describes."""

    query_scores: QueryScores
    rules: LeadRules
    scorers: Scorers
    scope: SearchSpace
    progress: bool
    # If it is given, the facts that it rules out from one end are not asked from the other.
    are_unlikely: Callable[[np.ndarray, str, Estimates], np.ndarray] | None = None

    def pool(self) -> pd.DataFrame:
        """Return a row for each fact, with both queries' estimates."""
        asked = self._queries()
        log_progress(self.progress, f"Ranking the answers to {len(asked):,} queries.")
        size = round(_POOL * self.scope.search_budget)
        estimates = self.query_scores.top_answers(
            self.scorers.full, asked, self.scope.allowed, self._answer_count
        )
        found = self._best(estimates, 4 * size)
        if self.are_unlikely and len(found):
            found = found[~self._unlikely(found)]
        if found.empty:
            return found
        triples = triples_of(found.drop_duplicates(COLUMNS))
        if self.scope.per_entity:
            room = _CAP_ROOM * self.scope.per_entity
            triples = triples[self.rules.first_distinct(triples, size, room)]
        log_progress(self.progress, f"Weighing {len(triples[:size]):,} facts from both ends.")
        pool = self.query_scores.pool(self.scorers.full, triples[:size], found)
        return pool[(pool["head_demand"] > 0) & (pool["tail_demand"] > 0)]

    @property
    def _answer_count(self) -> int:
        """The number of answers to take from a query. Few queries must each give more."""
        fewest = min(mask.sum() for mask in self.scope.allowed.values())
        return round(max(TOP_ANSWERS, SERVED / fewest) * max(1, self.scope.search_budget))

    def _queries(self) -> np.ndarray:
        """Return the queries to rank in full, as rows of entity and directed relation."""
        scope = self.scope
        facts = self.query_scores.facts
        directed_relations = np.sort(np.append(2 * scope.relations, 2 * scope.relations + 1))
        may_ask = np.stack([scope.allowed["head"], scope.allowed["tail"]])
        if scope.entity is not None:
            may_ask &= np.arange(may_ask.shape[1]) == scope.entity
        if scope.exhaustive:
            return self.query_scores.missing_answers.highest(
                directed_relations,
                may_ask,
                facts.entity_count * len(directed_relations),
                scope.unanswered,
            )
        plain = np.clip(_PLAIN_SCORES // facts.entity_count, _MIN_PLAIN, _MAX_PLAIN)
        plain = round(plain * min(1, scope.search_budget))
        ranked = round(np.clip(len(facts.triples), _MIN_RANKED, _MAX_RANKED) * scope.search_budget)
        asked = self.query_scores.missing_answers.highest(
            directed_relations, may_ask, max(plain, 2 * ranked), scope.unanswered
        )
        if len(asked) <= ranked:
            return asked
        log_progress(
            self.progress, f"Sifting the {len(asked):,} queries that most likely lack an answer."
        )
        asked, promise = self.query_scores.promise(self.scorers.plain, asked, scope.allowed)
        return asked[np.argsort(-promise, kind="stable")[:ranked]]

    def _best(self, estimates: Iterable[pd.DataFrame], most: int) -> pd.DataFrame:
        """Return the `most` estimates with the highest expected count, on facts worth listing."""
        kept: list[pd.DataFrame] = []
        for block in estimates:
            kept.append(block.assign(expected=block["expected_missing"] * block["share"]))
            if sum(map(len, kept)) > 8 * most:
                kept = [self._worthwhile(pd.concat(kept)).nlargest(most, "expected")]
        if not kept:
            return pd.DataFrame()
        return self._worthwhile(pd.concat(kept)).nlargest(most, "expected")

    def _unlikely(self, estimates: pd.DataFrame) -> np.ndarray:
        assert self.are_unlikely
        flags = np.zeros(len(estimates), bool)
        for side in SIDE_COLUMNS:
            is_of_side = estimates["backward"].to_numpy() == (side == "head")
            if len(rows := estimates[is_of_side]):
                shares = {name: rows[name].to_numpy() for name in ("share", "rest")}
                flags[is_of_side] = self.are_unlikely(triples_of(rows), side, shares)
        return flags

    def _worthwhile(self, estimates: pd.DataFrame) -> pd.DataFrame:
        triples = triples_of(estimates)
        is_excluded = self.rules.are_among(triples, self.scope.excluded)
        return estimates[self.rules.are_open(triples, self.scope.include_implied) & ~is_excluded]
