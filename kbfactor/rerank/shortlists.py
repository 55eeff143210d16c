"""A query's shortlist of candidates, with the features by which they are ranked."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from kbfactor.compiled import THREADS, compiled, in_parallel, shares
from kbfactor.graph.adjacency import Graph, answers_of, edges_of
from kbfactor.graph.rules import Rules
from kbfactor.graph.walk import Walk, walk_from
from kbfactor.ranking.top import take_best
from kbfactor.rerank.candidates import blend
from kbfactor.rerank.features import constants, paths, vectors
from kbfactor.rerank.features.constants import rules_from_candidates, rules_from_given
from kbfactor.rerank.features.paths import describe_paths, weigh_metapaths
from kbfactor.rerank.features.vectors import describe_vectors

_COUNT_FEATURES = (
    "prior",
    "place by prior",
    "facts with this answer",
    "degree of the candidate",
    "degree of the given entity",
    "known answers",
    "is the given entity",
    "linked directly",
    "mean answers of this step",
    "mean answers of its inverse",
    "in a rehearsal",
)
# Saved rankers depend on these and their order. All but the vectors' are given as logs.
FEATURES = (
    *_COUNT_FEATURES,
    *paths.PATH_FEATURES,
    *constants.GIVEN_FEATURES,
    *constants.CANDIDATE_FEATURES,
    *vectors.VECTOR_FEATURES,
)
_PATHS = len(_COUNT_FEATURES)
_GIVEN = _PATHS + len(paths.PATH_FEATURES)
_CANDIDATE = _GIVEN + len(constants.GIVEN_FEATURES)
GRAPH_FEATURE_COUNT = _CANDIDATE + len(constants.CANDIDATE_FEATURES)
_FLOOR = 1e-5  # added before a log
_OPEN_PART = 4
_MAX_GROWTH = 3  # a shortlist gains a place for each known answer, up to this many times its size


class EmbeddingSignals(NamedTuple):
    """The embeddings' word on a block of queries: a row for each, and a column for each entity."""

    scores: np.ndarray
    converse: np.ndarray
    cosines: np.ndarray
    directions: np.ndarray  # each entity's unit vector


class Shortlists(NamedTuple):
    """The lists of a block of queries, end to end, each in order of its prior."""

    starts: np.ndarray
    candidates: np.ndarray
    features: np.ndarray
    directed_relations: np.ndarray  # of each list

    @property
    def rows(self) -> np.ndarray:
        """Each candidate's list."""
        return np.repeat(np.arange(len(self.directed_relations)), np.diff(self.starts))


