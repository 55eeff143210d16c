"""The strongest rules behind a fact, each with a path of training facts that it rests on."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from kbfactor.core.compiled import compiled
from kbfactor.reranker.graph.adjacency import Graph, answers_of, sampled_edges, span
from kbfactor.reranker.graph.index import PathIndex
from kbfactor.reranker.graph.rules import MIN_SUPPORT, SMOOTHING, Rules, find_rule
from kbfactor.reranker.graph.walk import Walk, walk_from

_SHOWN = 3
_CONSIDERED = 24
_MIN_CONFIDENCE = 0.01
_MAX_FACTS = 256  # of an entity, tried as the premise of a rule with a constant
_DOUBT = 1.645  # standard errors, for a bound that holds 19 times in 20
# In choosing what to show, a path counts for less for each step past two, and for each path already
# chosen that has the same relations.
_OF_A_STEP = 0.7
_OF_A_REPEAT = 0.1
_BARRED, _OPEN, _PASSED_VIA = range(3)  # what `--avoid` and `--via` make of a path


class PathChoice(NamedTuple):
    """Flags by entity and by relation. With `has_via`, a path must pass one that is flagged."""

    has_via: bool
    via_entities: np.ndarray
    via_relations: np.ndarray
    avoided: np.ndarray  # relations


class Evidence(NamedTuple):
    """A rule that supports a fact, with one path of training facts from the head to the tail.

    `directed_relations[i]` leads from `entities[i]` to the next entity. For a rule with a constant,
    the path goes from the head to the constant, on to another entity that shares it, and then to
    that entity's answer. It may also be that path reversed.
    """

    support: int
    pairs: int  # that the rule applies to
    entities: list[int]
    directed_relations: list[int]
    constant: int | None = None  # its index in `entities`

    @property
    def lower_bound(self) -> float:
        return lower_bound(self.support, self.pairs)

    def reversed(self) -> "Evidence":
        """Return the same evidence, with its path walked from the other end."""
        return self._replace(
            entities=self.entities[::-1],
            directed_relations=[relation ^ 1 for relation in self.directed_relations[::-1]],
            constant=self.constant and len(self.directed_relations) - self.constant,
        )


def find_evidence(
    index: PathIndex,
    entity: int,
    directed_relation: int,
    candidates: Sequence[int],
    choice: PathChoice | None = None,
) -> list[list[Evidence]]:
    """Return the evidence for each candidate of one query, the surest first.

    The best path rule is always among it. With `--via`, a path is shown even if it has a weak rule,
    or none.
    """
    walk = index.new_walk()
    metapath_count = walk_from(index.graph, entity, walk)
    starts = walk.metapath_starts[:metapath_count]
    no_relation = np.zeros(index.directed_count, bool)
    choice = choice or PathChoice(
        False, np.zeros(index.entity_count, bool), no_relation, no_relation
    )
    found = []
    for candidate in candidates:
        items = []
        best = np.zeros((_CONSIDERED, 3), np.int64)
        _best_paths(index.rules, walk, metapath_count, directed_relation, candidate, choice, best)
        for support, pairs, path in best[best[:, 2] > 0].tolist():
            paths = [path]  # and those that it extends, back to the start
            while paths[0]:
                paths.insert(0, walk.parents[paths[0]])
            relations = walk.last_relations[np.searchsorted(starts, paths[1:], "right") - 1]
            items.append(Evidence(support, pairs, walk.ends[paths].tolist(), relations.tolist()))
        from_given = _with_constant(index, entity, directed_relation, candidate)
        from_candidate = _with_constant(index, candidate, directed_relation ^ 1, entity)
        others = [item for item in from_given if _suits(item, choice)]
        others += [item.reversed() for item in from_candidate if _suits(item, choice)]
        shown = _varied(items, others)
        found.append([item.reversed() for item in shown] if directed_relation % 2 else shown)
    return found


@register_jitable
def lower_bound(support: int, pairs: int) -> float:
    """Return the low end of Wilson's interval for a rule's confidence. 2 of 2 gives only 0.42."""
    square = _DOUBT**2
    spread = _DOUBT * math.sqrt(support * (pairs - support) / max(1, pairs) + square / 4)
    return max(0.0, (support + square / 2 - spread) / (pairs + square))


def evidence_item(kind: str, sentence: str, rule: str, support: int, pairs: int) -> dict[str, Any]:
    """Return an item of the column `evidence`, for a rule that holds in `support` of `pairs`."""
    return {
        "sentence": sentence,
        "rule": rule,
        "kind": kind,
        "confidence": support / (pairs + SMOOTHING),
        "lower_bound": lower_bound(support, pairs),
        "support": support,
        "pairs": pairs,
        "facts": [],
    }


def _varied(paths: list[Evidence], others: list[Evidence]) -> list[Evidence]:
    """Return up to `_SHOWN` items, of different kinds if possible, and with a path if any is."""

    def kind(item: Evidence) -> set[int]:
        return {-1} if item.constant else {relation // 2 for relation in item.directed_relations}

    def worth(item: Evidence) -> float:
        repeats = sum(
            len(kind(item) & kind(other)) / len(kind(item) | kind(other)) for other in chosen
        )
        steps = 0 if item.constant else max(0, len(item.directed_relations) - 2)
        return (item.lower_bound + 1e-6) * _OF_A_STEP**steps * _OF_A_REPEAT**repeats

    chosen = list[Evidence]()
    left = paths + others
    while len(chosen) < _SHOWN and left:
        chosen.append(best := max(left if chosen or not paths else paths, key=worth))
        # Facts that are stated both ways would give one reason twice.
        left = [
            other for other in left if (other.entities, kind(other)) != (best.entities, kind(best))
        ]
    return sorted(chosen, key=lambda item: -item.lower_bound)


def _suits(item: Evidence, choice: PathChoice) -> bool:
    """Return whether the choice allows a rule with a constant, whose premise is its first fact."""
    premise = item.directed_relations[0] // 2
    is_via = choice.via_relations[premise] or choice.via_entities[item.entities[1]]
    return not choice.avoided[premise] and (is_via or not choice.has_via)


def _with_constant(
    index: PathIndex, entity: int, directed_relation: int, answer: int
) -> list[Evidence]:
    """Return the best rule with a constant, if it beats giving this answer to every query."""
    support, peers, premise, constant, example = _best_constant(
        index.graph, entity, directed_relation, answer
    )
    answered = len(index.answers(answer, directed_relation ^ 1))
    base_rate = answered / index.source_counts[directed_relation]
    if support / (peers + SMOOTHING) <= max(base_rate, _MIN_CONFIDENCE):
        return []
    entities = [entity, constant, example, answer]
    relations = [premise, premise ^ 1, directed_relation]
    return [Evidence(support, peers, entities, relations, constant=1)]


@compiled
def _best_paths(
    rules: Rules,
    walk: Walk,
    metapath_count: int,
    directed_relation: int,
    end: int,
    choice: PathChoice,
    best: np.ndarray,
) -> None:
    """Fill `best` with the support, the pairs and a path of the surest rules to `end`."""
    bounds = np.full(len(best), -1.0)
    weakest = 0
    states = np.empty(len(walk.ends), np.int32)  # of each path
    states[0] = _OPEN
    wanted = _PASSED_VIA if choice.has_via else _OPEN
    for metapath in range(1, metapath_count):
        relation = walk.last_relations[metapath]
        is_met = False
        for path in range(walk.metapath_starts[metapath], walk.metapath_stops[metapath]):
            parent = walk.parents[path]
            is_via = choice.via_relations[relation // 2] or (
                parent and choice.via_entities[walk.ends[parent]]
            )
            is_barred = choice.avoided[relation // 2] or states[parent] == _BARRED
            states[path] = _BARRED if is_barred else _PASSED_VIA if is_via else states[parent]
            is_itself = parent == 0 and relation == directed_relation
            if walk.ends[path] != end or states[path] < wanted or is_met or is_itself:
                continue
            is_met = True
            rule = find_rule(rules, walk.metapath_keys[metapath], directed_relation)
            support, pairs = (rules.support[rule], rules.pairs[rule]) if rule >= 0 else (0, 0)
            long_steps = max(0, walk.metapath_lengths[metapath] - 2)
            bound = lower_bound(support, pairs) * _OF_A_STEP**long_steps
            is_shown = choice.has_via or support / (pairs + SMOOTHING) > _MIN_CONFIDENCE
            if is_shown and bound > bounds[weakest]:
                bounds[weakest] = bound
                best[weakest, 0] = support
                best[weakest, 1] = pairs
                best[weakest, 2] = path
                weakest = int(bounds.argmin())


@compiled
def _best_constant(
    graph: Graph, entity: int, directed_relation: int, answer: int
) -> tuple[int, ...]:
    """Find the entity's fact whose other holders most often have this answer.

    Returns how many of them do, how many there are, the fact's directed relation and target, and
    one holder who does.
    """
    has_answer = np.zeros(len(graph.entity_groups), np.bool_)
    first, stop = answers_of(graph, answer, directed_relation ^ 1)
    for edge in range(first, stop):
        has_answer[graph.targets[edge]] = graph.targets[edge] != entity
    best = (0, 0, 0, 0, 0)
    for edge in sampled_edges(graph, entity, _MAX_FACTS):
        group = graph.peers[edge]
        constant = int(graph.targets[edge])
        support = 0
        example = -1
        members = span(graph.group_edges, group)
        for member in members:
            peer = int(graph.targets[member])
            support += has_answer[peer]
            if has_answer[peer] and peer != constant and peer != answer:
                example = peer
        peers = len(members) - 1
        is_path = example >= 0 and constant != answer and constant != entity and entity != answer
        better = support * (best[1] + SMOOTHING) > best[0] * (peers + SMOOTHING)
        if is_path and support >= MIN_SUPPORT and better:
            best = (support, peers, int(graph.group_relations[group] ^ 1), constant, example)
    return best
