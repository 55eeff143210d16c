"""Mentions, words and attributes as items of `evidence`."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np

from kbfactor.data.dataset import Dataset
from kbfactor.inference.reasons.wording import entity_names, outcome, relation_name
from kbfactor.inference.reasons.words import WordReasons
from kbfactor.reranker.features.attributes import comparisons_of
from kbfactor.reranker.graph.evidence import lower_bound
from kbfactor.reranker.graph.index import PathIndex
from kbfactor.reranker.graph.rules import MIN_SUPPORT, SMOOTHING
from kbfactor.reranker.nodes.comparisons import ANSWERS, ENDS, OWN, Comparison
from kbfactor.reranker.nodes.index import NodeIndex
from kbfactor.reranker.nodes.values import DATE, LEVEL, PLACE

_MAX_COUNTED = 300  # entities whose mentions are counted
_MIN_LOG_RATIO = 0.7
_MAX_OF_WORDS = 2

Item = dict[str, Any]


class NodeReasons:
    def __init__(self, data: Dataset, index: PathIndex, nodes: NodeIndex) -> None:
        self._data = data
        self._index = index
        self._nodes = nodes
        self._words = WordReasons(data, index, nodes)
        self._record = cache(self._count_mentions)

    def of(self, entity: int, directed_relation: int, candidate: int) -> list[Item]:
        """Return the best mention, the best reasons in words, and the most telling attribute."""
        mentions = _surest(self._mentions(entity, directed_relation, candidate))
        words = _surest(self._of_words(entity, directed_relation, candidate))
        # A new entity has no path, so its words have the room.
        count = 1 if self._index.degrees[entity] else _MAX_OF_WORDS
        return mentions[:1] + words[:count] + self._attribute(entity, directed_relation, candidate)

    def _of_words(self, entity: int, directed_relation: int, candidate: int) -> Iterator[Item]:
        if "text" not in self._nodes.offers:
            return
        relation = relation_name(self._data, directed_relation // 2)
        for kind, sentence, support, pairs in self._words.of(entity, directed_relation, candidate):
            if support >= MIN_SUPPORT or not self._index.degrees[entity]:
                yield _item("wording", sentence, f"{kind} => (H, {relation}, T)", support, pairs)

    def _mentions(self, entity: int, directed_relation: int, candidate: int) -> Iterator[Item]:
        if "text" not in self._nodes.offers or entity == candidate:
            return
        names = entity_names(self._data, [entity, candidate])
        relation = relation_name(self._data, directed_relation // 2)
        for way in range(2):
            if self._mentioned(entity, way)[candidate]:
                support, pairs = self._record(directed_relation, way)
                order = -1 if way != directed_relation % 2 else 1
                head, tail = ("the first", "the last")[::order]
                mention = " mentions ".join(names[:: -1 if way else 1])
                sentence = f"{mention}. In {support:,} of {pairs:,} such pairs, "
                sentence += f"{outcome(head, relation, tail)}."
                rule = f"{' mentions '.join('HT'[::order])} => (H, {relation}, T)"
                if support >= MIN_SUPPORT:
                    yield _item("mention", sentence, rule, support, pairs)

    def _mentioned(self, entity: int, way: int) -> np.ndarray:
        found = self._nodes.overlap.sums([entity], 0, 4)[way::2].sum(axis=0)
        found[entity] = 0
        return found > 0

    def _count_mentions(self, directed_relation: int, way: int) -> tuple[int, int]:
        """Count the mentions that are facts, and all, among the entities with the relation."""
        askers = np.unique(self._index.edges(directed_relation)[0])
        support = pairs = 0
        for entity in askers[:: -(-len(askers) // _MAX_COUNTED) or 1]:
            found = self._mentioned(entity, way)
            support += found[self._index.answers(entity, directed_relation)].sum()
            pairs += found.sum()
        return int(support), int(pairs)

    def _attribute(self, entity: int, directed_relation: int, candidate: int) -> list[Item]:
        index = self._index
        candidates = np.array([candidate])
        found = []
        for comparison in comparisons_of(index, self._nodes, directed_relation):
            measure = comparison.measure(index.graph, directed_relation, entity, candidates)
            (bin_index,) = comparison.bins(measure)
            log_ratio = comparison.log_ratios[bin_index]
            if comparison.role != OWN and np.isfinite(measure[0]) and log_ratio >= _MIN_LOG_RATIO:
                merit = log_ratio + (comparison.role == ENDS)
                found.append((merit, comparison, measure[0], bin_index))
        if not found:
            return []
        _, comparison, measure, bin_index = max(found, key=lambda each: each[0])
        relation = relation_name(self._data, directed_relation // 2)
        names = entity_names(self._data, [entity, candidate])
        # The random pairs in this range stand for all pairs of an asker and a possible answer.
        negatives = (
            index.source_count(directed_relation ^ 1) / index.mean_answers[directed_relation]
        )
        support = int(comparison.true_counts[bin_index])
        pairs = max(support, round(support * negatives / np.exp(comparison.log_ratios[bin_index])))
        rule = f"{comparison.asked.name} => (H, {relation}, T)"
        return [
            _item(
                "attribute",
                comparison_sentence(comparison, measure, names, relation),
                rule,
                support,
                pairs,
            )
        ]


def comparison_sentence(
    comparison: Comparison, measure: float, names: list[str], relation: str
) -> str:
    """Return a measure in words, beside what is usual. `names` are the asker's and the answer's."""
    use = comparison.asked.use
    name = comparison.asked.name
    (low, high) = comparison.usual
    linked = f"pairs linked by {relation}"
    if comparison.role == ENDS and use == PLACE:
        return f"They are {measure:,.0f} km apart; {linked} are usually within {_round(high)} km."
    if comparison.role == ENDS and use == LEVEL:
        share = comparison.true_counts[int(measure)] / comparison.true_counts[:-1].sum()
        verb = "differs" if measure else "is the same"
        return f"Their {name} {verb}, as in {share:.0%} of {linked}."
    unit = {DATE: " years", PLACE: " km"}.get(use, "")
    if comparison.role == ENDS:
        return (
            f"The {name} of {names[1]} less the {comparison.given.name} of {names[0]} is "
            f"{_round(measure)}{unit}; for {linked} it is usually from {_round(low)} to "
            f"{_round(high)}."
        )
    subject, other = names[:: -1 if comparison.role == ANSWERS else 1]
    peers = f"linked to {other} by {relation}"
    if use == LEVEL:
        return f"{subject} has the same {name} as {1 - measure:.0%} of those {peers}."
    what = subject if use == PLACE else f"The {name} of {subject}"
    usual = f"up to {_round(high)} is usual"
    return f"{what} is {_round(measure)}{unit} from the nearest one {peers}; {usual}."


def _surest(items: Iterator[Item]) -> list[Item]:
    return sorted(items, key=lambda item: -item["lower_bound"])


def _round(value: float) -> str:
    return f"{float(f'{value:.2g}'):,.10g}"


def _item(kind: str, sentence: str, rule: str, support: int, pairs: int) -> Item:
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
