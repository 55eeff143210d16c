"""Which new entities may go under which others in a hierarchy.

Two new terms that are much alike would each be the other's likeliest parent. So one may answer for
another only if their words give the direction, and no chain of such pairs leads back.
"""

from collections.abc import Collection
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from kbfactor.reranker.graph.index import PathIndex

if TYPE_CHECKING:
    from kbfactor.reranker.nodes.index import NodeIndex


def upward(index: PathIndex, relation: int) -> int:
    """Return the directed relation that leads to a parent: the one with fewer answers."""
    return 2 * relation + int(np.argmin(index.mean_answers[2 * relation : 2 * relation + 2]))


class Direction:
    """`hierarchies` are the relations that have no cycles. A *new* entity is in no fact."""

    def __init__(self, index: PathIndex, nodes: "NodeIndex", hierarchies: Collection[int]) -> None:
        self._index = index
        self._nodes = nodes
        self._hierarchies = hierarchies
        self._new = np.flatnonzero((index.degrees == 0) & nodes.is_described)
        self._above = cache(self._by_words)

    def barred(self, entity: int, directed_relation: int) -> np.ndarray:
        """Return the new entities that may not answer a new entity's query."""
        if directed_relation // 2 not in self._hierarchies:
            return self._new[self._new == entity]
        up = upward(self._index, directed_relation // 2)
        if directed_relation == up:
            allowed = [x for x in self._above(entity, up) if not self._reaches(x, entity, up)]
        else:
            below = self._by_words(entity, up, is_below=True)
            allowed = [x for x in below if not self._reaches(entity, x, up)]
        return np.delete(self._new, np.searchsorted(self._new, allowed))

    def _by_words(self, entity: int, up: int, is_below: bool = False) -> list[int]:
        """Return the new entities whose words put them above this one, or below it."""
        if "text" not in self._nodes.offers:
            return []
        from kbfactor.reranker.features.wording import habits_of
        from kbfactor.reranker.nodes.wording import narrows

        pairs = [np.full_like(self._new, entity), self._new]
        if is_below:
            pairs.reverse()
        habits = habits_of(self._index, self._nodes, up)
        found = self._new[narrows(self._nodes.wording.words, habits, *pairs)]
        return found[found != entity].tolist()

    def _reaches(self, start: int, goal: int, up: int) -> bool:
        seen = {start}
        waiting = [start]
        while waiting and goal not in seen:
            fresh = {*self._above(waiting.pop(), up)} - seen
            seen |= fresh
            waiting += fresh
        return goal in seen
