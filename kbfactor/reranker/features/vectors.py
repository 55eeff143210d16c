"""Evidence from the embeddings: their scores, and how alike the entities' vectors are.

The *converse score* of a candidate is the score of the same fact when it is asked from the
candidate's end. A candidate's *askers* are the entities that it already answers.
"""

import numpy as np

from kbfactor.core.compiled import compiled, unsigned
from kbfactor.reranker.embeddings.interface import VectorTable, products_with
from kbfactor.reranker.graph.adjacency import Graph, sampled_answers, stride
from kbfactor.reranker.interfaces import (
    EMBEDDINGS,
    CandidateSource,
    FeatureGroup,
    Query,
    Scratch,
    Votes,
)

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
_MAX_ASKERS_IN_RANGE = 32  # in so large a graph, the candidates share few, and none is in the cache
_TINY = np.float32(1e-12)  # added to a length before a division


def _votes(query: Query) -> np.ndarray | Votes:
    scores = query.signals.scores
    if query.range is None:
        return _softmax_terms(scores.copy(), query.answers)
    known = np.searchsorted(query.range, query.answers)
    return Votes(_softmax_terms(scores.take(query.range), known), query.range)


def _softmax_terms(logits: np.ndarray, left_out: np.ndarray) -> np.ndarray:
    """Return the exponentials (n,) of the logits less their highest, written over them."""
    logits[left_out] = -np.inf
    logits -= logits.max()
    # Clipped, since denormal numbers are slow.
    return np.exp(np.maximum(logits, -40, out=logits), out=logits)


def _describe(query: Query, candidates: np.ndarray, out: np.ndarray) -> None:
    signals = query.signals
    entities = np.concatenate([candidates, query.answers])
    scores = signals.some_scores(signals.rows, entities)[0]
    _compare_scores(scores, signals.some_converse(signals.rows, entities)[0], out)
    _compare_vectors(
        query.index.graph,
        query.entity,
        query.directed_relation,
        _MAX_ASKERS if query.range is None else _MAX_ASKERS_IN_RANGE,
        entities,
        signals.vectors,
        signals.lengths,
        query.scratch,
        out,
    )
    out[query.index.degrees[candidates] == 0] = 0  # an entity with no fact has no vector


SOURCE = CandidateSource("embeddings", 0.4, _votes, needs=EMBEDDINGS)
# A large graph has this one in its place, and then scores only each relation's range.
SOURCE_IN_RANGE = SOURCE._replace(name="embeddings within the range")
FEATURES = FeatureGroup(_NAMES, _describe, as_logs=False, needs=EMBEDDINGS)


@compiled
def _compare_scores(scores: np.ndarray, converse: np.ndarray, out: np.ndarray) -> None:
    """Write the first seven features, from the candidates' scores and then the known answers'."""
    count = len(out)
    best = best_converse = -np.inf
    for row in range(count):
        best = max(best, scores[row])
        best_converse = max(best_converse, converse[row])
    known_score = known_converse = 0.0
    for answer in range(count, len(scores)):
        known_score += scores[answer] / (len(scores) - count)
        known_converse += converse[answer] / (len(scores) - count)
    for row in range(count):
        above = np.int32(0)
        for other in range(count):
            above = np.int32(above + (scores[other] > scores[row]))
        out[row, 0] = scores[row]
        out[row, 1] = scores[row] - best
        out[row, 2] = np.log1p(above)
        out[row, 4] = converse[row]
        out[row, 5] = converse[row] - best_converse
        if len(scores) > count:
            out[row, 3] = scores[row] - known_score
            out[row, 6] = converse[row] - known_converse


@compiled
def _compare_vectors(
    graph: Graph,
    entity: int,
    directed_relation: int,
    most_askers: int,
    entities: np.ndarray,
    vectors: VectorTable,
    lengths: np.ndarray,
    scratch: Scratch,
    out: np.ndarray,
) -> None:
    """Write the other features. `entities` are the candidates, and then the known answers."""
    candidates = entities[: len(out)]
    answers = entities[len(out) :: stride(len(out), len(entities), _MAX_ANSWERS)]
    directions = np.empty((1 + len(answers), vectors.rows.shape[1]), np.float32)
    for row in range(len(directions)):
        known = answers[row - 1] if row else entity
        vector = vectors.rows[known] if known < len(vectors.rows) else vectors.oov[0]
        for column in range(len(vector)):
            directions[row, column] = vector[column] / (lengths[known] + _TINY)

    # Candidates share many askers, so each of those is compared with the given entity only once.
    is_reached, cosines, _, _, reached = scratch
    count = 0
    for candidate in candidates:
        for edge in sampled_answers(graph, candidate, directed_relation ^ 1, most_askers):
            asker = unsigned(graph.targets[edge])
            reached[unsigned(count)] = asker
            count += is_reached[asker] == 0
            is_reached[asker] = 1
    of_askers = products_with(directions[:1], vectors, reached[:count])
    for index in range(count):
        asker = unsigned(reached[index])
        cosines[asker] = of_askers[0, index] / (lengths[asker] + _TINY)

    of_candidates = products_with(directions, vectors, candidates)
    for row in range(len(candidates)):
        candidate = candidates[row]
        length = lengths[candidate] + _TINY
        out[row, 7] = of_candidates[0, row] / length
        for answer in range(1, len(directions)):
            cosine = of_candidates[answer, row] / length
            out[row, 8] = max(out[row, 8], cosine)
            out[row, 9] += cosine / len(answers)
        askers = sampled_answers(graph, candidate, directed_relation ^ 1, most_askers)
        highest = total = near = 0.0
        for edge in askers:
            cosine = cosines[unsigned(graph.targets[edge])]
            highest = max(highest, cosine)
            total += cosine
            near += max(cosine, 0.0) ** 8
        out[row, 10] = highest
        out[row, 11] = total / max(1, len(askers))
        out[row, 12] = np.log(1e-4 + askers.step * near)
    for index in range(count):
        cosines[unsigned(reached[index])] = is_reached[unsigned(reached[index])] = 0
