"""What the words of a name or a definition say for a fact."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from kbfactor.data.dataset import Dataset
from kbfactor.inference.reasons.wording import entity_names, fact_clause, outcome, relation_name
from kbfactor.ranking.top import top_k
from kbfactor.reranker.features.wording import ALL_WORDS, MIN_COSINE, NAMES, habits_of, narrowed
from kbfactor.reranker.graph.index import PathIndex
from kbfactor.reranker.nodes.index import NodeIndex
from kbfactor.reranker.sampling import evenly

MENTION = "mention"
_MENTIONS = "H mentions T", "T mentions H"
_MAX_COUNTED = 200  # entities on which a kind of premise is tried
_PEERS = 3
_NEAR = 30  # the most similar names, among which a change of words is looked for


class _Premise(NamedTuple):
    """`text` has a gap for the given entity's name, one for the `other`'s, and maybe a `fact`."""

    text: str
    other: int
    fact: tuple[int, int] | None = None  # the entity that asks it, and its answer


class WordReasons:
    def __init__(self, data: Dataset, index: PathIndex, nodes: NodeIndex) -> None:
        self._data = data
        self._index = index
        self._nodes = nodes
        self._premises = lru_cache(4 * _MAX_COUNTED)(self._find_premises)
        self._records = cache(self._count)

    def of(
        self, entity: int, directed_relation: int, candidate: int
    ) -> Iterator[tuple[str, str, str, int, int]]:
        """Yield each reason's kind, its sentence, its rule, and its right cases and all cases."""
        relation = int(directed_relation)
        label = relation_name(self._data, relation // 2)
        for name, premises in self._premises(int(entity), relation).items():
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
            kind = MENTION if name in _MENTIONS else "wording"
            yield kind, sentence, f"{name} => (H, {label}, T)", support, cases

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
        counts = wording.change_counts(habits_of(index, self._nodes, relation), entity, near)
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
