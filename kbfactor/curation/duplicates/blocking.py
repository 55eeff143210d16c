"""Choosing the pairs to compare, in work that grows with the entities and not with their pairs.

The entities are sorted many times, each time by a key that similar ones tend to share. Only those
that end up close together are compared. This is the sorted-neighbourhood method.
"""

from collections.abc import Iterable, Iterator

import numpy as np
from scipy import sparse

from kbfactor.data.index import pack

_WINDOW = 3
_HASHES = 3  # in a key of items
_PLANES = 32  # in a key of vectors


def pairs_of(orders: Iterable[np.ndarray], window: int = _WINDOW) -> np.ndarray:
    """The distinct pairs that are within `window` places in some order, the lower id first."""
    keys = [np.empty(0, np.int64)]
    for order in orders:
        for gap in range(1, window + 1):
            first, second = order[:-gap], order[gap:]
            keys.append(pack(np.minimum(first, second), np.maximum(first, second)))
    distinct = np.unique(np.concatenate(keys))
    return np.column_stack([distinct >> 32, distinct & 0xFFFFFFFF])


def by_spelling(words: list[list[str]]) -> Iterator[np.ndarray]:
    """Forwards, backwards and with sorted words, so that one error cannot part two names."""
    named = [entity for entity, own in enumerate(words) if own]
    for keys in (
        [" ".join(own) for own in words],
        ["".join(own)[::-1] for own in words],
        [*map(sorted, words)],
    ):
        yield np.array(sorted(named, key=keys.__getitem__), np.int64)


def by_items(rows: sparse.csr_array, count: int) -> Iterator[np.ndarray]:
    """By MinHash (Broder 1997): two sets share their least item as often as they overlap."""
    random, filled = np.random.default_rng(0), np.flatnonzero(np.diff(rows.indptr))
    for _ in range(count if len(filled) else 0):
        ranks = random.random((_HASHES, rows.shape[1]), np.float32)[:, rows.indices]
        yield filled[np.lexsort(np.minimum.reduceat(ranks, rows.indptr[filled], axis=1))]


def by_direction(vectors: np.ndarray, count: int) -> Iterator[np.ndarray]:
    """By the sides of random planes on which each vector lies (Charikar 2002)."""
    random = np.random.default_rng(0)
    for _ in range(count):
        planes = random.standard_normal((vectors.shape[1], _PLANES), np.float32)
        yield np.argsort((vectors @ planes > 0) @ 2 ** np.arange(_PLANES))
