"""Evidence from plain counts: how common an answer is, and how connected both ends are."""

import numpy as np

from kbfactor.core.compiled import compiled
from kbfactor.reranker.graph.adjacency import Graph, answers_of, edges_of
from kbfactor.reranker.graph.index import PathIndex
from kbfactor.reranker.interfaces import CandidateSource, FeatureGroup, Query, Votes, by_relation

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


@by_relation
def _frequencies(index: PathIndex, directed_relation: int) -> np.ndarray | Votes:
    """Return the number of facts in which each entity answers the relation."""
    counts = index.frequencies(directed_relation)
    answers = index.sources(directed_relation ^ 1).astype(np.int32)
    return counts if 4 * len(answers) > len(counts) else Votes(counts[answers], answers)


def _describe(query: Query, candidates: np.ndarray, out: np.ndarray) -> None:
    index = query.index
    relation = query.directed_relation
    _count(index.graph, query.entity, relation, candidates, query.scratch.marks, out)
    out[:, 0] = query.priors
    out[:, 8] = index.mean_answers[relation]
    out[:, 9] = index.mean_answers[relation ^ 1]


SOURCE = CandidateSource(
    "frequency", 0.02, lambda query: _frequencies(query.index, query.directed_relation)
)
FEATURES = FeatureGroup(_NAMES, _describe)


@compiled
def _count(
    graph: Graph,
    entity: int,
    directed_relation: int,
    candidates: np.ndarray,
    is_linked: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write the second to the eighth feature. `is_linked` is scratch space."""
    first, stop = edges_of(graph, entity)
    begin, end = answers_of(graph, entity, directed_relation)
    for edge in range(first, stop):
        is_linked[graph.targets[edge]] = 1
    for row in range(len(candidates)):
        candidate = candidates[row]
        low, high = edges_of(graph, candidate)
        first_asker, last_asker = answers_of(graph, candidate, directed_relation ^ 1)
        out[row, 1] = row + 1
        out[row, 2] = last_asker - first_asker + 0.1
        out[row, 3] = high - low
        out[row, 4] = stop - first + 0.1
        out[row, 5] = end - begin + 0.1
        out[row, 6] = candidate == entity
        out[row, 7] = is_linked[candidate]
    for edge in range(first, stop):
        is_linked[graph.targets[edge]] = 0
