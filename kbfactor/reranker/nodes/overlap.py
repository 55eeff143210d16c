"""What two entities' words have in common: mentions of a name, and shared terms."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from kbfactor.core.compiled import compiled, unsigned
from kbfactor.reranker.graph.adjacency import span
from kbfactor.reranker.nodes.words import mentions, rarities, term_counts, weighted, words_of

_MAX_NAME_WORDS = 12
# A term is left out if it is in this share of the texts, and in this many.
_COMMON = 0.03
_MIN_COMMON = 100


class _Rows(NamedTuple):
    """A sparse matrix as numba takes it."""

    starts: np.ndarray
    columns: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, matrix: sparse.sparray) -> "_Rows":
        rows = sparse.csr_array(matrix, dtype=np.float32)
        return cls(rows.indptr.astype(np.int64), rows.indices.astype(unsigned), rows.data)

    @classmethod
    def stacked(cls, matrices: Sequence[sparse.sparray]) -> "_Rows":
        """Return the matrices along a diagonal, with the columns of each row in order."""
        return cls.of(sparse.block_diag(matrices, "csr"))


class Products:
    """Measures between entities. Each is the product of two sparse matrices (entities, terms)."""

    def __init__(self, pairs: Sequence[tuple[sparse.sparray, sparse.sparray]]) -> None:
        lefts, self._rights = zip(*pairs, strict=True)
        self._count = lefts[0].shape[0]
        self._lefts = _Rows.stacked(lefts)
        self._holders = _Rows.of(sparse.hstack(self._rights, "csr").T)

    def of(self, entity: int, spare_rows: int = 0) -> np.ndarray:
        """Return each measure (measures + spare rows, entities) of one entity with the others."""
        table = np.zeros((len(self._rights) + spare_rows, self._count), np.float32)
        _add_products(
            self._lefts, self._holders, np.array([entity], int), 0, table[: len(self._rights)]
        )
        table[:, entity] = 0
        return table

    def sums(self, entities: ArrayLike, first: int, count: int = 1) -> np.ndarray:
        """Return `count` measures (count, entities) from the `first`, added over some entities."""
        table = np.zeros((count, self._count), np.float32)
        _add_products(self._lefts, self._holders, np.array(entities, int), first, table)
        return table

    def between(self, given: np.ndarray, others: np.ndarray, measure: int) -> np.ndarray:
        """Return the measure (n,) of each given entity with the other one in its row."""
        rows = (measure * self._count + ids.astype(int) for ids in (given, others))
        return _row_products(self._lefts, self._stacked_rights, *rows)

    @cached_property
    def _stacked_rights(self) -> _Rows:
        return _Rows.stacked(self._rights)


class Overlap(Products):
    """The measures that `features/text.py` names, of which a query computes one row.

    `mentioned` counts the texts that mention each entity, and `namesakes` those with its name.
    """

    def __init__(self, names: Sequence[str], texts: Sequence[str]) -> None:
        of_names = [*map(words_of, names)]
        of_texts = [*map(words_of, texts)]
        keys = [tuple(words) if len(words) <= _MAX_NAME_WORDS else () for words in of_names]
        ids = {key: index for index, key in enumerate(sorted({*keys} - {()}))}
        named = np.flatnonzero([bool(key) for key in keys])
        ones = np.ones(len(named), np.float32), (named, [ids[keys[row]] for row in named])
        is_named = sparse.csr_array(ones, (len(keys), len(ids)))
        in_texts = mentions(of_texts, ids)
        in_names = mentions(of_names, ids)
        self.mentioned = is_named @ (in_texts + in_names).sign().sum(axis=0)
        self.namesakes = is_named @ is_named.sum(axis=0)

        counts = term_counts([*of_names, *of_texts])[0]
        of_name = counts[: len(keys)]
        whole = (of_name + counts[len(keys) :]).sign()
        weights = rarities(whole)
        weights[whole.sum(axis=0) > max(_MIN_COMMON, _COMMON * len(named))] = 0
        has_term = counts[len(keys) :].sign() @ sparse.diags_array(np.sign(weights))
        name_shares = weighted(of_name, weights, 1)
        name_units = weighted(of_name, weights)
        units = weighted(whole, weights)
        pairs = [
            (in_texts, is_named),
            (is_named, in_texts),
            (in_names, is_named),
            (is_named, in_names),
            (has_term, name_shares),
            (name_shares, has_term),
            (name_units, name_units),
            (units, units),
        ]
        super().__init__(pairs)


@compiled
def _add_products(
    lefts: _Rows, holders: _Rows, entities: np.ndarray, first: int, table: np.ndarray
) -> None:
    """Add the entities' measures with all others to `table`, whose first row is measure `first`."""
    for measure in range(len(table)):
        out = table[measure]
        for entity in entities:
            for entry in span(lefts.starts, (first + measure) * len(out) + entity):
                weight = lefts.values[entry]
                for other in span(holders.starts, lefts.columns[entry]):
                    out[holders.columns[other]] += weight * holders.values[other]


@compiled
def _row_products(left: _Rows, right: _Rows, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return the products of pairs of rows, whose columns are in order."""
    out = np.zeros(len(rows), np.float32)
    for pair in range(len(rows)):
        entry = left.starts[rows[pair]]
        other = right.starts[others[pair]]
        while entry < left.starts[rows[pair] + 1] and other < right.starts[others[pair] + 1]:
            gap = np.int64(left.columns[entry]) - np.int64(right.columns[other])
            if gap == 0:
                out[pair] += left.values[entry] * right.values[other]
            entry += gap <= 0
            other += gap >= 0
    return out
