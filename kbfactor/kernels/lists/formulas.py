"""The queries of the built-in models in compiled form, with their gradients written out.

A query ends in two more columns, which meet the 1 and the squared norm at the end of a `Table`'s
row. The scorers state the same formulas in `keras.ops`, and a test holds the two equal.
"""

from functools import partial

import numpy as np

from kbfactor.kernels.arithmetic import (
    LANES,
    add_product,
    add_scaled,
    compiled_in_place,
    dot,
    prefetch,
)

DISTMULT, COMPLEX, TRANSE, E, F = range(5)
_AHEAD = 4  # triples, by which a row is prefetched


@compiled_in_place
def _fetch(table: np.ndarray, index: int) -> None:
    """Start to bring `table[index]` into the cache. Harmless out of bounds."""
    for column in range(0, table.shape[1], LANES):
        prefetch(table, index, column)


@compiled_in_place
def write_queries(
    formula: int,
    asks_tail: bool,
    width: int,
    entities: np.ndarray,
    entity_ids: np.ndarray,
    relations: np.ndarray,
    relation_ids: np.ndarray,
    queries: np.ndarray,
) -> None:
    """Write each triple's query, from its given entity and its relation. F uses no entity."""
    sign = np.float32(1 if asks_tail else -1)
    # E's relation holds a vector for the head, then one for the tail.
    for_given, for_asked = (0, width) if asks_tail else (width, 0)
    for n in range(len(queries)):
        _fetch(entities, entity_ids[min(n + _AHEAD, len(queries) - 1)])
        _fetch(queries, n + _AHEAD)
        relation = relations[relation_ids[n]]
        query = queries[n, :width]
        for i in range(width):
            query[i] = 0
        if formula == F:
            add_scaled(np.float32(1), relation[:width], query)
            continue
        entity = entities[entity_ids[n], :width]
        if formula == E:
            add_scaled(np.float32(1), relation[for_asked : for_asked + width], query)
            queries[n, width] = dot(entity, relation[for_given:])
        elif formula == TRANSE:  # |p - c|^2 is (-2p, |p|^2, 1) . (c, 1, |c|^2)
            add_scaled(np.float32(-2), entity, query)
            add_scaled(np.float32(-2) * sign, relation[:width], query)
            queries[n, width] = dot(query, query) / 4
            queries[n, width + 1] = 1
        else:
            add_product(2 if formula == COMPLEX else 1, entity, relation, sign, query)


@compiled_in_place
def pull_back(
    formula: int,
    asks_tail: bool,
    width: int,
    entities: np.ndarray,
    entity_ids: np.ndarray,
    relations: np.ndarray,
    relation_ids: np.ndarray,
    queries: np.ndarray,
    of_queries: np.ndarray,
    of_entities: np.ndarray,
    of_relations: np.ndarray,
) -> None:
    """Write the gradients of each triple's given entity and relation, from its query's."""
    sign = np.float32(1 if asks_tail else -1)
    one = np.float32(1)
    for_given, for_asked = (0, width) if asks_tail else (width, 0)
    for n in range(len(queries)):
        _fetch(entities, entity_ids[min(n + _AHEAD, len(queries) - 1)])
        _fetch(of_queries, n + _AHEAD)
        _fetch(of_entities, n + _AHEAD)
        _fetch(of_relations, n + _AHEAD)
        of_query = of_queries[n, :width]
        of_relation = of_relations[n]
        for i in range(len(of_relation)):
            of_relation[i] = 0
        if formula == F:
            add_scaled(one, of_query, of_relation)
            continue
        entity = entities[entity_ids[n], :width]
        relation = relations[relation_ids[n]]
        of_entity = of_entities[n, :width]
        of_offset = of_queries[n, width]
        for i in range(width):
            of_entity[i] = 0
        if formula == E:
            add_scaled(one, of_query, of_relation[for_asked:])
            add_scaled(of_offset, entity, of_relation[for_given:])
            add_scaled(of_offset, relation[for_given : for_given + width], of_entity)
        elif formula == TRANSE:
            add_scaled(np.float32(-2), of_query, of_entity)
            add_scaled(-of_offset, queries[n, :width], of_entity)
            add_scaled(sign, of_entity, of_relation)
        else:
            parts = 2 if formula == COMPLEX else 1
            add_product(parts, of_query, relation, -sign, of_entity)
            first, second = (of_query, entity) if asks_tail else (entity, of_query)
            add_product(parts, first, second, -one, of_relation[:width])


@partial(compiled_in_place, error_model="numpy")
def softmax_gradients(
    table: np.ndarray, width: int, answers: np.ndarray, scales: np.ndarray, sums: np.ndarray
) -> None:
    """Replace the `sums` of `multiply_for_softmax` by the gradients of the queries.

    That is the negatives' mean, less the answer. The rows' column of ones has summed the weights.
    """
    for n in range(len(sums)):
        _fetch(table, answers[min(n + _AHEAD, len(sums) - 1)])
        total = sums[n]
        answer = table[answers[n]]
        scale = scales[n]
        share = np.float32(1) / total[width]
        for i in range(len(total)):
            total[i] = scale * (share * total[i] - answer[i])


@compiled_in_place
def distance_scores(squares: np.ndarray, scores: np.ndarray, least: float) -> None:
    """Write TransE's scores, from squared distances that count as no less than `least`."""
    for n in range(len(squares)):
        for k in range(squares.shape[1]):
            square = squares[n, k]
            scores[n, k] = -np.sqrt(least if square < least else square)


@partial(compiled_in_place, error_model="numpy")
def distance_gradients(squares: np.ndarray, of_scores: np.ndarray, least: float) -> None:
    """Replace the squared distances by their gradients."""
    for n in range(len(squares)):
        for k in range(squares.shape[1]):
            slope = np.float32(-0.5) * of_scores[n, k] / np.sqrt(squares[n, k])
            squares[n, k] = np.float32(0) if squares[n, k] < least else slope
