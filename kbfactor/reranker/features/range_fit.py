"""How well a candidate suits the relation that is asked for, judged by its other relations.

An entity's *fit* under one of its relations is the share of the entities with that relation that
are also answers to the one that is asked for. It stands in for the entity's type.
"""

from functools import lru_cache

import numpy as np

from kbfactor.core.compiled import compiled, unsigned
from kbfactor.reranker.graph.adjacency import Graph
from kbfactor.reranker.graph.index import PathIndex
from kbfactor.reranker.interfaces import CandidateSource, FeatureGroup, Query, cached

_NAMES = ("mean fit to the range", "lowest fit to the range", "highest fit to the range")
_CACHED_FLOATS = 20_000_000


class _Fits:
    """`of(relation)` gives each of the features for every entity."""

    def __init__(self, index: PathIndex) -> None:
        self._index = index
        self._holders = np.bincount(index.graph.group_relations, minlength=index.directed_count)
        self.of = lru_cache(max(1, _CACHED_FLOATS // (3 * index.entity_count)))(self._compute)

    def _compute(self, directed_relation: int) -> np.ndarray:
        index = self._index
        both = np.zeros(index.directed_count)
        _count_relations(index.graph, index.sources(directed_relation ^ 1), both)
        logs = np.log((both + 0.1) / (self._holders + 1))
        fits = np.zeros((len(_NAMES), index.entity_count), np.float32)
        _fill_fits(index.graph, logs, np.exp(logs), directed_relation ^ 1, fits)
        return fits


@compiled
def _count_relations(graph: Graph, entities: np.ndarray, counts: np.ndarray) -> None:
    """Count, for each directed relation, those of the entities that have it."""
    for entity in entities:
        for group in range(graph.entity_groups[entity], graph.entity_groups[entity + 1]):
            counts[graph.group_relations[group]] += 1


@compiled
def _fill_fits(
    graph: Graph, logs: np.ndarray, shares: np.ndarray, inverse: int, fits: np.ndarray
) -> None:
    """Write the features (3, entities), from the fit under each directed relation and its log."""
    for entity in range(fits.shape[1]):
        groups = range(graph.entity_groups[entity], graph.entity_groups[entity + 1])
        if not len(groups):
            continue
        total = highest = 0.0
        lowest = np.inf
        for group in groups:
            relation = unsigned(graph.group_relations[unsigned(group)])
            total += logs[relation]
            lowest = min(lowest, shares[relation])
            # Being an answer already is another feature, so it does not count as the highest fit.
            highest = max(highest, shares[relation] * (relation != inverse))
        fits[0, entity] = np.exp(total / len(groups))
        fits[1, entity] = lowest
        fits[2, entity] = highest


@cached
def _fits(index: PathIndex) -> _Fits:
    return _Fits(index)


def _votes(query: Query) -> np.ndarray:
    return _fits(query.index).of(query.directed_relation)[0].copy()


def _describe(query: Query, candidates: np.ndarray, out: np.ndarray) -> None:
    out[:] = _fits(query.index).of(query.directed_relation)[:, candidates].T


SOURCE = CandidateSource("fit to the range", 0.03, _votes)
FEATURES = FeatureGroup(_NAMES, _describe)
