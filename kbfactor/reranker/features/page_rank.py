"""Evidence from personalised PageRank: how near an entity is, by paths of any kind and length.

Rules need a metapath that has been seen often, so they say little about long paths. An entity's
*nearness* is the time that a random walk from the given entity spends there, for each of its facts.
"""

import numpy as np

from kbfactor.core.compiled import compiled
from kbfactor.reranker.graph.adjacency import Graph, answers_of, edges_of, stride
from kbfactor.reranker.interfaces import FeatureGroup, Query

_NAMES = (
    "nearness",
    "total nearness of those that the candidate answers",
    "highest nearness of one that the candidate answers",
    "mean nearness of the candidate's neighbours",
)
_STOP = 0.15  # the chance that the walk ends at each step
_MIN_MASS = 3e-5  # for each edge, or it is not passed on; this bounds the work
_SCALE = 100  # lifts the values clear of the floor that is added before a log
_MAX_EDGES = 128


def _describe(query: Query, candidates: np.ndarray, out: np.ndarray) -> None:
    graph = query.index.graph
    nearness = page_rank(graph, query.index.degrees, query.entity)
    _gather(graph, query.directed_relation, candidates, nearness, out)


FEATURES = FeatureGroup(_NAMES, _describe)


@compiled
def page_rank(graph: Graph, degrees: np.ndarray, start: int) -> np.ndarray:
    """Return the nearness (entities,), by the push method of Andersen, Chung and Lang (2006)."""
    # Both hold the mass at an entity divided by its number of edges.
    nearness = np.zeros(len(degrees), np.float32)
    waiting = np.zeros(len(degrees), np.float32)
    waiting[start] = nearness[start] = _SCALE / max(1, degrees[start])
    least = np.float32(_SCALE * _MIN_MASS)
    queue = np.empty(len(degrees) + 1, np.int32)
    queue[0] = start  # the queue is a ring, in which no entity waits twice
    taken = 0
    added = 1
    while taken != added:
        entity = queue[taken]
        taken = (taken + 1) * (taken < len(degrees))
        mass = np.float32(1 - _STOP) * waiting[entity]
        waiting[entity] = 0
        first, stop = edges_of(graph, entity)
        for edge in range(first, stop):
            target = graph.targets[edge]
            before = waiting[target]
            gained = mass / np.float32(degrees[target])
            waiting[target] += gained
            nearness[target] += gained
            queue[added] = target
            added += (before < least) & (waiting[target] >= least)  # a branch would be mispredicted
            added *= added <= len(degrees)
    return nearness


@compiled
def _gather(
    graph: Graph,
    directed_relation: int,
    candidates: np.ndarray,
    nearness: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write the features, from the nearness of every entity."""
    for row in range(len(candidates)):
        out[row, 0] = nearness[candidates[row]]
        first, stop = answers_of(graph, candidates[row], directed_relation ^ 1)
        gap = stride(first, stop, _MAX_EDGES)
        for edge in range(first, stop, gap):
            out[row, 1] += gap * nearness[graph.targets[edge]]
            out[row, 2] = max(out[row, 2], nearness[graph.targets[edge]])
        first, stop = edges_of(graph, candidates[row])
        edges = range(first, stop, stride(first, stop, _MAX_EDGES))
        for edge in edges:
            out[row, 3] += nearness[graph.targets[edge]] / len(edges)
