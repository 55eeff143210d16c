"""E, TransE, DistMult and ComplEx. Each scores a candidate by its product with a query vector."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from kbfactor.core.compiled import compiled, in_parallel, shares
from kbfactor.data.index import HEAD, RELATION, TAIL
from kbfactor.reranker.embeddings.interface import SomeScores, VectorTable, products_with

# From a block's entity ids and relation ids to its scores, with a column for each candidate.
BlockScorer = Callable[[np.ndarray, np.ndarray], np.ndarray]
MIN_SQUARE = 1e-9  # of TransE's distance: rounding can go below 0, where the root has no gradient


class TensorForm:
    """`members` has the tables `entities` and `relations`, and perhaps `reciprocals`.

    A reciprocal is a relation's second vector. With it, a head query is asked as a tail query.
    """

    def __init__(self, members: Mapping[str, Any], seed: int) -> None:
        self.entities: VectorTable = members["entities"]
        self._relations: VectorTable = members["relations"]
        self._reciprocals: VectorTable | None = members.get("reciprocals")

    def query(self, side: str, entity: np.ndarray, relation: np.ndarray) -> np.ndarray:
        """Return the vectors (queries, width) to multiply with the candidates for this side."""
        raise NotImplementedError

    def candidates(self, entities: np.ndarray) -> np.ndarray:
        """Return the vectors (entities, width) that the queries are multiplied with."""
        return entities

    def link(self, products: np.ndarray) -> np.ndarray:
        """Return the scores of these products, which it may overwrite."""
        return products

    def block_scorer(self, side: str, candidate_count: int) -> "ProductScorer":
        if self._reciprocals and side == "head":
            return ProductScorer(self, "tail", self._reciprocals, candidate_count)
        return ProductScorer(self, side, self._relations, candidate_count)

    def converse_scorer(self, side: str, candidate_count: int) -> "ProductScorer":
        if not self._reciprocals:
            return self.block_scorer(side, candidate_count)
        relations = self._reciprocals if side == "tail" else self._relations
        return ProductScorer(self, "head", relations, candidate_count)

    def score_with_random_pairs(self, triples: np.ndarray) -> np.ndarray:
        """Return the triples' plain scores, since a tensor model has no vector for a pair."""
        heads, tails = (self.entities.lookup(triples[:, end]) for end in (HEAD, TAIL))
        queries = self.query("tail", heads, self._relations.lookup(triples[:, RELATION]))
        return self.link(np.vecdot(queries, self.candidates(tails))[:, None])[:, 0]

    @cached_property
    def candidate_table(self) -> VectorTable:
        return VectorTable(*map(self.candidates, self.entities)).read_only()


class ProductScorer(NamedTuple):
    """A `BlockScorer` that can also score only some of the candidates."""

    form: TensorForm
    side: str
    relations: VectorTable
    candidate_count: int

    def __call__(self, entities: np.ndarray, relations: np.ndarray) -> np.ndarray:
        return self.among(entities, relations)(np.arange(len(entities)), None)

    def among(self, entities: np.ndarray, relations: np.ndarray) -> SomeScores:
        given = self.form.entities.lookup(entities)
        queries = self.form.query(self.side, given, self.relations.lookup(relations))
        return lambda rows, candidates: self.form.link(self._products(queries[rows], candidates))

    def _products(self, queries: np.ndarray, candidates: np.ndarray | None) -> np.ndarray:
        table = self.form.candidate_table
        if candidates is not None:
            return products_with(queries, table, candidates)
        trained = table.rows[: self.candidate_count]
        products = np.empty((len(queries), self.candidate_count), np.float32)
        np.matmul(queries, trained.T, out=products[:, : len(trained)])
        products[:, len(trained) :] = np.vecdot(queries, table.oov)[:, None]
        return products


class DistMult(TensorForm):
    def query(self, side: str, entity: np.ndarray, relation: np.ndarray) -> np.ndarray:
        return entity * relation


class ComplEx(TensorForm):
    def query(self, side: str, entity: np.ndarray, relation: np.ndarray) -> np.ndarray:
        half = entity.shape[1] // 2
        a, b = entity[:, :half], entity[:, half:]
        real, imaginary = relation[:, :half], relation[:, half:]
        imaginary = imaginary if side == "tail" else -imaginary
        return np.hstack([a * real - b * imaginary, a * imaginary + b * real])


class E(TensorForm):
    def query(self, side: str, entity: np.ndarray, relation: np.ndarray) -> np.ndarray:
        of_head, of_tail = np.hsplit(relation, 2)
        given, asked = (of_head, of_tail) if side == "tail" else (of_tail, of_head)
        return np.column_stack([asked, np.vecdot(given, entity)])

    def candidates(self, entities: np.ndarray) -> np.ndarray:
        return np.hstack([entities, np.ones_like(entities[:, :1])])


class TransE(TensorForm):
    """The squared distance |p - c|^2 is the product of (-2p, |p|^2, 1) and (c, 1, |c|^2)."""

    def query(self, side: str, entity: np.ndarray, relation: np.ndarray) -> np.ndarray:
        point = entity + relation if side == "tail" else entity - relation
        square = np.vecdot(point, point)
        return np.column_stack([-2 * point, square, np.ones_like(square)])

    def candidates(self, entities: np.ndarray) -> np.ndarray:
        square = np.vecdot(entities, entities)
        return np.column_stack([entities, np.ones_like(square), square])

    def link(self, products: np.ndarray) -> np.ndarray:
        in_parallel(lambda rows: _negative_root(products[rows].ravel()), shares(len(products)))
        return products


@compiled
def _negative_root(squares: np.ndarray) -> None:
    """Replace each squared distance by minus its root."""
    for index in range(len(squares)):
        square = squares[index]  # a NaN stays one, so that ranking refuses it
        squares[index] = -np.sqrt(np.float32(MIN_SQUARE) if square < MIN_SQUARE else square)
