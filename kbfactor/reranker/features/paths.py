"""Evidence from path rules: what the paths from a query's entity say of the entities they reach.

A rule's *strength* is its odds of being right among entities that have the relation at all. It is
adjusted for each query, by how well the rule finds that query's known answers.
"""

from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from kbfactor.core.compiled import compiled, unsigned
from kbfactor.reranker.graph.adjacency import Graph, edges_of
from kbfactor.reranker.graph.keys import find_keys
from kbfactor.reranker.graph.rules import SMOOTHING, Rules, rule_key
from kbfactor.reranker.graph.walk import Walk, paths_of, walk_from
from kbfactor.reranker.interfaces import (
    CandidateSource,
    FeatureGroup,
    Query,
    Scratch,
    Votes,
    cached,
)

_NAMES = (
    "first strength",
    "second strength",
    "third strength",
    "first confidence",
    "second confidence",
    "third confidence",
    "sum of confidences",
    "sum of strengths",
    "sum of strengths by paths",
    "sum of strengths by share of the paths",
    "rules",
    "support of the strongest",
    "paths of the strongest",
    "ends of the strongest",
    "odds at length 1",
    "odds at length 2",
    "odds at length 3",
    "odds beyond",
    "random walk of length 2",
    "random walk of length 3",
    "random walk beyond",
    "paths",
)
_FIRST_ODDS = _NAMES.index("odds at length 1")
_FIRST_WALK = _NAMES.index("random walk of length 2")
_PRIOR_ENDS = 10  # a rule's own odds count for as much as this many of one query's ends


class _Weighed(NamedTuple):
    """What is known of each metapath of a walk."""

    rules: np.ndarray  # its rule for the query's relation, or -1
    strengths: np.ndarray
    end_counts: np.ndarray  # the number of entities that it reaches


@cached
def _walk(query: Query) -> tuple[_Weighed, Votes]:
    """Walk from the query's entity, and return what its metapaths say."""
    index = query.index
    count = walk_from(index.graph, query.entity, query.walk)
    weighed = _Weighed(np.full(count, -1, np.int32), np.empty(count), np.empty(count, np.int32))
    votes = _weigh_metapaths(
        index.rules, query.walk, query.directed_relation, query.answers, query.scratch, weighed
    )
    return weighed, Votes(*votes)


def _describe(query: Query, candidates: np.ndarray, out: np.ndarray) -> None:
    index = query.index
    weighed = _walk(query)[0]
    _describe_paths(
        index.graph, index.rules, query.walk, weighed, candidates, query.scratch.marks, out
    )


SOURCE = CandidateSource("path rules", 0.4, lambda query: _walk(query)[1])
FEATURES = FeatureGroup(_NAMES, _describe)


@compiled
def _weigh_metapaths(
    rules: Rules,
    walk: Walk,
    directed_relation: int,
    answers: np.ndarray,
    scratch: Scratch,
    weighed: _Weighed,
) -> tuple[np.ndarray, np.ndarray]:
    """Fill `weighed`, and return the rules' votes with the entities that they are for."""
    visits, votes, is_answer, _, reached = scratch
    for answer in answers:
        is_answer[answer] = 1
    keys = np.empty(len(weighed.rules) - 1, np.int64)
    for row in range(len(keys)):
        keys[row] = rule_key(walk.metapath_keys[row + 1], directed_relation, rules.relation_bits)
    rows, found = find_keys(rules.key_index, rules.keys, keys)
    distinct = np.empty(len(walk.ends), np.uint32)
    count = 0
    for index, rule in enumerate(found):
        metapath = rows[index] + 1
        ends = 0
        hits = np.float32(0)
        for path in paths_of(walk, metapath):
            end = unsigned(walk.ends[path])
            is_new = visits[end] != metapath  # a branch would be mispredicted
            visits[end] = metapath
            distinct[unsigned(ends)] = end
            ends += is_new
            hits += is_answer[end] * np.float32(is_new)
        share = rules.support[rule] / (rules.asking_pairs[rule] + SMOOTHING)
        share = (hits + _PRIOR_ENDS * share) / (ends + _PRIOR_ENDS)
        weighed.rules[metapath] = rule
        weighed.strengths[metapath] = share / (1 - share)
        weighed.end_counts[metapath] = ends
        for position in range(ends):
            end = distinct[position]
            reached[unsigned(count)] = end
            count += votes[end] == 0
            votes[end] += share * share
    for answer in answers:
        is_answer[answer] = 0
    values = np.empty(count, np.float32)
    for index in range(count):
        end = unsigned(reached[index])
        values[index] = votes[end]
        votes[end] = visits[end] = 0
    return values, reached[:count].copy()


