"""Answers for *new* entities, which have node data and are in no fact.

They have a network of their own, which `fitting/new_entities.py` fits, and a curve that turns its
shares into probabilities.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from kbfactor.ranking.held_out import Block
from kbfactor.reranker.features import SOURCES
from kbfactor.reranker.features.wording import word_counts_of
from kbfactor.reranker.graph.index import PathIndex
from kbfactor.reranker.reranker import Network, Reranker, log_shares, score_candidates
from kbfactor.reranker.shortlists import Shortlister, Shortlists

if TYPE_CHECKING:
    from kbfactor.reranker.nodes.index import NodeIndex

CURVE = "curve"  # its name among the network's arrays
_PLAIN_CURVE = np.array([1.0, -1.0, -0.5])  # where no example says more, a little under the share
_PULL = 3  # toward that curve
# In log-odds. A vocabulary's newest terms are harder to place than those hidden at random.
_HARDER = 0.2
_SURE = 1e-2  # a share this near to 1 says no more than 1 does


def new_entity_reranker(
    index: PathIndex, size: int, nodes: "NodeIndex", network: Network
) -> Reranker:
    """Return the re-ranker for the queries of new entities, with lists of `size`."""
    nodes = nodes.offering({x.needs for x in SOURCES if x.needs and x.name in network.sources})
    barred = Direction(index, nodes).barred
    shortlister = Shortlister(
        index, size, False, network.sources, features=network.features, nodes=nodes, barred=barred
    )
    return Reranker(shortlister, network=network)


def answer_probabilities(curve: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Return the probabilities (n,) of answers with these scores, if their queries have any."""
    return np.exp(-np.logaddexp(0, -_curve_inputs(scores) @ curve))


def _curve_inputs(scores: np.ndarray) -> np.ndarray:
    """Return each answer's log share, the log of what is left to others, and a 1, as (n, 3)."""
    scores = scores.astype(np.float64)
    return np.column_stack([scores, np.log(_SURE - np.expm1(scores)), np.ones(len(scores))])


def fit_curve(
    network: Network, checked: Sequence[tuple[Block, Shortlists, np.ndarray]]
) -> np.ndarray:
    """Return the weights of a logistic curve, from some queries with their lists and folds.

    Each query is scored by the network that was fitted without it.
    """
    scores = [np.empty(0)]
    is_true = [np.empty(0)]
    for block, lists, folds in checked:
        rows = lists.rows
        values = score_candidates(network, lists)[folds[rows], np.arange(len(rows))]
        scores += [log_shares(part) for part in np.split(values, lists.starts[1:-1])]
        is_true.append(block.holds(rows, lists.candidates))
    scored = np.concatenate(scores)
    truths = np.concatenate(is_true)
    inputs = _curve_inputs(scored)
    curve = _PLAIN_CURVE.copy()
    for _ in range(20):  # Newton's method, with steps that cannot overshoot far
        fitted = answer_probabilities(curve, scored)
        gradient = inputs.T @ (fitted - truths) + _PULL * (curve - _PLAIN_CURVE)
        curvature = inputs.T * (fitted * (1 - fitted)) @ inputs + _PULL * np.eye(len(curve))
        curve -= np.linalg.solve(curvature, gradient).clip(-0.5, 0.5)
    curve[-1] -= _HARDER
    # The bounds keep a query's probabilities in the order of its scores.
    return curve.clip([0.05, -np.inf, -np.inf], [np.inf, 0, np.inf])


def upward(index: PathIndex, relation: int) -> int:
    """Return the directed relation that leads to a parent: the one with fewer answers."""
    return 2 * relation + int(np.argmin(index.mean_answers[2 * relation : 2 * relation + 2]))


class Direction:
    """Which new entities may go under which others in a hierarchy.

    Two new terms that are much alike would each be the other's likeliest parent. So one may answer
    for another only if their words give the direction, and no chain of such pairs leads back.
    """

    def __init__(self, index: PathIndex, nodes: "NodeIndex") -> None:
        self._index = index
        self._nodes = nodes
        self._new = np.flatnonzero((index.degrees == 0) & nodes.is_described)
        self._found_above: dict[tuple[int, int], list[int]] = {}

    def barred(self, entity: int, directed_relation: int) -> np.ndarray:
        """Return the new entities that may not answer a new entity's query."""
        if directed_relation // 2 not in self._nodes.hierarchies:
            return self._new[self._new == entity]
        up = upward(self._index, directed_relation // 2)
        if directed_relation == up:
            allowed = [x for x in self._above(entity, up) if not self._reaches(x, entity, up)]
        else:
            below = self._by_words(entity, up, is_below=True)
            allowed = [x for x in below if not self._reaches(entity, x, up)]
        return np.delete(self._new, np.searchsorted(self._new, allowed))

    def _above(self, entity: int, up: int) -> list[int]:
        if (entity, up) not in self._found_above:
            self._found_above[entity, up] = self._by_words(entity, up)
        return self._found_above[entity, up]

    def _by_words(self, entity: int, up: int, is_below: bool = False) -> list[int]:
        """Return the new entities whose words put them above this one, or below it."""
        if "text" not in self._nodes.offers:
            return []
        pairs = [np.full_like(self._new, entity), self._new]
        if is_below:
            pairs.reverse()
        counts = word_counts_of(self._index, self._nodes, up)
        found = self._new[self._nodes.wording.narrows(counts, *pairs)]
        return found[found != entity].tolist()

    def _reaches(self, start: int, goal: int, up: int) -> bool:
        """Return whether the words lead from one new entity up to another, in any steps."""
        seen = {start}
        waiting = [start]
        while waiting and goal not in seen:
            fresh = {*self._above(waiting.pop(), up)} - seen
            seen |= fresh
            waiting += fresh
        return goal in seen
