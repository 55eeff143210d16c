"""What the words of a name or a definition say for a fact, as items of `evidence`."""

from collections.abc import Callable
from functools import cache, lru_cache

import numpy as np

from kbfactor.data.dataset import Dataset
from kbfactor.inference.reasons.wording import entity_names, fact_clause, relation_name
from kbfactor.ranking.top import top_k
from kbfactor.reranker.features.wording import ALL_WORDS, IN_NAME, NAMES, habits_of
from kbfactor.reranker.graph.index import PathIndex
from kbfactor.reranker.nodes.index import NodeIndex

_MAX_COUNTED = 200  # entities on which a kind of reason is tried
_PEERS = 3
_MIN_COSINE = 0.15
_NEAR = 30  # the most similar names, among which a change of words is looked for

NARROWS = "narrower name"
HEAD_WORD = "head word"
PEER = "similar entity"
CHANGE = "change of words"
ANALOGY = "analogy"

# For each answer that a kind of reason speaks for, a function that puts the reason into words.
Premises = dict[int, Callable[[], str]]


class WordReasons:
    def __init__(self, data: Dataset, index: PathIndex, nodes: NodeIndex) -> None:
        self._data = data
        self._index = index
        self._nodes = nodes
        self._premises = lru_cache(4 * _MAX_COUNTED)(self._find_premises)
        self._records = cache(self._count)

    def of(
        self, entity: int, directed_relation: int, candidate: int
    ) -> list[tuple[str, str, int, int]]:
        """Return each reason's kind, its sentence, and its kind's right cases and all cases."""
        found = []
        label = relation_name(self._data, directed_relation // 2)
        for kind, premises in self._premises(int(entity), int(directed_relation)).items():
            if candidate in premises:
                support, cases = self._records(int(directed_relation))[kind]
                record = f"Under {label}, that holds in {support:,} of {cases:,} such cases."
                found.append((kind, f"{premises[candidate]()}. {record}", support, cases))
        return found

    def _count(self, directed_relation: int) -> dict[str, list[int]]:
        """Count each kind's answers that are facts, and all, in a sample of the relation."""
        askers = np.unique(self._index.edges(directed_relation)[0])
        kinds = (NARROWS, HEAD_WORD, PEER, CHANGE, ANALOGY)
        records = {kind: np.zeros(2, int) for kind in kinds}
        for entity in askers[:: -(-len(askers) // _MAX_COUNTED) or 1].tolist():
            answers = {*self._index.answers(entity, directed_relation).tolist()}
            for kind, premises in self._premises(entity, directed_relation).items():
                records[kind] += len(answers & premises.keys()), len(premises)
        return {kind: record.tolist() for kind, record in records.items()}

    def _find_premises(self, entity: int, relation: int) -> dict[str, Premises]:
        """Return what each kind of reason speaks for. None rests on the entity's own answers."""
        wording = self._nodes.wording
        table = wording.similarities.of(entity)
        found = {kind: Premises() for kind in (NARROWS, HEAD_WORD, PEER, CHANGE, ANALOGY)}
        within = np.flatnonzero(table[IN_NAME] > 0.999)
        within = within[table[NAMES, within] < 0.999]
        within = within[np.argsort(-table[NAMES, within], kind="stable")[:2]].tolist()
        for other in within:
            found[NARROWS][other] = self._say("The name {} narrows the name {}", entity, other)
        for core in within[:1]:
            above = self._index.answers(core, relation)
            alike = wording.changed_alike(core, entity, above)
            for old, new in zip(above.tolist(), alike.tolist(), strict=True):
                if new >= 0:
                    text = "{fact}, and the name {} differs from the first as {} does from the last"
                    found[ANALOGY][new] = self._say(text, entity, new, fact=(core, relation, old))

        likeness = np.where(self._index.degrees > 0, table[ALL_WORDS], 0)
        for peer in top_k(likeness[None], _PEERS)[1][::-1].tolist():
            for answer in (
                self._index.answers(peer, relation) if likeness[peer] > _MIN_COSINE else ()
            ):
                text = "{} is worded much like {}, and {fact}"
                found[PEER][int(answer)] = self._say(
                    text, entity, peer, fact=(peer, relation, answer)
                )

        near = top_k(table[NAMES][None], _NEAR)[1]
        near = near[table[NAMES, near] > _MIN_COSINE]
        counts = wording.change_counts(habits_of(self._index, self._nodes, relation), entity, near)
        counts -= np.isin(near, self._index.answers(entity, relation))
        for other, count in zip(near.tolist(), counts.tolist(), strict=True):
            if count > 0:
                facts = "another fact" if count == 1 else f"{count:,.0f} other facts"
                text = f"The names {{}} and {{}} differ just as those in {facts} do"
                found[CHANGE][other] = self._say(text, entity, other)
            elif other not in within and wording.share_last_word(entity, other):
                text = "The names {} and {} are alike, and end in the same word"
                found[HEAD_WORD][other] = self._say(text, entity, other)
        return found

    def _say(
        self, text: str, *entities: int, fact: tuple[int, int, int] | None = None
    ) -> Callable[[], str]:
        """Return a function that fills in the entities' names, and a fact as one end asks it."""

        def filled() -> str:
            clause = ""
            if fact:
                given, relation, answer = fact
                ends = (answer, given) if relation % 2 else (given, answer)
                clause = fact_clause(self._data, [ends[0], relation // 2, ends[1]])
            return text.format(*entity_names(self._data, entities), fact=clause)

        return filled
