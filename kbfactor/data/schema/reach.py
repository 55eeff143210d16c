"""Whether one node of a directed graph leads up to another, in memory that is linear in its size.

A depth-first walk down from the roots numbers the nodes. The numbers settle most questions at
once, and all of them in a tree. The rest need a walk up, which the numbers keep short. This is the
interval labelling of Yildirim, Chaoji and Zaki, "GRAIL: Scalable Reachability Index for Large
Graphs" (2010), with one labelling.
"""

import numpy as np

from kbfactor.core.compiled import compiled


@compiled
def intervals(starts: np.ndarray, children: np.ndarray, roots: np.ndarray) -> np.ndarray:
    """Return three numbers for each node of a graph without cycles, as (nodes, 3).

    A node is numbered when the walk leaves it, and that number is the last of the three. The nodes
    from the second number on are all below it, and none before the first is.
    """
    labels = np.full((len(starts) - 1, 3), -1)
    cursors = starts[:-1].copy()
    stack = np.empty(len(labels), np.int64)
    number = 0
    for root in roots:
        stack[0] = root
        size = 1
        labels[root, 0] = number
        labels[root, 1] = number
        while size:
            node = stack[size - 1]
            if cursors[node] == starts[node + 1]:
                labels[node, 2] = number
                number += 1
                size -= 1
                continue
            child = children[cursors[node]]
            if labels[child, 2] >= 0:
                labels[node, 0] = min(labels[node, 0], labels[child, 0])
                cursors[node] += 1
            else:
                labels[child, 0] = number
                labels[child, 1] = number
                stack[size] = child
                size += 1
    return labels


@compiled
def are_below(
    starts: np.ndarray, parents: np.ndarray, labels: np.ndarray, pairs: np.ndarray
) -> np.ndarray:
    """Return whether the first node of each of (n, 2) pairs is the second, or leads up to it."""
    found = np.zeros(len(pairs), np.bool_)
    visits = np.full(len(labels), -1)
    stack = np.empty(len(labels), np.int64)
    for pair in range(len(pairs)):
        upper = pairs[pair, 1]
        stack[0] = pairs[pair, 0]
        size = 1
        while size and not found[pair]:
            size -= 1
            node = stack[size]
            if labels[node, 0] < labels[upper, 0] or labels[node, 2] > labels[upper, 2]:
                continue
            found[pair] = labels[node, 2] >= labels[upper, 1]
            for edge in range(starts[node], starts[node + 1]):
                if visits[parents[edge]] != pair:
                    visits[parents[edge]] = pair
                    stack[size] = parents[edge]
                    size += 1
    return found


@compiled
def nodes_above(
    starts: np.ndarray, parents: np.ndarray, nodes: np.ndarray, is_wanted: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the wanted nodes above each of (n,) nodes, after the position of each one's node."""
    positions = []
    found = []
    visits = np.full(len(is_wanted), -1)
    stack = np.empty(len(is_wanted), np.int64)
    for position in range(len(nodes)):
        stack[0] = nodes[position]
        visits[nodes[position]] = position
        size = 1
        while size:
            size -= 1
            node = stack[size]
            for edge in range(starts[node], starts[node + 1]):
                parent = parents[edge]
                if visits[parent] != position:
                    visits[parent] = position
                    stack[size] = parent
                    size += 1
                    if is_wanted[parent]:
                        positions.append(position)
                        found.append(np.int64(parent))
    return np.array(positions), np.array(found)
