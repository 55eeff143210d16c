"""Finding the rules of a graph, by walking twice from each entity.

The first walk records a *hit* whenever a path ends at an entity that a fact also links to its
start. A rule's support is its number of hits. The second walk counts all the pairs that each
rule's metapath joins.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from kbfactor.core.compiled import compiled, in_parallel, shares
from kbfactor.core.workers import parallel_map
from kbfactor.reranker.graph.adjacency import Graph, edges_of
from kbfactor.reranker.graph.rules import MIN_SUPPORT, Rules, first_rule, index_rules, rule_key
from kbfactor.reranker.graph.walk import Walk, walk_from

_MAX_RULES = 3_000_000
_MAX_HITS = 60_000_000  # 8 bytes each; past this, no more entities are walked
_HITS_PER_PATH = 32  # room for one walk's hits, for each path of its budget
_ROUND = 256  # entities between looks at the limits
_SHARD = 4096  # entities in a task of the second walk


def mine_rules(
    graph: Graph,
    new_walk: Callable[[], Walk],
    starts: np.ndarray,
    out_of_time: Callable[[], bool],
    advance: Callable[[int], object] = lambda count: None,
) -> Rules:
    """Return the rules that hold on paths from `starts`, or from as many as the limits allow.

    `advance` is told of each few walks.
    """
    found: list[np.ndarray] = []
    walked = 0
    rounds = _cut(starts, _ROUND)
    for entities, hits in zip(
        rounds, parallel_map(partial(_find_hits, graph, new_walk), rounds), strict=True
    ):
        found += hits
        walked += len(entities)
        advance(len(entities))
        if sum(map(len, found)) > _MAX_HITS or out_of_time():
            break
    keys, support = _commonest(found)

    counts = np.zeros((2, len(keys)), np.int64)
    shards = _cut(starts[:walked], _SHARD)
    rules = index_rules(keys, support, counts[0], counts[1], len(new_walk().relation_sizes))
    counted = parallel_map(partial(_pair_counts, graph, new_walk, rules), shards)
    for entities, shard_counts in zip(shards, counted, strict=True):
        counts = counts + shard_counts
        advance(len(entities))
    return rules._replace(pairs=counts[0], asking_pairs=counts[1])


def _cut(entities: np.ndarray, size: int) -> list[np.ndarray]:
    return np.split(entities, range(size, len(entities), size))


def _find_hits(graph: Graph, new_walk: Callable[[], Walk], starts: np.ndarray) -> list[np.ndarray]:
    """Return arrays with a rule's key for each hit on the paths from `starts`."""
    found: list[np.ndarray] = []

    def find(some: np.ndarray) -> None:
        walk = new_walk()
        hits = np.empty(2 * _HITS_PER_PATH * len(walk.ends), np.int64)
        while len(some):
            done, count = _hits(graph, walk, some, len(walk.relation_sizes).bit_length(), hits)
            found.append(hits[:count].copy())
            some = some[done:]

    in_parallel(find, [starts[share] for share in shares(len(starts))])
    return found


def _pair_counts(
    graph: Graph, new_walk: Callable[[], Walk], rules: Rules, starts: np.ndarray
) -> np.ndarray:
    """Return (2, rules) counts from these starts alone: `pairs`, and `asking_pairs`."""
    found: list[np.ndarray] = []

    def count(some: np.ndarray) -> None:
        counts = np.zeros((2, len(rules.keys)), np.int64)
        found.append(counts)
        _count_pairs(
            graph, new_walk(), some, rules._replace(pairs=counts[0], asking_pairs=counts[1])
        )

    in_parallel(count, [starts[share] for share in shares(len(starts))])
    return sum(found[1:], found[0])


def _commonest(found: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Return the keys with enough hits, and their counts. `found` is emptied, to free memory."""
    hits = np.concatenate(found)
    found.clear()
    hits.sort()
    firsts = np.flatnonzero(np.append(True, hits[1:] != hits[:-1])[: len(hits)])
    support = np.diff(firsts, append=len(hits))
    least = MIN_SUPPORT
    if len(support) > _MAX_RULES:
        least = max(least, np.partition(support, -_MAX_RULES)[-_MAX_RULES] + 1)
    return hits[firsts[support >= least]], support[support >= least]


@compiled
def _hits(
    graph: Graph, walk: Walk, starts: np.ndarray, relation_bits: int, hits: np.ndarray
) -> tuple[int, int]:
    """Write a rule's key for each pair that bears it out. Return the counts of starts and keys."""
    entity_count = len(graph.entity_groups) - 1
    links = np.zeros(entity_count, np.int32)  # 1 + the start's last edge to each entity
    visits = np.zeros(entity_count, np.int64)
    done = count = visit = 0
    while done < len(starts) and count < len(hits) // 2:
        start = starts[done]
        room = count + len(hits) // 2
        first, stop = edges_of(graph, start)
        earlier_links = np.zeros(stop - first, np.int32)
        for edge in range(first, stop):
            earlier_links[edge - first] = links[graph.targets[edge]]
            links[graph.targets[edge]] = edge + 1
        # Queries pass an int64 too, so the walk is compiled only once.
        for metapath in range(1, walk_from(graph, np.int64(start), walk)):
            visit += 1
            key = walk.metapath_keys[metapath]
            itself = walk.last_relations[metapath] if walk.metapath_lengths[metapath] == 1 else -1
            for path in range(walk.metapath_starts[metapath], walk.metapath_stops[metapath]):
                end = walk.ends[path]
                link = links[end]
                if link == 0 or visits[end] == visit:
                    continue
                visits[end] = visit
                while link and count < room:
                    relation = graph.group_relations[graph.peers[link - 1]] ^ 1
                    if relation != itself:
                        hits[count] = rule_key(key, relation, relation_bits)
                        count += 1
                    link = earlier_links[link - 1 - first]
        for edge in range(first, stop):
            links[graph.targets[edge]] = 0
        done += 1
    return done, count


@compiled
def _count_pairs(graph: Graph, walk: Walk, starts: np.ndarray, rules: Rules) -> None:
    """Add the pairs that begin at `starts` to each rule's `pairs` and `asking_pairs`."""
    visits = np.zeros(len(graph.entity_groups) - 1, np.int64)
    taken_by = np.zeros(len(walk.relation_sizes), np.int64)  # 1 + the last start with the relation
    visit = 0
    for start in starts:
        for group in range(graph.entity_groups[start], graph.entity_groups[start + 1]):
            taken_by[graph.group_relations[group]] = start + 1
        for metapath in range(1, walk_from(graph, np.int64(start), walk)):
            paths = range(walk.metapath_starts[metapath], walk.metapath_stops[metapath])
            if not len(paths):
                continue
            base = rule_key(walk.metapath_keys[metapath], 0, rules.relation_bits)
            rule = first_rule(rules, base)
            ends = 0
            while rule < len(rules.keys) and rules.keys[rule] - base < len(taken_by):
                if ends == 0:
                    visit += 1
                    for path in paths:
                        ends += visits[walk.ends[path]] != visit
                        visits[walk.ends[path]] = visit
                rules.pairs[rule] += ends
                if taken_by[rules.keys[rule] - base] == start + 1:
                    rules.asking_pairs[rule] += ends
                rule += 1
