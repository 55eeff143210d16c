"""What node data says of a fact, with that fact left out, and what speaks against it.

A fact is asked from the end that has fewer answers, as a city has one country. That end is compared
with its answer, and with its *peers*, which have the same answer. Its other answers play no part,
so an error in a true fact's place looks just like one that was made up beside it.
"""

from collections.abc import Iterator
from functools import cache

import numpy as np
import pandas as pd

from kbfactor.data.dataset import Dataset
from kbfactor.data.index import HEAD, RELATION, TAIL, Groups
from kbfactor.inference.reasons.nodes import comparison_sentence
from kbfactor.inference.reasons.wording import entity_name, entity_names, relation_name
from kbfactor.reranker.features.attributes import comparisons_of
from kbfactor.reranker.features.wording import ALL_WORDS, IN_NAME, IN_TEXT, NAMES
from kbfactor.reranker.graph.index import PathIndex
from kbfactor.reranker.new_entities import upward
from kbfactor.reranker.nodes.comparisons import ASKERS, ENDS, Comparison
from kbfactor.reranker.nodes.index import NodeIndex

_ROLES = (ENDS, ASKERS)
_MAX_PEERS = 12
_AT_ONCE = 100_000  # facts
_SAMPLE = 2000  # of a relation's facts, to learn what is usual
_UNUSUAL = 0.1  # the share of a relation's facts that have fewer words in common
_MIN_COSINE = 0.15  # of a narrowed name that is worth a mention
_MAX_LOG_RATIO = -0.7  # of an attribute that is a reason


