"""What names, definitions and attributes say for a fact, as items of `evidence`."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np

from kbfactor.data.dataset import Dataset
from kbfactor.inference.reasons.wording import entity_names, fact_clause, outcome, relation_name
from kbfactor.ranking.top import top_k
from kbfactor.reranker.features.attributes import comparisons_of
from kbfactor.reranker.features.wording import (
    ALL_WORDS,
    MIN_COSINE,
    NAMES,
    narrowed,
    word_counts_of,
)
from kbfactor.reranker.graph.adjacency import evenly
from kbfactor.reranker.graph.evidence import evidence_item
from kbfactor.reranker.graph.index import PathIndex
from kbfactor.reranker.graph.rules import MIN_SUPPORT
from kbfactor.reranker.nodes.comparisons import ANSWERS, ENDS, VALUE, Comparison
from kbfactor.reranker.nodes.index import NodeIndex
from kbfactor.reranker.nodes.values import DATE, LEVEL, PLACE

_MIN_LOG_RATIO = 0.7
_MAX_OF_WORDS = 2
_MENTION = "mention"
_MENTIONS = "H mentions T", "T mentions H"
_MAX_COUNTED = 200  # entities on which a kind of premise is tried
_PEERS = 3
_NEAR = 30  # the most similar names, among which a change of words is looked for

Item = dict[str, Any]


class _Premise(NamedTuple):
    """A reason in words. `text` has gaps for the given entity, the `other`, and maybe a `fact`."""

    text: str
    other: int
    fact: tuple[int, int] | None = None  # the entity that asks it, and its answer


class NodeReasons:
    """Finds the reasons that node data gives, and counts how often each kind of reason is right."""

    def __init__(self, data: Dataset, index: PathIndex, nodes: NodeIndex) -> None:
        self._data = data
        self._index = index
        self._nodes = nodes
        self._premises = lru_cache(4 * _MAX_COUNTED)(self._find_premises)
        self._records = cache(self._count)

    def of(self, entity: int, directed_relation: int, candidate: int) -> list[Item]:
        """Return the best mention, the best reasons in words, and the most telling attribute."""
        found = []
        if "text" in self._nodes.offers and entity != candidate:
            found = [*self._words(int(entity), int(directed_relation), candidate)]
        found.sort(key=lambda item: -item["lower_bound"])
        mentions = [x for x in found if x["kind"] == _MENTION and x["support"] >= MIN_SUPPORT]
        words = [x for x in found if x["kind"] != _MENTION]
        if self._index.degrees[entity]:  # a new entity has no path, so its words have more room
            words = [x for x in words if x["support"] >= MIN_SUPPORT][:1]
        attribute = self._attribute(entity, directed_relation, candidate)
        return mentions[:1] + words[:_MAX_OF_WORDS] + attribute

    def _words(self, entity: int, relation: int, candidate: int) -> Iterator[Item]:
        """Yield an item for each kind of premise that speaks for the candidate."""
        label = relation_name(self._data, relation // 2)
        for name, premises in self._premises(entity, relation).items():
            if not (premise := premises.get(candidate)):
                continue
            support, cases = (counts[name] for counts in self._records(relation))
            clause = ""
            if premise.fact:
                head, tail = premise.fact[:: -1 if relation % 2 else 1]
                clause = fact_clause(self._data, [head, relation // 2, tail])
            names = entity_names(self._data, [entity, premise.other])
            record = f"Under {label}, that holds in {support:,} of {cases:,} such cases"
            if name in _MENTIONS:
                first, last = ("the first", "the last")[:: -1 if _MENTIONS.index(name) else 1]
                record = f"In {support:,} of {cases:,} such pairs, {outcome(first, label, last)}"
            sentence = f"{premise.text.format(*names, fact=clause)}. {record}."
            kind = _MENTION if name in _MENTIONS else "wording"
            yield evidence_item(kind, sentence, f"{name} => (H, {label}, T)", support, cases)

    def _count(self, relation: int) -> tuple[Counter[str], Counter[str]]:
        """Count each kind's answers that are facts, and all, in a sample of a directed relation."""
        support = Counter[str]()
        cases = Counter[str]()
        for entity in evenly(self._index.sources(relation), _MAX_COUNTED).tolist():
            answers = {*self._index.answers(entity, relation).tolist()}
            for name, premises in self._premises(entity, relation).items():
                support[name] += len(answers & premises.keys())
                cases[name] += len(premises)
        return support, cases

    def _find_premises(self, entity: int, relation: int) -> dict[str, dict[int, _Premise]]:
        """Return the answers that each kind speaks for. None rests on the entity's own answers."""
        index = self._index
        wording = self._nodes.wording
        found = defaultdict[str, dict[int, _Premise]](dict)
        mentions = self._nodes.overlap.of(entity)[:4]  # of others and by others, in turn
        for way, text in enumerate(("{0} mentions {1}", "{1} mentions {0}")):
            others = np.flatnonzero(mentions[way::2].any(axis=0)).tolist()
            found[_MENTIONS[way ^ relation % 2]] = {x: _Premise(text, x) for x in others}

        table = wording.similarities.of(entity)
        within = narrowed(table, np.flatnonzero(table[NAMES] < 0.999))[:2].tolist()
        for other in within:
            found["narrower name"][other] = _Premise("The name {} narrows the name {}", other)
        for core in within[:1]:
            above = index.answers(core, relation)
            for row, new in zip(*wording.changed_alike(core, entity, above), strict=True):
                text = "{fact}, and the name {} differs from the first as {} does from the last"
                found["analogy"][new] = _Premise(text, new, (core, above[row]))

        likeness = np.where(index.degrees > 0, table[ALL_WORDS], 0)
        peers = top_k(likeness[None], _PEERS)[1]
        for peer in peers[likeness[peers] > MIN_COSINE][::-1].tolist():
            for answer in index.answers(peer, relation).tolist():
                text = "{} is worded much like {}, and {fact}"
                found["similar entity"][answer] = _Premise(text, peer, (peer, answer))

        near = top_k(table[NAMES][None], _NEAR)[1]
        near = near[table[NAMES, near] > MIN_COSINE]
        counts = wording.change_counts(word_counts_of(index, self._nodes, relation), entity, near)
        counts -= np.isin(near, index.answers(entity, relation))
        for other, count in zip(near.tolist(), counts.tolist(), strict=True):
            if count > 0:
                facts = "another fact" if count == 1 else f"{count:,} other facts"
                text = f"The names {{}} and {{}} differ just as those in {facts} do"
                found["change of words"][other] = _Premise(text, other)
            elif other not in within and wording.share_last_word(entity, other):
                text = "The names {} and {} are alike, and end in the same word"
                found["head word"][other] = _Premise(text, other)
        return found

    def _attribute(self, entity: int, directed_relation: int, candidate: int) -> list[Item]:
        """Return an item for the comparison that speaks most for the candidate, if any does."""
        index = self._index
        candidates = np.array([candidate])
        found = []
        for comparison in comparisons_of(index, self._nodes, directed_relation):
            measure = comparison.measure(index.graph, directed_relation, entity, candidates)
            (bin_index,) = comparison.bins(measure)
            log_ratio = comparison.log_ratios[bin_index]
            if comparison.role != VALUE and np.isfinite(measure[0]) and log_ratio >= _MIN_LOG_RATIO:
                merit = log_ratio + (comparison.role == ENDS)
                found.append((merit, comparison, measure[0], bin_index))
        if not found:
            return []
        _, comparison, measure, bin_index = max(found, key=lambda each: each[0])
        relation = relation_name(self._data, directed_relation // 2)
        names = entity_names(self._data, [entity, candidate])
        # The random pairs in this range stand for all pairs of an asker and a possible answer.
        answer_count = index.source_counts[directed_relation ^ 1]
        negatives = answer_count / index.mean_answers[directed_relation]
        support = int(comparison.true_counts[bin_index])
        pairs = max(support, round(support * negatives / np.exp(comparison.log_ratios[bin_index])))
        rule = f"{comparison.asked.name} => (H, {relation}, T)"
        sentence = comparison_sentence(comparison, measure, names, relation)
        return [evidence_item("attribute", sentence, rule, support, pairs)]


def comparison_sentence(
    comparison: Comparison, measure: float, names: list[str], relation: str
) -> str:
    """Return a measure in words, beside what is usual. `names` are the asker's and the answer's."""
    use = comparison.asked.use
    name = comparison.asked.name
    low, high = comparison.usual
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
    """Return a number with two significant digits."""
    return f"{float(f'{value:.2g}'):,.10g}"
