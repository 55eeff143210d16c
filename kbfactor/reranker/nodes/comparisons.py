"""What numbers, dates, places and levels say about a relation, as its training facts show.

A *comparison* measures one thing about a candidate fact, such as the distance between its ends. It
knows how much likelier each range of that measure is for a true fact than for a random one.
"""

from collections.abc import Iterator
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from kbfactor.core.compiled import compiled
from kbfactor.reranker.graph.adjacency import Graph, sampled_answers
from kbfactor.reranker.graph.index import PathIndex
from kbfactor.reranker.nodes.values import LEVEL, PLACE, Attribute

# What is measured: the candidate's own value; how it differs from the given entity's; how far it is
# from the nearest known answer; how far the given entity is from the nearest that it answers.
VALUE, ENDS, ANSWERS, ASKERS = range(4)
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
    borders: np.ndarray = np.empty(0)  # the upper end of each bin but the last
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
        if self.role == VALUE:
            return self.asked.values[candidates, 0]
        is_level = self.asked.use == LEVEL
        pairs = (np.array(ids, np.int32) for ids in np.broadcast_arrays(given, candidates, hidden))
        return _measure(
            graph,
            int(directed_relation),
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

    def counted(self, true: np.ndarray, false: np.ndarray) -> "Comparison":
        """Return the comparison with bins for the measures of some facts and some random pairs."""
        seen = np.concatenate([true, false])
        seen = seen[~np.isnan(seen)]
        if self.asked.use == LEVEL and self.role == VALUE:
            borders = np.arange(_MAX_LEVELS, dtype=np.float32)
        else:
            count = int(np.clip(len(seen) // 20, 2, _BINS))
            borders = np.union1d(
                np.quantile(seen, np.arange(1, count) / count, method="lower"), [0]
            )
        binned = self._replace(borders=borders, usual=tuple(np.nanquantile(true, [0.1, 0.9])))
        return binned._replace(
            true_counts=np.bincount(binned.bins(true), minlength=len(borders) + 2),
            random_counts=np.bincount(binned.bins(false), minlength=len(borders) + 2),
        )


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
        """Return the comparisons that tell a sample of the relation's facts from random pairs."""
        graph = self._index.graph
        random = np.random.default_rng(directed_relation)
        given, answers = self._index.edges(directed_relation)
        sample = random.permutation(len(given))[:_MAX_FACTS]
        given = given[sample]
        answers = answers[sample]
        # Other answers of the same relation are the negatives, so that its range counts only once.
        others = random.permutation(len(given))
        anyone = random.choice(graph.targets, len(given))
        found = []
        for comparison in self._possible(given, answers):
            negatives = anyone if comparison.role == VALUE else answers[others]
            # A true fact is measured without itself, so its negative must lack one fact too.
            hidden = given[others] if comparison.role == ASKERS else answers
            true = comparison.measure(graph, directed_relation, given, answers)
            if np.isfinite(true).sum() >= _MIN_FACTS:
                false = comparison.measure(
                    graph, directed_relation, given, negatives, hidden=hidden
                )
                found.append(comparison.counted(true, false))
        kept = list[Comparison]()
        for comparison in sorted(found, key=lambda each: -each.gain):
            in_role = sum(other.role == comparison.role for other in kept)
            if comparison.gain > _MIN_GAIN and in_role < _KEPT:
                kept.append(comparison)
        return kept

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
                yield Comparison(VALUE, attributes[index], attributes[index])
        for first, second in product(of_given, of_answers):
            if first == second or self._are_comparable(first, second):
                yield Comparison(ENDS, attributes[first], attributes[second])

    def _are_comparable(self, first: int, second: int) -> bool:
        """Return whether two attributes seem to share a scale, as a birth and a release date do."""
        uses = {self._attributes[first].use, self._attributes[second].use}
        (low, high), (other_low, other_high) = self._spans[first], self._spans[second]
        shared = min(high, other_high) - max(low, other_low)
        is_near = shared > 0.1 * (max(high, other_high) - min(low, other_low))
        return len(uses) == 1 and LEVEL not in uses and (PLACE in uses or bool(is_near))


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
    relation = directed_relation ^ 1 if role == ASKERS else directed_relation
    for pair in range(len(given)):
        # The `entity` is compared with the `owner`, or with the owner's other answers.
        entity = given[pair] if role == ASKERS else candidates[pair]
        owner = candidates[pair] if role == ASKERS else given[pair]
        if np.isnan(of_asked[entity, 0]):
            continue
        if role == ENDS:
            gap = of_asked[entity, 0] - of_given[owner, 0]
            if is_level or of_asked.shape[1] > 1:
                gap = _distance(of_asked, entity, of_given, owner)
            out[pair] = min(gap, 1) if is_level and not np.isnan(gap) else gap
            continue
        nearest = np.inf
        differing = 0
        count = 0
        for edge in sampled_answers(graph, owner, relation, most):
            other = graph.targets[edge]
            if other != entity and other != hidden[pair] and not np.isnan(of_asked[other, 0]):
                gap = _distance(of_asked, entity, of_asked, other)
                nearest = min(nearest, gap)
                differing += gap > 0
                count += 1
        if count:
            out[pair] = differing / count if is_level else nearest
    return out


@register_jitable
def _distance(first: np.ndarray, row: int, second: np.ndarray, other_row: int) -> float:
    """Return the Euclidean distance between a row of one matrix and a row of another."""
    total = 0.0
    for axis in range(first.shape[1]):
        total += (first[row, axis] - second[other_row, axis]) ** 2
    return np.sqrt(total)