class NodeSignals:
    """Measures facts by their ends' node data. Triples are (n, 3) ids of `data` and `index`."""

    def __init__(self, data: Dataset, index: PathIndex, nodes: NodeIndex) -> None:
        self._data = data
        self._index = index
        self._nodes = nodes
        self._has_words = np.array([bool(passage) for passage in nodes.values.passages])
        self._usual_likeness = cache(self._least_usual_likeness)

    def of(self, triples: np.ndarray) -> np.ndarray:
        """Return the signals (n, signals). One that the node data cannot give is NaN."""
        found = []
        relations = triples[:, RELATION]
        for rows in pd.Series(relations).groupby(relations).indices.values():
            for part in np.array_split(rows, 1 + len(rows) // _AT_ONCE):
                found.append((part, self._signals(*self._upward(triples[part]))))
        order, values = (np.concatenate(parts) for parts in zip(*found, strict=True))
        return values[np.argsort(order)]

    def against(self, fact: np.ndarray) -> Iterator[str]:
        """Yield what the attributes and the words say against a stated fact, if anything."""
        relation, given, answers = self._upward(fact[None])
        yield from self._odd_attribute(relation, given[0], answers[0])
        if "text" in self._nodes.offers:
            yield from self._odd_words(relation, given[0], answers[0])

    def _upward(self, triples: np.ndarray) -> tuple[int, np.ndarray, np.ndarray]:
        """Return the directed relation, the askers and the answers of one relation's triples."""
        relation = upward(self._index, int(triples[0, RELATION]))
        given, asked = (TAIL, HEAD) if relation % 2 else (HEAD, TAIL)
        return relation, triples[:, given], triples[:, asked]

    def _comparisons(self, relation: int) -> list[Comparison]:
        found = comparisons_of(self._index, self._nodes, relation)
        return [comparison for comparison in found if comparison.role in _ROLES]

    def _signals(self, relation: int, given: np.ndarray, answers: np.ndarray) -> np.ndarray:
        columns = []
        if "text" in self._nodes.offers:
            columns += self._of_words(relation, given, answers)
            between = self._nodes.wording.similarities.between
            columns += [between(answers, given, kind) for kind in (IN_NAME, IN_TEXT)]
        if "attributes" in self._nodes.offers:
            log_ratios = np.zeros((len(_ROLES), len(given)), np.float32)
            # How far out a measure lies, since the last bin holds both the odd and the absurd.
            excess = np.zeros(len(given), np.float32)
            for comparison in self._comparisons(relation):
                measures = comparison.measure(self._index.graph, relation, given, answers)
                found = comparison.log_ratios[comparison.bins(measures)]
                log_ratios[_ROLES.index(comparison.role)] += found
                low, high = comparison.usual
                beyond = np.fmax(measures - high, low - measures) / (high - low + 1e-6)
                excess = np.fmax(excess, np.where(found < 0, beyond, 0))
            columns += [*log_ratios, excess]
        return np.column_stack(columns).astype(np.float32)

    def _of_words(self, relation: int, given: np.ndarray, answers: np.ndarray) -> list[np.ndarray]:
        """Return each similarity (n,) with the answer, then the likeness of the peers."""
        between = self._nodes.wording.similarities.between
        columns = [between(given, answers, kind) for kind in (NAMES, ALL_WORDS, IN_NAME, IN_TEXT)]
        columns = [np.where(self._has_words[answers], column, np.nan) for column in columns]
        askers = Groups(*self._index.edges(relation)[::-1])
        starts, stops = askers.spans(answers)
        steps = np.maximum((stops - starts)[:, None] / _MAX_PEERS, 1)
        positions = starts[:, None] + (np.arange(_MAX_PEERS) * steps).astype(int)
        peers = askers.values.take(positions, mode="clip")
        is_peer = (positions < stops[:, None]) & (peers != given[:, None]) & self._has_words[peers]
        likeness = np.zeros(peers.shape, np.float32)
        likeness[is_peer] = between(given[np.nonzero(is_peer)[0]], peers[is_peer], ALL_WORDS)
        counts = np.where(is_peer.any(axis=1), is_peer.sum(axis=1), np.nan)
        columns += [likeness.max(axis=1) * np.sign(counts), likeness.sum(axis=1) / counts]
        return [np.where(self._has_words[given], column, np.nan) for column in columns]

    def _likeness(self, relation: int, given: np.ndarray, answers: np.ndarray) -> np.ndarray:
        """Return how much (n,) entities have in common with their answers or their peers."""
        columns = self._of_words(relation, given, answers)
        return np.fmax(columns[ALL_WORDS], columns[-2])

    def _least_usual_likeness(self, relation: int) -> float:
        given, answers = self._index.edges(relation)
        step = 1 + len(given) // _SAMPLE
        found = self._likeness(relation, given[::step], answers[::step])
        return np.nanquantile(found, _UNUSUAL) if np.isfinite(found).any() else 0

    def _odd_words(self, relation: int, entity: int, answer: int) -> Iterator[str]:
        index = self._index
        likeness = self._likeness(relation, np.array([entity]), np.array([answer]))[0]
        if not likeness < self._usual_likeness(relation):
            return
        name, other = entity_names(self._data, [entity, answer])
        yield (
            f"The words of {name} have little in common with those of {other}, or of the others "
            f"linked to it. {1 - _UNUSUAL:.0%} of the facts of "
            f"{relation_name(self._data, relation // 2)} have more."
        )
        table = self._nodes.wording.similarities.of(entity)
        is_possible = (index.frequencies(relation) > 0) & (table[IN_NAME] > 0.999)
        is_possible &= table[NAMES] >= _MIN_COSINE
        is_possible[index.answers(entity, relation)] = False
        if is_possible.any():
            better = int(np.argmax(is_possible * table[NAMES]))
            yield f"Its name narrows that of {entity_name(self._data, better)} instead."

    def _odd_attribute(self, relation: int, entity: int, answer: int) -> Iterator[str]:
        names = entity_names(self._data, [entity, answer])
        label = relation_name(self._data, relation // 2)
        found = []
        for comparison in self._comparisons(relation):
            measures = comparison.measure(self._index.graph, relation, entity, np.array([answer]))
            log_ratio = comparison.log_ratios[comparison.bins(measures)[0]]
            low, high = comparison.usual
            if (measures[0] < low or measures[0] > high) and log_ratio <= _MAX_LOG_RATIO:
                found.append(
                    (log_ratio, comparison_sentence(comparison, measures[0], names, label))
                )
        if found:
            yield min(found)[1]
