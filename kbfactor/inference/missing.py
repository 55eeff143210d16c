"""How many answers a query is likely to lack, and the probability that a fact is missing.

This is the Good-Turing estimate: hide one fact at random, and a query with n + 1 answers is left
with n. So the queries that have n answers lack, between them, about (n + 1) N(n + 1) times the odds
of a fact being missing. A birthplace has no N(2), and whoever has one gets no second.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit

from kbfactor.data.dataset import Facts
from kbfactor.data.index import HEAD, RELATION, TAIL

MISSING_SHARE = 0.1  # of the true facts; no KB can tell its own
MISSING_ODDS = MISSING_SHARE / (1 - MISSING_SHARE)
_OCTAVES = 32
_PRIOR_FACTS = 2.0
_UNSEEN = 0.05  # stands for a count of zero
_BLOCK_CELLS = 4_000_000

_SURE = 1e-3  # a share this near to 1 says no more than 1 does
_FLOOR = 1e-9
# The model has four weights for the query with fewer known answers, four for the other, and a
# constant. The four are for the logs of its expected missing answers, of its share and of one
# minus its share, and for whether it has no answer. With these defaults, the odds are the geometric
# mean, over the two queries, of the expected missing answers times the share.
_DEFAULTS = np.array([0.5, 0.5, 0.0, 0.0, 0.5, 0.5, 0.0, 0.0, 0.0])
_PULL = 4.0  # of the weights to the defaults
_OFFSET_PULL = 2.0  # of each relation's offset to 0


class MissingAnswers:
    """Estimates the number of answers that each query lacks.

    The rates come from training. They are looked up by the answers that any split knows. A query is
    an entity and a directed relation, which is twice the relation's id, plus 1 if the head is
    asked.
    """

    def __init__(self, train: Facts, known: np.ndarray) -> None:
        counts = _answer_counts(train.triples, train)
        self._known = _answer_counts(known, train)
        self._per_answer = _rates_by_octave(counts)
        takes = counts.sign()
        self._profiles = sparse.diags_array(1 / np.maximum(takes.sum(axis=1), 1)) @ takes
        # Row a and column b: among the entities that have a, the rate of a first answer to b.
        takers = takes.sum(axis=0)
        both = (takes.T @ takes).tocoo()
        once = (takes.T @ (counts == 1)).tocsr()[both.row, both.col]
        floors = np.log(_UNSEEN / (takers + 1))
        rates = np.log((once + _UNSEEN) / (takers[both.row] - both.data + 1))
        self._floors = self._profiles @ floors
        self._gains = sparse.csr_array((rates - floors[both.row], both.coords), both.shape)
        self._gains_by_relation = self._gains.T.tocsr()

    def known_counts(self, entities: np.ndarray, directed: np.ndarray) -> np.ndarray:
        """Return the number of known answers to each of (n,) queries."""
        return self._known[entities, directed].astype(np.int64)

    def expected(
        self, entities: np.ndarray, directed: np.ndarray, counts: np.ndarray
    ) -> np.ndarray:
        """Return how many answers each of (n,) queries lacks, given `counts` known ones.

        That is 0 outside a relation's domain.
        """
        gains = (self._profiles[entities] * self._gains_by_relation[directed]).sum(axis=1)
        return self._expected(gains, self._floors[entities], directed, counts)

    def highest(
        self, directed: np.ndarray, may_ask: np.ndarray, most: int, unanswered: bool = False
    ) -> np.ndarray:
        """Return the `most` queries that lack the most, as rows of entity and directed relation.

        `may_ask` has a row of flags for each direction, with a column for each entity. With
        `unanswered`, only queries that have no known answer count.
        """
        best = np.empty((0, 2), np.int32)
        values = np.empty(0)
        for entities, expected in self._blocks(directed, unanswered):
            floor = values.min() if len(values) >= most else 0
            rows, columns = np.nonzero((expected > floor) & may_ask[:, entities][directed % 2].T)
            best = np.vstack([best, np.column_stack([entities[rows], directed[columns]])])
            values = np.append(values, expected[rows, columns])
            kept = np.sort(np.argsort(-values, kind="stable")[:most])
            best = best[kept]
            values = values[kept]
        return best.astype(np.int32)

    def _blocks(
        self, directed: np.ndarray, unanswered: bool
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield blocks of entities, with expected counts of the shape (entities, directed)."""
        gains = self._gains[:, directed]
        known = self._known[:, directed]
        count = len(self._floors)
        for entities in np.array_split(np.arange(count), -(-count * len(directed) // _BLOCK_CELLS)):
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
        return MISSING_ODDS * np.where(counts > 0, further, (gains > 0) * np.exp(floors + gains))


def _answer_counts(triples: np.ndarray, train: Facts) -> sparse.csr_array:
    """Return the number of answers, in the shape (entities of training, directed relations)."""
    entities = np.append(triples[:, HEAD], triples[:, TAIL])
    directed = np.append(2 * triples[:, RELATION], 2 * triples[:, RELATION] + 1)
    shape = train.entity_count, 2 * train.relation_count
    is_trained = (entities < shape[0]) & (directed < shape[1])
    return sparse.csr_array(
        (np.ones(is_trained.sum()), (entities[is_trained], directed[is_trained])), shape
    )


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


class MissingFactModel(NamedTuple):
    """A logistic model of whether a fact is missing, from the estimates of its two queries."""

    weights: np.ndarray
    offsets: np.ndarray  # by relation

    def logits(self, pool: pd.DataFrame) -> np.ndarray:
        """Return the log-odds of each row of a pool, as `Search.pool` makes it."""
        return _features(pool) @ self.weights + self.offsets[pool["relation"]]


def default_missing_model(relation_count: int) -> MissingFactModel:
    return MissingFactModel(_DEFAULTS, np.zeros(relation_count))


def fit_missing_model(
    pool: pd.DataFrame, relation_count: int, missing_per_valid: float | np.ndarray
) -> MissingFactModel:
    """Fit a `MissingFactModel` to the pool's validation facts, by maximum likelihood.

    With k missing facts for each of validation, a candidate that is missing with the chance q,
    given that it is not in validation, is in validation with the chance q / (k + q).
    """
    from scipy.optimize import minimize  # too slow to import for a run that stores its model

    features = _features(pool)
    relations = pool["relation"].to_numpy()
    is_valid = pool["valid"].to_numpy()
    count = len(_DEFAULTS)
    start = np.append(_DEFAULTS, np.zeros(relation_count))
    pulls = np.append(np.full(count, _PULL), np.full(relation_count, _OFFSET_PULL))

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        logits = features @ values[:count] + values[count:][relations]
        probabilities = expit(logits)
        value = (
            np.log(missing_per_valid + probabilities).sum()
            + np.logaddexp(0, -logits[is_valid]).sum()
        )
        slopes = (1 - probabilities) * (
            probabilities / (missing_per_valid + probabilities) - is_valid
        )
        gradient = np.append(slopes @ features, np.bincount(relations, slopes, relation_count))
        return value + pulls @ (values - start) ** 2 / 2, gradient + pulls * (values - start)

    # The bounds keep the order of a query's scores.
    side = [(0, None), (0.05, None), (0, None), (None, None)]
    bounds = [*side, *side, *[(None, None)] * (1 + relation_count)]
    found = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds).x
    return MissingFactModel(found[:count], found[count:])


def _features(pool: pd.DataFrame) -> np.ndarray:
    """Return the model's features, in the shape (facts, 9)."""
    tail, head = (_of_side(pool, side) for side in ("tail", "head"))
    narrow_tail = (pool["tail_known"] <= pool["head_known"]).to_numpy()[:, None]
    sides = np.where(narrow_tail, np.hstack([tail, head]), np.hstack([head, tail]))
    return np.column_stack([sides, np.ones(len(pool))])


def _of_side(pool: pd.DataFrame, side: str) -> np.ndarray:
    expected_missing = pool[f"{side}_demand"]
    share = pool[f"{side}_share"]
    known = pool[f"{side}_known"]
    logs = (
        np.log(np.where(expected_missing > 0, expected_missing, _SURE)),
        np.log(share + _FLOOR),
        -np.log(1 + _SURE - share),
    )
    return np.column_stack([*logs, known == 0])
