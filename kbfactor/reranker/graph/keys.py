"""Finding a key among millions of sorted hashes, in about one read of memory."""

from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from kbfactor.core.compiled import compiled, unsigned

_BUCKET_BITS_PER_WORD = 3  # eight buckets share a word of the filter


class KeyIndex(NamedTuple):
    """An index of sorted keys of 63 bits, whose high bits are evenly spread.

    Most look-ups are for a key that is not there. A Bloom filter, which is small enough for the
    processor's cache, turns nearly all of those away.
    """

    bucket_starts: np.ndarray  # the first key for each value of the high bits
    bucket_shift: int
    bloom_filter: np.ndarray


def index_keys(keys: np.ndarray) -> KeyIndex:
    """Return the index of sorted keys (n,)."""
    bits = max(len(keys).bit_length(), _BUCKET_BITS_PER_WORD + 1)
    words = np.zeros(2 ** (bits - _BUCKET_BITS_PER_WORD), np.int64)
    index = KeyIndex(np.zeros(2**bits + 1, np.int32), 63 - bits, words)
    _add_keys(index, keys)
    return index


@compiled
def _add_keys(index: KeyIndex, keys: np.ndarray) -> None:
    """Fill an index of zeros."""
    for key in keys:
        index.bucket_starts[(key >> index.bucket_shift) + 1] += 1
        index.bloom_filter[_word(index, key)] |= _flags(key)
    for bucket in range(1, len(index.bucket_starts)):
        index.bucket_starts[bucket] += index.bucket_starts[bucket - 1]


@register_jitable(forceinline=True)
def _word(index: KeyIndex, key: int) -> np.uint32:
    """Return the position of the key's word in the filter."""
    return unsigned(key >> (index.bucket_shift + _BUCKET_BITS_PER_WORD))


@register_jitable(forceinline=True)
def _flags(key: int) -> int:
    """Return the two bits that the key sets in its word."""
    return 1 << ((key + (key >> 20)) & 63) | 1 << ((key + (key >> 6) + (key >> 26)) & 63)


@register_jitable(forceinline=True)
def _may_hold(index: KeyIndex, key: int) -> bool:
    """Return False for most keys that are not in the index, and for none that is."""
    return index.bloom_filter[_word(index, key)] & _flags(key) == _flags(key)


@compiled
def find_key(index: KeyIndex, keys: np.ndarray, key: int) -> int:
    """Return the key's position in the `keys` that were indexed, or -1."""
    if not _may_hold(index, key):
        return -1
    bucket = key >> index.bucket_shift
    low = index.bucket_starts[bucket]
    high = index.bucket_starts[bucket + 1] - 1
    while low < high:
        middle = (low + high) // 2
        if keys[middle] < key:
            low = middle + 1
        else:
            high = middle
    return low if low == high and keys[low] == key else -1


@compiled
def find_keys(
    index: KeyIndex, keys: np.ndarray, wanted: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows of those `wanted` (n,) that are among the keys, and their positions there.

    It is several times as quick as `find_key` on each. The first loops have no branch, so the
    processor waits for many reads of memory at once.
    """
    rows = np.empty(len(wanted), np.uint32)
    count = 0
    for row in range(len(wanted)):
        rows[unsigned(count)] = row
        count += _may_hold(index, wanted[row])
    positions = np.empty(count, np.uint32)
    last = len(keys) - 1
    for slot in range(count):
        bucket = unsigned(wanted[rows[slot]] >> index.bucket_shift)
        positions[slot] = min(index.bucket_starts[bucket], last)
    for slot in range(count):
        positions[slot] += (keys[positions[slot]] < wanted[rows[slot]]) & (positions[slot] < last)
    kept = 0
    for slot in range(count):
        row = rows[slot]
        position = positions[slot]
        while position < last and keys[position] < wanted[row]:
            position = unsigned(position + 1)
        rows[unsigned(kept)] = row
        positions[unsigned(kept)] = position
        kept += keys[position] == wanted[row]
    return rows[:kept], positions[:kept]
