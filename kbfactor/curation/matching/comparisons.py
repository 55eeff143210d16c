"""Comparing two entities: by their values and, within one source, by all that it says of them."""

from functools import cached_property

import numpy as np

from kbfactor.curation.matching.descriptions import Descriptions
from kbfactor.curation.matching.model import Comparisons
from kbfactor.curation.matching.neighbours import SharedFacts
from kbfactor.curation.matching.search import nearest, products
from kbfactor.curation.matching.texts import both_have, holders, scaled

_MIN_COPIED = 3  # fields, all of which agree
_CLOSEST = 0.001  # the share of a field's values that may lie between two that count as equal
_SAMPLE = 2000  # names, from which a habit of the source is measured
_ALIKE = 0.65  # the cosine of two names that resemble each other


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


class Comparer:
    """Compares entities of one source, by all that it has: names, values and facts."""

    def __init__(self, entities: Descriptions) -> None:
        self.entities = entities

    @cached_property
    def facts(self) -> SharedFacts | None:
        return SharedFacts(self.entities) if len(self.entities.triples) else None

    def __call__(self, pairs: np.ndarray) -> Comparisons:
        """Return the comparisons of (n, 2) pairs."""
        entities = self.entities
        found = entities.spellings.compare(pairs)
        # In a graph, a value that many share is a kind, and would only let the name count twice.
        has_values = entities.has_rare_value if self.facts else entities.is_described
        is_described = has_values[pairs].all(axis=1)
        if entities.is_described.any():
            found |= compare_values(entities, pairs)
            found["described"] = is_described
            found["letters"] = products(entities.runs, pairs) * is_described
            # However many copies a record has, they are no namesakes.
            found["copies"] &= found["letters"] > 0.999
            found["namesakes"] *= ~found["copies"]
        elif not self.facts:
            found["name alone"] = found["name"]
        if self.facts:
            found |= self.facts.compare(pairs)
            found["same code"] &= is_described
            self._read_names_in_context(pairs, found)
        return found

    def _read_names_in_context(self, pairs: np.ndarray, found: Comparisons) -> None:
        """Add what a likeness of names means here, which depends on how the graph names things."""
        spellings = self.entities.spellings
        # A source that describes its entities has chosen their names with care.
        loose = np.float32(spellings.looseness * (1 - self.entities.has_rare_value.mean()))
        found["rare words here"] *= ~found["opposed names"]
        found["loose name"] = loose * found["heads"] * found["name"]
        found["loose short form"] = loose * found["heads"] * found["short form"]
        found["loose rare words"] = loose * found["rare words here"] * found["short form"]
        found["same name here"] = found["same name"] & found["has facts"]
        found["swapped word here"] = found["swapped word"] * found["has facts"]
        found["swapped in a series"] = found["swapped word here"] * found.get("letters", 0)
        found["same facts"] *= np.maximum(np.sqrt(found["rare words"]), found["acronym"])
        found["slip with facts"] = found["slip"] * found["uncommon facts"]
        found["many facts"] *= ~found["named"]
        is_namesake = spellings.are_identical(pairs) & found["has facts"]
        found["mere namesakes"] = is_namesake * self._share_of_mere_namesakes
        if "described" in found:
            # Where a name does not tell entities apart, their values are there to do so.
            unlikeness = np.maximum(1 - np.expm1(found["rare fields"]), 0)
            found["other values here"] = (
                found["described"] * unlikeness * self._share_of_mere_namesakes
            )

        are_symbols = spellings.is_symbol[pairs].all(axis=1)
        found["same code"] &= ~are_symbols
        is_variant = found["same name"] | found["acronym"] | found["initial"]
        is_variant |= (found["slip"] > 0) & ~are_symbols
        is_reworded = found["named"] & ~is_variant
        found["reworded"] = is_reworded * np.float32((1 - loose) * self._share_in_series)

    @cached_property
    def _share_in_series(self) -> float:
        """From 0 to 1, how usual it is for a name to resemble several others, and to equal none.

        A vocabulary builds its names from one another, so there a likeness says little. Copies
        with errors resemble several others too, but many of those have the very same name.
        """
        spellings = self.entities.spellings
        named = np.flatnonzero(spellings.keys > 0)
        asked = named[:: len(named) // _SAMPLE + 1]
        pairs = nearest(spellings.runs, asked, spellings.keys, 2)
        is_alike = products(spellings.runs, pairs) > _ALIKE
        in_series = np.count_nonzero(np.bincount(pairs[is_alike, 0]) == 2)
        doubled = np.count_nonzero(np.bincount(spellings.keys)[spellings.keys[asked]] > 1)
        return max(int(in_series - doubled), 0) / (len(asked) + 50)

    @cached_property
    def _share_of_mere_namesakes(self) -> np.float32:
        """From 0 to 1, how usual namesakes with no fact in common are, as in a dictionary."""
        assert self.facts
        order = np.argsort(self.entities.spellings.keys, kind="stable")
        pairs = np.column_stack([order[:-1], order[1:]])
        pairs = pairs[self.entities.spellings.are_identical(pairs)]
        count = (products(self.facts.facts, pairs) == 0).sum()
        return np.float32((count / (len(pairs) + 0.1 * len(order) + 10)) ** 2)
