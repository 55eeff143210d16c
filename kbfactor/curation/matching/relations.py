"""Doubled relations: two that link the same pairs of entities, perhaps in opposite directions."""

import re

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit

from kbfactor.curation.matching.clustering import average_linkage
from kbfactor.curation.matching.model import CONSTANT, distinct_pairs, unpacked, weigh
from kbfactor.curation.matching.names import Spellings
from kbfactor.curation.matching.search import nearest, products
from kbfactor.curation.matching.texts import by_rarity, sizes
from kbfactor.data.dataset import Dataset
from kbfactor.data.formats.rdf import last_part
from kbfactor.data.index import HEAD, RELATION, TAIL, pack
from kbfactor.inference.reasons.wording import entity_names

_NEAREST = 10
_CHANCE_PAIRS = 2  # that two relations may share by chance
# Log-odds. With no likeness of names, two relations are one if they share half of their pairs.
_WEIGHTS = {CONSTANT: -4.5, "pairs": 9.0, "name": 3.0, "same name": 3.0, "opposed names": -3.0}
_WORD_START = re.compile("(?<=[a-z])(?=[A-Z])|_")


class DoubledRelations:
    """Compares a graph's relations by their names, and by the pairs of entities that they share.

    The latter is the evidence of the paper's model F: a matrix of relations by pairs.

    Attributes:
        pairs: The (n, 2) relations that were compared.
        scores: Each pair's probability, taken alone.
        is_reversed: Whether one is the other read backwards.
        clusters: Each relation's cluster.
    """

    def __init__(self, data: Dataset) -> None:
        self._data = data
        triples = data.schema.triples
        count = len(data.relations)
        ends = np.vstack([triples[:, [HEAD, TAIL]], triples[:, [TAIL, HEAD]]])
        columns, keys = pd.factorize(pack(*ends.T))
        self._ends = unpacked(keys)
        # Row `count + r` is the relation r read backwards.
        rows = np.append(triples[:, RELATION], triples[:, RELATION] + count)
        entries = np.ones(len(rows), np.float32), (rows, columns)
        self._linked = linked = sparse.csr_array(entries, (2 * count, len(keys)))
        names = np.array([_words(data, label) for label in data.relations], object)
        spellings = Spellings(names, np.full(count, ""))

        everyone = np.arange(count)
        groups = np.where(data.relations.isin(data.schema.retired), -1, everyone)
        by_pairs = nearest(by_rarity(linked), everyone, np.tile(groups, 2), _NEAREST)
        by_names = nearest(spellings.runs, everyone, groups, _NEAREST // 2)
        self.pairs = pairs = distinct_pairs(np.vstack([by_pairs % count, by_names]))
        forwards = products(linked, pairs)
        backwards = products(linked, pairs + np.array([0, count]))
        self.is_reversed = backwards > forwards
        usual_size = np.sqrt(sizes(linked)[pairs].prod(axis=1, dtype=float))
        found = spellings.compare(pairs)
        found["pairs"] = np.maximum(forwards, backwards) / (usual_size + _CHANCE_PAIRS)
        self.scores = expit(weigh(found, _WEIGHTS)).astype(float)
        self.clusters = average_linkage(pairs, self.scores, everyone)

    def reason(self, row: int) -> str:
        """Return the evidence for one of the `pairs`."""
        first, second = self.pairs[row]
        other = second + len(self._data.relations) * self.is_reversed[row]
        shared = (self._linked[[first]] * self._linked[[other]]).indices
        if not len(shared):
            return "Their names are alike, but they share no pair of entities."
        head, tail = entity_names(self._data, self._ends[shared[0]])
        counts = sizes(self._linked)
        direction = " in opposite directions" if self.is_reversed[row] else ""
        return (
            f"They share {len(shared):,} of their {counts[first]:,} and {counts[second]:,} pairs"
            f"{direction}, such as {head} and {tail}."
        )


def _words(data: Dataset, label: str) -> str:
    name = data.names.relations.get(label) or (last_part(label) if "://" in label else label)
    return _WORD_START.sub(" ", name)
