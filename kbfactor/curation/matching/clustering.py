"""Duplicates within one source. Pairs form clusters, and the clusters teach the weights."""

from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.special import expit, logit

from kbfactor.curation.matching.comparisons import Comparer
from kbfactor.curation.matching.model import (
    CONSTANT,
    Candidates,
    Known,
    are_among,
    distinct_pairs,
    fit,
    pair_keys,
    unpacked,
    weigh,
)
from kbfactor.curation.matching.search import nearest

# Where learning starts, in log-odds. These were set on the design sets of `make matching`, and
# every other comparison starts at 0.
START = {
    CONSTANT: -4.7,
    # Names
    "named": -2.7,
    "name": 4.0,
    "name alone": 2.5,
    "same name": 1.0,
    "namesakes": -0.7,
    "slip": 3.0,
    "odd slip": 4.0,
    "initial": 4.5,
    "acronym": 6.0,
    "rare words": 1.0,
    "same code": 7.0,
    "other codes": -2.0,
    "other marks": -0.5,
    "opposed names": -3.0,
    "other languages": -4.0,
    # Values
    "described": -2.2,
    "letters": 4.5,
    "codes": 2.0,
    "rare fields": 3.8,
    "copies": 3.0,
    "unlike fields": -0.7,
    # Facts
    "has facts": -0.5,
    "facts": 0.5,
    "rare facts": 2.3,
    "same facts": 2.0,
    "many facts": 1.3,
    "other directions": -1.0,
    "other kinds": -3.0,
    "linked": -8.0,
    "conflicts": -3.0,
    # Names in a graph
    "slip with facts": 4.0,
    "same name here": 1.5,
    "mere namesakes": -14.0,
    "other values here": -20.0,
    "rare words here": 2.0,
    "swapped word here": -2.0,
    "swapped in a series": -6.0,
    "reworded": -10.0,
    "loose name": 2.5,
    "loose short form": 3.0,
    "loose rare words": 1.0,
}
_NEAREST = 8
_ROUNDS = 4
_STIFFNESS = 3.0
_WEAK_LABEL = 0.3  # what a pair's own chance is worth as a label, where a verdict is worth 1
_RAISE = 0.5  # the share of its doubt that a pair loses by a yes between its two clusters
_SIZE_DISCOUNT = 0.3
_USUAL_RATE = 0.1  # duplicates for each entity, in a source for which `START` holds as it is
_MAX_PARTNERS = 3  # that count toward the rate
_RATE_WEIGHT = 0.7  # under 1, since the rate is itself an estimate


