"""Evidence from what words say about a hierarchy. `nodes/wording.py` compares two entities' words.

The entities that are most like the given one also speak for their own answers, and for the answers
of those in turn, as a term's siblings speak for its parent and its ancestors.
"""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from kbfactor.core.compiled import compiled, compiled_inline
from kbfactor.ranking.top import take_best
from kbfactor.reranker.graph.adjacency import Graph, answers_of, sampled_answers
from kbfactor.reranker.graph.index import PathIndex
from kbfactor.reranker.interfaces import CandidateSource, FeatureGroup, Query, cached

if TYPE_CHECKING:
    from kbfactor.reranker.nodes.index import NodeIndex
    from kbfactor.reranker.nodes.wording import WordCounts

WORDING = "wording"  # what a `NodeIndex` must offer
# These two are in the order of `nodes/wording.py`.
SIMILARITIES = (
    "cosine of the names",
    "cosine of all the words",
    "part of its name in the given name",
    "part of its name early in the given text",
)
NAMES, ALL_WORDS, IN_NAME, IN_TEXT = range(len(SIMILARITIES))
COMPARISONS = (
    "log of the words in the given name",
    "log of the words in its name",
    "its name is within the given name",
    "its name is a phrase of the given name",
    "the given name is within its name",
    "part of its name that ends the given name",
    "part of its name that starts the given name",
    "same last word",
    "same first word",
    "same last letters",
    "log of the rarity of the added words",
    "log of the rarity of the dropped words",
    "log of the rarity of the added words that the given text lacks",
    "how early the given text names it",
    "how early its text names the given entity",
    "how often the word before its mention leads to an answer",
    "how often the word after its mention follows an answer",
    "log of the facts with this change of words",
    "log of the facts that drop these words",
    "log of the facts that add these words",
    "log of the facts with the rarest dropped word",
    "log of the chance of the dropped words",
    "log of the chance of the kept words",
    "log of the chance of the added words",
    "lowest chance of an added word",
    "its name is the longest within the given name",
    "its mention is part of a longer one",
    "its mention is the first and the longest",
)
_VIEWS = (
    "of the candidate",
    "less the best",
    "of the nearest that it answers",
    "as a vote of those that it answers",
    "as a vote of those below it",
    "on average among those that it answers",
    "of its own nearest answer",
)
_ANALOGIES = (
    "vote by analogy",
    "analogy with a fact",
    *(f"{similarity}, by analogy" for similarity in SIMILARITIES),
)
_FEATURE_NAMES = (
    *(f"{similarity}, {view}" for similarity in SIMILARITIES for view in _VIEWS),
    *_ANALOGIES,
    *COMPARISONS,
    "log of the candidate's own answers",
)
MIN_COSINE = 0.15  # of two names, for their change of words to be looked up
_NEAREST = 24  # entities that vote
_SHARPNESS = 6  # a vote is this power of the similarity, as a share of the highest
_MAX_REACHED = 24  # by one entity's vote
_OF_A_STEP = 0.6
_MAX_MEMBERS = 24
_CACHED_CORES = 4096


@cached
def word_counts_of(index: PathIndex, nodes: "NodeIndex", directed_relation: int) -> "WordCounts":
    """Return how words change from an entity to its answer, under a directed relation."""
    return nodes.wording.count_words(*index.edges(directed_relation))


class _Likeness(NamedTuple):
    """What one entity's words say of all others, under a directed relation."""

    table: np.ndarray  # (SIMILARITIES, entities), from 0 to 1
    nearest: np.ndarray  # (SIMILARITIES, _NEAREST), best first
    votes: np.ndarray  # (entities,)


def narrowed(table: np.ndarray, among: np.ndarray) -> np.ndarray:
    """Return those of some entities whose names are within the given one, the closest first.

    `table` has the given entity's `SIMILARITIES`.
    """
    within = among[table[IN_NAME, among] > 0.999]
    return within[np.argsort(-table[NAMES, within], kind="stable")]


def _likeness(index: PathIndex, nodes: "NodeIndex", entity: int, relation: int) -> _Likeness:
    """Return what an entity's words say of the others, as answers under a directed relation."""
    table = nodes.wording.similarities.of(entity)
    nearest, votes = _vote_by_nearest(index.graph, relation, table)
    alike = (table[NAMES] > MIN_COSINE).nonzero()[0]
    counts = nodes.wording.change_counts(word_counts_of(index, nodes, relation), entity, alike)
    votes[alike[counts > 0]] += 2
    return _Likeness(table, nearest, votes)


