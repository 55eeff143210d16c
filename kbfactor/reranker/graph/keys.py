"""Finding a key among millions of sorted hashes, in about one read of memory."""

from typing import NamedTuple

import numpy as np

from kbfactor.core.compiled import compiled, compiled_inline, unsigned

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


@compiled_inline
def _word(index: KeyIndex, key: int) -> int:
    """Return the position of the key's word in the filter."""
    return unsigned(key >> (index.bucket_shift + _BUCKET_BITS_PER_WORD))


@compiled_inline
def _flags(key: int) -> int:
    """Return the two bits that the key sets in its word."""
    return 1 << ((key + (key >> 20)) & 63) | 1 << ((key + (key >> 6) + (key >> 26)) & 63)


@compiled_inline
def _may_hold(index: KeyIndex, key: int) -> bool:
    """Return False for most keys that are not in the index, and for none that is."""
    return index.bloom_filter[_word(index, key)] & _flags(key) == _flags(key)


@compiled_inline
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
    index: KeyIndex, keys: np.ndarray, entries: np.ndarray, mask: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return those `entries` whose bits under `mask` are among the keys, and the keys' positions.

    It is several times as quick as `find_key` on each. The first loops have no branch, so the
    processor waits for many reads of memory at once.
    """
    found = np.empty(len(entries), np.int64)
    count = 0
    for entry in entries:
        found[unsigned(count)] = entry
        count += _may_hold(index, entry & mask)
    positions = np.empty(count, np.int64)
    last = len(keys) - 1
    for row in range(count):
        positions[row] = min(index.bucket_starts[unsigned(found[row] >> index.bucket_shift)], last)
    for row in range(count):
        positions[row] += keys[unsigned(positions[row])] < found[row] & mask
    kept = 0
    for row in range(count):
        position = positions[row]
        while position < last and keys[position] < found[row] & mask:
            position += 1
        is_held = keys[min(position, last)] == found[row] & mask
        found[kept] = found[row]
        positions[kept] = min(position, last)
        kept += is_held
    return found[:kept], positions[:kept]
