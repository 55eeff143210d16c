"""F and the two frequency baselines. Each looks up the pairs of ids that training has seen."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from kbfactor.data.dataset import Facts
from kbfactor.data.index import HEAD, RELATION, TAIL, pack
from kbfactor.reranker.embeddings.interface import VectorTable
from kbfactor.reranker.embeddings.tensor import BlockScorer


class PairCounts(NamedTuple):
    """How often each pair of ids occurs, as a sparse matrix by rows.

    A pair's id is its index in `columns`.
    """

    starts: np.ndarray
    columns: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray, columns: np.ndarray, row_count: int) -> Self:
        """Return the counts of the pairs (rows[i], columns[i])."""
        pairs, counts = np.unique(pack(rows, columns), return_counts=True)
        starts = np.searchsorted(pairs >> 32, np.arange(row_count + 1))
        return cls(*(array.astype(np.int32) for array in (starts, pairs & 0xFFFFFFFF, counts)))

    def matrix(self, values: np.ndarray, shape: tuple[int, int]) -> Any:
        """Return a sparse matrix of a value for each pair, with room for unseen labels."""
        from scipy.sparse import csr_array

        starts = np.pad(self.starts, (0, shape[0] + 1 - len(self.starts)), mode="edge")
        return csr_array((values, self.columns, starts), shape)

    def by_given_entity(self, values: np.ndarray, side: str, entity_count: int) -> Any:
        """Return the matrix of (head, tail) pairs, with a row for the entity that a query gives."""
        matrix = self.matrix(values, (entity_count, entity_count))
        return matrix if side == "tail" else matrix.T.tocsr()

    def lookup(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Return each pair's count, which is 0 if training has not seen it."""
        shape = max(len(self.starts), rows.max() + 1), max(self.columns.max(), columns.max()) + 1
        return self.matrix(self.counts.astype(np.float32), shape)[rows, columns]


def random_unit_rows(random: np.random.Generator, count: int, width: int) -> np.ndarray:
    rows = random.standard_normal((count, width), np.float32)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


class F:
    """The product of a relation's vector and a vector for the (head, tail) pair."""

    def __init__(self, members: Mapping[str, Any], seed: int) -> None:
        self._pairs: PairCounts = members["pairs"]
        self._vectors: VectorTable = members["pair_vectors"]
        self._relations: VectorTable = members["relations"]
        self._seed = seed

    def block_scorer(self, side: str, candidate_count: int) -> BlockScorer:
        vectors = self._vectors.rows
        oov = self._vectors.oov[0]
        pair_ids = self._pairs.by_given_entity(np.arange(len(vectors)), side, candidate_count)

        def score_block(entities: np.ndarray, relations: np.ndarray) -> np.ndarray:
            scores = np.empty((len(entities), candidate_count), np.float32)
            queries = self._relations.lookup(relations)
            for row, entity, query in zip(scores, entities, queries, strict=True):
                seen = slice(pair_ids.indptr[entity], pair_ids.indptr[entity + 1])
                row[:] = oov @ query
                row[pair_ids.indices[seen]] = vectors[pair_ids.data[seen]] @ query
            return scores

        return score_block

    def score_with_random_pairs(self, triples: np.ndarray) -> np.ndarray:
        """Return the triples' scores if each pair had a random vector, for the old protocol."""
        pairs, pair_of = np.unique(triples[:, [HEAD, TAIL]], axis=0, return_inverse=True)
        relations = self._relations.lookup(triples[:, RELATION])
        random = np.random.default_rng(self._seed)
        vectors = random_unit_rows(random, len(pairs), relations.shape[1])
        return np.sum(relations * vectors[pair_of.ravel()], axis=-1)


class EntityFrequency:
    """The number of training facts with this head and this tail."""

    def __init__(self, members: Mapping[str, Any], seed: int = 0) -> None:
        self._pairs: PairCounts = members["pairs"]

    @staticmethod
    def count(facts: Facts) -> dict[str, PairCounts]:
        ends = facts.triples[:, HEAD], facts.triples[:, TAIL]
        return {"pairs": PairCounts.of(*ends, facts.entity_count)}

    def block_scorer(self, side: str, candidate_count: int) -> BlockScorer:
        values = self._pairs.counts.astype(np.float32)
        counts = self._pairs.by_given_entity(values, side, candidate_count)
        return lambda entities, relations: counts[entities].toarray()

    def score_with_random_pairs(self, triples: np.ndarray) -> np.ndarray:
        return self._pairs.lookup(triples[:, HEAD], triples[:, TAIL])


class RelationFrequency:
    """The number of training facts with this relation and this answer."""

    def __init__(self, members: Mapping[str, Any], seed: int = 0) -> None:
        self._answers: dict[str, PairCounts] = {"head": members["heads"], "tail": members["tails"]}

    @staticmethod
    def count(facts: Facts) -> dict[str, PairCounts]:
        relations = facts.triples[:, RELATION]
        count = facts.relation_count
        ends = {"heads": facts.triples[:, HEAD], "tails": facts.triples[:, TAIL]}
        return {name: PairCounts.of(relations, answers, count) for name, answers in ends.items()}

    def block_scorer(self, side: str, candidate_count: int) -> BlockScorer:
        pairs = self._answers[side]
        unseen = len(pairs.starts) - 1  # an empty row, for any relation that training lacks
        counts = pairs.matrix(pairs.counts.astype(np.float32), (unseen + 1, candidate_count))
        return lambda entities, relations: counts[np.minimum(relations, unseen)].toarray()

    def score_with_random_pairs(self, triples: np.ndarray) -> np.ndarray:
        return self._answers["tail"].lookup(triples[:, RELATION], triples[:, TAIL])
