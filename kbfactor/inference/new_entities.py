"""What a run says of its *new* entities, which have node data and are in no fact."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

import numpy as np
import pandas as pd
from rapidfuzz.distance import DamerauLevenshtein

from kbfactor.data.dataset import Dataset
from kbfactor.data.index import HEAD, RELATION, SIDE_COLUMNS, TAIL
from kbfactor.inference.reasons.wording import entity_name
from kbfactor.ranking.ranks import Queries, scored_blocks
from kbfactor.ranking.top import top_k
from kbfactor.reranker.features.wording import ALL_WORDS, NAMES
from kbfactor.reranker.new_entities import CURVE, answer_probabilities, upward
from kbfactor.reranker.nodes.values import LEVEL, NAME, TEXT
from kbfactor.reranker.nodes.words import words_of
from kbfactor.reranker.reranker import Reranker, with_columns

_PEERS = 10  # the most similar entities, whose relations a new one is likely to have
_KIND_WEIGHT = 0.3  # of all entities of its kind, beside a peer with the same words
_MAX_LEVELS = 12  # of an attribute that tells kinds of entities apart
_MIN_TEXT = 6  # words, for the same text to mean the same entity
_MAX_NAMESAKES = 2
_MIN_MISSPELT = 6  # letters


class NewEntities:
    """Triples are (n, 3) arrays of the ids of `data`. The entities from `first` on are in no split.

    `ids` lists the new entities that can be placed, and `blank` those of which too little is known.
    """

    def __init__(self, data: Dataset, reranker: Reranker, first: int) -> None:
        assert reranker.shortlister.nodes
        self.index = reranker.index
        self._data = data
        self._reranker = reranker
        self._nodes = nodes = reranker.shortlister.nodes
        self._rates: dict[int, np.ndarray] = {}
        self._lookalikes: dict[int, int | None] = {}
        self.is_new = self.index.degrees[:-1] == 0
        self.is_new[:first] = False
        is_told = np.array([bool(passage) for passage in nodes.values.passages[:-1]])
        for attribute in nodes.values.attributes:
            if attribute.use != LEVEL:  # a kind alone does not tell one entity from the next
                is_told |= ~np.isnan(attribute.values[:-1, 0])
        self.is_blank = self.is_new & ~is_told
        is_open = self.is_new & ~data.schema.is_retired & ~data.entities.isin(data.relations)
        self.ids = np.flatnonzero(is_open & is_told)
        self.blank = np.flatnonzero(is_open & ~is_told)

    def are_in(self, triples: np.ndarray) -> np.ndarray:
        """Return whether each triple has a new entity at either end, as (n,) flags."""
        return _at_ends(self.is_new, triples).max(axis=1)

    def are_blank(self, triples: np.ndarray) -> np.ndarray:
        """Return whether each triple has a new entity of which too little is known."""
        return _at_ends(self.is_blank, triples).max(axis=1)

    def probabilities(self, triples: np.ndarray) -> np.ndarray:
        """Return the (n,) probabilities of triples that each have a new entity.

        That is the chance that the entity has the relation at all, times that of this answer. Of
        two new entities, the one with fewer answers asks.
        """
        is_new = self.is_new[triples[:, [HEAD, TAIL]]]
        is_backward = np.array([upward(self.index, r) % 2 for r in triples[:, RELATION]], bool)
        is_backward = np.where(is_new.all(axis=1), is_backward, is_new[:, 1])
        found = np.zeros(len(triples))
        for side, (given, asked) in SIDE_COLUMNS.items():
            chosen = np.flatnonzero(is_backward == (side == "head"))
            for positions, rows, _, scores in self._scored(triples[chosen], side):
                facts = triples[chosen[positions]]
                rates = self.rates(facts[:, given], 2 * facts[:, RELATION] + (side == "head"))
                final = scores[rows, facts[:, asked]]
                # The answers to a question that takes one share one chance.
                takes_one = self._data.schema.takes_one(side, facts[:, RELATION])
                ceilings = np.where(takes_one, np.exp(final), 1)
                found[chosen[positions]] = rates * np.minimum(self._by_curve(final), ceilings)
        return found

    def best_answers(
        self, entities: np.ndarray, directed_relation: int, allowed: np.ndarray, count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each entity's `count` best `allowed` answers, with their probabilities."""
        side = "head" if directed_relation % 2 else "tail"
        relations = np.full_like(entities, directed_relation // 2)
        questions = np.column_stack([entities, relations, entities])
        triples = [questions[:0]]
        probabilities = [np.empty(0)]
        for _, _, queries, scores in self._scored(questions, side):
            rows, answers = top_k(np.where(allowed & ~self.is_blank, scores, -np.inf), count)
            rates = self.rates(queries.entity_ids[rows], np.full_like(rows, directed_relation))
            triples.append(queries.triples(rows, answers))
            probabilities.append(rates * self._by_curve(scores[rows, answers]))
        return np.vstack(triples), np.concatenate(probabilities)

    def rates(self, entities: np.ndarray, directed_relations: np.ndarray) -> np.ndarray:
        """Return the chances (n,) that new entities have any answer under these relations."""
        for entity in {*entities.tolist()} - self._rates.keys():
            self._rates[entity] = self._relation_rates(entity)
        pairs = zip(entities.tolist(), directed_relations.tolist(), strict=True)
        return np.array([self._rates[entity].take(r, mode="clip") for entity, r in pairs])

    def remarks(self, triples: np.ndarray) -> Iterator[tuple[int, str]]:
        """Yield a row's position and a status, for each new entity that looks like an old one."""
        for row, column in np.argwhere(_at_ends(self.is_new, triples)).tolist():
            entity = int(triples[row, (HEAD, TAIL)[column]])
            if entity not in self._lookalikes:
                self._lookalikes[entity] = self._lookalike(entity)
            if (old := self._lookalikes[entity]) is not None:
                names = (self._shown(each) for each in (entity, old))
                yield row, "likely duplicates: " + " and ".join(names)

    def _shown(self, entity: int) -> str:
        """Return an entity's name with its label, since a duplicate's name is often the same."""
        name = entity_name(self._data, entity)
        label = self._data.entities[entity]
        return name if name == label else f"{name} ({label})"

    def _scored(
        self, triples: np.ndarray, side: str
    ) -> Iterator[tuple[np.ndarray, np.ndarray, Queries, np.ndarray]]:
        """Yield the `scored_blocks` of the triples, under the network for new entities."""
        count = len(self._data.entities)
        return scored_blocks(
            self._data, lambda queries: with_columns(self._reranker(queries), count), triples, side
        )

    def _by_curve(self, scores: np.ndarray) -> np.ndarray:
        """Return the probabilities (n,) of answers with these scores, if their queries have any."""
        assert self._reranker.network
        return answer_probabilities(self._reranker.network.arrays[CURVE], scores)

    def _relation_rates(self, entity: int) -> np.ndarray:
        """Return how often entities like this one have each directed relation, and a last 0."""
        graph = self.index.graph
        kinds, rates_of_kinds = self._kinds
        counts = _KIND_WEIGHT * rates_of_kinds[kinds[entity]]
        total = _KIND_WEIGHT
        if "text" in self._nodes.offers:
            cosines = self._nodes.wording.similarities.sums([entity], ALL_WORDS)[0]
            cosines *= (kinds == kinds[entity]) & (self.index.degrees > 0)
            for peer in top_k(cosines[None], _PEERS)[1]:
                groups = slice(*graph.entity_groups[peer : peer + 2])
                counts[graph.group_relations[groups]] += cosines[peer] ** 2
                total += float(cosines[peer]) ** 2
        return np.append(counts / total, 0)

    @cached_property
    def _kinds(self) -> tuple[np.ndarray, np.ndarray]:
        """Each entity's kind (entities,), and their rates of answers (kinds, directed relations).

        Entities are of one kind if they have the same attributes, and the same broad levels.
        """
        index = self.index
        kinds = np.zeros(index.entity_count, np.int64)
        is_old = index.degrees > 0
        rates = index.source_counts[None] / is_old.sum()
        for attribute in self._nodes.values.attributes:
            values = attribute.values[:, 0]
            is_broad = attribute.use == LEVEL and len(attribute.levels) <= _MAX_LEVELS
            codes = np.nan_to_num(values + 1).astype(int) if is_broad else np.isnan(values)
            finer, keys = pd.factorize(kinds * (_MAX_LEVELS + 1) + codes)
            if len(keys) * index.directed_count > 10**7:
                break
            # A kind with few entities takes after the broader one that it was cut from.
            counts = rates[keys // (_MAX_LEVELS + 1)]
            np.add.at(counts, (finer[index.owners], index.graph.group_relations), 1)
            rates = counts / (1 + np.bincount(finer, is_old))[:, None]
            kinds = finer
        return kinds, rates

    def _lookalike(self, entity: int) -> int | None:
        """Return an old entity with this one's name or text, or with its name but for a slip."""
        values = self._nodes.values
        name = words_of(values.names[entity])
        text = words_of(values.texts[entity])
        for words in (name, text if len(text) >= _MIN_TEXT else []):
            if 0 < len(holders := self._holders.get(_wording_key(words), ())) <= _MAX_NAMESAKES:
                return min(holders)
        if not name:
            return None
        cosines = self._nodes.wording.similarities.sums([entity], NAMES)[0]
        cosines *= self.index.degrees > 0
        for old in top_k(cosines[None], 3)[1].tolist():
            other = words_of(values.names[old])
            if cosines[old] and _is_slip({*name} - {*other}, {*other} - {*name}, self._old_words):
                return old
        return None

    @cached_property
    def _holders(self) -> dict[tuple[str, ...], set[int]]:
        """The old entities that have each name, synonym or text."""
        model = self._nodes.model
        worded = [
            x for column in model.columns if column.use in (NAME, TEXT) for x in column.attributes
        ]
        rows = self._data.attributes
        assert rows is not None
        rows = rows[rows["attribute"].isin(worded)]
        entities = self._data.entities.get_indexer(rows["entity"])
        texts = [*zip(entities.tolist(), rows["value"], strict=True)]
        found = defaultdict(set)
        for entity, text in (*texts, *enumerate(self._nodes.values.texts)):
            if self.index.degrees[entity] and (key := _wording_key(words_of(text))):
                found[key].add(entity)
        return found

    @cached_property
    def _old_words(self) -> set[str]:
        names = self._nodes.values.names
        return {word for old in np.flatnonzero(self.index.degrees) for word in words_of(names[old])}


def _at_ends(flags: np.ndarray, triples: np.ndarray) -> np.ndarray:
    """Return the flags (n, 2) of the triples' heads and tails. An id of -1 has none."""
    ends = triples[:, [HEAD, TAIL]]
    return flags[ends] & (ends >= 0)


def _wording_key(words: list[str]) -> tuple[str, ...]:
    """Return the words in order of spelling, unless their own order may carry the meaning.

    "cell, stellate" is "stellate cell", but "A to B transport" is not "B to A transport".
    """
    return tuple(sorted(words) if len(words) <= 2 else words)


def _is_slip(new: set[str], old: set[str], known: set[str]) -> bool:
    """Return whether two names' unshared words are one word, as a plural or misspelt."""
    if len(new) != 1 or len(old) != 1:
        return False
    (word,), (other,) = new, old
    is_unusual = word not in known and (word + other).isalpha() and word[0] == other[0]
    is_long = len(word) >= _MIN_MISSPELT or (len(other) > 3 and word[:-1] == other)
    return is_unusual and is_long and DamerauLevenshtein.distance(word, other) == 1
