"""Path rules: "if this metapath leads from x to y, then so does this directed relation"."""

from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from kbfactor.reranker.graph.keys import KeyIndex, find_key, index_keys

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
    key_index: KeyIndex


def index_rules(
    keys: np.ndarray,
    support: np.ndarray,
    pairs: np.ndarray,
    asking_pairs: np.ndarray,
    directed_count: int,
) -> Rules:
    """Return the table with the index that makes a look-up quick. The keys must be sorted."""
    return Rules(keys, support, pairs, asking_pairs, directed_count.bit_length(), index_keys(keys))


def no_rules(directed_count: int) -> Rules:
    """Return an empty table."""
    empty = np.empty(0, np.int64)
    return index_rules(empty, empty, empty, empty, directed_count)


@register_jitable(forceinline=True)
def rule_key(metapath_key: int, directed_relation: int, relation_bits: int) -> int:
    """Return the key of the rule that this metapath implies this directed relation."""
    return (metapath_key & (2**63 - 1)) >> relation_bits << relation_bits | directed_relation


@register_jitable(forceinline=True)
def find_rule(rules: Rules, metapath_key: int, directed_relation: int) -> int:
    """Return the rule's index, or -1."""
    key = rule_key(metapath_key, directed_relation, rules.relation_bits)
    return find_key(rules.key_index, rules.keys, key)