class Duplicates:
    """The weights that one source teaches, and the pairs that are worth comparing in it.

    The starting weights find the clear duplicates. How many they find sets the prior. Pairs that
    a cluster holds together, or keeps apart, then serve as labels for all the weights.
    """

    def __init__(self, compare: Comparer) -> None:
        entities = compare.entities
        self._compare = compare
        self._count = entities.count
        everyone = np.arange(entities.count)
        groups = np.where(entities.is_listed, everyone, -1)
        searches = [(entities.spellings.runs, _NEAREST), (entities.words, _NEAREST)]
        searches += [(entities.spellings.acronyms, _NEAREST // 2)]
        if compare.facts:
            searches += [(compare.facts.facts, _NEAREST // 2)]
        found = [nearest(rows, everyone, groups, count) for rows, count in searches]
        self.candidates = candidates = Candidates(compare, np.vstack(found))

        chances = expit(weigh(candidates.comparisons, START))
        partners = np.bincount(candidates.pairs.ravel(), np.repeat(chances * (chances > 0.5), 2))
        rate = (np.minimum(partners, _MAX_PARTNERS).sum() + 1) / (entities.count + 10)
        self.weights = start = with_rate(rate)
        for _ in range(_ROUNDS):
            clusters = self.clusters(Known(), Known()).of
            # The nearest others of a large cluster's members are all inside it, so look further.
            asked = np.flatnonzero(np.bincount(clusters)[clusters] > _NEAREST // 2)
            groups = np.where(entities.is_listed, clusters, -1)
            candidates.add(nearest(entities.words, asked, groups, _NEAREST // 2))
            chances = expit(weigh(candidates.comparisons, self.weights))
            means, counts = _between(clusters, candidates.pairs, chances)
            # One pair alone teaches nothing. Many between two clusters settle each other.
            targets = means / counts + (means > 0.5) * (1 - 1 / counts)
            self.weights = fit(candidates.comparisons, targets, start, _STIFFNESS)

    def clusters(self, verdicts: Known, stated: Known) -> "Clusters":
        """Return the clusters, which follow the verdicts and the pairs that the source states."""
        weights = self._corrected(verdicts) if len(np.vstack(verdicts)) else self.weights
        chances = expit(weigh(self.candidates.comparisons, weights)).astype(float)
        pairs = self.candidates.pairs
        if len(verdicts.accepted):
            # A yes also speaks for the other pairs between the two entities' clusters.
            before = self.clusters(Known(), stated).of
            joined = before[verdicts.accepted]
            is_raised = are_among(before[pairs], joined[joined[:, 0] != joined[:, 1]])
            chances[is_raised] += _RAISE * (1 - chances[is_raised])
        known = Known(*map(np.vstack, zip(verdicts, stated, strict=True)))
        return Clusters(pairs, chances, known, self._count, weights)

    def _corrected(self, verdicts: Known) -> dict[str, float]:
        """Return the weights after they have also been fitted to a person's verdicts.

        Today's chances count as weak labels, so that a few odd pairs cannot overturn many others.
        """
        learned = self.candidates.comparisons
        judged = self._compare(np.vstack(verdicts))
        lengths = [len(verdicts.accepted), len(verdicts.rejected), len(self.candidates.pairs)]
        targets = np.append(np.repeat([1, 0], lengths[:2]), expit(weigh(learned, self.weights)))
        comparisons = {name: np.append(judged[name], learned[name]) for name in learned}
        counts = np.repeat([1, 1, _WEAK_LABEL], lengths)
        return fit(comparisons, targets, self.weights, _STIFFNESS, counts)


class Clusters:
    """Entities in clusters, with probabilities that agree with each other and with what is known.

    Attributes:
        of: Each entity's cluster.
        settled: The same, by the accepted pairs alone.
    """

    def __init__(
        self,
        pairs: np.ndarray,
        chances: np.ndarray,
        known: Known,
        count: int,
        weights: dict[str, float],
    ) -> None:
        self.weights = weights
        self.settled = components(known.accepted, count)
        self._apart = pair_keys(self.settled[known.rejected])
        chances = np.where(self.are_settled(pairs), self._are_inside(self.settled, pairs), chances)
        # A rejected pair outweighs any number of likely ones.
        barred = np.full(len(known.rejected), -np.inf)
        all_pairs = np.vstack([pairs, known.rejected])
        self.of = average_linkage(all_pairs, np.append(chances, barred), self.settled)
        self._pairs = pairs
        self._chances = chances

    def are_settled(self, pairs: np.ndarray) -> np.ndarray:
        """Return whether what is known decides each of (n, 2) pairs: A = B and A = C give B = C."""
        is_apart = pd.Index(pair_keys(self.settled[pairs])).isin(self._apart)
        return is_apart | self._are_inside(self.settled, pairs)

    def inside(self) -> np.ndarray:
        """Return all (n, 2) pairs that are within a cluster."""
        entries = np.ones(len(self.of), bool), (np.arange(len(self.of)), self.of)
        members = sparse.csr_array(entries)
        return distinct_pairs(np.column_stack(sparse.triu(members @ members.T, 1).nonzero()))

    def candidates(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the compared pairs that nothing has settled, (n, 2), and their probabilities.

        Of the pairs between two clusters, the most typical comes first.
        """
        means, _ = _between(self.of, self._pairs, self._chances)
        # Between large clusters only the likest pairs were compared, and their mean is too high.
        sizes = np.bincount(self.of)[self.of[self._pairs]]
        means = expit(
            logit(np.clip(means, 1e-6, 0.499)) - _SIZE_DISCOUNT * np.log(sizes.prod(axis=1))
        )
        is_inside = self._are_inside(self.of, self._pairs)
        found = np.where(is_inside, self.probabilities(self._pairs), means)
        rows = np.flatnonzero(~self.are_settled(self._pairs))
        rows = rows[np.argsort(np.abs(found - self._chances)[rows], kind="stable")]
        return self._pairs[rows], found[rows]

    def probabilities(self, pairs: np.ndarray) -> np.ndarray:
        """Return the probabilities of (n, 2) pairs within a cluster: that both belong in it."""
        weaker = np.minimum(self._membership[pairs[:, 0]], self._membership[pairs[:, 1]])
        return np.where(self._are_inside(self.settled, pairs), 1, np.maximum(weaker, 0.5))

    @cached_property
    def _membership(self) -> np.ndarray:
        """Each entity's mean chance with the others of its cluster, to which it is not yet tied."""
        is_used = self._are_inside(self.of, self._pairs) & ~self.are_settled(self._pairs)
        ends = self.settled[self._pairs[is_used]].ravel()
        sums = np.bincount(ends, np.repeat(self._chances[is_used], 2), len(self.of))
        return (sums / np.maximum(np.bincount(ends, minlength=len(self.of)), 1))[self.settled]

    @staticmethod
    def _are_inside(clusters: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        return clusters[pairs[:, 0]] == clusters[pairs[:, 1]]


def with_rate(rate: float) -> dict[str, float]:
    """Return the starting weights for a source with this many duplicates for each entity."""
    shift = _RATE_WEIGHT * float(np.log((rate + 0.01) / _USUAL_RATE))
    return START | {CONSTANT: START[CONSTANT] + shift}


def components(pairs: np.ndarray, count: int) -> np.ndarray:
    """Return a number for each of `count` entities, which is the same where pairs join them."""
    graph = sparse.csr_array((np.ones(len(pairs)), tuple(pairs.T)), (count, count))
    return connected_components(graph, directed=False)[1].astype(np.int64)


def average_linkage(pairs: np.ndarray, chances: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    """Merge clusters while the (n, 2) pairs between two have a mean chance of .5 or more.

    Pairs that were not compared are left out of the mean, but each member of the smaller cluster
    needs one. Each pass merges all the clusters that are each other's best.
    """
    count = len(clusters)
    pairs = clusters[pairs]
    sums = chances
    seen: np.ndarray = np.ones(len(pairs))
    is_live = pairs[:, 0] != pairs[:, 1]
    random = np.random.default_rng(0)
    while True:
        groups, keys = pd.factorize(pair_keys(pairs[is_live]))
        pairs = unpacked(keys)
        sums = np.bincount(groups, sums[is_live])
        seen = np.bincount(groups, seen[is_live])
        members = np.bincount(clusters, minlength=count)
        means = sums / np.maximum(seen, np.minimum(members[pairs[:, 0]], members[pairs[:, 1]]))
        if not len(likely := np.flatnonzero(means >= 0.5)):
            return clusters
        # Ties are broken at random, or else a cluster would gain only one member in each pass.
        likely = likely[np.argsort(means[likely] + 0.01 * random.random(len(likely)))]
        best = np.full(count, -1)
        np.maximum.at(best, pairs[likely].ravel(), np.repeat(np.arange(len(likely)), 2))
        merged = pairs[likely[(np.arange(len(likely)) == best[pairs[likely]].T).all(axis=0)]]
        targets = np.arange(count)
        targets[merged[:, 1]] = merged[:, 0]
        clusters = targets[clusters]
        is_live = (best[pairs[:, 0]] >= 0) & (best[pairs[:, 1]] >= 0)
        pairs = targets[pairs]
        is_live &= pairs[:, 0] != pairs[:, 1]


def _between(
    clusters: np.ndarray, pairs: np.ndarray, chances: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return for each pair the mean chance and the number of the pairs between its clusters."""
    groups = pd.factorize(pair_keys(clusters[pairs]))[0]
    counts = np.bincount(groups)
    return (np.bincount(groups, chances) / counts)[groups], counts[groups]
