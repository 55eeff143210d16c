"""Numbering a graph by its shape, so that no random draw depends on how its ids are spelled."""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order, connected_components

from kbfactor.data.dataset import Dataset
from kbfactor.data.index import HEAD, RELATION, TAIL, in_order, query_keys

# The limits on the rounds of hashing, between which the work is fixed. A long path needs many.
_MIN_ROUNDS = 12
_MAX_ROUNDS = 1000
_WORK = 10_000_000  # facts, over all rounds


def by_shape(data: Dataset) -> tuple[Dataset, np.ndarray]:
    """Return a copy of merged data with new ids, and an (entities,) array of their *colours*.

    Entities have one colour if the graph around them looks the same, as in the Weisfeiler-Leman
    test. Relations are ordered by their counts, and only then by their labels.
    """
    triples = data.ids["train"].copy()
    count = len(data.relations)
    sizes = [np.bincount(triples[:, RELATION], minlength=count)]
    for side in ("tail", "head"):
        sizes.append(np.bincount(np.unique(query_keys(triples, side)) & 0xFFFFFFFF, None, count))
    relations = np.lexsort(-np.array(sizes[::-1]))
    triples[:, RELATION] = np.argsort(relations)[triples[:, RELATION]]

    colours = _colours(triples, len(data.entities))
    entities = _walked(triples, colours)
    triples[:, [HEAD, TAIL]] = np.argsort(entities)[triples[:, [HEAD, TAIL]]]
    renumbered = replace(
        data,
        entities=data.entities[entities],
        relations=data.relations[relations],
        ids={**data.ids, "train": in_order(triples)},
        negatives=data.negatives[:0],
    )
    return renumbered, colours[entities]


def _colours(triples: np.ndarray, count: int) -> np.ndarray:
    """Hash each entity's edges with its neighbours' hashes, until that tells no more apart."""
    directed = np.append(2 * triples[:, RELATION], 2 * triples[:, RELATION] + 1)
    weights = hashed(directed.astype(np.uint64)) | np.uint64(1)
    edges = sparse.csr_array((weights, _both_ways(triples)), (count, count))
    hashes = np.zeros(count, np.uint64)
    distinct = 0
    for _ in range(np.clip(_WORK // len(triples), _MIN_ROUNDS, _MAX_ROUNDS)):
        hashes = hashed(hashes + edges @ hashed(hashes))
        values, colours = np.unique(hashes, return_inverse=True)
        if len(values) == distinct:
            break
        distinct = len(values)
    return colours


def _walked(triples: np.ndarray, colours: np.ndarray) -> np.ndarray:
    """Return the entities in the order of their colours.

    Those of one colour come in the order of a walk, so that a tie is broken alike for an entity and
    for its neighbours. Entities with no fact come last.
    """
    count = len(colours)
    by_colour = np.argsort(colours, kind="stable")
    ends = np.argsort(by_colour)[np.array(_both_ways(triples))]
    edges = sparse.csr_array((np.ones(ends.shape[1]), tuple(ends)), (count, count))
    starts = np.unique(connected_components(edges)[1], return_index=True)[1]
    # One more node leads to the first entity of each part of the graph.
    ends = np.hstack([ends, [np.full(len(starts), count), starts]])
    edges = sparse.csr_array((np.ones(ends.shape[1]), tuple(ends)), (count + 1, count + 1))
    walk = by_colour[breadth_first_order(edges, count, return_predecessors=False)[1:]]
    return walk[np.lexsort((colours[walk], ~np.isin(walk, triples[:, [HEAD, TAIL]])))]


def _both_ways(triples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return triples[:, [HEAD, TAIL]].T.ravel(), triples[:, [TAIL, HEAD]].T.ravel()


def hashed(numbers: np.ndarray) -> np.ndarray:
    """Return a hash of each 64-bit number, by the steps of SplitMix64."""
    numbers = numbers + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        numbers = (numbers ^ numbers >> np.uint64(shift)) * np.uint64(factor)
    return numbers ^ numbers >> np.uint64(31)
