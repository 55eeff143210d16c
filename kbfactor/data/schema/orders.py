"""One relation's facts as a directed graph: its cycles, its paths, and whether it is a hierarchy.

A *chain* has no cycles, as `parent of` and `cites` have none. A *hierarchy* is transitive too. Most
hierarchies state few of the facts that transitivity implies, so they are also known by their shape.
"""

from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order, connected_components

from kbfactor.data.index import Groups, pack
from kbfactor.data.schema import reach

_MIN_INNER = 5  # terms with a fact above and below; fewer may lack a cycle by chance
_MAX_BACKWARD = 0.02  # of a chain's facts, which close its cycles. One is always allowed.
_MAX_ROUNDS = 100  # each cuts one fact in every tangle of cycles
_MAX_LEVELS = 20  # over which a term's descendants are weighed
_MAX_PATHS = 100_000  # of two steps, to learn from
# How far the shares of `_seems_sorted` may be off: in a large graph, and in a small one.
_MIN_TOLERANCE = 0.03
_MAX_TOLERANCE = 0.1

# If a larger share of a hierarchy's facts are shortcuts, the graph states what follows from it.
# What it does not state is then a gap or an exception.
SPELLED_OUT = 0.25

_MIN_SHORTCUTS = 3
_CLOSED = 0.8  # of the paths of two steps have a shortcut, if a relation states its closure
# A hierarchy narrows to a few roots, and a term has few parents once the shortcuts are left out.
_MAX_ROOTS = 0.1
_MAX_PARENTS = 1.9
_SHORTCUTS = 0.01  # of its facts
# With no shortcut, many terms must have several parents that lead to very few roots. In a family
# they lead to many, and a plain tree could as well be `reports to`.
_SEVERAL_PARENTS = 1.1
_FEW_ROOTS = 0.02


