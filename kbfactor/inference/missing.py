"""How many answers a query is likely to lack.

This is the Good-Turing estimate: hide one fact at random, and a query with n + 1 answers is left
with n. So the queries that have n answers lack, between them, about (n + 1) N(n + 1) times the odds
of a fact being missing. A birthplace has no N(2), and whoever has one gets no second.
"""

from collections.abc import Callable, Iterator
from copy import copy
from typing import Self

import numpy as np
from scipy import sparse

from kbfactor.data.dataset import Facts
from kbfactor.data.index import HEAD, RELATION, TAIL, pack

# Counts are given for a graph that lacks a tenth of its true facts, and grow with these odds.
# Verdicts store such counts, so the value must never change.
REFERENCE_ODDS = 1 / 9
_OCTAVES = 32
_PRIOR_FACTS = 2.0
_UNSEEN = 0.05  # stands for a count of zero
_BLOCK_CELLS = 4_000_000


class MissingAnswers:
    """Estimates the number of answers that each query lacks.

    A query is an entity and a directed relation, which is twice the relation's id, plus 1 if the
    head is asked. The facts are distinct.
    """

    def __init__(self, facts: Facts) -> None:
        counts = _answer_counts(facts)
        self._per_answer = _rates_by_octave(counts)
        takes = counts.sign()
        # Row a and column b: among the entities that have a, the rate of a first answer to b.
        takers = takes.sum(axis=0)
        both = (takes.T @ takes).tocoo()
        once = (takes.T @ (counts == 1)).tocsr()[both.row, both.col]
        self._least_rates = floors = np.log(_UNSEEN / (takers + 1))
        lacking = takers[both.row] - both.data
        rates = np.log((once + _UNSEEN) / (lacking + 1))
        self._of_unlinked = REFERENCE_ODDS * takers / (facts.entity_count - takers + 1)
        self._pairs = both.row, both.col, lacking, once
        self._gains = sparse.csr_array((rates - floors[both.row], both.coords), both.shape)
        self._gains_by_relation = self._gains.T.tocsr()
        self._set_known(counts)

    def of_part(self, facts: Facts) -> Self:
        """Return the estimates for a graph that has only these facts, at the whole one's rates."""
        part = copy(self)
        part._set_known(_answer_counts(facts))
        return part

    def _set_known(self, counts: sparse.csr_array) -> None:
        takes = counts.sign()
        self._known = counts
        self._profiles = sparse.diags_array(1 / np.maximum(takes.sum(axis=1), 1)) @ takes
        self._floors = self._profiles @ self._least_rates

    def known_counts(self, entities: np.ndarray, directed: np.ndarray) -> np.ndarray:
        """Return the number of known answers to each of (n,) queries."""
        if not len(entities):  # SciPy would return a sparse array
            return np.zeros(0, np.int64)
        return self._known[entities, directed].astype(np.int64)

    def expected(
        self, entities: np.ndarray, directed: np.ndarray, counts: np.ndarray
    ) -> np.ndarray:
        """Return how many answers each of (n,) queries lacks, given `counts` known ones.

        That is 0 outside a relation's domain.
        """
        gains = np.zeros(len(entities))
        if len(rows := np.flatnonzero(counts == 0)):
            profiles = self._profiles[entities[rows]]
            gains[rows] = (profiles * self._gains_by_relation[directed[rows]]).sum(axis=1)
        return self._expected(gains, self._floors[entities], directed, counts)

    def of_unlinked(self, entities: np.ndarray, directed: np.ndarray) -> np.ndarray:
        """Return a guess at `expected` for those of (n,) queries whose entity has no fact, or 0."""
        starts = self._known.indptr
        return np.where(starts[entities] == starts[entities + 1], self._of_unlinked[directed], 0)

    def unanswered(self, inverses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return two (relations,) counts of queries: those with no answer, and those with one.

        Their ratio bounds the odds of a fact being missing. They are counted among the entities
        that have some other directed relation, the one that gives the tightest bound. The (m, 2)
        pairs of `inverses` may go missing together, and so prove nothing of each other.
        """
        having, asked, lacking, once = self._pairs
        same = np.append(pack(*inverses.T), pack(*inverses.T[::-1]))
        is_given_away = np.isin(pack(having // 2, asked // 2), same) & (having % 2 != asked % 2)
        # With a margin, or the least of many ratios would mostly be luck.
        bounds = (lacking + 2 * np.sqrt(lacking) + 3) / (once + _UNSEEN)
        order = np.argsort(-bounds, kind="stable")
        order = order[((having != asked) & ~is_given_away)[order]]
        counts = np.zeros((2, self._known.shape[1] // 2))
        counts[:, asked[order] // 2] = lacking[order], once[order]  # the last one is kept
        return counts[0], counts[1]

    def highest(
        self,
        directed: np.ndarray,
        may_ask: np.ndarray,
        most: int,
        unanswered: bool = False,
        weight: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None,
    ) -> np.ndarray:
        """Return the `most` queries that lack the most, as rows of entity and directed relation.

        `may_ask` has a row of flags for each direction, with a column for each entity. With
        `unanswered`, only queries that have no known answer count. Each count is multiplied by
        any `weight` of the query's entity and directed relation.
        """
        best = np.empty((0, 2), np.int32)
        values = np.empty(0)
        for entities, expected in self._blocks(directed, may_ask.max(axis=0), unanswered):
            if weight:
                expected *= weight(entities[:, None], directed)
            floor = values.min() if len(values) >= most else 0
            rows, columns = np.nonzero((expected > floor) & may_ask[:, entities][directed % 2].T)
            best = np.vstack([best, np.column_stack([entities[rows], directed[columns]])])
            values = np.append(values, expected[rows, columns])
            kept = np.sort(np.argsort(-values, kind="stable")[:most])
            best = best[kept]
            values = values[kept]
        return best.astype(np.int32)

    def _blocks(
        self, directed: np.ndarray, is_wanted: np.ndarray, unanswered: bool
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield blocks of entities, with expected counts of the shape (entities, directed)."""
        gains = self._gains[:, directed]
        known = self._known[:, directed]
        wanted = np.flatnonzero(is_wanted[: len(self._floors)])
        for entities in np.array_split(wanted, 1 + len(wanted) * len(directed) // _BLOCK_CELLS):
            block = (self._profiles[entities] @ gains).toarray()
            counts = known[entities].toarray()
            expected = self._expected(block, self._floors[entities, None], directed, counts)
            yield entities, expected * (counts == 0) if unanswered else expected

    def _expected(
        self,
        gains: np.ndarray,
        floors: np.ndarray,
        directed: np.ndarray,
        counts: np.ndarray,
    ) -> np.ndarray:
        """Return the expected counts. A first answer's is a mean over the entity's relations."""
        further = counts * self._per_answer[directed, _octave(counts)]
        return REFERENCE_ODDS * np.where(counts > 0, further, (gains > 0) * np.exp(floors + gains))


def _answer_counts(facts: Facts) -> sparse.csr_array:
    """Return the number of answers, in the shape (entities, directed relations)."""
    triples = facts.triples
    entities = np.append(triples[:, HEAD], triples[:, TAIL])
    directed = np.append(2 * triples[:, RELATION], 2 * triples[:, RELATION] + 1)
    shape = facts.entity_count, 2 * facts.relation_count
    return sparse.csr_array((np.ones(len(entities)), (entities, directed)), shape)


def _rates_by_octave(counts: sparse.csr_array) -> np.ndarray:
    """Return the missing answers per known one, in the shape (directed relations, octaves).

    The octaves of the count of known answers are 1, 2 to 3, 4 to 7, and so on.
    """
    directed = counts.indices
    sizes = counts.data
    have, had = np.zeros((2, counts.shape[1], _OCTAVES))
    np.add.at(have, (directed, _octave(sizes)), sizes)
    np.add.at(had, (directed, _octave(sizes - 1)), sizes * (sizes > 1))
    overall = (had.sum(axis=1) + _UNSEEN) / (have.sum(axis=1) + 1)
    return (had + _PRIOR_FACTS * overall[:, None]) / (have + _PRIOR_FACTS)


def _octave(counts: np.ndarray) -> np.ndarray:
    return np.log2(np.maximum(counts, 1)).astype(np.int64)
