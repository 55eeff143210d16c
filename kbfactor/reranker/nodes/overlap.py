"""What two entities' words have in common: mentions of a name, and shared terms."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from kbfactor.core.compiled import compiled
from kbfactor.reranker.nodes.words import mentions, rarities, term_counts, weighted, words_of

# Each compares an entity that is asked about with another one.
MEASURES = (
    "mention of it in the given text",
    "mention of the given name in its text",
    "mention of it in the given name",
    "mention of the given name in its name",
    "share of its name's terms in the given text",
    "share of the given name's terms in its text",
    "overlap of the names",
    "overlap of the texts",
)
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
        return cls(rows.indptr.astype(np.int64), rows.indices.astype(np.int32), rows.data)


class Products:
    """Measures between entities. Each is the product of two sparse matrices (entities, terms)."""

    def __init__(self, pairs: Sequence[tuple[sparse.sparray, sparse.sparray]]) -> None:
        self._pairs = pairs
        self._entity_count = pairs[0][0].shape[0]
        self._products = [(_Rows.of(left), _Rows.of(right.T)) for left, right in pairs]

    def add(self, entities: np.ndarray, measure: int, out: np.ndarray) -> None:
        """Add to `out` each entity's measure with each of these `entities`."""
        _add_products(*self._products[measure], entities, out)

    def between(self, given: np.ndarray, others: np.ndarray, measure: int) -> np.ndarray:
        """Return the measure (n,) of each given entity with the other one in its row."""
        left, right = self._sorted_pairs[measure]
        return _row_products(left, right, given.astype(np.int32), others.astype(np.int32))

    @cached_property
    def _sorted_pairs(self) -> list[list[_Rows]]:
        return [[_Rows.of(x.tocsr().sorted_indices()) for x in pair] for pair in self._pairs]

    def of(self, entity: int, spare_rows: int = 0) -> np.ndarray:
        """Return each measure (measures + spare rows, entities) of one entity with the others."""
        table = np.zeros((len(self._products) + spare_rows, self._entity_count), np.float32)
        given = np.array([entity], np.int32)
        for measure in range(len(self._products)):
            self.add(given, measure, table[measure])
        table[:, entity] = 0
        return table


class Overlap(Products):
    """The `MEASURES`, of which a query computes one row.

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
def _add_products(left: _Rows, right: _Rows, rows: np.ndarray, out: np.ndarray) -> None:
    for row in rows:
        for entry in range(left.starts[row], left.starts[row + 1]):
            middle = left.columns[entry]
            weight = left.values[entry]
            for other in range(right.starts[middle], right.starts[middle + 1]):
                out[right.columns[other]] += weight * right.values[other]


@compiled
def _row_products(left: _Rows, right: _Rows, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return the products of pairs of rows, whose columns are in order."""
    out = np.zeros(len(rows), np.float32)
    for pair in range(len(rows)):
        entry = left.starts[rows[pair]]
        other = right.starts[others[pair]]
        while entry < left.starts[rows[pair] + 1] and other < right.starts[others[pair] + 1]:
            gap = left.columns[entry] - right.columns[other]
            if gap == 0:
                out[pair] += left.values[entry] * right.values[other]
            entry += gap <= 0
            other += gap >= 0
    return out
