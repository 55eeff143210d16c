"""The strongest rules behind a fact, each with a path of training facts that it rests on."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kbfactor.compiled import compiled
from kbfactor.graph.adjacency import Graph, answers_of, edges_of, stride
from kbfactor.graph.index import PathIndex
from kbfactor.graph.rules import MIN_SUPPORT, SMOOTHING, Rules, find_rule
from kbfactor.graph.walk import Walk, walk_from

_SHOWN = 3
_MIN_CONFIDENCE = 0.01
_MAX_FACTS = 256  # of an entity, tried as the premise of a rule with a constant


class Evidence(NamedTuple):
    """A rule that supports a fact, with one path of training facts from the head to the tail.

    `directed_relations[i]` leads from `entities[i]` to the next entity. For a rule with a constant,
    the path goes from the head to the constant, on to another entity that shares it, and then to
    that entity's answer. It may also be that path reversed.
    """

    confidence: float
    support: int
    entities: list[int]
    directed_relations: list[int]
    constant: int | None = None  # its place in `entities`

    def reversed(self) -> "Evidence":
        return self._replace(
            entities=self.entities[::-1],
            directed_relations=[relation ^ 1 for relation in self.directed_relations[::-1]],
            constant=self.constant and len(self.directed_relations) - self.constant,
        )


def find_evidence(
    index: PathIndex, entity: int, directed_relation: int, candidates: Sequence[int]
) -> list[list[Evidence]]:
    """For each candidate of one query, the best first. The best path rule is always among them."""
    graph, rules, walk = index.graph, index.rules, index.new_walk()
    metapath_count = walk_from(graph, entity, walk)
    starts, found = walk.metapath_starts[:metapath_count], []
    for candidate in candidates:
        items = []
        for rule, path in _best_paths(rules, walk, metapath_count, directed_relation, candidate):
            paths = [path]
            while paths[0]:
                paths.insert(0, walk.parents[paths[0]])
            relations = walk.last_relations[np.searchsorted(starts, paths[1:], "right") - 1]
            support, entities = int(rules.support[rule]), walk.ends[paths].tolist()
            confidence = support / (int(rules.pairs[rule]) + SMOOTHING)
            items.append(Evidence(confidence, support, entities, relations.tolist()))
        from_candidate = _with_constant(index, candidate, directed_relation ^ 1, entity)
        others = _with_constant(index, entity, directed_relation, candidate)
        others += [item.reversed() for item in from_candidate]
        items = [*items[:1], *_best_first(items[1:] + others)][:_SHOWN]
        found.append(
            [item.reversed() if directed_relation % 2 else item for item in _best_first(items)]
        )
    return found


def _best_first(items: list[Evidence]) -> list[Evidence]:
    return sorted(items, key=lambda item: -item.confidence)


def _with_constant(
    index: PathIndex, entity: int, directed_relation: int, answer: int
) -> list[Evidence]:
    """The best such rule, if it beats guessing the answer for every query of the relation."""
    support, peers, premise, constant, example = _best_constant(
        index.graph, entity, directed_relation, answer
    )
    confidence = support / (peers + SMOOTHING)
    guess = len(index.answers(answer, directed_relation ^ 1)) / index.source_count(
        directed_relation
    )
    if confidence <= max(guess, _MIN_CONFIDENCE):
        return []
    path = [entity, constant, example, answer], [premise, premise ^ 1, directed_relation]
    return [Evidence(confidence, support, *path, constant=1)]


@compiled
def _best_paths(
    rules: Rules, walk: Walk, metapath_count: int, directed_relation: int, end: int
) -> list[tuple[int, int]]:
    """The most confident rules that reach `end`, each with one of its paths."""
    found = []
    for metapath in range(1, metapath_count):
        for path in range(walk.metapath_starts[metapath], walk.metapath_stops[metapath]):
            if walk.ends[path] == end:
                rule = find_rule(rules, walk.metapath_keys[metapath], directed_relation)
                if rule >= 0:
                    found.append(
                        (rules.support[rule] / (rules.pairs[rule] + SMOOTHING), rule, path)
                    )
                break
    best = []
    for _ in range(_SHOWN):
        first = -1
        for place in range(len(found)):
            if found[place][0] > (_MIN_CONFIDENCE if first < 0 else found[first][0]):
                first = place
        if first >= 0:
            best.append(found.pop(first)[1:])
    return best


@compiled
def _best_constant(
    graph: Graph, entity: int, directed_relation: int, answer: int
) -> tuple[int, ...]:
    """Of the entity's facts, the one whose other holders most often have this answer.

    Returns how many of them do, how many there are, the fact's directed relation and target, and
    one holder who does.
    """
    has_answer = np.zeros(len(graph.entity_groups), np.bool_)
    first, stop = answers_of(graph, answer, directed_relation ^ 1)
    for edge in range(first, stop):
        has_answer[graph.targets[edge]] = graph.targets[edge] != entity
    best = (0, 0, 0, 0, 0)
    first, stop = edges_of(graph, entity)
    for edge in range(first, stop, stride(first, stop, _MAX_FACTS)):
        group, constant = graph.peers[edge], int(graph.targets[edge])
        support, example = 0, -1
        low, high = graph.group_edges[group], graph.group_edges[group + 1]
        for member in range(low, high):
            peer = int(graph.targets[member])
            support += has_answer[peer]
            if has_answer[peer] and peer != constant and peer != answer:
                example = peer
        peers = int(high - low - 1)
        is_path = example >= 0 and constant != answer and constant != entity and entity != answer
        better = support * (best[1] + SMOOTHING) > best[0] * (peers + SMOOTHING)
        if is_path and support >= MIN_SUPPORT and better:
            best = (support, peers, int(graph.group_relations[group] ^ 1), constant, example)
    return best
