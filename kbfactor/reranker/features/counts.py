"""Evidence from plain counts: how common an answer is, and how connected both ends are."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from kbfactor.core.compiled import compiled
from kbfactor.reranker.graph.adjacency import Graph, answers_of, edges_of
from kbfactor.reranker.graph.index import PathIndex
from kbfactor.reranker.interfaces import CandidateSource, FeatureGroup, Query, cached

_CACHED_FLOATS = 8_000_000
PRIOR = "prior"
IN_REHEARSAL = "in a rehearsal"
_NAMES = (
    PRIOR,
    "place by prior",
    "facts with this answer",
    "degree of the candidate",
    "degree of the given entity",
    "known answers",
    "is the given entity",
    "linked directly",
    "mean answers of the relation",
    "mean answers of its inverse",
    IN_REHEARSAL,  # training sets this one, for the examples that come from a rehearsal
)


@cached
def _frequency_cache(index: PathIndex) -> Callable[[int], np.ndarray]:
    return lru_cache(max(1, _CACHED_FLOATS // index.entity_count))(index.frequencies)


@cached
def _frequencies(query: Query) -> np.ndarray:
    """Return (entities,) counts of the facts in which each answers the query's relation."""
    return _frequency_cache(query.index)(query.directed_relation).copy()


def _describe(query: Query, candidates: np.ndarray, out: np.ndarray) -> None:
    index = query.index
    relation = query.directed_relation
    frequencies = _frequencies(query)
    _count(index.graph, query.entity, relation, candidates, query.prior, frequencies, out)
    out[:, 8:10] = index.mean_answers[[relation, relation ^ 1]]


SOURCE = CandidateSource("frequency", 0.02, _frequencies)
FEATURES = FeatureGroup(_NAMES, _describe)


@compiled
def _count(
    graph: Graph,
    entity: int,
    directed_relation: int,
    candidates: np.ndarray,
    prior: np.ndarray,
    frequencies: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write the first eight features."""
    first, stop = edges_of(graph, entity)
    begin, end = answers_of(graph, entity, directed_relation)
    is_linked = np.zeros(len(prior), np.bool_)
    for edge in range(first, stop):
        is_linked[graph.targets[edge]] = True
    for row in range(len(candidates)):
        candidate = candidates[row]
        low, high = edges_of(graph, candidate)
        out[row, 0] = prior[candidate]
        out[row, 1] = row + 1
        out[row, 2] = frequencies[candidate] + 0.1
        out[row, 3] = high - low
        out[row, 4] = stop - first + 0.1
        out[row, 5] = end - begin + 0.1
        out[row, 6] = candidate == entity
        out[row, 7] = is_linked[candidate]
