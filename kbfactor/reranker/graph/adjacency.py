"""The facts as adjacency arrays, in which every fact is an edge in each direction."""

from typing import NamedTuple, TypeVar

import numpy as np
from numba.extending import register_jitable

from kbfactor.core.compiled import unsigned
from kbfactor.data.dataset import Facts
from kbfactor.data.index import HEAD, RELATION, TAIL, pack

Items = TypeVar("Items", np.ndarray, list[str])


class Graph(NamedTuple):
    """The edges, sorted by source, directed relation and target.

    A *group* is the edges that share a source and a directed relation, so its targets are the known
    answers to one query.
    """

    entity_groups: np.ndarray  # where each entity's groups start
    group_relations: np.ndarray
    group_edges: np.ndarray  # where each group's edges start
    targets: np.ndarray
    peers: np.ndarray  # for each edge, the group that leads back to all with the same answer


def build_graph(facts: Facts) -> Graph:
    """Return the graph of the facts, with two edges for each."""
    heads, relations, tails = (facts.triples[:, column] for column in (HEAD, RELATION, TAIL))
    sources = np.concatenate([heads, tails])
    targets = np.concatenate([tails, heads])
    keys = pack(sources, np.concatenate([2 * relations, 2 * relations + 1]))
    groups, group_of = np.unique(keys, return_inverse=True)
    order = np.argsort(pack(group_of, targets))
    arrays = (
        np.searchsorted(groups >> 32, np.arange(facts.entity_count + 1)),
        groups & 0xFFFFFFFF,
        np.searchsorted(group_of[order], np.arange(len(groups) + 1)),
        targets[order],
        np.roll(group_of, len(heads))[order],
    )
    return Graph(*(array.astype(np.int32) for array in arrays))


def directed_relations_of(relations: np.ndarray, side: str) -> np.ndarray:
    """Return the directed relations of queries that ask for this side: "tail" or "head"."""
    return (2 * relations + (side == "head")).astype(np.int32)


@register_jitable(forceinline=True)
def edges_of(graph: Graph, entity: int) -> tuple[int, int]:
    """Return where the entity's edges start and stop."""
    first = unsigned(graph.entity_groups[unsigned(entity)])
    stop = unsigned(graph.entity_groups[unsigned(entity + 1)])
    return graph.group_edges[first], graph.group_edges[stop]


@register_jitable(forceinline=True)
def answers_of(graph: Graph, entity: int, directed_relation: int) -> tuple[int, int]:
    """Return where the entity's edges with this directed relation start and stop."""
    low = graph.entity_groups[entity]
    stop = graph.entity_groups[entity + 1]
    high = stop
    while low < high:
        middle = (low + high) // 2
        if graph.group_relations[middle] < directed_relation:
            low = middle + 1
        else:
            high = middle
    found = low < stop and graph.group_relations[low] == directed_relation
    return graph.group_edges[low], graph.group_edges[low + found]


@register_jitable(forceinline=True)
def stride(start: int, stop: int, most: int) -> int:
    """Return the gap that visits at most `most` of a range, evenly. It bounds a hub's cost."""
    return max(1, (stop - start + most - 1) // most)


@register_jitable(forceinline=True)
def span(starts: np.ndarray, index: int) -> range:
    """Return the range from one of the `starts` to the next, such as an entity's groups."""
    return range(unsigned(starts[unsigned(index)]), unsigned(starts[unsigned(index + 1)]))


@register_jitable(forceinline=True)
def sampled_edges(graph: Graph, entity: int, most: int) -> range:
    """Return at most `most` of an entity's edges, at even gaps."""
    first, stop = edges_of(graph, entity)
    return range(unsigned(first), unsigned(stop), unsigned(stride(first, stop, most)))


@register_jitable(forceinline=True)
def sampled_answers(graph: Graph, entity: int, directed_relation: int, most: int) -> range:
    """Return at most `most` of an entity's edges with this directed relation, at even gaps."""
    first, stop = answers_of(graph, entity, directed_relation)
    return range(unsigned(first), unsigned(stop), unsigned(stride(first, stop, most)))


def evenly(items: Items, most: int) -> Items:
    """Return at most `most` of the items, at even gaps from the first."""
    return items[:: stride(0, len(items), most)]