@compiled
def _describe_paths(
    graph: Graph,
    rules: Rules,
    walk: Walk,
    weighed: _Weighed,
    candidates: np.ndarray,
    marks: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write the features, whose columns are numbered as in `_NAMES`. `marks` is scratch space."""
    for row in range(len(candidates)):
        marks[candidates[row]] = row + 1
    repeats = np.zeros(len(out), np.int32)
    reached = np.zeros(len(out) + 1, np.uint32)
    listed = np.empty(len(walk.ends), np.uint32)  # a metapath's paths that end at a candidate
    # The probability that a random walk takes each path, and then any one edge.
    probabilities = np.empty(len(walk.ends), np.float32)
    longest = walk.metapath_lengths[len(weighed.rules) - 1]
    first, stop = edges_of(graph, walk.ends[0])
    probabilities[0] = 1 / max(1, stop - first)
    for metapath in range(1, len(weighed.rules)):
        length = walk.metapath_lengths[metapath]
        odds_column = _FIRST_ODDS + min(length, 4) - 1
        walk_column = _FIRST_WALK + min(length, 4) - 2
        paths = paths_of(walk, metapath)
        if length < longest:
            for path in paths:
                first, stop = edges_of(graph, walk.ends[path])
                probabilities[path] = probabilities[unsigned(walk.parents[path])] / (stop - first)
        listed_count = 0
        for path in paths:
            listed[unsigned(listed_count)] = path
            listed_count += marks[unsigned(walk.ends[path])] > 0  # a branch would be mispredicted
        count = 0
        for index in range(listed_count):
            path = listed[index]
            row = marks[unsigned(walk.ends[path])] - 1
            if length >= 2:
                out[row, walk_column] += probabilities[unsigned(walk.parents[path])]
                out[row, 21] += 1
            reached[unsigned(count)] = row
            count += repeats[row] == 0
            repeats[row] += 1

        rule = weighed.rules[metapath]
        if rule < 0 or count == 0:
            for index in range(count):
                repeats[reached[index]] = 0
            continue
        support = rules.support[rule]
        strength = weighed.strengths[metapath]
        ends = weighed.end_counts[metapath]
        confidence = support / (rules.pairs[rule] + SMOOTHING)
        odds = support / (rules.asking_pairs[rule] - support + SMOOTHING)
        for index in range(count):
            row = reached[index]
            times = repeats[row]
            repeats[row] = 0
            if strength > out[row, 0]:
                out[row, 11] = support
                out[row, 12] = times
                out[row, 13] = ends
            keep_best_three(out, row, 0, strength)
            keep_best_three(out, row, 3, confidence)
            out[row, 6] += confidence
            out[row, 7] += strength
            out[row, 8] += strength * times
            out[row, 9] += strength * times * ends / len(paths)
            out[row, 10] += 1
            out[row, odds_column] = max(out[row, odds_column], odds)
    for candidate in candidates:
        marks[candidate] = 0


@register_jitable(forceinline=True)
def keep_best_three(table: np.ndarray, row: int, first: int, value: float) -> None:
    """Keep the three highest values met so far, in order, from the column `first` on."""
    single = np.float32(value)
    table[row, first + 2] = max(table[row, first + 2], min(single, table[row, first + 1]))
    table[row, first + 1] = max(table[row, first + 1], min(single, table[row, first]))
    table[row, first] = max(table[row, first], single)
