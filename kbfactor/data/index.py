"""Look-ups over triples of ids: the answers to a query, and the partners of an entity."""

import math
from typing import Self

import numpy as np

HEAD, RELATION, TAIL = range(3)
# For each side: the column that a query gives, and the column that it asks for.
SIDE_COLUMNS = {"tail": (HEAD, TAIL), "head": (TAIL, HEAD)}


def pack(high: np.ndarray, low: np.ndarray) -> np.ndarray:
    """Two columns of ids as one int64 that sorts by the first, then by the second."""
    return high.astype(np.int64) << 32 | low


def pair_keys(triples: np.ndarray) -> np.ndarray:
    return pack(triples[:, HEAD], triples[:, TAIL])


def query_keys(triples: np.ndarray, side: str) -> np.ndarray:
    return pack(triples[:, SIDE_COLUMNS[side][0]], triples[:, RELATION])


def about(triples: np.ndarray, side: str, entities: np.ndarray) -> np.ndarray:
    """The triples whose query for this side gives one of the entities. It is faster than `isin`."""
    is_wanted = np.zeros(entities.max(initial=0) + 3, bool)  # for ids from -1 to past the last
    is_wanted[entities + 1] = True
    places = triples[:, SIDE_COLUMNS[side][0]] + np.intp(1)
    return triples[np.flatnonzero(is_wanted.take(places, mode="clip"))]


def in_order(triples: np.ndarray) -> np.ndarray:
    """Sorted by head, relation and tail. As one number each, they sort ten times as fast."""
    sizes = (triples.max(axis=0, initial=0) + 1).tolist()
    if math.prod(sizes) >= 2**63:
        return triples[np.lexsort(triples.T[::-1])]
    keys = np.sort(np.ravel_multi_index(tuple(triples.T), sizes))
    return np.stack(np.unravel_index(keys, sizes), axis=1, dtype=triples.dtype)


def pair_is_seen(triples: np.ndarray, train: np.ndarray) -> np.ndarray:
    """For each triple, whether some training triple has the same head and tail."""
    seen, wanted = np.sort(pair_keys(train)), pair_keys(triples)
    return seen[np.searchsorted(seen, wanted).clip(max=len(seen) - 1)] == wanted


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
        """The known answers to each query, keyed by `query_keys`."""
        return cls(query_keys(triples, side), triples[:, SIDE_COLUMNS[side][1]])

    @classmethod
    def partners(cls, triples: np.ndarray, side: str) -> Self:
        """The entities found on `side` of each entity, under any relation."""
        given, asked = SIDE_COLUMNS[side]
        return cls(triples[:, given], triples[:, asked])

    def spans(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where each key's group starts and stops in `values`; an absent key's is empty."""
        # In order, the searches stay in the cache, which is ten times as fast for a long list.
        order = np.argsort(keys)
        ordered, spans = keys[order], np.empty((2, len(keys)), np.intp)
        spans[0, order] = self._starts[np.searchsorted(self._keys, ordered, "left")]
        spans[1, order] = self._starts[np.searchsorted(self._keys, ordered, "right")]
        return spans[0], spans[1]

    def entries(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """All values of these keys: each one's position in `keys`, and the value."""
        starts, stops = self.spans(keys)
        sizes = stops - starts
        rows = np.repeat(np.arange(len(keys)), sizes)
        return rows, self.values[np.arange(len(rows)) + (stops - np.cumsum(sizes))[rows]]
