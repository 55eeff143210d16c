"""Evidence from the embeddings: their scores, and how alike the entities' vectors are.

The *converse score* of a candidate is the score of the same fact when it is asked from the
candidate's end.
"""

import numpy as np

from kbfactor.core.compiled import compiled, compiled_sum
from kbfactor.reranker.graph.adjacency import Graph, answers_of, stride
from kbfactor.reranker.interfaces import EMBEDDINGS, CandidateSource, FeatureGroup, Query

_NAMES = (
    "score",
    "score less the shortlist's best",
    "log of the rank by score",
    "score less the known answers' mean",
    "converse score",
    "converse score less the shortlist's best",
    "converse score less the known answers' mean",
    "cosine with the given entity",
    "highest cosine with a known answer",
    "mean cosine with the known answers",
    "highest cosine of the given entity with one that the candidate answers",
    "mean cosine of the given entity with those that the candidate answers",
    "log of a soft count of those that are near",
)
_MAX_ANSWERS = 24
_MAX_ASKERS = 256


def _votes(query: Query) -> np.ndarray:
    logits = query.signals.scores.copy()
    logits[query.answers] = -np.inf
    logits -= logits.max()
    # Clipped, since denormal numbers are slow.
    return np.exp(np.maximum(logits, -40, out=logits), out=logits)


def _describe(query: Query, candidates: np.ndarray, out: np.ndarray) -> None:
    signals = query.signals
    _describe_vectors(
        query.index.graph,
        query.entity,
        query.directed_relation,
        candidates,
        signals.scores,
        signals.converse,
        signals.cosines,
        signals.directions,
        out,
    )
    out[query.index.degrees[candidates] == 0] = 0  # an entity with no fact has no vector


SOURCE = CandidateSource("embeddings", 0.4, _votes, needs=EMBEDDINGS)
FEATURES = FeatureGroup(_NAMES, _describe, as_logs=False, needs=EMBEDDINGS)


@compiled
def _describe_vectors(
    graph: Graph,
    entity: int,
    directed_relation: int,
    candidates: np.ndarray,
    scores: np.ndarray,
    converse: np.ndarray,
    cosines: np.ndarray,
    directions: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write the features.

    `scores`, `converse` and `cosines` are (entities,), and `directions` is (entities, width).
    """
    begin, end = answers_of(graph, entity, directed_relation)
    known_score = known_converse = 0.0
    for answer in range(begin, end):
        known_score += scores[graph.targets[answer]] / (end - begin)
        known_converse += converse[graph.targets[answer]] / (end - begin)
    listed = np.zeros(len(candidates), np.float32)
    best = best_converse = -np.inf
    for row in range(len(candidates)):
        listed[row] = scores[candidates[row]]
        best = max(best, listed[row])
        best_converse = max(best_converse, converse[candidates[row]])

    answers = range(begin, end, stride(begin, end, _MAX_ANSWERS))
    for row in range(len(candidates)):
        candidate = candidates[row]
        above = 0
        for other in range(len(listed)):
            above += listed[other] > listed[row]
        out[row, 0] = listed[row]
        out[row, 1] = listed[row] - best
        out[row, 2] = np.log1p(above)
        out[row, 4] = converse[candidate]
        out[row, 5] = converse[candidate] - best_converse
        out[row, 7] = cosines[candidate]
        if end > begin:
            out[row, 3] = listed[row] - known_score
            out[row, 6] = converse[candidate] - known_converse
        for answer in answers:
            cosine = _dot(directions, candidate, graph.targets[answer])
            out[row, 8] = max(out[row, 8], cosine)
            out[row, 9] += cosine / len(answers)

        first, stop = answers_of(graph, candidate, directed_relation ^ 1)
        gap = stride(first, stop, _MAX_ASKERS)
        near = 1e-4
        askers = range(first, stop, gap)
        for asker in askers:
            cosine = cosines[graph.targets[asker]]
            out[row, 10] = max(out[row, 10], cosine)
            out[row, 11] += cosine / len(askers)
            near += gap * max(cosine, 0) ** 8
        out[row, 12] = np.log(near)


@compiled_sum
def _dot(rows: np.ndarray, first: int, second: int) -> np.float32:
    total = np.float32(0)
    for column in range(rows.shape[1]):
        total += rows[first, column] * rows[second, column]
    return total
