"""Look-ups over triples of ids: whether one is known, a query's answers, an entity's partners."""

import math
from functools import cached_property
from typing import Self

import numpy as np

HEAD, RELATION, TAIL = range(3)
# For each side: the column that a query gives, and the column that it asks for.
SIDE_COLUMNS = {"tail": (HEAD, TAIL), "head": (TAIL, HEAD)}


def pack(high: np.ndarray, low: np.ndarray) -> np.ndarray:
    """Return two (n,) columns of ids as (n,) int64 keys that sort by the first, then the second."""
    return high.astype(np.int64) << 32 | low


def pair_keys(triples: np.ndarray) -> np.ndarray:
    """Return a key for the head and tail of each of the (n, 3) triples."""
    return pack(triples[:, HEAD], triples[:, TAIL])


def query_keys(triples: np.ndarray, side: str) -> np.ndarray:
    """Return a key for the query that asks for this side of each of the (n, 3) triples."""
    return pack(triples[:, SIDE_COLUMNS[side][0]], triples[:, RELATION])


def about(triples: np.ndarray, side: str, entities: np.ndarray) -> np.ndarray:
    """Return those of the (n, 3) triples whose query for this side gives one of the entities."""
    is_wanted = np.zeros(entities.max(initial=0) + 3, bool)  # for ids from -1 to past the last
    is_wanted[entities + 1] = True
    positions = triples[:, SIDE_COLUMNS[side][0]] + np.intp(1)
    return triples[np.flatnonzero(is_wanted.take(positions, mode="clip"))]


def in_order(triples: np.ndarray) -> np.ndarray:
    """Return the (n, 3) triples sorted by head, relation and tail.

    As one number each, they sort ten times as fast.
    """
    sizes = (triples.max(axis=0, initial=0) + 1).tolist()
    if math.prod(sizes) >= 2**63:
        return triples[np.lexsort(triples.T[::-1])]
    keys = np.sort(np.ravel_multi_index(tuple(triples.T), sizes))
    return np.stack(np.unravel_index(keys, sizes), axis=1, dtype=triples.dtype)


def pair_is_seen(triples: np.ndarray, train: np.ndarray) -> np.ndarray:
    """Return whether each of the (n, 3) triples has the head and tail of a training triple."""
    seen = np.sort(pair_keys(train))
    wanted = pair_keys(triples)
    return seen[np.searchsorted(seen, wanted).clip(max=len(seen) - 1)] == wanted


class TripleSet:
    """Triples of any ids, -1 included, as one sorted key each.

    Building it costs one sort, and looking a triple up costs one binary search.
    """

    def __init__(self, triples: np.ndarray) -> None:
        self._ranges = [
            range(int(column.min(initial=0)), int(column.max(initial=0)) + 1)
            for column in triples.T
        ]
        self._heads = triples[:, HEAD].copy()
        self._keys = self._keys_of(triples)
        self._sorted = np.sort(self._keys)

    def contains(self, triples: np.ndarray) -> np.ndarray:
        """Return whether each of the (n, 3) triples is in the set, as (n,) flags."""
        return self._search(triples) >= 0

    def find(self, triples: np.ndarray) -> np.ndarray:
        """Return the first row of the set that equals each of the (n, 3) triples, or -1."""
        found = self._search(triples)
        if (is_found := found >= 0).any():
            found[is_found] = self._first_rows[found[is_found]]
        return found

    def first_occurrences(self) -> np.ndarray:
        """Return a flag for each row of the set: whether no earlier row equals it."""
        if self._is_new_key.all():
            return np.ones(len(self._keys), bool)
        is_first = np.zeros(len(self._keys), bool)
        is_first[self._first_rows[self._is_new_key]] = True
        return is_first

    @cached_property
    def _is_new_key(self) -> np.ndarray:
        """Return whether each sorted key differs from the one before it."""
        is_new = np.ones(len(self._sorted), bool)
        is_new[1:] = self._sorted[1:] != self._sorted[:-1]
        return is_new

    @cached_property
    def _first_rows(self) -> np.ndarray:
        """Return the rows in the keys' order. Among equal keys, the earliest row comes first."""
        rows = np.argsort(self._keys)  # a stable sort would take several times as long
        starts = np.flatnonzero(self._is_new_key)
        rows[starts] = np.minimum.reduceat(rows, starts)
        return rows

    def _search(self, triples: np.ndarray) -> np.ndarray:
        """Return each triple's first position among the sorted keys, or -1."""
        found = np.full(len(triples), -1)
        if not len(self._sorted):
            return found
        if len(triples) > 16 * len(self._sorted):  # a small set rules most out by their head alone
            rows = np.flatnonzero(np.isin(triples[:, HEAD], self._heads))
            keys = self._keys_of(triples[rows])
        else:
            rows = np.arange(len(triples))
            keys = self._keys_of(triples)
        order = np.argsort(keys)  # in order, the searches stay in the cache
        keys = keys[order]
        positions = np.searchsorted(self._sorted, keys)
        is_equal = self._sorted.take(positions, mode="clip") == keys
        found[rows[order]] = np.where(is_equal, positions, -1)
        return found

    def _keys_of(self, triples: np.ndarray) -> np.ndarray:
        """Return one key for each triple, which is -1 if an id is outside the set's ranges."""
        if math.prod(map(len, self._ranges)) >= 2**63:  # no int64 holds them, so bytes are the key
            return np.ascontiguousarray(triples, np.int64).view("S24").ravel()
        keys = np.zeros(len(triples), np.int64)
        is_outside = np.zeros(len(triples), bool)
        for column, ids in zip(triples.T, self._ranges, strict=True):
            digits = column.astype(np.int64) - ids.start
            is_outside |= (digits < 0) | (digits >= len(ids))
            keys *= len(ids)
            keys += digits
        keys[is_outside] = -1
        return keys


class Groups:
    """For each key, its distinct values in ascending order."""

    def __init__(self, keys: np.ndarray, values: np.ndarray) -> None:
        self._keys, groups = np.unique(keys, return_inverse=True)
        entries = np.sort(pack(groups, values))
        entries = entries[np.diff(entries, prepend=-1) != 0]
        self._starts = np.searchsorted(entries >> 32, np.arange(len(self._keys) + 1))
        self.values = entries.astype(np.int32)

    @classmethod
    def answers(cls, triples: np.ndarray, side: str) -> Self:
        """Return the known answers to each query, keyed by `query_keys`."""
        return cls(query_keys(triples, side), triples[:, SIDE_COLUMNS[side][1]])

    @classmethod
    def partners(cls, triples: np.ndarray, side: str) -> Self:
        """Return the entities found on `side` of each entity, under any relation."""
        given, asked = SIDE_COLUMNS[side]
        return cls(triples[:, given], triples[:, asked])

    def spans(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return where each of the (n,) keys' groups starts and stops in `values`.

        An absent key's group is empty.
        """
        # In order, the searches stay in the cache, which is ten times as fast for a long list.
        order = np.argsort(keys)
        ordered = keys[order]
        spans = np.empty((2, len(keys)), np.intp)
        spans[0, order] = self._starts[np.searchsorted(self._keys, ordered, "left")]
        spans[1, order] = self._starts[np.searchsorted(self._keys, ordered, "right")]
        return spans[0], spans[1]

    def entries(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return all values of these keys as two arrays: positions in `keys`, and the values."""
        starts, stops = self.spans(keys)
        sizes = stops - starts
        rows = np.repeat(np.arange(len(keys)), sizes)
        return rows, self.values[np.arange(len(rows)) + (stops - np.cumsum(sizes))[rows]]