class Order:
    """The graph of some (n, 2) distinct pairs of head and tail. Methods take and give entity ids.

    *Up* is the direction in which it narrows: to the tail of `is a`, and to the head of `contains`.
    """

    def __init__(self, pairs: np.ndarray) -> None:
        self.pairs = pairs
        self.terms, ends = _numbered(pairs)
        heads, tails = (np.count_nonzero(np.bincount(column)) for column in ends.T)
        self.points_up = heads >= tails
        self._edges = self.upward(ends)
        self._parents = _matrix(self._edges, len(self.terms))

    @cached_property
    def on_cycle(self) -> np.ndarray:
        """Whether each pair lies on a cycle, as (n,) flags."""
        return np.equal(*self._components[self._edges].T)

    def close_cycles(self, pairs: np.ndarray) -> np.ndarray:
        """Return whether a path leads back from the tail of each of (m, 2) pairs to its head."""
        return self.is_below(self.upward(pairs[:, ::-1]))

    def is_below(self, pairs: np.ndarray) -> np.ndarray:
        """Return whether the first of each of (m, 2) pairs is the second, or lies below it."""
        nodes = self._nodes(pairs)
        found = pairs[:, 0] == pairs[:, 1]
        if (rows := (nodes >= 0).all(axis=1)).any():
            found[rows] = reach.are_below(*self._index, self._components[nodes[rows]])
        return found

    def are_shortcuts(self, pairs: np.ndarray) -> np.ndarray:
        """Return whether a path of two steps or more joins each of (m, 2) pairs."""
        lower, upper = self.upward(pairs).T
        rows, parents = self.parents.entries(lower)
        is_path = self.is_below(np.column_stack([parents, upper[rows]]))
        is_path &= (parents != upper[rows]) & (parents != lower[rows])
        return np.bincount(rows, is_path, len(pairs)) > 0

    def above(self, entities: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the `wanted` entities above each of (m,) entities, after each one's position."""
        nodes = self._nodes(entities)
        rows = np.flatnonzero(nodes >= 0)
        positions, found = reach.nodes_above(
            self._parents.indptr, self._parents.indices, nodes[rows], np.isin(self.terms, wanted)
        )
        return rows[positions], self.terms[found]

    @cached_property
    def parents(self) -> Groups:
        """The entities one step above each entity."""
        return Groups(*self.upward(self.pairs).T)

    def cycle(self, head: int, tail: int) -> np.ndarray:
        """Return the entities of the shortest cycle through a pair on one, from head to head."""
        lower, upper = self._nodes(self.upward(np.array([[head, tail]])))[0]
        before = breadth_first_order(self._parents, upper)[1]
        path = [lower]
        while path[-1] != upper:
            path.append(before[path[-1]])
        return self.terms[[lower, *path[::-1]] if self.points_up else [upper, *path]]

    @cached_property
    def weakest(self) -> np.ndarray:
        """The positions of the pairs that are the weakest of a cycle. Cutting them ends the cycles.

        A pair is weak if it puts a term with many descendants under one with few, and the more so
        if that term has other parents. Each tangle of cycles gives at most a hundred.
        """
        left = np.flatnonzero(self.on_cycle)
        if not len(left):
            return left
        children = _matrix(self._edges[~self.on_cycle], len(self.terms)).T
        sizes = np.ones(len(self.terms))
        for _ in range(_MAX_LEVELS):
            sizes = 1 + children @ sizes
        lower, upper = self._edges[left].T
        strengths = sizes[upper] / sizes[lower] / np.diff(self._parents.indptr)[lower]
        left = left[np.argsort(np.where(lower == upper, 0, strengths), kind="stable")]
        cut = []
        for _ in range(_MAX_ROUNDS):
            tangles = _tangles(self._edges[left])
            left = left[tangles >= 0]
            if not len(left):
                break
            first = np.unique(tangles[tangles >= 0], return_index=True)[1]
            cut.append(left[first])
            left = np.delete(left, first)
        return np.concatenate(cut)

    def is_chain(self) -> bool:
        """Return whether hardly any path leads back."""
        lower, upper = self._edges.T
        allowed = max(1, _MAX_BACKWARD * len(lower))
        is_returned = np.isin(pack(lower, upper), pack(upper, lower))
        if is_returned.sum() > 2 * allowed or self.on_cycle.mean() > 0.5:
            return False
        rest = np.delete(self._edges, self.weakest, axis=0)[np.delete(self.on_cycle, self.weakest)]
        return len(self.weakest) <= allowed and bool((_tangles(rest) < 0).all())

    @cached_property
    def shortcut_share(self) -> float:
        """The share of the pairs that a longer path also joins."""
        return float(self.are_shortcuts(self.pairs[:: self._step]).mean())

    def seems_transitive(self) -> bool:
        """Return whether a chain states its shortcuts, or has the shape of a hierarchy."""
        lower, upper = self._edges[~self.on_cycle].T
        counts = np.diff(self._parents.indptr)
        step = self._step
        rows, beyond = Groups(lower, upper).entries(upper[::step])
        is_closed = np.isin(pack(lower[::step][rows], beyond), pack(lower, upper))
        if len(rows) >= _MIN_INNER and is_closed.mean() >= _CLOSED:
            return True
        roots = np.count_nonzero(counts == 0)
        if roots > max(1, _MAX_ROOTS * len(counts)):
            return False
        shortcuts = self.shortcut_share
        # Paths that skip three steps and never two go round the classes of a dense graph.
        if shortcuts > SPELLED_OUT and is_closed.sum() < _SHORTCUTS * len(rows):
            return False
        parents = (1 - shortcuts) * len(self.pairs) / np.count_nonzero(counts)
        if parents > _MAX_PARENTS:
            return False
        if shortcuts >= max(_SHORTCUTS, _MIN_SHORTCUTS / len(lower)):
            return True
        return bool(parents >= _SEVERAL_PARENTS and roots <= max(1, _FEW_ROOTS * len(counts)))

    def upward(self, pairs: np.ndarray) -> np.ndarray:
        """Return (m, 2) pairs of head and tail with the lower end first."""
        return pairs if self.points_up else pairs[:, ::-1]

    def _nodes(self, entities: np.ndarray) -> np.ndarray:
        """Return each entity's position among the terms, or -1."""
        positions = np.searchsorted(self.terms, entities)
        return np.where(self.terms.take(positions, mode="clip") == entities, positions, -1)

    @cached_property
    def _step(self) -> int:
        """The distance between the pairs of a sample that is small enough to learn from."""
        counts = np.diff(self._parents.indptr)
        return 1 + int(counts[self._edges[~self.on_cycle]].sum()) // _MAX_PATHS

    @cached_property
    def _components(self) -> np.ndarray:
        return connected_components(self._parents, connection="strong")[1]

    @cached_property
    def _index(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The parents and the intervals of the graph in which each tangle of cycles is one node."""
        parents = _matrix(self._components[self._edges[~self.on_cycle]], self._components.max() + 1)
        children = parents.T.tocsr()
        roots = np.flatnonzero(np.diff(parents.indptr) == 0)
        labels = reach.intervals(children.indptr, children.indices, roots)
        return parents.indptr, parents.indices, labels


def may_be_chain(pairs: np.ndarray) -> bool:
    """Return whether a lack of cycles among (n, 2) pairs would mean something.

    It does not if they make few paths, or if they are undirected edges with sorted ends.
    """
    pairs = pairs[pairs[:, 0] != pairs[:, 1]]
    size = pairs.max(initial=0) + 1
    leaving, arriving = (np.bincount(ends, minlength=size) for ends in pairs.T)
    has_paths = np.count_nonzero(leaving * arriving) >= _MIN_INNER
    return bool(has_paths and not _seems_sorted(leaving, arriving))


def _seems_sorted(leaving: np.ndarray, arriving: np.ndarray) -> bool:
    """Return whether these (entities,) counts of edges fit an order that ignores the graph.

    A file may give each undirected edge once, with its ends in the order of their ids, their rows
    or anything else. An entity then comes before a given neighbour half of the time. Of two
    neighbours, it comes before both, between them or after both, each a third of the time.
    """
    degrees = leaving + arriving
    is_linked = degrees > 0
    first_share = np.mean(leaving[is_linked] / degrees[is_linked])
    has_two = degrees > 1
    ways = np.stack([leaving * (leaving - 1), 2 * leaving * arriving, arriving * (arriving - 1)])
    thirds = np.mean(ways[:, has_two] / ways[:, has_two].sum(axis=0), axis=1)
    by_chance = has_two.sum() ** -0.5  # about three standard errors
    tolerance = min(_MIN_TOLERANCE + by_chance, _MAX_TOLERANCE)
    # The first share gets the widest tolerance, since the oldest ids tend to have the most edges.
    return abs(first_share - 1 / 2) <= _MAX_TOLERANCE and max(abs(thirds - 1 / 3)) <= tolerance


def _numbered(pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted ids in (n, 2) pairs, and the pairs as positions among those."""
    is_used = np.bincount(pairs.ravel()) > 0
    return np.flatnonzero(is_used), (np.cumsum(is_used) - 1)[pairs]


def _matrix(edges: np.ndarray, size: int) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(edges)), tuple(edges.T.astype(np.int32))), (size, size))


def _tangles(edges: np.ndarray) -> np.ndarray:
    """Return a number for each of (n, 2) edges, which those of one cycle share. Others get -1."""
    nodes, ends = _numbered(edges)
    lower, upper = connected_components(_matrix(ends, len(nodes)), connection="strong")[1][ends].T
    return np.where(lower == upper, lower, -1)
