"""The paths from one entity, shortest first, within a budget of work."""

from typing import NamedTuple

import numpy as np

from kbfactor.core.compiled import compiled
from kbfactor.reranker.graph.adjacency import Graph

_SCRAMBLE = -7046029254386353131  # 2^64 over the golden ratio
_WIDEST_SHARE = 4  # no metapath may take more than a quarter of the budget


class Walk(NamedTuple):
    """Preallocated arrays that hold the paths from one entity.

    The paths of one metapath lie side by side. Path 0 and metapath 0 are the start, of length zero.
    """

    ends: np.ndarray  # the entity at which each path ends
    parents: np.ndarray  # for each path, the path that it extends by one edge
    metapath_keys: np.ndarray  # a hash of the directed relations; saved rules depend on it
    last_relations: np.ndarray
    metapath_lengths: np.ndarray
    metapath_starts: np.ndarray  # a metapath's paths lie from its start to its stop
    metapath_stops: np.ndarray
    # These three are scratch space for extending one metapath.
    relation_sizes: np.ndarray  # the number of paths that each directed relation would add
    relation_metapaths: np.ndarray  # the longer metapath that those paths belong to
    relations_met: np.ndarray
    longest: int


def allocate_walk(budget: int, longest: int, directed_count: int) -> Walk:
    """Return empty arrays for `budget` paths of at most `longest` edges."""

    def ints(size: int, count: int) -> list[np.ndarray]:
        return [np.zeros(size, np.int32) for _ in range(count)]

    size = budget + 1
    keys = np.ones(size, np.int64)
    return Walk._make([*ints(size, 2), keys, *ints(size, 4), *ints(directed_count, 3), longest])


@compiled
def walk_from(graph: Graph, start: int, walk: Walk) -> int:
    """Fill `walk` with paths that never revisit an entity, and return the number of metapaths.

    A metapath gets all of its paths or none. Those with the fewest paths are extended first, since
    a metapath that passes through a hub reaches everything and says little.
    """
    budget = len(walk.ends) - 1
    walk.ends[0] = start
    walk.parents[0] = -1
    walk.metapath_stops[0] = 1
    first = np.int64(0)
    count = np.int64(1)  # for a bare 1, numba would compile `_extend` a second time
    used = np.int64(1)
    for length in range(1, walk.longest + 1):
        last = count
        # The first two lengths leave room for a third.
        limit = used + (budget - used) * 2 // 3 if length < min(3, walk.longest) else budget
        looked = 0
        narrowest = 0
        widest = 1
        complete = True
        while narrowest < budget and complete:
            for metapath in range(first, last):
                size = walk.metapath_stops[metapath] - walk.metapath_starts[metapath]
                if narrowest < size <= widest:
                    if used >= limit or looked > budget:
                        complete = False
                        break
                    count, used, groups = _extend(graph, walk, metapath, count, used, limit)
                    looked += groups
            narrowest = widest
            widest = 4 * widest
        first = last
        if count == last or (length >= 3 and not complete):
            break
    return int(count)


@compiled
def _extend(
    graph: Graph, walk: Walk, metapath: int, count: int, used: int, limit: int
) -> tuple[int, int, int]:
    """Extend all paths of one metapath by one edge, along every directed relation that fits.

    Returns the new number of metapaths, the new number of paths, and the groups looked at.
    """
    paths = range(walk.metapath_starts[metapath], walk.metapath_stops[metapath])
    met = looked = 0
    for path in paths:
        end = walk.ends[path]
        for group in range(graph.entity_groups[end], graph.entity_groups[end + 1]):
            relation = graph.group_relations[group]
            if walk.relation_sizes[relation] == 0:
                walk.relations_met[met] = relation
                met += 1
            walk.relation_sizes[relation] += graph.group_edges[group + 1] - graph.group_edges[group]
            looked += 1
        if looked > len(walk.ends):
            limit = 0
            break

    for index in range(met):
        relation = walk.relations_met[index]
        size = walk.relation_sizes[relation]
        walk.relation_sizes[relation] = walk.relation_metapaths[relation] = 0
        if used + size <= limit and size <= len(walk.ends) // _WIDEST_SHARE:
            key = (walk.metapath_keys[metapath] + relation + 1) * _SCRAMBLE
            walk.metapath_keys[count] = (key ^ (key >> 29)) * _SCRAMBLE
            walk.last_relations[count] = relation
            walk.relation_metapaths[relation] = count
            walk.metapath_lengths[count] = walk.metapath_lengths[metapath] + 1
            walk.metapath_starts[count] = walk.metapath_stops[count] = used
            count = count + 1
            used = used + size
    if limit == 0:
        return count, used, looked

    for path in paths:
        end = walk.ends[path]
        for group in range(graph.entity_groups[end], graph.entity_groups[end + 1]):
            longer = walk.relation_metapaths[graph.group_relations[group]]
            if longer == 0:
                continue
            new_path = walk.metapath_stops[longer]
            for edge in range(graph.group_edges[group], graph.group_edges[group + 1]):
                target = graph.targets[edge]
                earlier = path
                while earlier >= 0 and walk.ends[earlier] != target:
                    earlier = walk.parents[earlier]
                if earlier < 0:
                    walk.ends[new_path] = target
                    walk.parents[new_path] = path
                    new_path += 1
            walk.metapath_stops[longer] = new_path
    return count, used, looked