class Shortlister:
    def __init__(self, graph: Graph, rules: Rules, new_walk: Callable[[], Walk], size: int) -> None:
        self._graph, self._rules, self._new_walk, self._size = graph, rules, new_walk, size
        directed_count = len(new_walk().relation_sizes)
        groups = np.bincount(graph.group_relations, minlength=directed_count)
        edges = np.bincount(graph.group_relations, np.diff(graph.group_edges), directed_count)
        self._mean_answers = edges / np.maximum(groups, 1)
        self._isolated = np.flatnonzero(np.diff(graph.entity_groups) == 0)
        self._groups_by_relation = np.argsort(graph.group_relations, kind="stable")
        self._relation_starts = np.append(0, np.cumsum(groups))
        self._owners = np.repeat(np.arange(self.entity_count), np.diff(graph.entity_groups))

    @property
    def entity_count(self) -> int:
        return len(self._graph.entity_groups) - 1

    def answers(self, entity: int, directed_relation: int) -> np.ndarray:
        return self._graph.targets[
            slice(*answers_of(self._graph, int(entity), int(directed_relation)))
        ]

    def askers(self, directed_relation: int) -> int:
        """How many entities take this step."""
        return len(self._groups_of(directed_relation))

    def frequencies(self, directed_relation: int) -> np.ndarray:
        """How many facts have each entity as the answer of this step."""
        groups = self._groups_of(directed_relation ^ 1)
        edges, counts = self._graph.group_edges, np.zeros(self.entity_count, np.float32)
        counts[self._owners[groups]] = edges[groups + 1] - edges[groups]
        return counts

    def __call__(
        self,
        entities: np.ndarray,
        directed_relations: np.ndarray,
        signals: EmbeddingSignals | None,
        allowed: np.ndarray | None = None,
    ) -> Shortlists:
        """Without `signals`, rules alone pick the lists, and the vectors' features are left out.

        The `allowed` entities have the first claim on a list.
        """
        known = np.array(
            [len(self.answers(*query)) for query in zip(entities, directed_relations, strict=True)]
        )
        sizes = self._size + np.minimum(known, _MAX_GROWTH * self._size)
        sizes = np.minimum(sizes, self.entity_count - len(self._isolated) - known)
        # A relation that training lacks has no rule, and no list.
        starts = np.append(
            0, np.cumsum(np.where(directed_relations < len(self._mean_answers), sizes, 0))
        )
        width = len(FEATURES) if signals else GRAPH_FEATURE_COUNT
        features = np.zeros((starts[-1], width), np.float32)
        lists = Shortlists(starts, np.zeros(starts[-1], np.int32), features, directed_relations)

        def fill(share: slice) -> None:
            walk = self._new_walk()
            for query in range(share.start, share.stop):
                rows = slice(*starts[query : query + 2])
                if rows.start == rows.stop:
                    continue
                own = [view[query] for view in signals[:3]] if signals else []
                asked = int(entities[query]), int(directed_relations[query])
                candidates, out = lists.candidates[rows], features[rows]
                self._fill(walk, *asked, own[0] if own else None, allowed, candidates, out)
                if signals:
                    rest = out[:, GRAPH_FEATURE_COUNT:]
                    describe_vectors(
                        self._graph, *asked, candidates, *own, signals.directions, rest
                    )

        in_parallel(fill, shares(len(entities), min(len(entities), 8 * THREADS)))
        return lists

    def _groups_of(self, directed_relation: int) -> np.ndarray:
        return self._groups_by_relation[
            slice(
                *self._relation_starts.take([directed_relation, directed_relation + 1], mode="clip")
            )
        ]

    def _fill(
        self,
        walk: Walk,
        entity: int,
        directed_relation: int,
        scores: np.ndarray | None,
        allowed: np.ndarray | None,
        candidates: np.ndarray,
        out: np.ndarray,
    ) -> None:
        graph, rules, count = self._graph, self._rules, self.entity_count
        answers = self.answers(entity, directed_relation)
        known = np.zeros(count, bool)
        known[answers] = True

        metapath_count = walk_from(graph, entity, walk)
        metapaths = (
            metapath_count,
            np.empty(metapath_count, np.int32),
            np.empty((metapath_count, 2)),
        )
        votes, frequencies = np.zeros(count, np.float32), self.frequencies(directed_relation)
        weigh_metapaths(
            rules, walk, metapath_count, directed_relation, known, *metapaths[1:], votes
        )
        given = np.zeros((count, _CANDIDATE - _GIVEN), np.float32)
        rules_from_given(graph, entity, directed_relation, given)

        prior = blend(answers, entity, scores, votes, given[:, 4].copy(), frequencies)
        prior[self._isolated] = -1
        take_best(prior if allowed is None else _favouring(prior, allowed, candidates), candidates)
        if allowed is not None:
            candidates[:] = candidates[np.argsort(-prior[candidates], kind="stable")]

        places = np.full(count, -1, np.int32)
        _describe_counts(
            graph, entity, directed_relation, candidates, prior, frequencies, places, out
        )
        out[:, 8:10] = self._mean_answers[[directed_relation, directed_relation ^ 1]]
        describe_paths(graph, rules, walk, *metapaths, places, out[:, _PATHS:_GIVEN])
        out[:, _GIVEN:_CANDIDATE] = given[candidates]
        rest = out[:, _CANDIDATE:GRAPH_FEATURE_COUNT]
        rules_from_candidates(graph, entity, directed_relation, candidates, rest)
        out[:, :GRAPH_FEATURE_COUNT] = np.log(out[:, :GRAPH_FEATURE_COUNT] + np.float32(_FLOOR))


def _favouring(prior: np.ndarray, allowed: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """Some places stay open to all, or a poor answer would get the share of the good ones."""
    favoured, order = candidates[len(candidates) // _OPEN_PART :], prior.astype(np.float64)
    take_best(np.where(allowed, prior, np.float32(-1)), favoured)
    order[favoured[allowed[favoured] & (prior[favoured] >= 0)]] += 2  # no prior is over 1
    return order


@compiled
def _describe_counts(
    graph: Graph,
    entity: int,
    directed_relation: int,
    candidates: np.ndarray,
    prior: np.ndarray,
    frequencies: np.ndarray,
    places: np.ndarray,
    out: np.ndarray,
) -> None:
    """The first eight `_COUNT_FEATURES`; and in `places`, each candidate's row of `out`."""
    first, stop = edges_of(graph, entity)
    begin, end = answers_of(graph, entity, directed_relation)
    for place in range(len(candidates)):
        candidate = candidates[place]
        places[candidate] = place
        low, high = edges_of(graph, candidate)
        out[place, 0], out[place, 1] = prior[candidate], place + 1
        out[place, 2], out[place, 3] = frequencies[candidate] + 0.1, high - low
        out[place, 4], out[place, 5] = stop - first + 0.1, end - begin + 0.1
        out[place, 6] = candidate == entity
    for edge in range(first, stop):
        if places[graph.targets[edge]] >= 0:
            out[places[graph.targets[edge]], 7] = 1
