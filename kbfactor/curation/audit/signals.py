"""What the rest of the graph says of a fact, with that fact and its mirror left out.

No path of two or more steps uses a link between its own ends, so one walk from an entity serves
all of its facts. Each count is taken less the fact's own part in it. A made-up fact is measured in
the same way, and has no part to take off. It may stand for an error that took a true fact's place.
Then the link between that true fact's ends is left out too.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from kbfactor.core.compiled import THREADS, compiled, compiled_inline, in_parallel, shares, unsigned
from kbfactor.core.workers import parallel_map
from kbfactor.data.index import HEAD, RELATION, TAIL, pack
from kbfactor.reranker.graph.adjacency import Graph, answers_of, edges_of, span, stride
from kbfactor.reranker.graph.index import PathIndex
from kbfactor.reranker.graph.keys import find_keys
from kbfactor.reranker.graph.rules import MIN_SUPPORT, SMOOTHING, Rules, rule_key
from kbfactor.reranker.graph.walk import Walk, paths_of, walk_from

_OF_PATHS = ("confidence", "confidences", "odds", "rules", "walk of 2", "walk of 3", "longer walk")
_OF_PEERS = ("peers", "mean peers", "shared", "possible peers")
_OF_KINDS = ("fit", "mean fit", "answers", "degree", "links")
_MAX_FACTS = 256
_SHARD = 100_000  # probes in a task
# A *probe* is a fact as one end sees it. Its columns are that entity, the directed relation, the
# answer, the stated part, and the neighbours that the entity and the answer have lost, or -1.
_ENTITY, _DIRECTED, _ANSWER, _STATED, _LOST_BY_ENTITY, _LOST_BY_ANSWER = range(6)


def signals(
    index: PathIndex, triples: np.ndarray, stated_parts: np.ndarray, originals: np.ndarray
) -> pd.DataFrame:
    """Return a row for each of (n, 3) triples, with each signal from its `head` and `tail`.

    `stated_parts` is 0 for a made-up fact, 1 for a stated one, and 2 if its mirror is stated too.
    `originals` (n, 3) has the fact that each replaces, which differs in one end, or else itself.
    """
    heads, relations, tails = triples[:, [HEAD, RELATION, TAIL]].T
    lost_heads, lost_tails = np.where(originals != triples, originals, -1)[:, [HEAD, TAIL]].T
    forwards = [heads, 2 * relations, tails, stated_parts, lost_tails, lost_heads]
    backwards = [tails, 2 * relations + 1, heads, stated_parts, lost_heads, lost_tails]
    probes = np.hstack([forwards, backwards]).T.astype(np.int32, "C")
    by_entity = _measured(partial(_of_paths, index), probes, _ENTITY)
    by_relation = _measured(partial(_of_peers, index), probes, _DIRECTED)
    names = [
        f"{end} {name}" for end in ("head", "tail") for name in _OF_PATHS + _OF_PEERS + _OF_KINDS
    ]
    found = np.hstack([by_entity, by_relation])
    return pd.DataFrame(np.hstack(np.split(found, 2)), columns=names)


def _measured(
    measure: Callable[[np.ndarray], np.ndarray], probes: np.ndarray, column: int
) -> np.ndarray:
    """Return the rows that `measure` gives the probes, which it gets in sorted shards.

    They are sorted by this column and then by answer. Those that share its value share a shard.
    """
    order = np.argsort(pack(probes[:, column], probes[:, _ANSWER]))
    values = probes[order, column]
    cuts = np.unique(np.searchsorted(values, values[::_SHARD]))
    found = np.vstack([*parallel_map(measure, np.split(probes[order], cuts[1:]))])
    return found[np.argsort(order)]


def _of_paths(index: PathIndex, probes: np.ndarray) -> np.ndarray:
    """Return the signals of paths, (probes, signals). The probes are sorted by entity."""
    found = np.zeros((len(probes), len(_OF_PATHS)), np.float32)

    def fill(rows: slice) -> None:
        _paths(index.graph, index.rules, index.new_walk(), probes[rows], found[rows])

    in_parallel(fill, shares(len(probes), 4 * THREADS))
    return found


def _of_peers(index: PathIndex, probes: np.ndarray) -> np.ndarray:
    """Return the signals of peers and of kinds, (probes, signals). They are sorted by relation."""
    found = np.zeros((len(probes), len(_OF_PEERS + _OF_KINDS)), np.float32)
    holders = np.bincount(index.graph.group_relations, minlength=index.directed_count)

    def fill(relation: int) -> None:
        rows = slice(*np.searchsorted(relations, [relation, relation + 1]))
        kinds = _kinds(index.graph, holders, index.sources(relation), probes[rows])
        found[rows] = np.hstack([_peers(index.graph, probes[rows]), kinds])

    relations = probes[:, _DIRECTED].astype(np.int64)
    in_parallel(fill, np.unique(relations))
    return found


@compiled
def _paths(graph: Graph, rules: Rules, walk: Walk, probes: np.ndarray, out: np.ndarray) -> None:
    """Fill each probe's row of `out` with the signals of paths. They are sorted by entity."""
    # The probes that end at an entity form a list: `latest` has its first, and `earlier` the rest.
    latest = np.full(len(graph.entity_groups), -1, np.int32)
    earlier = np.full(len(probes), -1, np.int32)
    visits = np.full(len(probes), -1)
    # The rules to look up, which is quicker for many at once, and the probe of each.
    keys = np.empty(len(walk.ends) + len(probes), np.int64)
    askers = np.empty(len(keys), np.int64)
    count = start = 0
    while start < len(probes):
        entity = probes[start, _ENTITY]
        stop = start
        while stop < len(probes) and probes[stop, _ENTITY] == entity:
            earlier[stop] = latest[probes[stop, _ANSWER]]
            latest[probes[stop, _ANSWER]] = stop
            stop += 1
        for metapath in range(walk_from(graph, np.int64(entity), walk)):
            length = walk.metapath_lengths[metapath]
            if length < 2:
                continue
            for path in paths_of(walk, metapath):
                probe = latest[unsigned(walk.ends[path])]
                while probe >= 0:
                    probability = _walk_probability(graph, walk, path, probes, probe)
                    if probability > 0:
                        out[probe, 2 + min(length, 4)] += probability
                        key = walk.metapath_keys[metapath]
                        keys[count] = rule_key(key, probes[probe, _DIRECTED], rules.relation_bits)
                        askers[count] = probe
                        count += visits[probe] != metapath
                        visits[probe] = metapath
                    probe = earlier[probe]
            if count >= len(walk.ends):
                _add_rules(rules, keys[:count], askers, probes, out)
                count = 0
        for probe in range(start, stop):
            latest[probes[probe, _ANSWER]] = -1
        start = stop
    _add_rules(rules, keys[:count], askers, probes, out)


