"""Fitting the text tower: each fact's answer must outscore other entities, by their text alone."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from kbfactor.data.dataset import Facts
from kbfactor.data.index import HEAD, RELATION, TAIL
from kbfactor.reranker.fitting.adamw import Weights, minimise, softmax_gradients, sums_by_row
from kbfactor.reranker.nodes.index import SHARPNESS, NodeIndex, effects_of

_HIDDEN = 256
_BATCH = 512  # facts, whose answers are each other's negatives, beside as many random ones
_PASSES = 4
_MIN_STEPS = 30
_MAX_STEPS = 1500
_LEARNING_RATE = 0.01
_WEIGHT_DECAY = 0.1


def with_tower(
    nodes: NodeIndex, facts: Facts, seed: int, out_of_time: Callable[[], bool]
) -> NodeIndex:
    """Return the same nodes, with a tower that has learned from these facts and no others."""
    if not nodes.model.text:
        return nodes
    vectors = nodes.vectors
    random = np.random.default_rng(seed)
    width = vectors.shape[1]
    has_text = np.count_nonzero(vectors, axis=1) > 0
    triples = facts.triples[has_text[facts.triples[:, TAIL]] | has_text[facts.triples[:, HEAD]]]
    ends = triples[:, [HEAD, TAIL]]
    relations = 2 * triples[:, [RELATION]] + [0, 1]
    weights = {
        "first": random.normal(0, 1, (width, _HIDDEN)).astype(np.float32),
        "second": np.zeros((_HIDDEN, width), np.float32),
        "relations": np.zeros((2 * facts.relation_count, 2 * (_HIDDEN + width)), np.float32),
    }
    size = min(_BATCH, ends.size)

    def of_a_batch() -> Weights:
        rows = random.integers(len(ends), size=size)
        sides = random.integers(2, size=size)
        given = ends[rows, sides]
        answers = ends[rows, 1 - sides]
        candidates = np.append(answers, random.integers(facts.entity_count, size=size))
        is_barred = (candidates == answers[:, None]) | (candidates == given[:, None])
        np.fill_diagonal(is_barred, False)
        return gradients(
            weights, vectors[given], relations[rows, sides], vectors[candidates], is_barred
        )

    if size:
        steps = int(np.clip(_PASSES * ends.size / size, _MIN_STEPS, _MAX_STEPS))
        minimise(
            weights,
            of_a_batch,
            steps=steps,
            rate=_LEARNING_RATE,
            weight_decay=_WEIGHT_DECAY,
            out_of_time=out_of_time,
        )
    return nodes.with_model(replace(nodes.model, tower=weights))


def gradients(
    weights: Weights,
    given: np.ndarray,
    relations: np.ndarray,
    candidates: np.ndarray,
    is_barred: np.ndarray,
) -> Weights:
    """Return the gradients of a softmax over the candidates, where candidate i answers query i.

    `given` is (queries, width), `candidates` is (candidates, width), and `is_barred` (queries,
    candidates) flags the pairs that are left out.
    """
    gain, shift, direct, mean = effects_of(weights, relations)
    inputs = given @ weights["first"]
    hidden = np.maximum(inputs * gain + shift, 0)
    logits = SHARPNESS * (hidden @ weights["second"] + given * direct + mean) @ candidates.T
    logits[is_barred] = -1e4
    of_queries = SHARPNESS * (softmax_gradients(logits, np.arange(len(given))) @ candidates)
    of_hidden = of_queries @ weights["second"].T * (hidden > 0)
    of_effects = np.hstack([of_hidden * inputs, of_hidden, of_queries * given, of_queries])
    return {
        "first": given.T @ (of_hidden * gain),
        "second": hidden.T @ of_queries,
        "relations": sums_by_row(relations, of_effects, len(weights["relations"])),
    }
