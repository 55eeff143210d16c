"""Evidence from the rest of the shortlist: is a candidate linked to the likely ones, or like them?

This is a second pass over the list. Each other candidate counts as much as its prior.
"""

import numpy as np

from kbfactor.core.compiled import compiled, unsigned
from kbfactor.reranker.graph.adjacency import Graph, sampled_edges, span
from kbfactor.reranker.interfaces import FeatureGroup, Query, Scratch

_NAMES = (
    "prior of the linked rivals",
    "prior of the rivals that are its answers",
    "prior of the rivals that it answers",
    "mean prior of the rivals that share a fact",
    "highest prior of the rivals that share a fact, for each holder",
)
_MAX_EDGES = 128


def _describe(query: Query, candidates: np.ndarray, out: np.ndarray) -> None:
    _compare(
        query.index.graph, query.directed_relation, candidates, query.priors, query.scratch, out
    )


FEATURES = FeatureGroup(_NAMES, _describe)


@compiled
def _compare(
    graph: Graph,
    directed_relation: int,
    candidates: np.ndarray,
    priors: np.ndarray,
    scratch: Scratch,
    out: np.ndarray,
) -> None:
    """Write the features, given the candidates' priors."""
    listed = scratch.sums
    holding = scratch.group_sums  # the prior of each fact's holders
    for row in range(len(candidates)):
        listed[candidates[row]] = priors[row]
        for edge in sampled_edges(graph, candidates[row], _MAX_EDGES):
            holding[unsigned(graph.peers[edge])] += priors[row]
    for row in range(len(candidates)):
        edges = sampled_edges(graph, candidates[row], _MAX_EDGES)
        total = highest = np.float32(0)
        for edge in edges:
            group = unsigned(graph.peers[edge])
            target = graph.targets[edge]
            linked = listed[unsigned(target)]
            if linked and target != candidates[row]:
                out[row, 0] += linked
                out[row, 1] += linked * (graph.group_relations[group] == directed_relation ^ 1)
                out[row, 2] += linked * (graph.group_relations[group] == directed_relation)
            others = max(np.float32(0), holding[group] - priors[row])
            total += others
            highest = max(highest, others / np.float32(len(span(graph.group_edges, group))))
        out[row, 3] = total / max(1, len(edges))
        out[row, 4] = highest
    for candidate in candidates:
        listed[candidate] = 0
        for edge in sampled_edges(graph, candidate, _MAX_EDGES):
            holding[unsigned(graph.peers[edge])] = 0
