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
_MAX_ANSWERS, _MAX_ASKERS = 24, 256


def _votes(query: Query) -> np.ndarray:
    logits = query.signals.scores.copy()
    logits[query.answers] = -np.inf
    logits -= logits.max()
    # Clipped, since denormal numbers are slow.
    return np.exp(np.maximum(logits, -40, out=logits), out=logits)


def _describe(query: Query, candidates: np.ndarray, out: np.ndarray) -> None:
    asked = query.entity, query.directed_relation
    _describe_vectors(query.index.graph, *asked, candidates, *query.signals[:4], out)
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
    """`scores`, `converse` and `cosines` cover all entities; `directions` are unit vectors."""
    begin, end = answers_of(graph, entity, directed_relation)
    known_score = known_converse = 0.0
    for answer in range(begin, end):
        known_score += scores[graph.targets[answer]] / (end - begin)
        known_converse += converse[graph.targets[answer]] / (end - begin)
    own = np.zeros(len(candidates), np.float32)
    best = best_converse = -np.inf
    for place in range(len(candidates)):
        own[place] = scores[candidates[place]]
        best, best_converse = max(best, own[place]), max(best_converse, converse[candidates[place]])

    answers = range(begin, end, stride(begin, end, _MAX_ANSWERS))
    for place in range(len(candidates)):
        candidate, above = candidates[place], 0
        for other in range(len(own)):
            above += own[other] > own[place]
        out[place, 0], out[place, 1], out[place, 2] = own[place], own[place] - best, np.log1p(above)
        out[place, 4], out[place, 5] = converse[candidate], converse[candidate] - best_converse
        out[place, 7] = cosines[candidate]
        if end > begin:
            out[place, 3] = own[place] - known_score
            out[place, 6] = converse[candidate] - known_converse
        for answer in answers:
            cosine = _dot(directions, candidate, graph.targets[answer])
            out[place, 8] = max(out[place, 8], cosine)
            out[place, 9] += cosine / len(answers)

        first, stop = answers_of(graph, candidate, directed_relation ^ 1)
        gap, near = stride(first, stop, _MAX_ASKERS), 1e-4
        askers = range(first, stop, gap)
        for asker in askers:
            cosine = cosines[graph.targets[asker]]
            out[place, 10] = max(out[place, 10], cosine)
            out[place, 11] += cosine / len(askers)
            near += gap * max(cosine, 0) ** 8
        out[place, 12] = np.log(near)


@compiled_sum
def _dot(rows: np.ndarray, first: int, second: int) -> np.float32:
    total = np.float32(0)
    for column in range(rows.shape[1]):
        total += rows[first, column] * rows[second, column]
    return total
