"""What the rest of the graph says of a fact, with that fact and its mirror left out.

No path of two or more steps uses a link between its own ends, so one walk from an entity serves
all of its facts. Each count is taken less the fact's own part in it. A made-up fact is measured in
the same way, and has no part to take off.
"""

from functools import partial

import numpy as np
import pandas as pd

from kbfactor.core.compiled import THREADS, compiled, in_parallel, shares, unsigned
from kbfactor.core.workers import parallel_map
from kbfactor.data.index import HEAD, RELATION, TAIL
from kbfactor.reranker.graph.adjacency import Graph, answers_of, edges_of, stride
from kbfactor.reranker.graph.index import PathIndex
from kbfactor.reranker.graph.keys import find_keys
from kbfactor.reranker.graph.rules import MIN_SUPPORT, SMOOTHING, Rules, rule_key
from kbfactor.reranker.graph.walk import Walk, paths_of, walk_from

_OF_PATHS = ("confidence", "confidences", "odds", "rules", "walk of 2", "walk of 3", "longer walk")
_OF_PEERS = ("peers", "mean peers", "shared", "fit", "mean fit", "answers", "degree", "links")
_MAX_FACTS = 256
_SHARD = 100_000  # probes in a task


def signals(index: PathIndex, triples: np.ndarray, stated_parts: np.ndarray) -> pd.DataFrame:
    """Return a row for each of (n, 3) triples, with each signal from its `head` and `tail`.

    `stated_parts` is 0 for a made-up fact, 1 for a stated one, and 2 if its mirror is stated too.
    """
    # A *probe* is a fact as one end sees it: that entity, the directed relation, and the other end.
    probes = np.vstack([triples[:, [HEAD, RELATION, TAIL]], triples[:, [TAIL, RELATION, HEAD]]])
    probes[:, 1] = 2 * probes[:, 1] + np.repeat([0, 1], len(triples))
    probes = np.column_stack([probes, np.tile(stated_parts, 2)]).astype(np.int32)
    found = np.zeros((len(probes), len(_OF_PATHS) + len(_OF_PEERS)), np.float32)
    of_paths, of_peers = np.split(found, [len(_OF_PATHS)], axis=1)
    by_entity = np.argsort(probes[:, 0])
    by_answer = np.lexsort((probes[:, 2], probes[:, 1]))
    shards = shares(len(probes), 1 + len(probes) // _SHARD)
    asked = (
        (probes[by_entity[shard_rows]], probes[by_answer[shard_rows]]) for shard_rows in shards
    )
    for shard_rows, shard in zip(
        shards, parallel_map(partial(_of_shard, index), asked), strict=True
    ):
        of_paths[by_entity[shard_rows]], of_peers[by_answer[shard_rows]] = shard
    names = [f"{end} {name}" for end in ("head", "tail") for name in (*_OF_PATHS, *_OF_PEERS)]
    return pd.DataFrame(np.hstack(np.split(found, 2)), columns=names)


def _of_shard(index: PathIndex, probes: tuple[np.ndarray, np.ndarray]) -> list[np.ndarray]:
    """Return the signals of paths for some probes, and those of peers for as many others."""
    count = len(probes[0])
    graph = index.graph
    found = [np.zeros((count, len(names)), np.float32) for names in (_OF_PATHS, _OF_PEERS)]
    holders = np.bincount(graph.group_relations, minlength=index.directed_count)

    def fill(order: np.ndarray) -> None:
        _paths(graph, index.rules, index.new_walk(), probes[0], order, found[0])
        _peers(graph, holders, probes[1], order, found[1])

    in_parallel(fill, np.array_split(np.arange(count), 4 * THREADS))
    return found


@compiled
def _paths(
    graph: Graph, rules: Rules, walk: Walk, probes: np.ndarray, order: np.ndarray, out: np.ndarray
) -> None:
    """Fill each probe's row of `out` with the signals of paths. `order` is by entity."""
    # The probes that end at an entity form a list: `latest` has its first, and `earlier` the rest.
    latest = np.full(len(graph.entity_groups), -1)
    earlier = np.full(len(order), -1)
    visits = np.full(len(order), -1)
    probabilities = np.zeros(len(walk.ends), np.float32)
    # The rules to look up, which is quicker for many at once, and the probe of each.
    keys = np.empty(len(walk.ends) + len(order), np.int64)
    askers = np.empty(len(keys), np.int64)
    count = start = 0
    while start < len(order):
        entity = probes[order[start], 0]
        stop = start
        while stop < len(order) and probes[order[stop], 0] == entity:
            target = probes[order[stop], 2]
            earlier[stop] = latest[target]
            latest[target] = stop
            stop += 1
        metapath_count = walk_from(graph, np.int64(entity), walk)
        for metapath in range(metapath_count):
            length = walk.metapath_lengths[metapath]
            is_extended = length < walk.metapath_lengths[metapath_count - 1]
            for path in paths_of(walk, metapath):
                end = unsigned(walk.ends[path])
                probability = probabilities[unsigned(walk.parents[path])] if length > 1 else 1.0
                if is_extended:
                    first, last = edges_of(graph, end)
                    probabilities[path] = probability / max(1, last - first)
                slot = latest[end] if length > 1 else -1
                while slot >= 0:
                    probe = order[slot]
                    out[probe, 2 + min(length, 4)] += probability
                    key = walk.metapath_keys[metapath]
                    keys[count] = rule_key(key, probes[probe, 1], rules.relation_bits)
                    askers[count] = probe
                    count += visits[slot] != metapath
                    visits[slot] = metapath
                    slot = earlier[slot]
            if count >= len(walk.ends):
                _add_rules(rules, keys[:count], askers, probes, out)
                count = 0
        for slot in range(start, stop):
            latest[probes[order[slot], 2]] = -1
        start = stop
    _add_rules(rules, keys[:count], askers, probes, out)


@compiled
def _add_rules(
    rules: Rules, keys: np.ndarray, askers: np.ndarray, probes: np.ndarray, out: np.ndarray
) -> None:
    """Add the rule of each key, if there is one, to the signals of the probe that asks for it."""
    rows, found = find_keys(rules.key_index, rules.keys, keys)
    supports = rules.support[found]
    pairs = rules.pairs[found]
    asking_pairs = rules.asking_pairs[found]
    for index, probe in enumerate(askers[rows]):
        support = supports[index] - probes[probe, 3]
        if support >= MIN_SUPPORT:
            confidence = support / (pairs[index] - 1 + SMOOTHING)
            odds = support / (max(0, asking_pairs[index] - supports[index]) + SMOOTHING)
            out[probe, 0] = max(out[probe, 0], confidence)
            out[probe, 2] = max(out[probe, 2], odds)
            out[probe, 1] += confidence
            out[probe, 3] += 1


@compiled
def _peers(
    graph: Graph, holders: np.ndarray, probes: np.ndarray, order: np.ndarray, out: np.ndarray
) -> None:
    """Fill each probe's row of `out` with the signals of the entity's peers.

    They say whether those who share its facts have this answer, and whether those who share its
    relations have this relation. `order` lists the probes by directed relation and answer.
    """
    with_answer = np.zeros(len(graph.group_relations), np.int32)  # for each fact that is shared
    with_relation = np.zeros(len(holders), np.int32)
    relation = answer = -1
    for probe in order:
        entity = probes[probe, 0]
        is_stated = min(1, probes[probe, 3])
        if probes[probe, 1] != relation or probes[probe, 2] != answer:
            if answer >= 0:
                _count_facts(graph, answer, relation, -1, with_answer)
            if probes[probe, 1] != relation:
                _count_relations(graph, probes[probe, 1], with_relation)
            relation = probes[probe, 1]
            answer = probes[probe, 2]
            _count_facts(graph, answer, relation, 1, with_answer)

        row = out[probe]
        facts = 0
        first, stop = edges_of(graph, entity)
        for edge in range(first, stop, stride(first, stop, _MAX_FACTS)):
            if graph.targets[edge] != answer:
                group = graph.peers[edge]
                peers = graph.group_edges[group + 1] - graph.group_edges[group] - 1
                share = (with_answer[group] - is_stated) / (peers + SMOOTHING)
                row[0] = max(row[0], share)
                row[1] = row[1] + share
                row[2] = row[2] + (share > 0)
                facts += 1
        row[1] = row[1] / max(1, facts)
        row[2] = row[2] / max(1, facts)

        begin, end = answers_of(graph, entity, relation)
        row[3] = 1
        kinds = 0
        links = 0
        for group in range(graph.entity_groups[entity], graph.entity_groups[entity + 1]):
            targets = graph.targets[graph.group_edges[group] : graph.group_edges[group + 1]]
            is_linked = targets[np.searchsorted(targets[:-1], answer)] == answer
            other = graph.group_relations[group]
            links = links + is_linked
            if len(targets) > is_linked and other != relation:
                fit = (with_relation[other] - (end > begin) + 0.1) / holders[other]
                row[3] = min(row[3], fit)
                row[4] = row[4] + np.log(fit)
                kinds = kinds + 1
        row[4] = np.exp(row[4] / max(1, kinds))
        row[5] = end - begin - is_stated
        row[6] = stop - first - links
        row[7] = links


@compiled
def _count_facts(graph: Graph, answer: int, relation: int, step: int, counts: np.ndarray) -> None:
    """Add `step` for each fact of each entity that has this answer."""
    begin, end = answers_of(graph, answer, relation ^ 1)
    for asker in range(begin, end):
        first, stop = edges_of(graph, graph.targets[asker])
        for edge in range(first, stop, stride(first, stop, _MAX_FACTS)):
            counts[graph.peers[edge]] += step


@compiled
def _count_relations(graph: Graph, relation: int, counts: np.ndarray) -> None:
    """Count, for each directed relation, the entities that have both it and this one."""
    counts[:] = 0
    for entity in range(len(graph.entity_groups) - 1):
        begin, end = answers_of(graph, entity, relation)
        if end > begin:
            for group in range(graph.entity_groups[entity], graph.entity_groups[entity + 1]):
                counts[graph.group_relations[group]] += 1