@compiled_inline
def _walk_probability(graph: Graph, walk: Walk, path: int, probes: np.ndarray, probe: int) -> float:
    """Return the chance that a random walk follows a path, once it has taken the first step.

    It is 0 if the path starts or ends with a link that the probe has lost.
    """
    step = unsigned(walk.parents[path])
    entity = walk.ends[step]
    is_open = entity != probes[probe, _LOST_BY_ANSWER]
    choices = 1.0
    while step:
        entity = walk.ends[step]
        first, stop = edges_of(graph, entity)
        choices *= stop - first
        step = unsigned(walk.parents[step])
    return (is_open and entity != probes[probe, _LOST_BY_ENTITY]) / choices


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
        support = supports[index] - probes[probe, _STATED]
        if support >= MIN_SUPPORT:
            confidence = support / (pairs[index] - 1 + SMOOTHING)
            odds = support / (max(0, asking_pairs[index] - supports[index]) + SMOOTHING)
            out[probe, 0] = max(out[probe, 0], confidence)
            out[probe, 2] = max(out[probe, 2], odds)
            out[probe, 1] += confidence
            out[probe, 3] += 1


@compiled
def _peers(graph: Graph, probes: np.ndarray) -> np.ndarray:
    """Return, for each probe, whether those who share one of its entity's facts have its answer.

    The probes have one directed relation, and are sorted by answer.
    """
    out = np.zeros((len(probes), len(_OF_PEERS)), np.float32)
    with_answer = np.zeros(len(graph.group_relations), np.int32)  # for each fact that is shared
    for probe in range(len(probes)):
        entity, relation, answer, stated_part, lost, former_asker = probes[probe]
        if probe == 0 or answer != probes[probe - 1, _ANSWER]:
            _count_askers(graph, answer, relation, 1, with_answer)
        _count_facts(graph, former_asker, -1, with_answer)
        row = out[probe]
        facts = 0
        first, stop = edges_of(graph, entity)
        for edge in range(first, stop, stride(first, stop, _MAX_FACTS)):
            if graph.targets[edge] != answer and graph.targets[edge] != lost:
                group = graph.peers[edge]
                peers = len(span(graph.group_edges, group)) - 1
                share = (with_answer[group] - min(1, stated_part)) / (peers + SMOOTHING)
                row[0] = max(row[0], share)
                row[1] += share
                row[2] += share > 0
                # This tells "no peer agrees" from "there is no peer".
                if graph.group_relations[group] != relation ^ 1:
                    row[3] = max(row[3], peers / (peers + SMOOTHING))
                facts += 1
        row[1] /= max(1, facts)
        row[2] /= max(1, facts)
        _count_facts(graph, former_asker, 1, with_answer)
        if probe + 1 < len(probes) and answer != probes[probe + 1, _ANSWER]:
            _count_askers(graph, answer, relation, -1, with_answer)
    return out


