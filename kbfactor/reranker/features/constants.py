"""Evidence from rules with a constant, such as "whoever uses the euro is in Europe".

There are too many such rules to keep, so each query counts its own. A long list of facts is sampled
at even gaps, which bounds the cost of a hub.
"""

import numpy as np

from kbfactor.core.compiled import compiled
from kbfactor.reranker.features.paths import keep_best_three
from kbfactor.reranker.graph.adjacency import Graph, answers_of, edges_of, stride
from kbfactor.reranker.graph.rules import SMOOTHING
from kbfactor.reranker.interfaces import CandidateSource, FeatureGroup, Query, cached

_FROM_GIVEN = (
    "first confidence from the given entity's facts",
    "second confidence from the given entity's facts",
    "third confidence from the given entity's facts",
    "sum of confidences from the given entity's facts",
    "sum of squared confidences from the given entity's facts",
    "sum of confidences from the known answers",
)
_FROM_CANDIDATE = (
    "first confidence from the candidate's facts",
    "second confidence from the candidate's facts",
    "third confidence from the candidate's facts",
    "sum of confidences from the candidate's facts",
    "mean confidence from the candidate's facts",
    "likeness to the known answers",
)
_MAX_FACTS = 128
_MAX_PEERS = 256
_MAX_ANSWERS = 128
_MAX_WORK = 2_000  # answers counted for one fact
_SUM_OF_SQUARES = _FROM_GIVEN.index("sum of squared confidences from the given entity's facts")


@cached
def _from_given(query: Query) -> np.ndarray:
    table = np.zeros((query.index.entity_count, len(_FROM_GIVEN)), np.float32)
    rules_from_given(query.index.graph, query.entity, query.directed_relation, table)
    return table


def _votes(query: Query) -> np.ndarray:
    return _from_given(query)[:, _SUM_OF_SQUARES].copy()


def _describe(query: Query, candidates: np.ndarray, out: np.ndarray) -> None:
    out[:, : len(_FROM_GIVEN)] = _from_given(query)[candidates]
    rules_from_candidates(
        query.index.graph,
        query.entity,
        query.directed_relation,
        candidates,
        out[:, len(_FROM_GIVEN) :],
    )


SOURCE = CandidateSource("rules with a constant", 0.15, _votes)
FEATURES = FeatureGroup((*_FROM_GIVEN, *_FROM_CANDIDATE), _describe)


@compiled
def rules_from_given(graph: Graph, entity: int, directed_relation: int, out: np.ndarray) -> None:
    """Write `_FROM_GIVEN` for all entities, from the answers of those who share a fact."""
    counts = np.zeros(len(out), np.float32)
    reached = np.zeros(len(out), np.int32)
    first, stop = edges_of(graph, entity)
    for edge in range(first, stop, stride(first, stop, _MAX_FACTS)):
        group = graph.peers[edge]
        low = graph.group_edges[group]
        high = graph.group_edges[group + 1]
        asking = count = work = 0
        for member in range(low, high, stride(low, high, _MAX_PEERS)):
            if graph.targets[member] == entity:
                continue
            begin, end = answers_of(graph, graph.targets[member], directed_relation)
            asking += end > begin
            for answer in range(begin, end, stride(begin, end, _MAX_WORK)):
                target = graph.targets[answer]
                if counts[target] == 0:
                    reached[count] = target
                    count += 1
                counts[target] += 1
                work += 1
            if work > _MAX_WORK:
                break
        for index in range(count):
            target = reached[index]
            confidence = counts[target] / (asking + SMOOTHING)
            counts[target] = 0
            keep_best_three(out, target, 0, confidence)
            out[target, 3] += confidence
            out[target, 4] += confidence * confidence
            if graph.group_relations[group] == directed_relation ^ 1:
                out[target, 5] += confidence


@compiled
def rules_from_candidates(
    graph: Graph, entity: int, directed_relation: int, candidates: np.ndarray, out: np.ndarray
) -> None:
    """Write `_FROM_CANDIDATE`: how many who share a candidate's facts are known answers."""
    begin, end = answers_of(graph, entity, directed_relation)
    if begin == end:
        return
    answers_with = np.zeros(len(graph.group_relations), np.float32)
    gap = stride(begin, end, _MAX_ANSWERS)
    for answer in range(begin, end, gap):
        first, stop = edges_of(graph, graph.targets[answer])
        for edge in range(first, stop, stride(first, stop, 8 * _MAX_FACTS)):
            answers_with[graph.peers[edge]] += gap
    for row in range(len(candidates)):
        first, stop = edges_of(graph, candidates[row])
        edges = range(first, stop, stride(first, stop, 2 * _MAX_FACTS))
        for edge in edges:
            group = graph.peers[edge]
            if answers_with[group]:
                size = graph.group_edges[group + 1] - graph.group_edges[group]
                confidence = answers_with[group] / (size + gap + SMOOTHING)
                keep_best_three(out, row, 0, confidence)
                out[row, 3] += confidence
                out[row, 4] += confidence / len(edges)
                out[row, 5] += answers_with[group] / ((end - begin) * len(edges))
