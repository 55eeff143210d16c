"""What the rest of the graph says of a fact, with that fact and its mirror left out.

No path of two or more steps uses a link between its own ends, so one walk from an entity serves
all of its facts. Each count is taken less the fact's own part in it. A made-up fact is measured in
the same way, and has no part to take off.
"""

from functools import partial

import numpy as np
import pandas as pd

from kbfactor.core.compiled import THREADS, compiled, in_parallel, shares
from kbfactor.core.workers import parallel_map
from kbfactor.data.index import HEAD, RELATION, TAIL
from kbfactor.reranker.graph.adjacency import Graph, answers_of, edges_of, stride
from kbfactor.reranker.graph.index import PathIndex
from kbfactor.reranker.graph.rules import MIN_SUPPORT, SMOOTHING, Rules, find_rule
from kbfactor.reranker.graph.walk import Walk, walk_from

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
    start = 0
    while start < len(order):
        entity = probes[order[start], 0]
        stop = start
        while stop < len(order) and probes[order[stop], 0] == entity:
            target = probes[order[stop], 2]
            earlier[stop] = latest[target]
            latest[target] = stop
            stop += 1
        for metapath in range(walk_from(graph, entity, walk)):
            length = walk.metapath_lengths[metapath]
            for path in range(walk.metapath_starts[metapath], walk.metapath_stops[metapath]):
                end = walk.ends[path]
                probability = probabilities[walk.parents[path]] if length > 1 else 1.0
                first, last = edges_of(graph, end)
                probabilities[path] = probability / max(1, last - first)
                slot = latest[end] if length > 1 else -1
                while slot >= 0:
                    row = out[order[slot]]
                    row[2 + min(length, 4)] += probability
                    if visits[slot] != metapath:
                        visits[slot] = metapath
                        _add_rule(rules, walk.metapath_keys[metapath], probes[order[slot]], row)
                    slot = earlier[slot]
        for slot in range(start, stop):
            latest[probes[order[slot], 2]] = -1
        start = stop


@compiled
def _add_rule(rules: Rules, metapath_key: int, probe: np.ndarray, out: np.ndarray) -> None:
    rule = find_rule(rules, metapath_key, probe[1])
    if rule >= 0 and rules.support[rule] - probe[3] >= MIN_SUPPORT:
        support = rules.support[rule] - probe[3]
        confidence = support / (rules.pairs[rule] - 1 + SMOOTHING)
        odds = support / (max(0, rules.asking_pairs[rule] - rules.support[rule]) + SMOOTHING)
        out[0] = max(out[0], confidence)
        out[2] = max(out[2], odds)
        out[1] += confidence
        out[3] += 1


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
