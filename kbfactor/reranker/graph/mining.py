"""Finding the rules of a graph, by walking from each entity.

A walk records a *hit* whenever a path ends at an entity that a fact also links to its start. A
rule's support is its number of hits. A walk also leaves a *tally*: each of its metapaths, with the
number of entities that it reaches. Once the rules are known, the tallies give the pairs that each
rule's metapath joins. An entity whose tally there was no room to keep is walked again.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from kbfactor.core.compiled import compiled, in_parallel, shares, unsigned
from kbfactor.core.workers import current_workers, parallel_map
from kbfactor.reranker.graph.adjacency import Graph, edges_of
from kbfactor.reranker.graph.keys import KeyIndex, find_keys, index_keys
from kbfactor.reranker.graph.rules import MIN_SUPPORT, Rules, index_rules, rule_key
from kbfactor.reranker.graph.walk import Walk, paths_of, walk_from

_MAX_RULES = 3_000_000
_MAX_HITS = 60_000_000  # 8 bytes each; past this, no more entities are walked
_MAX_KEPT = 80_000_000  # hits and entries of tallies together, of 8 bytes each
_HITS_PER_PATH = 32  # room for one walk's hits, for each path of its budget
_ROUND = 256  # entities between looks at the limits
_SHARD = 4096  # entities in a task that walks again


class _Tallies(NamedTuple):
    """The tallies of some walks, end to end.

    An entry is a rule's key, with a count of entities where the relation would be. A count that
    does not fit there takes several entries.
    """

    starts: np.ndarray  # the entity of each walk
    bounds: np.ndarray  # where each walk's entries begin, and where the last one's end
    entries: np.ndarray


class _Metapaths(NamedTuple):
    """The distinct metapaths of the rules, sorted by key."""

    keys: np.ndarray
    key_index: KeyIndex
    rule_starts: np.ndarray  # the first rule of each
    relations: np.ndarray  # for each rule, the directed relation that it implies
    directed_count: int
    relation_bits: int


def mine_rules(
    graph: Graph,
    new_walk: Callable[[], Walk],
    starts: np.ndarray,
    out_of_time: Callable[[], bool],
    advance: Callable[[int], object] = lambda count: None,
) -> Rules:
    """Return the rules that hold on paths from `starts`, or from as many as the limits allow.

    `advance` is told of each few entities twice: for their hits, and for their pairs.
    """
    hits: list[np.ndarray] = []
    kept: list[_Tallies] = []
    to_walk_again = [starts[:0]]
    # A cluster walks again sooner than this one machine would count.
    room = 0 if current_workers().nodes else _MAX_KEPT
    hit_count = 0
    kept_count = 0
    rounds = _cut(starts, _ROUND)
    for entities, (round_hits, tallies) in zip(
        rounds, parallel_map(partial(_walk_all, graph, new_walk), rounds), strict=True
    ):
        hits += round_hits
        hit_count += sum(map(len, round_hits))
        kept += tallies
        kept_count += sum(len(part.entries) for part in tallies)
        while kept and hit_count + kept_count > room:
            dropped = kept.pop()
            kept_count -= len(dropped.entries)
            to_walk_again.append(dropped.starts)
        advance(len(entities))
        if hit_count > _MAX_HITS or out_of_time():
            break
    keys, support = _commonest(hits)

    directed_count = len(new_walk().relation_sizes)
    metapaths = _metapaths_of(keys, directed_count)
    counts = _pair_counts(graph, metapaths, kept)
    advance(sum(len(part.starts) for part in kept))
    kept.clear()
    shards = _cut(np.concatenate(to_walk_again), _SHARD)
    counted = parallel_map(partial(_walk_and_count, graph, new_walk, metapaths), shards)
    for entities, shard_counts in zip(shards, counted, strict=True):
        counts += shard_counts
        advance(len(entities))
    pairs, asking_pairs = np.split(counts, [len(metapaths.keys)])
    pairs = pairs.repeat(np.diff(metapaths.rule_starts))
    return index_rules(keys, support, pairs, asking_pairs, directed_count)


def _cut(entities: np.ndarray, size: int) -> list[np.ndarray]:
    """Return the entities in parts of at most `size`."""
    return [entities[start : start + size] for start in range(0, len(entities), size)]


def _walk_all(
    graph: Graph, new_walk: Callable[[], Walk], starts: np.ndarray
) -> tuple[list[np.ndarray], list[_Tallies]]:
    """Return arrays with a rule's key for each hit on the paths from `starts`, and the tallies."""
    found_hits: list[np.ndarray] = []
    found_tallies: list[_Tallies] = []

    def walk_some(some: np.ndarray) -> None:
        walk = new_walk()
        hits, entries = np.empty((2, 2 * _HITS_PER_PATH * len(walk.ends)), np.int64)
        while len(some):
            bounds = np.zeros(len(some) + 1, np.int64)
            tallies = _Tallies(some, bounds, entries)
            done, count = _record(graph, walk, len(walk.relation_sizes).bit_length(), hits, tallies)
            found_hits.append(hits[:count].copy())
            written = entries[: bounds[done]].copy()
            found_tallies.append(_Tallies(some[:done], bounds[: done + 1], written))
            some = some[done:]

    in_parallel(walk_some, [starts[share] for share in shares(len(starts))])
    return found_hits, found_tallies


def _walk_and_count(
    graph: Graph, new_walk: Callable[[], Walk], metapaths: _Metapaths, starts: np.ndarray
) -> np.ndarray:
    """Return the `_pair_counts` of these starts."""
    counts = (
        _pair_counts(graph, metapaths, _walk_all(graph, new_walk, some)[1])
        for some in _cut(starts, 4 * _ROUND)
    )
    return sum(counts, np.zeros((), np.int64))