@compiled
def _count_askers(graph: Graph, answer: int, relation: int, step: int, counts: np.ndarray) -> None:
    """Add `step` for each fact of each entity that has this answer."""
    begin, end = answers_of(graph, answer, relation ^ 1)
    for asker in range(begin, end):
        _count_facts(graph, graph.targets[asker], step, counts)


@compiled_inline
def _count_facts(graph: Graph, entity: int, step: int, counts: np.ndarray) -> None:
    """Add `step` for each fact of the entity. -1 has none."""
    if entity >= 0:
        first, stop = edges_of(graph, entity)
        for edge in range(first, stop, stride(first, stop, _MAX_FACTS)):
            counts[unsigned(graph.peers[edge])] += step


@compiled
def _kinds(graph: Graph, holders: np.ndarray, askers: np.ndarray, probes: np.ndarray) -> np.ndarray:
    """Return, for each probe, whether those who share its entity's relations have this one.

    The probes have one directed relation, which the `askers` have. `holders` counts the entities
    that have each. A row ends with the entity's counts.
    """
    out = np.zeros((len(probes), len(_OF_KINDS)), np.float32)
    with_relation = np.zeros(len(holders), np.int32)
    for asker in askers:
        for group in span(graph.entity_groups, asker):
            with_relation[graph.group_relations[group]] += 1
    for probe in range(len(probes)):
        entity, relation, answer, stated_part, lost, _ = probes[probe]
        begin, end = answers_of(graph, entity, relation)
        row = out[probe]
        row[0] = 1
        kinds = 0
        for group in range(graph.entity_groups[entity], graph.entity_groups[entity + 1]):
            targets = graph.targets[graph.group_edges[group] : graph.group_edges[group + 1]]
            is_linked = _holds(targets, answer)
            left = len(targets) - is_linked - _holds(targets, lost)
            other = graph.group_relations[group]
            if left and other != relation:
                fit = (with_relation[other] - (end > begin) + 0.1) / holders[other]
                row[0] = min(row[0], fit)
                row[1] += np.log(fit)
                kinds += 1
            row[3] += left
            row[4] += is_linked
        row[1] = np.exp(row[1] / max(1, kinds))
        row[2] = end - begin - min(1, stated_part) - (lost >= 0)
    return out


@compiled_inline
def _holds(targets: np.ndarray, entity: int) -> bool:
    """Return whether the entity is among a group's sorted targets. -1 is not."""
    return entity >= 0 and targets[np.searchsorted(targets[:-1], entity)] == entity
