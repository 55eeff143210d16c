"""The strongest rules behind a fact, each with a path of training facts that it rests on."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kbfactor.core.compiled import compiled
from kbfactor.reranker.graph.adjacency import Graph, answers_of, edges_of, stride
from kbfactor.reranker.graph.index import PathIndex
from kbfactor.reranker.graph.rules import MIN_SUPPORT, SMOOTHING, Rules, find_rule
from kbfactor.reranker.graph.walk import Walk, walk_from

_SHOWN, _CONSIDERED = 3, 24
_MIN_CONFIDENCE = 0.01
_MAX_FACTS = 256  # of an entity, tried as the premise of a rule with a constant
_DOUBT = 1.645  # standard errors, for a bound that holds 19 times in 20
# In choosing what to show, a path counts for less for each step past two, and for each path already
# chosen that has the same relations.
_OF_A_STEP, _OF_A_REPEAT = 0.7, 0.1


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
    constant: int | None = None  # its place in `entities`

    @property
    def confidence(self) -> float:
        return self.support / (self.pairs + SMOOTHING)

    @property
    def lower_bound(self) -> float:
        return lower_bound(self.support, self.pairs)

    def reversed(self) -> "Evidence":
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
    """For each candidate of one query, the surest first. The best path rule is always among them.

    With `--via`, a path is shown even if it has a weak rule, or none.
    """
    graph, rules, walk = index.graph, index.rules, index.new_walk()
    metapath_count = walk_from(graph, entity, walk)
    starts, found = walk.metapath_starts[:metapath_count], []
    flags = (np.zeros(size, bool) for size in (index.entity_count, *[index.directed_count] * 2))
    choice = choice or PathChoice(False, *flags)
    for candidate in candidates:
        items = []
        asked = directed_relation, candidate, choice
        for support, pairs, path in _best_paths(rules, walk, metapath_count, *asked):
            paths = [path]
            while paths[0]:
                paths.insert(0, walk.parents[paths[0]])
            relations = walk.last_relations[np.searchsorted(starts, paths[1:], "right") - 1]
            items.append(Evidence(support, pairs, walk.ends[paths].tolist(), relations.tolist()))
        from_candidate = _with_constant(index, candidate, directed_relation ^ 1, entity)
        others = _with_constant(index, entity, directed_relation, candidate)
        others = [own for own in others if _suits(own, choice)]
        others += [own.reversed() for own in from_candidate if _suits(own, choice)]
        found.append(
            [own.reversed() if directed_relation % 2 else own for own in _varied(items, others)]
        )
    return found


@compiled
def lower_bound(support: int, pairs: int) -> float:
    """The low end of Wilson's interval for a rule's share of true pairs. 2 of 2 gives only 0.42."""
    square = _DOUBT**2
    spread = _DOUBT * np.sqrt(support * (pairs - support) / max(1, pairs) + square / 4)
    return max(0.0, (support + square / 2 - spread) / (pairs + square))


def _varied(paths: list[Evidence], others: list[Evidence]) -> list[Evidence]:
    """Up to `_SHOWN`, of different kinds where there is a choice. The first is a path if any is."""

    def kind(item: Evidence) -> set[int]:
        return {-1} if item.constant else {own // 2 for own in item.directed_relations}

    def worth(item: Evidence) -> float:
        repeats = sum(len(kind(item) & kind(own)) / len(kind(item) | kind(own)) for own in chosen)
        steps = 0 if item.constant else max(0, len(item.directed_relations) - 2)
        return (item.lower_bound + 1e-6) * _OF_A_STEP**steps * _OF_A_REPEAT**repeats

    chosen, left = list[Evidence](), paths + others
    while len(chosen) < _SHOWN and left:
        chosen.append(best := max(left if chosen or not paths else paths, key=worth))
        # Facts that are stated both ways would give one reason twice.
        left = [own for own in left if (own.entities, kind(own)) != (best.entities, kind(best))]
    return sorted(chosen, key=lambda item: -item.lower_bound)


def _suits(item: Evidence, choice: PathChoice) -> bool:
    """For a rule with a constant, whose premise is the first fact."""
    premise = item.directed_relations[0] // 2
    is_via = choice.via_relations[premise] or choice.via_entities[item.entities[1]]
    return not choice.avoided[premise] and (is_via or not choice.has_via)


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
    return [Evidence(support, peers, *path, constant=1)]


@compiled
def _best_paths(
    rules: Rules,
    walk: Walk,
    metapath_count: int,
    directed_relation: int,
    end: int,
    choice: PathChoice,
) -> list[tuple[int, int, int]]:
    """The surest rules that reach `end`: each one's support and pairs, and one of its paths."""
    bounds, found = np.full(_CONSIDERED, -1.0), [(0, 0, 0)] * _CONSIDERED
    # For each path: 0 if it takes an avoided relation, 2 if it has passed a `via`, and else 1.
    states = np.ones(len(walk.ends), np.int8)
    for metapath in range(1, metapath_count):
        relation, is_met = walk.last_relations[metapath], False
        for path in range(walk.metapath_starts[metapath], walk.metapath_stops[metapath]):
            parent = walk.parents[path]
            is_via = choice.via_relations[relation // 2] or (
                parent and choice.via_entities[walk.ends[parent]]
            )
            is_barred = choice.avoided[relation // 2] or states[parent] == 0
            states[path] = 0 if is_barred else 2 if is_via else states[parent]
            is_itself = parent == 0 and relation == directed_relation
            if walk.ends[path] != end or states[path] <= choice.has_via or is_met or is_itself:
                continue
            is_met, rule = True, find_rule(rules, walk.metapath_keys[metapath], directed_relation)
            support, pairs = (rules.support[rule], rules.pairs[rule]) if rule >= 0 else (0, 0)
            bound = lower_bound(support, pairs) * _OF_A_STEP ** max(
                0, walk.metapath_lengths[metapath] - 2
            )
            weakest = bounds.argmin()
            if bound > bounds[weakest] and (
                choice.has_via or support / (pairs + SMOOTHING) > _MIN_CONFIDENCE
            ):
                bounds[weakest], found[weakest] = bound, (support, pairs, path)
    return [own for own in found if own[2]]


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