def _pair_counts(graph: Graph, metapaths: _Metapaths, tallies: list[_Tallies]) -> np.ndarray:
    """Return the `pairs` of each metapath in these tallies, then each rule's `asking_pairs`."""
    found: list[np.ndarray] = []

    def count(share: slice) -> None:
        counts = np.zeros(len(metapaths.keys) + len(metapaths.relations), np.int64)
        for part in tallies[share]:
            _count_pairs(graph, metapaths, part, *np.split(counts, [len(metapaths.keys)]))
        found.append(counts)

    in_parallel(count, shares(len(tallies)))
    return sum(found[1:], found[0])


def _commonest(found: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Return the keys with enough hits, and their counts. `found` is emptied, to free memory."""
    hits = np.concatenate(found)
    found.clear()
    hits.sort()
    # Of a key's hits, all but the last few are followed by enough others.
    later = hits[MIN_SUPPORT - 1 :]
    hits = later[later == hits[: len(later)]]
    firsts = np.flatnonzero(np.append(True, hits[1:] != hits[:-1])[: len(hits)])
    support = np.diff(firsts, append=len(hits)) + MIN_SUPPORT - 1
    least = MIN_SUPPORT
    if len(support) >= _MAX_RULES:
        least = np.partition(support, -_MAX_RULES)[-_MAX_RULES] + 1
    return hits[firsts[support >= least]], support[support >= least]


def _metapaths_of(keys: np.ndarray, directed_count: int) -> _Metapaths:
    """Return the metapaths of the rules that have these sorted keys."""
    bits = directed_count.bit_length()
    relations = keys % 2**bits
    metapath_keys = keys - relations
    firsts = np.flatnonzero(np.diff(metapath_keys, prepend=-1))
    return _Metapaths(
        keys=metapath_keys[firsts],
        key_index=index_keys(metapath_keys[firsts]),
        rule_starts=np.append(firsts, len(keys)).astype(np.uint32),
        relations=relations.astype(np.uint32),
        directed_count=directed_count,
        relation_bits=bits,
    )


@compiled
def _record(
    graph: Graph, walk: Walk, relation_bits: int, hits: np.ndarray, tallies: _Tallies
) -> tuple[int, int]:
    """Walk from the tallies' starts while there is room, and write the hits and the tallies.

    Returns the number of walks and of hits.
    """
    entity_count = len(graph.entity_groups) - 1
    links = np.zeros(entity_count, np.int32)  # 1 + the start's last edge to each entity
    visits = np.zeros(entity_count, np.int32)
    most_in_entry = 2**relation_bits - 1
    done = count = written = visit = 0
    while done < len(tallies.starts) and max(count, written) < len(hits) // 2:
        start = tallies.starts[done]
        room = count + len(hits) // 2
        first, stop = edges_of(graph, start)
        earlier_links = np.zeros(stop - first, np.int32)
        for edge in range(first, stop):
            earlier_links[edge - first] = links[graph.targets[edge]]
            links[graph.targets[edge]] = edge + 1
        # Queries pass an int64 too, so the walk is compiled only once.
        for metapath in range(1, walk_from(graph, np.int64(start), walk)):
            visit += 1
            key = rule_key(walk.metapath_keys[metapath], 0, relation_bits)
            itself = walk.last_relations[metapath] if walk.metapath_lengths[metapath] == 1 else -1
            ends = 0
            for path in paths_of(walk, metapath):
                end = unsigned(walk.ends[path])
                is_new = visits[end] != visit
                visits[end] = visit
                ends += is_new
                link = links[end] * is_new
                while link and count < room:
                    relation = graph.group_relations[graph.peers[link - 1]] ^ 1
                    if relation != itself:
                        hits[count] = key | relation
                        count += 1
                    link = earlier_links[link - 1 - first]
            while ends > most_in_entry:
                tallies.entries[written] = key | most_in_entry
                written += 1
                ends -= most_in_entry
            tallies.entries[written] = key | ends
            written += ends > 0
        for edge in range(first, stop):
            links[graph.targets[edge]] = 0
        done += 1
        tallies.bounds[done] = written
    return done, count


@compiled
def _count_pairs(
    graph: Graph,
    metapaths: _Metapaths,
    tallies: _Tallies,
    pairs: np.ndarray,
    asking_pairs: np.ndarray,
) -> None:
    """Add the tallies to the `pairs` of each metapath, and to the `asking_pairs` of each rule."""
    low_bits = 2**metapaths.relation_bits - 1
    has_relation = np.zeros(metapaths.directed_count, np.int8)
    for walk, start in enumerate(tallies.starts):
        groups = range(graph.entity_groups[start], graph.entity_groups[start + 1])
        for group in groups:
            has_relation[graph.group_relations[group]] = 1
        tally = tallies.entries[tallies.bounds[walk] : tallies.bounds[walk + 1]]
        rows, found = find_keys(metapaths.key_index, metapaths.keys, tally & ~low_bits)
        # Each metapath's first rule has a loop without a branch, which fetches them all at once.
        for row, metapath in zip(rows, found):  # noqa: B905
            ends = tally[row] & low_bits
            pairs[metapath] += ends
            first = metapaths.rule_starts[metapath]
            asking_pairs[first] += ends * has_relation[metapaths.relations[first]]
        for row, metapath in zip(rows, found):  # noqa: B905
            ends = tally[row] & low_bits
            second = unsigned(metapaths.rule_starts[metapath] + 1)
            for rule in range(second, metapaths.rule_starts[metapath + 1]):
                asking_pairs[rule] += ends * has_relation[metapaths.relations[rule]]
        for group in groups:
            has_relation[graph.group_relations[group]] = 0
