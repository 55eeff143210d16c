"""Evidence from rules with a constant, such as "whoever uses the euro is in Europe".

There are too many such rules to keep, so each query counts its own. A long list of facts is sampled
at even gaps, which bounds the cost of a hub.
"""

import numpy as np

from kbfactor.core.compiled import compiled, unsigned
from kbfactor.reranker.features.paths import keep_best_three
from kbfactor.reranker.graph.adjacency import Graph, edges_of, sampled_edges, span, stride
from kbfactor.reranker.graph.index import PathIndex
from kbfactor.reranker.graph.rules import SMOOTHING
from kbfactor.reranker.interfaces import (
    CandidateSource,
    FeatureGroup,
    Query,
    Scratch,
    Votes,
    by_relation,
    cached,
)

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


@by_relation
def _asking_groups(index: PathIndex, directed_relation: int) -> np.ndarray:
    """Return each entity's group of edges with this directed relation, or -1."""
    groups = np.flatnonzero(index.graph.group_relations == directed_relation)
    by_entity = np.full(index.entity_count, -1, np.int32)
    by_entity[index.owners[groups]] = groups
    return by_entity


@cached
def _from_given(query: Query) -> tuple[np.ndarray, np.ndarray]:
    relation = query.directed_relation
    asking_groups = _asking_groups(query.index, relation)
    return _rules_from_given(
        query.index.graph, query.entity, relation, asking_groups, query.scratch
    )


def _votes(query: Query) -> Votes:
    entities, table = _from_given(query)
    return Votes(table[:, _SUM_OF_SQUARES].copy(), entities)


def _describe(query: Query, candidates: np.ndarray, out: np.ndarray) -> None:
    _copy_rows(*_from_given(query), candidates, query.scratch.marks, out)
    _rules_from_candidates(
        query.index.graph, query.answers, candidates, query.scratch.group_sums, out
    )


SOURCE = CandidateSource("rules with a constant", 0.15, _votes)
FEATURES = FeatureGroup((*_FROM_GIVEN, *_FROM_CANDIDATE), _describe)


@compiled
def _rules_from_given(
    graph: Graph, entity: int, directed_relation: int, asking_groups: np.ndarray, scratch: Scratch
) -> tuple[np.ndarray, np.ndarray]:
    """Return the answers (n,) of those who share one of its facts, and their `_FROM_GIVEN`."""
    rows, counts, _, _, reached = scratch  # `rows` are counted from 1
    first, stop = edges_of(graph, entity)
    room = min(len(counts), 2 * _MAX_WORK * min(stop - first, _MAX_FACTS))
    entities = np.empty(room, np.int32)
    table = np.empty((room, len(_FROM_GIVEN)), np.float32)
    size = 0
    for edge in range(first, stop, stride(first, stop, _MAX_FACTS)):
        group = graph.peers[edge]
        low = graph.group_edges[group]
        high = graph.group_edges[group + 1]
        asking = count = work = 0
        for member in range(low, high, stride(low, high, _MAX_PEERS)):
            peer = unsigned(graph.targets[unsigned(member)])
            if asking_groups[peer] < 0 or peer == entity:
                continue
            asking += 1
            begin = graph.group_edges[unsigned(asking_groups[peer])]
            end = graph.group_edges[unsigned(asking_groups[peer] + 1)]
            gap = stride(begin, end, _MAX_WORK)
            while begin < end:
                target = unsigned(graph.targets[unsigned(begin)])
                reached[unsigned(count)] = target
                count += counts[target] == 0  # a branch would be mispredicted
                counts[target] += 1
                work += 1
                begin += gap
            if work > _MAX_WORK:
                break
        is_by_answer = graph.group_relations[group] == directed_relation ^ 1
        for index in range(count):
            target = unsigned(reached[index])
            if rows[target] == 0:
                entities[size] = target
                for column in range(len(_FROM_GIVEN)):
                    table[size, column] = 0
                size += 1
                rows[target] = size
            row = unsigned(rows[target] - 1)
            confidence = counts[target] / np.float32(asking + SMOOTHING)
            counts[target] = 0
            keep_best_three(table, row, 0, confidence)
            table[row, 3] += confidence
            table[row, 4] += confidence * confidence
            if is_by_answer:
                table[row, 5] += confidence
    for index in range(size):
        rows[unsigned(entities[index])] = 0
    return entities[:size], table[:size]


@compiled
def _copy_rows(
    entities: np.ndarray,
    table: np.ndarray,
    candidates: np.ndarray,
    marks: np.ndarray,
    out: np.ndarray,
) -> None:
    """Copy the table's rows for those entities that are candidates. `marks` is scratch space."""
    for row in range(len(candidates)):
        marks[candidates[row]] = row + 1
    for index in range(len(entities)):
        mark = marks[unsigned(entities[index])]
        if mark > 0:
            for column in range(table.shape[1]):
                out[mark - 1, column] = table[index, column]
    for candidate in candidates:
        marks[candidate] = 0


@compiled
def _rules_from_candidates(
    graph: Graph,
    answers: np.ndarray,
    candidates: np.ndarray,
    answers_with: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write `_FROM_CANDIDATE`: how many who share a candidate's facts are known answers.

    `answers_with` is scratch space, by group.
    """
    if len(answers) == 0:
        return
    first = len(_FROM_GIVEN)
    gap = stride(0, len(answers), _MAX_ANSWERS)
    for answer in answers[::gap]:
        for edge in sampled_edges(graph, answer, 8 * _MAX_FACTS):
            answers_with[unsigned(graph.peers[edge])] += gap
    for row in range(len(candidates)):
        edges = sampled_edges(graph, candidates[row], 2 * _MAX_FACTS)
        total = shared = 0.0
        for edge in edges:
            group = unsigned(graph.peers[edge])
            if answers_with[group]:
                size = len(span(graph.group_edges, group))
                confidence = answers_with[group] / (size + gap + SMOOTHING)
                keep_best_three(out, row, first, confidence)
                total += confidence
                shared += answers_with[group]
        out[row, first + 3] = total
        out[row, first + 4] = total / max(1, len(edges))
        out[row, first + 5] = shared / (len(answers) * max(1, len(edges)))
    for answer in answers[::gap]:
        for edge in sampled_edges(graph, answer, 8 * _MAX_FACTS):
            answers_with[unsigned(graph.peers[edge])] = 0
