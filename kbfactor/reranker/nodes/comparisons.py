"""What numbers, dates, places and levels say about a relation, as its training facts show.

A *comparison* measures one thing about a candidate fact, such as the distance between its ends. It
knows how much likelier each range of that measure is for a true fact than for a random one.
"""

from collections.abc import Iterator
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np

from kbfactor.core.compiled import compiled
from kbfactor.reranker.graph.adjacency import Graph, answers_of, stride
from kbfactor.reranker.graph.index import PathIndex
from kbfactor.reranker.nodes.values import LEVEL, PLACE, Attribute

# What is measured: the candidate's own value; how it differs from the given entity's; how far it is
# from the nearest known answer; how far the given entity is from the nearest that it answers.
OWN, ENDS, ANSWERS, ASKERS = ROLES = range(4)
_MAX_FACTS = 1000
_MIN_FACTS = 10
_MAX_MEMBERS = 32
_BINS = 8
_MAX_LEVELS = 24
_SMOOTHING = 2  # facts in each bin
_MIN_GAIN = 0.02  # in nats
_KEPT = 3  # in each role


class Comparison(NamedTuple):
    role: int
    given: Attribute  # it differs from `asked` only between the `ENDS`
    asked: Attribute
    borders: np.ndarray = np.empty(0)
    # For each bin, and last for a gap: the facts in it, and the random pairs.
    true_counts: np.ndarray = np.empty(0)
    random_counts: np.ndarray = np.empty(0)
    usual: tuple[float, ...] = ()  # the range that leaves out a tenth of the facts at each end

    @property
    def log_ratios(self) -> np.ndarray:
        return np.log((self.true_counts + _SMOOTHING) / (self.random_counts + _SMOOTHING))

    @property
    def gain(self) -> float:
        """The mean log ratio of the true facts, less what chance alone would give."""
        chance = np.count_nonzero(self.true_counts + self.random_counts)
        return (self.true_counts @ self.log_ratios - 2 * chance) / self.true_counts.sum()

    def measure(
        self,
        graph: Graph,
        directed_relation: int,
        given: np.ndarray | int,
        candidates: np.ndarray,
        most: int = _MAX_MEMBERS,
        hidden: np.ndarray | int = -1,
    ) -> np.ndarray:
        """Return the measure (pairs,) of each given entity and candidate, or NaN for a gap.

        Up to `most` known answers, or entities answered, are looked at, but not the `hidden` one.
        """
        if self.role == OWN:
            return self.asked.values[candidates, 0]
        is_level = self.asked.use == LEVEL
        pairs = (np.array(ids, np.int32) for ids in np.broadcast_arrays(given, candidates, hidden))
        return _measure(
            graph,
            directed_relation,
            *pairs,
            self.role,
            is_level,
            self.given.values,
            self.asked.values,
            most,
        )

    def bins(self, measures: np.ndarray) -> np.ndarray:
        """Return the bin of each measure. A gap is in the last one."""
        return np.searchsorted(self.borders, measures) + np.isnan(measures)


