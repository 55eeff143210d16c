"""Evidence from path rules: what the paths from a query's entity say of the entities they reach.

A rule's *strength* is its odds of being right among entities that have the relation at all. It is
adjusted for each query, by how well the rule finds that query's known answers.
"""

from typing import NamedTuple

import numpy as np

from kbfactor.core.compiled import compiled, compiled_inline, unsigned
from kbfactor.reranker.graph.adjacency import Graph, edges_of
from kbfactor.reranker.graph.keys import find_keys
from kbfactor.reranker.graph.rules import SMOOTHING, Rules, rule_key
from kbfactor.reranker.graph.walk import Walk, paths_of, walk_from
from kbfactor.reranker.interfaces import CandidateSource, FeatureGroup, Query, cached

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
_PRIOR_ENDS = 10  # a rule's own odds count for as much as this many of one query's ends


class _Walked(NamedTuple):
    metapath_count: int
    rules: np.ndarray  # each metapath's rule for the query's relation, or -1
    weights: np.ndarray  # each metapath's strength, and the number of entities that it reaches
    votes: np.ndarray  # for every entity


@cached
def _walk(query: Query) -> _Walked:
    """Walk from the query's entity, and return what its metapaths say."""
    index = query.index
    walk = query.walk
    count = walk_from(index.graph, query.entity, walk)
    known = np.zeros(index.entity_count, bool)
    known[query.answers] = True
    votes = np.zeros(index.entity_count, np.float32)
    found = _Walked(count, np.empty(count, np.int32), np.empty((count, 2)), votes)
    _weigh_metapaths(index.rules, walk, query.directed_relation, known, *found)
    return found


def _describe(query: Query, candidates: np.ndarray, out: np.ndarray) -> None:
    index = query.index
    rows = np.full(query.index.entity_count, -1, np.int32)
    rows[candidates] = np.arange(len(candidates))
    walked = _walk(query)
    _describe_paths(
        index.graph,
        index.rules,
        query.walk,
        walked.metapath_count,
        walked.rules,
        walked.weights,
        rows,
        out,
    )


SOURCE = CandidateSource("path rules", 0.4, lambda query: _walk(query).votes)
FEATURES = FeatureGroup(_NAMES, _describe)


@compiled
def _weigh_metapaths(
    rules: Rules,
    walk: Walk,
    directed_relation: int,
    known: np.ndarray,
    metapath_count: int,
    metapath_rules: np.ndarray,
    metapath_weights: np.ndarray,
    votes: np.ndarray,
) -> None:
    """Find and weigh each metapath's rule, and add its votes to the entities that it reaches."""
    visits = np.zeros(len(known), np.int32)
    keys = rule_key(walk.metapath_keys[1:metapath_count], directed_relation, rules.relation_bits)
    rows, found = find_keys(rules.key_index, rules.keys, keys)
    metapath_rules[:] = -1
    for index, rule in enumerate(found):
        metapath = rows[index] + 1
        paths = paths_of(walk, metapath)
        metapath_rules[metapath] = rule
        ends = answers = 0
        for path in paths:
            end = unsigned(walk.ends[path])
            if visits[end] != metapath:
                visits[end] = metapath
                ends += 1
                answers += known[end]
        share = rules.support[rule] / (rules.asking_pairs[rule] + SMOOTHING)
        share = (answers + _PRIOR_ENDS * share) / (ends + _PRIOR_ENDS)
        metapath_weights[metapath, 0] = share / (1 - share)
        metapath_weights[metapath, 1] = ends
        for path in paths:
            end = unsigned(walk.ends[path])
            if visits[end] == metapath:
                visits[end] = 0
                votes[end] += share * share


@compiled
def _describe_paths(
    graph: Graph,
    rules: Rules,
    walk: Walk,
    metapath_count: int,
    metapath_rules: np.ndarray,
    metapath_weights: np.ndarray,
    rows: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write the features. `rows` gives each entity's row of `out`, or -1."""
    repeats = np.zeros(len(out), np.int32)
    reached = np.zeros(len(out), np.int32)
    # The probability that a random walk takes each path, and then any one edge.
    probabilities = np.zeros(len(walk.ends), np.float32)
    for metapath in range(metapath_count):
        length = walk.metapath_lengths[metapath]
        count = 0
        paths = paths_of(walk, metapath)
        for path in paths:
            end = unsigned(walk.ends[path])
            probability = probabilities[unsigned(walk.parents[path])] if path else 1.0
            if length < walk.metapath_lengths[metapath_count - 1]:
                first, stop = edges_of(graph, end)
                probabilities[path] = probability / (stop - first)
            row = rows[end]
            if row < 0:
                continue
            if length >= 2:
                out[row, 16 + min(length, 4)] += probability
                out[row, 21] += 1
            if repeats[row] == 0:
                reached[count] = row
                count += 1
            repeats[row] += 1

        rule = metapath_rules[metapath] if metapath else -1
        for index in range(count):
            row = reached[index]
            times = repeats[row]
            repeats[row] = 0
            if rule < 0:
                continue
            support = rules.support[rule]
            strength = metapath_weights[metapath, 0]
            confidence = support / (rules.pairs[rule] + SMOOTHING)
            if strength > out[row, 0]:
                out[row, 11] = support
                out[row, 12] = times
                out[row, 13] = metapath_weights[metapath, 1]
            keep_best_three(out, row, 0, strength)
            keep_best_three(out, row, 3, confidence)
            out[row, 6] += confidence
            out[row, 7] += strength
            out[row, 8] += strength * times
            out[row, 9] += strength * times * metapath_weights[metapath, 1] / len(paths)
            out[row, 10] += 1
            odds = support / (rules.asking_pairs[rule] - support + SMOOTHING)
            column = 13 + min(length, 4)
            out[row, column] = max(out[row, column], odds)


@compiled_inline
def keep_best_three(table: np.ndarray, row: int, first: int, value: float) -> None:
    """Keep the three highest values met so far, in order, from the column `first` on."""
    if value > table[row, first + 2]:
        table[row, first + 2] = min(value, table[row, first + 1])
        table[row, first + 1] = min(max(value, table[row, first + 1]), table[row, first])
        table[row, first] = max(value, table[row, first])
