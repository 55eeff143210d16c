"""Comparing what two entities' own values say: their text as a whole, and each field."""

import numpy as np
from scipy import sparse

from kbfactor.curation.matching.descriptions import Descriptions
from kbfactor.curation.matching.model import Comparisons
from kbfactor.curation.matching.search import products
from kbfactor.curation.matching.texts import holders, scaled, sizes

_MIN_COPIED = 3  # fields, all of which agree
_CLOSEST = 0.001  # the share of a field's values that may lie between two that count as equal


def compare_values(entities: Descriptions, pairs: np.ndarray) -> Comparisons:
    """Compare the values of (n, 2) pairs. A field's comparisons are 0 if either entity lacks it."""
    first, second = np.ascontiguousarray(pairs.T)
    found = {}
    filled, alike, rare = np.zeros((3, len(pairs)), np.float32)
    for field in entities.fields:
        is_filled = both_have(field.runs, pairs)
        likeness = products(field.runs, pairs)
        rarity = np.square(likeness**2) * np.minimum(field.rarities[first], field.rarities[second])
        found[f"has {field.number}"] = is_filled
        found[f"alike {field.number}"] = likeness
        found[f"rare {field.number}"] = rarity
        if field.ranks is not None:
            gaps = np.abs(field.ranks[first] - field.ranks[second]) + _CLOSEST
            found[f"close {field.number}"] = np.nan_to_num(np.log(gaps) / float(np.log(_CLOSEST)))
        filled += is_filled
        alike += likeness
        rare += rarity
    codes = entities.codes
    # A year is a code too, but sharing one says little.
    surprise = 1 - np.log(np.maximum(holders(codes), 1)) / np.log(entities.count + 1)
    shared_surprise = np.minimum(products(scaled(codes, np.sqrt(surprise)), pairs), 1)
    return found | {
        "codes": products(codes, pairs) * shared_surprise,
        "copies": (filled >= _MIN_COPIED) & (filled - alike < 0.001),
        "unlike fields": (filled - alike) / (filled + 1),
        "rare fields": np.log1p(rare),
    }


def both_have(rows: sparse.csr_array, pairs: np.ndarray) -> np.ndarray:
    """Return whether neither row of each of (n, 2) pairs is empty."""
    is_filled = sizes(rows) > 0
    return is_filled[pairs[:, 0]] & is_filled[pairs[:, 1]]
