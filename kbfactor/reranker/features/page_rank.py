"""Evidence from personalised PageRank: how near an entity is, by paths of any kind and length.

Rules need a metapath that has been seen often, so they say little about long paths. An entity's
*nearness* is the time that a random walk from the given entity spends there, for each of its facts.
"""

import numpy as np

from kbfactor.core.compiled import compiled, unsigned
from kbfactor.reranker.graph.adjacency import Graph, edges_of, sampled_answers, sampled_edges
from kbfactor.reranker.interfaces import FeatureGroup, Query, Scratch

_NAMES = (
    "nearness",
    "total nearness of those that the candidate answers",
    "highest nearness of one that the candidate answers",
    "mean nearness of the candidate's neighbours",
)
_STOP = 0.15  # the chance that the walk ends at each step
_MIN_MASS = 3e-5  # for each edge, or it is not passed on; this bounds the work
# Each push loses `_STOP` of a mass of at least `_MIN_MASS`. Twice the bound allows for rounding.
_MAX_PUSHES = round(2 / (_STOP * _MIN_MASS))
_SCALE = 100  # lifts the values clear of the floor that is added before a log
_MAX_EDGES = 128


def _describe(query: Query, candidates: np.ndarray, out: np.ndarray) -> None:
    graph = query.index.graph
    scratch = query.scratch
    reached = _page_rank(graph, query.index.degrees, query.entity, scratch)
    _gather(graph, query.directed_relation, candidates, scratch.sums, out)
    scratch.sums[reached] = 0


FEATURES = FeatureGroup(_NAMES, _describe)


@compiled
def _page_rank(graph: Graph, degrees: np.ndarray, start: int, scratch: Scratch) -> np.ndarray:
    """Write the nearness in `scratch.sums`, and return the entities that have any.

    This is the push method of Andersen, Chung and Lang (2006).
    """
    # Both hold the mass at an entity divided by its number of edges.
    _, nearness, waiting, _, reached = scratch
    waiting[start] = nearness[start] = _SCALE / max(1, degrees[start])
    least = np.float32(_SCALE * _MIN_MASS)
    queue = np.empty(_MAX_PUSHES, np.uint32)
    queue[0] = reached[0] = start
    taken = 0
    added = count = 1
    while taken != added:
        entity = queue[taken]
        taken += 1
        mass = np.float32(1 - _STOP) * waiting[entity]
        waiting[entity] = 0
        first, stop = edges_of(graph, entity)
        for edge in range(unsigned(first), unsigned(stop)):
            target = unsigned(graph.targets[edge])
            before = waiting[target]
            gained = mass / np.float32(degrees[target])
            reached[unsigned(count)] = queue[unsigned(added)] = target
            count += nearness[target] == 0  # here and below, a branch would be mispredicted
            waiting[target] = before + gained
            nearness[target] += gained
            added += (before < least) & (before + gained >= least)
    for index in range(count):
        waiting[unsigned(reached[index])] = 0
    return reached[:count]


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
        askers = sampled_answers(graph, candidates[row], directed_relation ^ 1, _MAX_EDGES)
        total = highest = np.float32(0)
        for edge in askers:
            value = nearness[unsigned(graph.targets[edge])]
            total += value
            highest = max(highest, value)
        out[row, 1] = askers.step * total
        out[row, 2] = highest
        edges = sampled_edges(graph, candidates[row], _MAX_EDGES)
        total = np.float32(0)
        for edge in edges:
            total += nearness[unsigned(graph.targets[edge])]
        out[row, 3] = total / max(1, len(edges))