class Comparisons:
    """`of(directed_relation)` gives its useful comparisons, the most telling first."""

    def __init__(self, index: PathIndex, attributes: list[Attribute]) -> None:
        self._index = index
        self._attributes = attributes
        self._has = [~np.isnan(attribute.values[:, 0]) for attribute in attributes]
        self._spans = [
            np.quantile(attribute.values[has, 0], [0.05, 0.95]) if has.any() else [0, 0]
            for attribute, has in zip(attributes, self._has, strict=True)
        ]
        self.of = cache(self._fitted)

    def _fitted(self, directed_relation: int) -> list[Comparison]:
        index = self._index
        random = np.random.default_rng(directed_relation)
        given, answers = index.edges(directed_relation)
        sample = random.permutation(len(given))[:_MAX_FACTS]
        given, answers = given[sample], answers[sample]
        # Other answers of the same relation are the negatives, so that its range counts only once.
        others = random.permutation(len(given))
        anyone = random.choice(index.graph.targets, len(given))
        found = []
        for comparison in self._possible(given, answers):
            negatives = anyone if comparison.role == OWN else answers[others]
            # A true fact is measured without itself, so its negative must lack one fact too.
            hidden = given[others] if comparison.role == ASKERS else answers
            measures = [
                comparison.measure(index.graph, directed_relation, given, answers),
                comparison.measure(index.graph, directed_relation, given, negatives, hidden=hidden),
            ]
            if np.isfinite(measures[0]).sum() >= _MIN_FACTS:
                comparison = comparison._replace(
                    borders=_borders(comparison, np.concatenate(measures))
                )
                counts = [
                    np.bincount(comparison.bins(x), minlength=len(comparison.borders) + 2)
                    for x in measures
                ]
                usual = tuple(np.nanquantile(measures[0], [0.1, 0.9]))
                found.append(
                    comparison._replace(true_counts=counts[0], random_counts=counts[1], usual=usual)
                )
        found = sorted(
            (comparison for comparison in found if comparison.gain > _MIN_GAIN),
            key=lambda comparison: -comparison.gain,
        )
        return [
            comparison
            for n, comparison in enumerate(found)
            if _count(found[:n], comparison.role) < _KEPT
        ]

    def _possible(self, given: np.ndarray, answers: np.ndarray) -> Iterator[Comparison]:
        """Yield the comparisons for which enough of these facts have values."""
        attributes = self._attributes
        of_given, of_answers = (
            [index for index, has in enumerate(self._has) if has[entities].sum() >= _MIN_FACTS]
            for entities in (given, answers)
        )
        for index in of_given:
            yield Comparison(ASKERS, attributes[index], attributes[index])
        for index in of_answers:
            yield Comparison(ANSWERS, attributes[index], attributes[index])
            if attributes[index].use != PLACE:
                yield Comparison(OWN, attributes[index], attributes[index])
        for first, second in product(of_given, of_answers):
            if first == second or self._are_comparable(first, second):
                yield Comparison(ENDS, attributes[first], attributes[second])

    def _are_comparable(self, first: int, second: int) -> bool:
        """Whether two attributes seem to be on one scale, as a birth and a release date are."""
        uses = {self._attributes[first].use, self._attributes[second].use}
        (low, high), (other_low, other_high) = self._spans[first], self._spans[second]
        shared = min(high, other_high) - max(low, other_low)
        is_near = shared > 0.1 * (max(high, other_high) - min(low, other_low))
        return len(uses) == 1 and LEVEL not in uses and (PLACE in uses or bool(is_near))


def _count(comparisons: list[Comparison], role: int) -> int:
    return sum(comparison.role == role for comparison in comparisons)


def _borders(comparison: Comparison, measures: np.ndarray) -> np.ndarray:
    """Return the upper end of each bin but the last."""
    seen = measures[~np.isnan(measures)]
    if comparison.asked.use == LEVEL and comparison.role == OWN:
        return np.arange(_MAX_LEVELS, dtype=np.float32)
    count = int(np.clip(len(seen) // 20, 2, _BINS))
    return np.union1d(np.quantile(seen, np.arange(1, count) / count, method="lower"), [0])


@compiled
def _measure(
    graph: Graph,
    directed_relation: int,
    given: np.ndarray,
    candidates: np.ndarray,
    hidden: np.ndarray,
    role: int,
    is_level: bool,
    of_given: np.ndarray,
    of_asked: np.ndarray,
    most: int,
) -> np.ndarray:
    """Return each pair's measure. For a level, that is the share of the others that differ."""
    out = np.full(len(given), np.nan, np.float32)
    for pair in range(len(given)):
        entity, owner, relation = candidates[pair], given[pair], directed_relation
        if role == ASKERS:
            entity, owner, relation = given[pair], candidates[pair], directed_relation ^ 1
        if np.isnan(of_asked[entity, 0]):
            continue
        if role == ENDS:
            gap = of_asked[entity, 0] - of_given[owner, 0]
            if is_level or of_asked.shape[1] > 1:
                gap = _distance(of_asked, entity, of_given, owner)
            out[pair] = min(gap, 1) if is_level and not np.isnan(gap) else gap
            continue
        first, stop = answers_of(graph, owner, relation)
        nearest = np.inf
        differing = 0
        count = 0
        for edge in range(first, stop, stride(first, stop, most)):
            other = graph.targets[edge]
            if other != entity and other != hidden[pair] and not np.isnan(of_asked[other, 0]):
                gap = _distance(of_asked, entity, of_asked, other)
                nearest = min(nearest, gap)
                differing += gap > 0
                count += 1
        if count:
            out[pair] = differing / count if is_level else nearest
    return out


@compiled
def _distance(first: np.ndarray, row: int, second: np.ndarray, other_row: int) -> float:
    total = 0.0
    for axis in range(first.shape[1]):
        total += (first[row, axis] - second[other_row, axis]) ** 2
    return np.sqrt(total)
