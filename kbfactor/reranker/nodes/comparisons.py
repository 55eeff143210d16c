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
_MAX_FACTS, _MIN_FACTS = 1000, 10
_MAX_MEMBERS = 32
_BINS, _MAX_LEVELS = 8, 24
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
        """For each pair of a given entity and a candidate. It is NaN for a gap.

        Up to `most` known answers, or entities answered, are looked at, but not the `hidden` one.
        """
        if self.role == OWN:
            return self.asked.values[candidates, 0]
        how = self.role, self.asked.use == LEVEL, self.given.values, self.asked.values, most
        pairs = (np.array(own, np.int32) for own in np.broadcast_arrays(given, candidates, hidden))
        return _measure(graph, directed_relation, *pairs, *how)

    def bins(self, measures: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.borders, measures) + np.isnan(measures)


class Comparisons:
    """`of(directed_relation)` gives its useful comparisons, the most telling first."""

    def __init__(self, index: PathIndex, attributes: list[Attribute]) -> None:
        self._index, self._attributes = index, attributes
        self._has = [~np.isnan(own.values[:, 0]) for own in attributes]
        self._spans = [
            np.quantile(own.values[has, 0], [0.05, 0.95]) if has.any() else [0, 0]
            for own, has in zip(attributes, self._has, strict=True)
        ]
        self.of = cache(self._fitted)

    def _fitted(self, directed_relation: int) -> list[Comparison]:
        index, random = self._index, np.random.default_rng(directed_relation)
        given, answers = index.edges(directed_relation)
        sample = random.permutation(len(given))[:_MAX_FACTS]
        given, answers = given[sample], answers[sample]
        # Other answers of the same relation are the rivals, so that its range counts only once.
        others, anyone = (
            random.permutation(len(given)),
            random.choice(index.graph.targets, len(given)),
        )
        found = []
        for own in self._possible(given, answers):
            rivals = anyone if own.role == OWN else answers[others]
            # A true fact is measured without itself, so its rival must do without one fact too.
            hidden = given[others] if own.role == ASKERS else answers
            measures = [
                own.measure(index.graph, directed_relation, given, answers),
                own.measure(index.graph, directed_relation, given, rivals, hidden=hidden),
            ]
            if np.isfinite(measures[0]).sum() >= _MIN_FACTS:
                own = own._replace(borders=_borders(own, np.concatenate(measures)))
                counts = [
                    np.bincount(own.bins(x), minlength=len(own.borders) + 2) for x in measures
                ]
                usual = tuple(np.nanquantile(measures[0], [0.1, 0.9]))
                found.append(
                    own._replace(true_counts=counts[0], random_counts=counts[1], usual=usual)
                )
        found = sorted((own for own in found if own.gain > _MIN_GAIN), key=lambda own: -own.gain)
        return [own for n, own in enumerate(found) if _count(found[:n], own.role) < _KEPT]

    def _possible(self, given: np.ndarray, answers: np.ndarray) -> Iterator[Comparison]:
        attributes = self._attributes
        of_given, of_answers = (
            [place for place, has in enumerate(self._has) if has[own].sum() >= _MIN_FACTS]
            for own in (given, answers)
        )
        for place in of_given:
            yield Comparison(ASKERS, attributes[place], attributes[place])
        for place in of_answers:
            yield Comparison(ANSWERS, attributes[place], attributes[place])
            if attributes[place].use != PLACE:
                yield Comparison(OWN, attributes[place], attributes[place])
        for first, second in product(of_given, of_answers):
            if first == second or self._are_comparable(first, second):
                yield Comparison(ENDS, attributes[first], attributes[second])

    def _are_comparable(self, first: int, second: int) -> bool:
        """Two numbers are, if they seem to be on one scale, as a birth and a release date are."""
        uses = {self._attributes[first].use, self._attributes[second].use}
        (low, high), (other_low, other_high) = self._spans[first], self._spans[second]
        shared = min(high, other_high) - max(low, other_low)
        is_near = shared > 0.1 * (max(high, other_high) - min(low, other_low))
        return len(uses) == 1 and LEVEL not in uses and (PLACE in uses or bool(is_near))


def _count(comparisons: list[Comparison], role: int) -> int:
    return sum(own.role == role for own in comparisons)


def _borders(comparison: Comparison, measures: np.ndarray) -> np.ndarray:
    """The upper end of each bin but the last."""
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
    """For a level, the measure is the share of the others that differ."""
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
        nearest, differing, count = np.inf, 0, 0
        for edge in range(first, stop, stride(first, stop, most)):
            other = graph.targets[edge]
            if other != entity and other != hidden[pair] and not np.isnan(of_asked[other, 0]):
                gap = _distance(of_asked, entity, of_asked, other)
                nearest, differing, count = min(nearest, gap), differing + (gap > 0), count + 1
        if count:
            out[pair] = differing / count if is_level else nearest
    return out


@compiled
def _distance(first: np.ndarray, row: int, second: np.ndarray, other_row: int) -> float:
    total = 0.0
    for axis in range(first.shape[1]):
        total += (first[row, axis] - second[other_row, axis]) ** 2
    return np.sqrt(total)
