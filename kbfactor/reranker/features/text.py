"""Evidence from names and descriptions: mentions, shared terms, and text vectors.

Each measure compares the given entity with the candidate, with those that the candidate answers,
and with its neighbours. A definition often names a relative of the answer, and not the answer.
Only training makes text vectors. Without them, their features stay at 0.
"""

import numpy as np

from kbfactor.core.compiled import compiled
from kbfactor.reranker.graph.adjacency import (
    Graph,
    answers_of,
    edges_of,
    evenly,
    sampled_answers,
    sampled_edges,
)
from kbfactor.reranker.interfaces import (
    TEXT,
    TEXT_VECTORS,
    CandidateSource,
    FeatureGroup,
    Query,
    cached,
)

_OVERLAPS = (  # in the order of `nodes/overlap.py`
    "mention in the given text",
    "mention of the given name in the text",
    "mention in the given name",
    "mention of the given name in the name",
    "share of the name in the given text",
    "share of the given name in the text",
    "overlap of the names",
    "overlap of the texts",
)
_MEASURES = (*_OVERLAPS, "cosine of the texts", "tower's score less its best")
_OF_WHOM = ("of the candidate", "of one that it answers", "of one of its neighbours")
_NAMES = (
    *(f"{measure}, {whom}" for whom in _OF_WHOM for measure in _MEASURES),
    *(
        f"{measure} with the {whom}"
        for whom in ("known answers", "given entity's neighbours")
        for measure in ("overlap of the names", "overlap of the texts", "top cosine", "mean cosine")
    ),
    "tower's score",
    "tower's converse score",
    "log of the mentions of the candidate",
    "log of the candidate's namesakes",
    "log of the mentions of the given entity",
    "log of the given entity's namesakes",
)
_NAMES_OVERLAP, _TEXTS_OVERLAP, _COSINE, _TOWER = range(6, 10)  # among the `_MEASURES`
_MAX_EDGES = 48
_MAX_KNOWN = 12


@cached
def _measures(query: Query) -> np.ndarray:
    """Return a table (measures, entities) of values from 0 to about 1."""
    table = query.nodes.overlap.of(query.entity, len(_MEASURES) - len(_OVERLAPS))
    if query.nodes.tower:
        scores = query.text.scores
        table[_COSINE] = query.text.cosines
        table[_TOWER] = 1 + (scores - scores.max()) / 10
        table[:, query.entity] = 0
    return table


def _mention_votes(query: Query) -> np.ndarray:
    table = _measures(query)
    mentioned = query.nodes.overlap.mentioned
    votes = np.zeros(query.index.entity_count, np.float32)
    _vote_by_words(
        query.index.graph, query.directed_relation, table, mentioned, query.entity, votes
    )
    return votes


def _tower_votes(query: Query) -> np.ndarray:
    logits = 10 * _measures(query)[_TOWER]
    return np.exp(np.maximum(logits, -30, out=logits), out=logits)


def _describe(query: Query, candidates: np.ndarray, out: np.ndarray) -> None:
    index = query.index
    nodes = query.nodes
    column = len(_OF_WHOM) * len(_MEASURES)
    _gather(index.graph, query.directed_relation, candidates, _measures(query), out)
    for known in (query.answers, index.graph.targets[slice(*edges_of(index.graph, query.entity))]):
        if len(known := evenly(known, _MAX_KNOWN)):
            sums = nodes.overlap.sums(known, _NAMES_OVERLAP, 2)
            out[:, column : column + 2] = sums.T[candidates] / len(known) ** 0.5
            if nodes.tower:
                cosines = nodes.vectors[candidates] @ nodes.vectors[known].T
                out[:, column + 2] = cosines.max(axis=1)
                out[:, column + 3] = cosines.mean(axis=1)
        column += 4
    if nodes.tower:
        out[:, column] = query.text.scores[candidates]
        out[:, column + 1] = nodes.tower.converse(query.entity, query.directed_relation, candidates)
    for offset, counts in enumerate((nodes.overlap.mentioned, nodes.overlap.namesakes)):
        out[:, column + 2 + offset] = np.log1p(counts[candidates])
        out[:, column + 4 + offset] = np.log1p(counts[query.entity])


SOURCES = [
    CandidateSource("mentions and shared words", 0.2, _mention_votes, needs=TEXT),
    CandidateSource("text tower", 0.2, _tower_votes, needs=TEXT_VECTORS),
]
FEATURES = FeatureGroup(_NAMES, _describe, as_logs=False, needs=TEXT)


@compiled
def _vote_by_words(
    graph: Graph,
    directed_relation: int,
    table: np.ndarray,
    mentioned: np.ndarray,
    entity: int,
    votes: np.ndarray,
) -> None:
    """Add votes for the entities that are mentioned or alike, and for their answers."""
    of_given = 1 / np.sqrt(1 + mentioned[entity])
    for other in range(len(votes)):
        vote = table[_NAMES_OVERLAP, other] ** 3 / 4 + 2 * table[_TEXTS_OVERLAP, other] ** 3
        vote += max(0, table[_COSINE, other]) ** 8
        vote += (table[1, other] + table[3, other]) * of_given  # it mentions the given entity
        named = table[0, other] + table[2, other]  # the given entity mentions it
        if named:
            vote += 2 * named / (1 + mentioned[other]) ** 0.25
        votes[other] += vote
        if vote > 0.01:
            first, stop = answers_of(graph, other, directed_relation)
            for edge in range(first, stop):
                votes[graph.targets[edge]] += vote / (2 * (stop - first))


@compiled
def _gather(
    graph: Graph, directed_relation: int, candidates: np.ndarray, table: np.ndarray, out: np.ndarray
) -> None:
    """Write each measure of the candidate, and its highest value in the two other groups."""
    count = len(table)
    for row in range(len(candidates)):
        candidate = candidates[row]
        for measure in range(count):
            out[row, measure] = table[measure, candidate]
        answered = sampled_answers(graph, candidate, directed_relation ^ 1, _MAX_EDGES)
        for whom, edges in enumerate((answered, sampled_edges(graph, candidate, _MAX_EDGES)), 1):
            highest = out[row, whom * count :]
            for edge in edges:
                for measure in range(count):
                    highest[measure] = max(highest[measure], table[measure, graph.targets[edge]])
