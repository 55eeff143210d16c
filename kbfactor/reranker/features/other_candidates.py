"""Evidence from the rest of the shortlist: is a candidate linked to the likely ones, or like them?

This is a second pass over the list. Each other candidate counts as much as its prior.
"""

import numpy as np

from kbfactor.core.compiled import compiled
from kbfactor.reranker.graph.adjacency import Graph, edges_of, stride
from kbfactor.reranker.interfaces import FeatureGroup, Query

_NAMES = (
    "prior of the linked rivals",
    "prior of the rivals that are its answers",
    "prior of the rivals that it answers",
    "mean prior of the rivals that share a fact",
    "highest prior of the rivals that share a fact, for each holder",
)
_MAX_EDGES = 128


def _describe(query: Query, candidates: np.ndarray, out: np.ndarray) -> None:
    _compare(query.index.graph, query.directed_relation, candidates, query.prior, out)


FEATURES = FeatureGroup(_NAMES, _describe)


@compiled
def _compare(
    graph: Graph, directed_relation: int, candidates: np.ndarray, prior: np.ndarray, out: np.ndarray
) -> None:
    """Write the features. `prior` is (entities,)."""
    listed = np.zeros(len(prior), np.float32)
    holding = np.zeros(len(graph.group_relations), np.float32)  # the prior of each fact's holders
    for candidate in candidates:
        listed[candidate] = prior[candidate]
        first, stop = edges_of(graph, candidate)
        for edge in range(first, stop, stride(first, stop, _MAX_EDGES)):
            holding[graph.peers[edge]] += prior[candidate]
    for row in range(len(candidates)):
        candidate = candidates[row]
        first, stop = edges_of(graph, candidate)
        edges = range(first, stop, stride(first, stop, _MAX_EDGES))
        for edge in edges:
            group = graph.peers[edge]
            target = graph.targets[edge]
            linked = listed[target] * (target != candidate)
            out[row, 0] += linked
            out[row, 1] += linked * (graph.group_relations[group] == directed_relation ^ 1)
            out[row, 2] += linked * (graph.group_relations[group] == directed_relation)
            others = max(0, holding[group] - prior[candidate])
            holders = graph.group_edges[group + 1] - graph.group_edges[group]
            out[row, 3] += others / len(edges)
            out[row, 4] = max(out[row, 4], others / holders)
