"""Mentions, words and attributes as items of `evidence`."""

from typing import Any

import numpy as np

from kbfactor.data.dataset import Dataset
from kbfactor.inference.reasons.wording import entity_names, relation_name
from kbfactor.inference.reasons.words import MENTION, WordReasons
from kbfactor.reranker.features.attributes import comparisons_of
from kbfactor.reranker.graph.evidence import lower_bound
from kbfactor.reranker.graph.index import PathIndex
from kbfactor.reranker.graph.rules import MIN_SUPPORT, SMOOTHING
from kbfactor.reranker.nodes.comparisons import ANSWERS, ENDS, OWN, Comparison
from kbfactor.reranker.nodes.index import NodeIndex
from kbfactor.reranker.nodes.values import DATE, LEVEL, PLACE

_MIN_LOG_RATIO = 0.7
_MAX_OF_WORDS = 2

Item = dict[str, Any]


class NodeReasons:
    def __init__(self, data: Dataset, index: PathIndex, nodes: NodeIndex) -> None:
        self._data = data
        self._index = index
        self._nodes = nodes
        self._words = WordReasons(data, index, nodes)

    def of(self, entity: int, directed_relation: int, candidate: int) -> list[Item]:
        """Return the best mention, the best reasons in words, and the most telling attribute."""
        found = []
        if "text" in self._nodes.offers and entity != candidate:
            found = [_item(*x) for x in self._words.of(entity, directed_relation, candidate)]
        found.sort(key=lambda item: -item["lower_bound"])
        mentions = [x for x in found if x["kind"] == MENTION and x["support"] >= MIN_SUPPORT]
        words = [x for x in found if x["kind"] != MENTION]
        if self._index.degrees[entity]:  # a new entity has no path, so its words have more room
            words = [x for x in words if x["support"] >= MIN_SUPPORT][:1]
        attribute = self._attribute(entity, directed_relation, candidate)
        return mentions[:1] + words[:_MAX_OF_WORDS] + attribute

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
        sentence = comparison_sentence(comparison, measure, names, relation)
        return [_item("attribute", sentence, rule, support, pairs)]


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
