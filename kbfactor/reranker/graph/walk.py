"""The paths from one entity, shortest first, within a budget of work."""

from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from kbfactor.core.compiled import compiled, unsigned
from kbfactor.reranker.graph.adjacency import Graph, span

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
    scratch = [*ints(directed_count, 2), *ints(directed_count + 1, 1)]
    return Walk._make([*ints(size, 2), keys, *ints(size, 4), *scratch, longest])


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
    first = 0
    count = 1
    used = 1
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
    return count


@register_jitable(forceinline=True)
def paths_of(walk: Walk, metapath: int) -> range:
    """Return the paths of one metapath."""
    return range(unsigned(walk.metapath_starts[metapath]), unsigned(walk.metapath_stops[metapath]))


@register_jitable(forceinline=True)
def _extend(
    graph: Graph, walk: Walk, metapath: int, count: int, used: int, limit: int
) -> tuple[int, int, int]:
    """Extend all paths of one metapath by one edge, along every directed relation that fits.

    Returns the new number of metapaths, the new number of paths, and the groups looked at.
    """
    met = looked = 0
    for path in paths_of(walk, metapath):
        for group in span(graph.entity_groups, walk.ends[path]):
            relation = unsigned(graph.group_relations[group])
            walk.relations_met[unsigned(met)] = relation
            met += walk.relation_sizes[relation] == 0  # a branch would be mispredicted
            walk.relation_sizes[relation] += len(span(graph.group_edges, group))
            looked += 1
        if looked > len(walk.ends):
            limit = 0
            break

    first_new = count
    for index in range(met):
        relation = unsigned(walk.relations_met[index])
        size = walk.relation_sizes[relation]
        walk.relation_sizes[relation] = walk.relation_metapaths[relation] = 0
        if used + size <= limit and size <= len(walk.ends) // _WIDEST_SHARE:
            key = (walk.metapath_keys[metapath] + relation + 1) * _SCRAMBLE
            new = unsigned(count)
            walk.metapath_keys[new] = (key ^ (key >> 29)) * _SCRAMBLE
            walk.last_relations[new] = relation
            walk.relation_metapaths[relation] = new
            walk.metapath_lengths[new] = walk.metapath_lengths[metapath] + 1
            walk.metapath_starts[new] = walk.metapath_stops[new] = used
            count = count + 1
            used = used + size
    if count > first_new:
        for path in paths_of(walk, metapath):
            _extend_path(graph, walk, path)
    return count, used, looked


@register_jitable(forceinline=True)
def _extend_path(graph: Graph, walk: Walk, path: int) -> None:
    """Add each longer path to its metapath, if `relation_metapaths` gives it one."""
    # A path's last four entities stay in registers, and a longer one's others are looked up.
    parent = unsigned(max(walk.parents[path], 0))
    grandparent = unsigned(max(walk.parents[parent], 0))
    oldest = unsigned(max(walk.parents[grandparent], 0))
    last = walk.ends[path], walk.ends[parent], walk.ends[grandparent], walk.ends[oldest]
    before_those = walk.parents[oldest]
    for group in span(graph.entity_groups, last[0]):
        longer = unsigned(walk.relation_metapaths[unsigned(graph.group_relations[group])])
        if longer == 0:
            continue
        new_path = walk.metapath_stops[longer]
        for edge in span(graph.group_edges, group):
            end = graph.targets[edge]
            is_new = (end != last[0]) & (end != last[1]) & (end != last[2]) & (end != last[3])
            earlier = before_those
            while earlier >= 0:
                is_new &= end != walk.ends[earlier]
                earlier = walk.parents[earlier]
            walk.ends[unsigned(new_path)] = end
            walk.parents[unsigned(new_path)] = path
            new_path += is_new
        walk.metapath_stops[longer] = new_path
