"""Narrowing all possible queries down to a pool of likely facts, in three stages.

1. Keep the queries that are most likely to lack an answer.
2. Of those, keep the ones where the quick scores favour some candidate.
3. Rank their candidates in full, and then ask about the best facts from the other end too.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from kbfactor.core.text import log_progress
from kbfactor.data.candidates import Allowed
from kbfactor.data.dataset import Dataset, distinct, find_triples
from kbfactor.data.index import HEAD, RELATION, SIDE_COLUMNS, TAIL, Groups, pack
from kbfactor.data.reading.column_names import COLUMNS
from kbfactor.data.schema import inverse_relations
from kbfactor.inference.query_scores import QueryScores
from kbfactor.ranking.ranks import ScoreBlock

SERVED = 1000  # the length of list that an effort of 1 is for
_PLAIN_SCORES = 1_500_000_000
_MIN_PLAIN, _MAX_PLAIN = 20_000, 120_000  # queries
_MIN_RANKED, _MAX_RANKED = 2000, 12_000  # queries; between these, one for each training fact
_POOL = 8000
_TOP_ANSWERS = 48  # of a query
_DOUBT = 0.05  # added to a plain share, since paths may be sure where the embeddings are not
_CAP_ROOM = 4  # the pool takes this many times `per_entity`, as its order is not the final one


class Mirrors:
    """The mirrors of r(h, t) are r(t, h), and r'(t, h) for each inverse r' of r."""

    def __init__(self, data: Dataset) -> None:
        known, every = distinct(data.known()), np.arange(len(data.relations))
        first, second = inverse_relations(known)[["relation", "inverse"]].to_numpy(int).T
        self._inverses = Groups(np.r_[every, first, second], np.r_[every, second, first])
        self._reflexive = known[known[:, HEAD] == known[:, TAIL], RELATION]

    def of(self, triples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """All mirrors, each with the position of its fact."""
        rows, relations = self._inverses.entries(triples[:, RELATION])
        return rows, np.column_stack([triples[rows, TAIL], relations, triples[rows, HEAD]])

    def stated(self, triples: np.ndarray, among: np.ndarray) -> np.ndarray:
        """For each triple, whether it or a mirror is among those."""
        rows, mirrors = self.of(triples)
        found = find_triples(np.vstack([triples, mirrors]), among) >= 0
        owners = np.append(np.arange(len(triples)), rows)
        return np.bincount(owners, found, len(triples)) > 0

    def absurd(self, triples: np.ndarray) -> np.ndarray:
        """Loops, under a relation that has none."""
        loops = triples[:, HEAD] == triples[:, TAIL]
        return loops & ~np.isin(triples[:, RELATION], self._reflexive)

    def first_distinct(self, triples: np.ndarray, most: int, per_entity: int | None) -> np.ndarray:
        """The positions of the first triples that mirror no earlier one, and fit `per_entity`."""
        chosen: list[int] = []
        said, uses = set[tuple[int, int, int]](), Counter[int]()
        spans = zip(*self._inverses.spans(triples[:, RELATION]), strict=True)
        for place, (fact, span) in enumerate(zip(triples, spans, strict=True)):
            head, relation, tail = fact.tolist()
            full = per_entity is not None and max(uses[head], uses[tail]) >= per_entity
            if not full and (head, relation, tail) not in said:
                chosen.append(place)
                if len(chosen) == most:
                    break
                uses.update({head, tail})
                said.update((tail, r, head) for r in self._inverses.values[slice(*span)].tolist())
        return np.array(chosen, np.int64)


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


@dataclass(frozen=True)
class Search:
    query_scores: QueryScores
    mirrors: Mirrors
    scorers: Scorers
    scope: SearchSpace
    progress: bool

    def pool(self) -> pd.DataFrame:
        """A row for each fact, with both queries' estimates. `valid` marks a validation fact."""
        asked = self._queries()
        log_progress(self.progress, f"Ranking the answers to {len(asked):,} queries.")
        size = round(_POOL * self.scope.search_budget)
        estimates = self.query_scores.top_answers(
            self.scorers.full, asked, self.scope.allowed, self._answer_count
        )
        found = self._best(estimates, 4 * size)
        if found.empty:
            return found
        triples = found.drop_duplicates(COLUMNS)[COLUMNS].to_numpy()
        if self.scope.per_entity:
            room = _CAP_ROOM * self.scope.per_entity
            triples = triples[self.mirrors.first_distinct(triples, size, room)]
        log_progress(self.progress, f"Weighing {len(triples[:size]):,} facts from both ends.")
        pool = self.from_both_sides(triples[:size], found)
        return pool[(pool["head_demand"] > 0) & (pool["tail_demand"] > 0)]

    @property
    def _answer_count(self) -> int:
        """Few queries must each give more, to fill a list."""
        fewest = min(mask.sum() for mask in self.scope.allowed.values())
        return round(max(_TOP_ANSWERS, SERVED / fewest) * max(1, self.scope.search_budget))

    def _queries(self) -> np.ndarray:
        scope, facts = self.scope, self.query_scores.facts
        directed_relations = np.sort(np.append(2 * scope.relations, 2 * scope.relations + 1))
        may_ask = np.stack([scope.allowed["head"], scope.allowed["tail"]])
        if scope.entity is not None:
            may_ask &= np.arange(may_ask.shape[1]) == scope.entity
        if scope.exhaustive:
            return self.query_scores.demand.highest(
                directed_relations,
                may_ask,
                facts.entity_count * len(directed_relations),
                scope.unanswered,
            )
        plain = np.clip(_PLAIN_SCORES // facts.entity_count, _MIN_PLAIN, _MAX_PLAIN)
        plain = round(plain * min(1, scope.search_budget))
        ranked = round(np.clip(len(facts.triples), _MIN_RANKED, _MAX_RANKED) * scope.search_budget)
        asked = self.query_scores.demand.highest(
            directed_relations, may_ask, max(plain, 2 * ranked), scope.unanswered
        )
        if len(asked) <= ranked:
            return asked
        log_progress(
            self.progress, f"Sifting the {len(asked):,} queries that most likely lack an answer."
        )
        estimates = pd.concat(
            self.query_scores.top_answers(self.scorers.plain, asked, scope.allowed, 1)
        )
        entities = np.where(estimates["backward"], estimates["tail"], estimates["head"])
        keys = pack(entities, (2 * estimates["relation"] + estimates["backward"]).to_numpy())
        promise = (estimates["demand"] * (estimates["share"] + _DOUBT)).groupby(keys).max()
        keys = promise.nlargest(ranked).index.to_numpy()
        return np.column_stack([keys >> 32, keys & 0xFFFFFFFF]).astype(np.int32)

    def _best(self, estimates: Iterable[pd.DataFrame], most: int) -> pd.DataFrame:
        """The `most` estimates with the highest expected count, on facts that are worth listing."""
        kept: list[pd.DataFrame] = []
        for block in estimates:
            kept.append(block.assign(expected=block["demand"] * block["share"]))
            if sum(map(len, kept)) > 8 * most:
                kept = [self._worthwhile(pd.concat(kept)).nlargest(most, "expected")]
        if not kept:
            return pd.DataFrame()
        return self._worthwhile(pd.concat(kept)).nlargest(most, "expected")

    def _worthwhile(self, estimates: pd.DataFrame) -> pd.DataFrame:
        data = self.query_scores.data
        triples, ids = estimates[COLUMNS].to_numpy(), data.ids
        stale = self.mirrors.stated(
            triples, np.vstack([ids["train"], ids["test"], data.negatives, self.scope.excluded])
        )
        stale |= self.mirrors.stated(triples, ids["valid"]) & (
            find_triples(triples, ids["valid"]) < 0
        )
        return estimates[~stale & ~self.mirrors.absurd(triples)]

    def from_both_sides(self, triples: np.ndarray, found: pd.DataFrame) -> pd.DataFrame:
        """These facts as a pool. `found` has the estimates that need not be made again."""
        pool = pd.DataFrame(triples, columns=COLUMNS)
        for side in SIDE_COLUMNS:
            own = found[found["backward"] == (side == "head")]
            unasked = triples[find_triples(triples, own[COLUMNS].to_numpy()) < 0]
            own = pd.concat([own, *self.query_scores.about(self.scorers.full, unasked, side)])
            estimates = own.set_index(COLUMNS)[["demand", "share", "known"]].add_prefix(f"{side}_")
            pool = pool.join(estimates, on=COLUMNS)
        pool["valid"] = find_triples(triples, self.query_scores.data.ids["valid"]) >= 0
        return pool
