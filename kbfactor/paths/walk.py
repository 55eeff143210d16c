"""The paths from one entity, shortest first, within a budget of work."""

from typing import NamedTuple

import numpy as np

from kbfactor.compiled import compiled
from kbfactor.paths.graph import Graph

_SCRAMBLE = -7046029254386353131  # 2^64 over the golden ratio
_WIDEST_SHARE = 4  # no shape may take more than a quarter of the budget


class Walk(NamedTuple):
    """Room for one walk. A shape is a sequence of steps, and its paths lie side by side.

    Path 0 and shape 0 are the start, with no step.
    """

    ends: np.ndarray
    parents: np.ndarray  # each path less its last step
    shape_keys: np.ndarray  # a hash of the steps; saved rules depend on it
    shape_steps: np.ndarray  # the last step
    shape_lengths: np.ndarray
    shape_starts: np.ndarray  # a shape's paths lie from its start to its stop
    shape_stops: np.ndarray
    step_sizes: np.ndarray  # while a shape is extended: the paths that each step would add,
    step_shapes: np.ndarray  # the shape that they go to,
    steps_met: np.ndarray  # and the steps met
    longest: int


def room_to_walk(budget: int, longest: int, step_count: int) -> Walk:
    def ints(size: int, count: int) -> list[np.ndarray]:
        return [np.zeros(size, np.int32) for _ in range(count)]

    size = budget + 1
    keys = np.ones(size, np.int64)
    return Walk._make([*ints(size, 2), keys, *ints(size, 4), *ints(step_count, 3), longest])


@compiled
def walk_from(graph: Graph, start: int, walk: Walk) -> int:
    """Fill `walk` with paths that never revisit an entity, and return the count of shapes.

    A shape has all its paths or none. The narrowest shapes are extended first, since a shape that
    passes through a hub reaches everything and says little.
    """
    budget = len(walk.ends) - 1
    walk.ends[0], walk.parents[0], walk.shape_stops[0] = start, -1, 1
    first, count, used = 0, 1, 1
    for length in range(1, walk.longest + 1):
        last = count
        # The first two steps leave room for a third.
        limit = used + (budget - used) * 2 // 3 if length < min(3, walk.longest) else budget
        looked, narrowest, widest, complete = 0, 0, 1, True
        while narrowest < budget and complete:
            for shape in range(first, last):
                if narrowest < walk.shape_stops[shape] - walk.shape_starts[shape] <= widest:
                    if used >= limit or looked > budget:
                        complete = False
                        break
                    count, used, groups = _extend(graph, walk, shape, count, used, limit)
                    looked += groups
            narrowest, widest = widest, 4 * widest
        first = last
        if count == last or (length >= 3 and not complete):
            break
    return count


@compiled
def _extend(
    graph: Graph, walk: Walk, shape: int, count: int, used: int, limit: int
) -> tuple[int, int, int]:
    """Add each step to one shape. Returns the new counts of shapes and paths, and the work."""
    paths = range(walk.shape_starts[shape], walk.shape_stops[shape])
    met = looked = 0
    for path in paths:
        end = walk.ends[path]
        for group in range(graph.entity_groups[end], graph.entity_groups[end + 1]):
            step = graph.group_steps[group]
            if walk.step_sizes[step] == 0:
                walk.steps_met[met] = step
                met += 1
            walk.step_sizes[step] += graph.group_edges[group + 1] - graph.group_edges[group]
            looked += 1
        if looked > len(walk.ends):
            limit = 0
            break

    for index in range(met):
        step = walk.steps_met[index]
        size, walk.step_sizes[step], walk.step_shapes[step] = walk.step_sizes[step], 0, 0
        if used + size <= limit and size <= len(walk.ends) // _WIDEST_SHARE:
            key = (walk.shape_keys[shape] + step + 1) * _SCRAMBLE
            walk.shape_keys[count] = (key ^ (key >> 29)) * _SCRAMBLE
            walk.shape_steps[count], walk.step_shapes[step] = step, count
            walk.shape_lengths[count] = walk.shape_lengths[shape] + 1
            walk.shape_starts[count] = walk.shape_stops[count] = used
            count, used = count + 1, used + size
    if limit == 0:
        return count, used, looked

    for path in paths:
        end = walk.ends[path]
        for group in range(graph.entity_groups[end], graph.entity_groups[end + 1]):
            longer = walk.step_shapes[graph.group_steps[group]]
            if longer == 0:
                continue
            place = walk.shape_stops[longer]
            for edge in range(graph.group_edges[group], graph.group_edges[group + 1]):
                target, earlier = graph.targets[edge], path
                while earlier >= 0 and walk.ends[earlier] != target:
                    earlier = walk.parents[earlier]
                if earlier < 0:
                    walk.ends[place], walk.parents[place] = target, path
                    place += 1
            walk.shape_stops[longer] = place
    return count, used, looked
