"""Path rules: "if this metapath leads from x to y, then so does this directed relation"."""

from typing import NamedTuple

import numpy as np

from kbfactor.core.compiled import compiled

MIN_SUPPORT = 2
SMOOTHING = 5  # pairs that count against every rule, so that 2 of 2 is no certainty


class Rules(NamedTuple):
    """A table of rules, sorted by key.

    A rule's key is the hash of its metapath, with the directed relation that it implies in the low
    bits. A rule's confidence is `support / (pairs + SMOOTHING)`.
    """

    keys: np.ndarray
    support: np.ndarray  # pairs of entities that both the metapath and the relation join
    pairs: np.ndarray  # pairs that the metapath joins
    asking_pairs: np.ndarray  # those of them whose first entity has any answer for the relation
    relation_bits: int
    bucket_starts: np.ndarray  # the first rule for each value of a key's high bits
    bucket_shift: int


def index_rules(
    keys: np.ndarray,
    support: np.ndarray,
    pairs: np.ndarray,
    asking_pairs: np.ndarray,
    directed_count: int,
) -> Rules:
    """Return the table with the buckets that make a look-up quick. The keys must be sorted."""
    bits = len(keys).bit_length()
    starts = np.searchsorted(keys >> (63 - bits), np.arange(2**bits + 1)).astype(np.int32)
    return Rules(keys, support, pairs, asking_pairs, directed_count.bit_length(), starts, 63 - bits)


def no_rules(directed_count: int) -> Rules:
    empty = np.empty(0, np.int64)
    return index_rules(empty, empty, empty, empty, directed_count)


@compiled
def rule_key(metapath_key: int, directed_relation: int, relation_bits: int) -> int:
    """Return the key of the rule that this metapath implies this directed relation."""
    return (metapath_key & (2**63 - 1)) >> relation_bits << relation_bits | directed_relation


@compiled
def first_rule(rules: Rules, key: int) -> int:
    """Return the index of the first rule whose key is not under this one."""
    bucket = key >> rules.bucket_shift
    low = rules.bucket_starts[bucket]
    high = rules.bucket_starts[bucket + 1]
    while low < high:
        middle = (low + high) // 2
        if rules.keys[middle] < key:
            low = middle + 1
        else:
            high = middle
    return low


@compiled
def find_rule(rules: Rules, metapath_key: int, directed_relation: int) -> int:
    """Return the rule's index, or -1."""
    key = rule_key(metapath_key, directed_relation, rules.relation_bits)
    rule = first_rule(rules, key)
    return rule if rule < len(rules.keys) and rules.keys[rule] == key else -1
