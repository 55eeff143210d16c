"""How well a candidate suits the relation that is asked for, judged by its other relations.

An entity's *fit* under one of its relations is the share of the entities with that relation that
are also answers to the one that is asked for. It stands in for the entity's type.

A relation's *range* is its answers, and the other entities that fit it best. In a graph of genes,
diseases and articles, that of "causes" would be the diseases.
"""

from typing import NamedTuple

import numpy as np

from kbfactor.core.compiled import compiled, unsigned
from kbfactor.reranker.graph.adjacency import Graph, span
from kbfactor.reranker.graph.index import PathIndex
from kbfactor.reranker.interfaces import CandidateSource, FeatureGroup, Query, Votes, by_relation

_NAMES = ("mean fit to the range", "lowest fit to the range", "highest fit to the range")
_OUTSIDE = 0.0005  # the share of all entities' fits that a range may leave out
_SPARE = 4000  # entities past those, so that a range goes on well below a shortlist
# Scoring only a range saves no time unless it leaves out this many entities, and this share.
MIN_LEFT_OUT = 50_000
_MIN_SHARE_LEFT_OUT = 2 / 3


class _Fits(NamedTuple):
    """How well entities suit one directed relation."""

    by_relation: np.ndarray  # the fit under each directed relation
    means: np.ndarray  # each entity's geometric mean of its fits


@by_relation
def _fits(index: PathIndex, directed_relation: int) -> _Fits:
    both = np.zeros(index.directed_count)  # the answers that have each directed relation
    _count_relations(index.graph, index.sources(directed_relation ^ 1), both)
    logs = np.log((both + 0.1) / (index.source_counts + 1))
    means = np.zeros(index.entity_count, np.float32)
    _fill_means(index.graph, logs, means)
    return _Fits(np.exp(logs), means)


@by_relation
def range_of(index: PathIndex, directed_relation: int) -> np.ndarray | None:
    """Return the entities of the relation's range in order, or None if it is most of them."""
    answers = index.sources(directed_relation ^ 1)
    most = min(index.entity_count - MIN_LEFT_OUT, index.entity_count * (1 - _MIN_SHARE_LEFT_OUT))
    if not 0 < len(answers) < most:
        return None
    means = _fits(index, directed_relation).means
    order = np.argsort(means, kind="stable")
    totals = np.cumsum(means[order], dtype=np.float64)
    left_out = max(0, int(np.searchsorted(totals, _OUTSIDE * totals[-1])) - _SPARE)
    is_inside = np.ones(index.entity_count, bool)
    is_inside[order[:left_out]] = False
    is_inside[answers] = True
    return np.flatnonzero(is_inside).astype(np.int32) if is_inside.sum() < most else None


def _votes(query: Query) -> np.ndarray | Votes:
    means = _fits(query.index, query.directed_relation).means
    return means if query.range is None else Votes(means.take(query.range), query.range)


def _describe(query: Query, candidates: np.ndarray, out: np.ndarray) -> None:
    fits = _fits(query.index, query.directed_relation)
    _describe_fits(query.index.graph, fits, query.directed_relation, candidates, out)


SOURCE = CandidateSource("fit to the range", 0.03, _votes)
FEATURES = FeatureGroup(_NAMES, _describe)


@compiled
def _count_relations(graph: Graph, entities: np.ndarray, counts: np.ndarray) -> None:
    """Count, for each directed relation, those of the entities that have it."""
    for entity in entities:
        for group in span(graph.entity_groups, entity):
            counts[graph.group_relations[group]] += 1


@compiled
def _fill_means(graph: Graph, logs: np.ndarray, means: np.ndarray) -> None:
    """Write each entity's geometric mean fit, from the log of the fit under each relation."""
    for entity in range(len(means)):
        groups = span(graph.entity_groups, entity)
        total = 0.0
        for group in groups:
            total += logs[unsigned(graph.group_relations[group])]
        if len(groups):
            means[entity] = np.exp(total / len(groups))


@compiled
def _describe_fits(
    graph: Graph, fits: _Fits, directed_relation: int, candidates: np.ndarray, out: np.ndarray
) -> None:
    """Write the features, which stay 0 for a candidate that has no fact."""
    for row, candidate in enumerate(candidates):
        groups = span(graph.entity_groups, candidate)
        lowest = np.inf if len(groups) else 0.0
        highest = 0.0
        for group in groups:
            relation = graph.group_relations[group]
            lowest = min(lowest, fits.by_relation[relation])
            # Being an answer already is another feature, so it does not count as the highest fit.
            if relation != directed_relation ^ 1:
                highest = max(highest, fits.by_relation[relation])
        out[row, 0] = fits.means[candidate]
        out[row, 1] = lowest
        out[row, 2] = highest
