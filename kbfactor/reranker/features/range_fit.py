"""How well a candidate suits the relation that is asked for, judged by its other relations.

An entity's *fit* under one of its relations is the share of the entities with that relation that
are also answers to the one that is asked for. It stands in for the entity's type.
"""

from functools import lru_cache

import numpy as np

from kbfactor.reranker.graph.index import PathIndex
from kbfactor.reranker.interfaces import CandidateSource, FeatureGroup, Query, cached

_NAMES = ("mean fit to the range", "lowest fit to the range", "highest fit to the range")
_CACHED_FLOATS = 20_000_000


class _Fits:
    """`of(relation)` gives each of the features for every entity."""

    def __init__(self, index: PathIndex) -> None:
        self._index = index
        self._holders = np.bincount(index.graph.group_relations, minlength=index.directed_count)
        self._counts = np.diff(index.graph.entity_groups)
        self.of = lru_cache(max(1, _CACHED_FLOATS // (3 * index.entity_count)))(self._compute)

    def _compute(self, directed_relation: int) -> np.ndarray:
        index = self._index
        relations = self._index.graph.group_relations
        linked = self._counts > 0
        is_answer = index.frequencies(directed_relation)[index.owners] > 0
        both = np.bincount(relations, is_answer, index.directed_count)
        logs = np.log((both + 0.1) / (self._holders + 1))[relations]
        starts = index.graph.entity_groups[:-1][linked]
        # Being an answer already is another feature, so it does not count as the highest fit.
        others = np.where(relations == directed_relation ^ 1, -np.inf, logs)
        fits = np.zeros((len(_NAMES), index.entity_count), np.float32)
        fits[0, linked] = np.exp(np.add.reduceat(logs, starts) / self._counts[linked])
        fits[1, linked] = np.exp(np.minimum.reduceat(logs, starts))
        fits[2, linked] = np.exp(np.maximum.reduceat(others, starts))
        return fits


@cached
def _fits(index: PathIndex) -> _Fits:
    return _Fits(index)


def _votes(query: Query) -> np.ndarray:
    return _fits(query.index).of(query.directed_relation)[0].copy()


def _describe(query: Query, candidates: np.ndarray, out: np.ndarray) -> None:
    out[:] = _fits(query.index).of(query.directed_relation)[:, candidates].T


SOURCE = CandidateSource("fit to the range", 0.03, _votes)
FEATURES = FeatureGroup(_NAMES, _describe)