def _above(
    index: PathIndex, nodes: "NodeIndex", core: int, relation: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the entities (n,) that are above the core, or likely are, and their `_ANALOGIES`."""
    reached, steps = np.empty((2, _MAX_REACHED), np.int32)
    if (count := _reach(index.graph, relation, np.int32(core), reached, steps)) > 1:
        features = np.zeros((count - 1, len(_ANALOGIES)), np.float32)
        features[:, :2] = 1 / steps[1:count, None]
        return reached[1:count], features
    table, _, votes = _likeness(index, nodes, core, relation)
    above = reached[: len(votes)]
    take_best(votes, above)
    shares = votes[above] / (votes[above[0]] + 1e-6)
    return above, np.column_stack([shares, np.zeros_like(shares), *table[:, above]])


@cached
def _cached_above(index: PathIndex, nodes: "NodeIndex") -> Callable[..., tuple[np.ndarray, ...]]:
    return lru_cache(_CACHED_CORES)(partial(_above, index, nodes))


@cached
def _evidence(query: Query) -> tuple[_Likeness, np.ndarray, np.ndarray]:
    """Return the query's likeness, then some entities (n,) and their `_ANALOGIES` (n, features).

    The *core* is the entity whose name the given one narrows most closely. If "X" is under "Y", or
    likely is, then "rare X" may be under "rare Y".
    """
    likeness = _likeness(query.index, query.nodes, query.entity, query.directed_relation)
    within = narrowed(likeness.table, likeness.nearest[IN_NAME])
    if not len(within):
        return likeness, within, np.empty((0, len(_ANALOGIES)), np.float32)
    core = int(within[0])
    above, features = _cached_above(query.index, query.nodes)(core, query.directed_relation)
    rows, changed = query.nodes.wording.changed_alike(core, query.entity, above)
    return likeness, changed, features[rows]


def _votes(query: Query) -> np.ndarray:
    likeness, entities, features = _evidence(query)
    votes = likeness.votes.copy()
    if len(entities):
        votes[entities] += 2 * features[:, 0]
    return votes


def _describe(query: Query, candidates: np.ndarray, out: np.ndarray) -> None:
    relation = query.directed_relation
    (table, nearest, _), entities, features = _evidence(query)
    _gather(query.index.graph, relation, table, nearest, candidates, out)
    first = len(SIMILARITIES) * len(_VIEWS)
    if len(entities):
        rows, columns = np.nonzero(candidates[:, None] == entities)
        out[rows, first : first + len(_ANALOGIES)] = features[columns]
    word_counts = word_counts_of(query.index, query.nodes, relation)
    compared = out[:, first + len(_ANALOGIES) :]
    query.nodes.wording.compare(word_counts, query.entity, candidates, compared)


SOURCE = CandidateSource("wording", 0.3, _votes, needs=WORDING)
FEATURES = FeatureGroup(_FEATURE_NAMES, _describe, as_logs=False, needs=WORDING)


@compiled_inline
def _reach(graph: Graph, relation: int, entity: int, reached: np.ndarray, steps: np.ndarray) -> int:
    """List the entity, its answers, theirs and so on, with their steps. Returns their number."""
    reached[0] = entity
    steps[0] = 0
    count = 1
    done = 0
    while done < count:
        for edge in sampled_answers(graph, reached[done], relation, _MAX_REACHED // 2):
            is_new = count < len(reached)
            for earlier in range(count):
                is_new &= reached[earlier] != graph.targets[edge]
            if is_new:
                reached[count] = graph.targets[edge]
                steps[count] = steps[done] + 1
                count += 1
        done += 1
    return count


@compiled
def _vote_by_nearest(graph: Graph, relation: int, table: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the `nearest` and the `votes` of a `_Likeness`."""
    nearest = np.empty((len(table), min(_NEAREST, table.shape[1])), np.int32)
    votes = np.zeros(table.shape[1], np.float32)
    reached = np.empty(_MAX_REACHED, np.int32)
    steps = np.empty(_MAX_REACHED, np.int32)
    for kind in range(len(table)):
        take_best(table[kind], nearest[kind])
        best = table[kind, nearest[kind, 0]]
        for other in nearest[kind]:
            vote = best * (table[kind, other] / (best + 1e-6)) ** 4
            for position in range(_reach(graph, relation, other, reached, steps) if vote else 0):
                # A term like the given one is mostly its sibling, and one that it names its parent.
                wrong_steps = abs(steps[position] - (kind < IN_NAME))
                votes[reached[position]] += vote * 0.25**wrong_steps
    return nearest, votes


@compiled
def _gather(
    graph: Graph,
    relation: int,
    table: np.ndarray,
    nearest: np.ndarray,
    candidates: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write each of the `_VIEWS` of each similarity, and the last feature."""
    rows = np.full(table.shape[1], -1, np.int32)
    for row in range(len(candidates)):
        rows[candidates[row]] = row
    reached = np.empty(_MAX_REACHED, np.int32)
    steps = np.empty(_MAX_REACHED, np.int32)
    for kind in range(len(table)):
        similarities = table[kind]
        views = out[:, kind * len(_VIEWS) :]
        best = similarities[nearest[kind, 0]]
        total = 1e-6
        for other in nearest[kind]:
            vote = (similarities[other] / (best + 1e-6)) ** _SHARPNESS
            total += vote
            for position in range(1, _reach(graph, relation, other, reached, steps) if vote else 0):
                row = rows[reached[position]]
                if row >= 0 and steps[position] == 1:
                    views[row, 2] = max(views[row, 2], similarities[other])
                    views[row, 3] += vote
                elif row >= 0:
                    views[row, 4] += vote * _OF_A_STEP ** (steps[position] - 2)
        for row in range(len(candidates)):
            views[row, 0] = similarities[candidates[row]]
            views[row, 1] = views[row, 0] - best
            views[row, 3] = np.sqrt(views[row, 3] / total)
            views[row, 4] = np.sqrt(views[row, 4] / total)
    for row in range(len(candidates)):
        edges = sampled_answers(graph, candidates[row], relation ^ 1, _MAX_MEMBERS)
        for edge in edges:
            for kind in range(len(table)):
                out[row, kind * len(_VIEWS) + 5] += table[kind, graph.targets[edge]] / len(edges)
        for edge in sampled_answers(graph, candidates[row], relation, _MAX_MEMBERS):
            for kind in range(len(table)):
                column = kind * len(_VIEWS) + 6
                out[row, column] = max(out[row, column], table[kind, graph.targets[edge]])
        first, stop = answers_of(graph, candidates[row], relation)
        out[row, -1] = np.log1p(stop - first)
