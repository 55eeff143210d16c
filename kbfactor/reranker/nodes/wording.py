"""How an entity's words relate to those of its answers, as a term's do to its parent's.

A name may narrow another, share its head word, or be named early in a definition. Which changes of
words lead from an entity to its answer is counted on each relation's own facts, so nothing here
knows a language or a relation. `features/wording.py` names the similarities and the comparisons.
"""

import re
from collections.abc import Sequence
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
from numba.extending import register_jitable
from scipy import sparse

from kbfactor.core.compiled import compiled
from kbfactor.reranker.graph.adjacency import evenly
from kbfactor.reranker.nodes.overlap import Products
from kbfactor.reranker.nodes.words import count_matrix, rarities, term_counts, weighted, words_of

_MAX_NAME = 24  # words
_OPENING = 32  # words of a text
_HALF_WEIGHT = 8  # the position in a text at which a word counts half
_MIN_STEM = 4
_ENDING = 3
_MAX_COUNTED = 80_000  # facts of a relation
_MIXER = 0x2545F4914F6CDD1D
_CAMEL_CASE = re.compile("(?<=[a-z]{2})(?=[A-Z][a-z])|(?<=[A-Z]{2})(?=[A-Z][a-z]{2})")
# What is counted among a relation's facts. The key of a change is the difference of two hashes.
_CHANGE, _DROPPED, _ADDED, _HAS, _KEPT, _LEADS_TO, _IN_TEXT, _BEFORE, _AFTER = range(9)


class Words(NamedTuple):
    """The entities' names, and the openings of their texts, as word ids end to end."""

    ids: np.ndarray
    name_starts: np.ndarray
    text_starts: np.ndarray
    name_hashes: np.ndarray  # each is the sum of its words' hashes, so two can be subtracted
    # For each word:
    hashes: np.ndarray
    rarities: np.ndarray
    endings: np.ndarray


# How often each thing that is counted occurs among a directed relation's facts: a hash table
# (slots, 2) of keys and counts. It is one array, which the loops pass around at no cost.
WordCounts = np.ndarray


class Wording:
    """The words of all entities. `similarities` compares one with all others."""

    def __init__(self, names: Sequence[str], texts: Sequence[str]) -> None:
        of_names = [words_of(_CAMEL_CASE.sub(" ", name))[:_MAX_NAME] for name in names]
        of_texts = [words_of(_CAMEL_CASE.sub(" ", text)) for text in texts]
        of_names, of_texts = _in_shortest_forms(of_names, of_texts)
        count = len(names)
        openings = [words[:_OPENING] for words in of_texts]
        ids, vocabulary = pd.factorize(np.fromiter(chain(*of_names, *openings), object))
        starts = np.cumsum([0, *map(len, of_names), *map(len, openings)])
        shape = (2 * count, len(vocabulary))
        owners = np.repeat(np.arange(2 * count), np.diff(starts))
        firsts = ~pd.Index(owners * len(vocabulary) + ids).duplicated()
        earliness = 1 / (1 + (np.arange(len(ids)) - starts[owners]) / _HALF_WEIGHT)
        holds = sparse.csr_array((earliness[firsts], (owners[firsts], ids[firsts])), shape)
        in_names = holds[:count].sign()
        weights = rarities(in_names)
        hashes = pd.util.hash_array(vocabulary, categorize=False).view(np.int64)
        self.words = Words(
            ids,
            starts[: count + 1],
            starts[count:],
            in_names.astype(np.int64) @ hashes,
            hashes,
            weights,
            pd.factorize(np.array([word[-_ENDING:] for word in vocabulary], object))[0],
        )
        distinct, firsts = np.unique(self.words.name_hashes, return_index=True)
        self._named = _hash_table(distinct, (firsts + 1) * (distinct != 0))

        terms = term_counts([*of_names, *of_texts])[0].sign()
        phrases = [[*map(" ".join, pairwise(words))] for words in of_names + openings]
        pairs = count_matrix(phrases)[0]
        terms = sparse.hstack([terms, pairs.sign()], "csr")
        name_units = weighted(terms[:count], rarities(terms[:count]))
        whole = terms[:count] + terms[count:]
        units = weighted(whole, rarities(whole))
        name_parts = weighted(in_names, weights, 1)
        self.similarities = Products(
            [
                (name_units, name_units),
                (units, units),
                (in_names, name_parts),
                (holds[count:], name_parts),
            ]
        )

    def changed_alike(
        self, before: int, after: int, entities: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Change some entities' names as that of `before` changes into that of `after`.

        If "cell" becomes "cell of the skin", then "neuron" becomes "neuron of the skin". Returns
        the rows of the `entities` whose new name is another's, and those others.
        """
        hashes = self.words.name_hashes
        old = hashes[entities]
        found = _counts_of(self._named, old - hashes[before] + hashes[after])
        rows = (found * (old != 0)).nonzero()[0]
        return rows, found[rows] - 1

    def share_last_word(self, entity: int, other: int) -> bool:
        """Return whether two entities that have names have the same last word."""
        last, other_last = self.words.ids[self.words.name_starts[[entity + 1, other + 1]] - 1]
        return bool(last == other_last)

    def count_words(self, given: np.ndarray, answers: np.ndarray) -> WordCounts:
        """Return the counts for a directed relation, given the two ends (facts,) of its facts."""
        pairs = (np.array(evenly(ends, _MAX_COUNTED), np.int64) for ends in (given, answers))
        return _hash_table(*np.unique(_keys_of_facts(self.words, *pairs), return_counts=True))

    def compare(
        self, counts: WordCounts, entity: int, candidates: np.ndarray, out: np.ndarray
    ) -> None:
        """Fill `out` (candidates, comparisons). A row stays 0 if either entity has no name."""
        _compare(self.words, counts, entity, candidates, out)

    def change_counts(self, counts: WordCounts, entity: int, others: np.ndarray) -> np.ndarray:
        """Return how many facts have the change of words from the entity to each of (n,) others."""
        hashes = self.words.name_hashes
        return _counts_of(counts, hashes[entity] - hashes[others])

    def narrows(self, counts: WordCounts, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
        """Return whether the words of each of (n,) `lower` entities put it under that of `upper`.

        Its name has all the other's words and more, or its text names the other, or the names
        differ as a child's and its parent's do. `counts` are those from child to parent.
        """
        return _narrows(self.words, counts, lower, upper)


def _in_shortest_forms(*groups: list[list[str]]) -> list[list[list[str]]]:
    """Replace each word that is a word of the first group and one more letter, as a plural is."""
    known = {*chain(*groups[0])}
    forms = {
        word: word[:-1] if len(word) > _MIN_STEM and word[:-1] in known and word.isalpha() else word
        for word in {*chain(*chain(*groups))}
    }
    return [[[*map(forms.__getitem__, words)] for words in group] for group in groups]


@register_jitable(forceinline=True)
def _name_of(words: Words, entity: int) -> np.ndarray:
    return words.ids[words.name_starts[entity] : words.name_starts[entity + 1]]


@register_jitable(forceinline=True)
def _text_of(words: Words, entity: int) -> np.ndarray:
    return words.ids[words.text_starts[entity] : words.text_starts[entity + 1]]


@register_jitable(forceinline=True)
def _has(sentence: np.ndarray, word: int) -> bool:
    for other in sentence:  # noqa: SIM110, since numba compiles no generator
        if other == word:
            return True
    return False


@register_jitable(forceinline=True)
def _find_phrase(phrase: np.ndarray, sentence: np.ndarray) -> int:
    """Return where the phrase first starts in the sentence, or -1."""
    for start in range(len(sentence) - len(phrase) + 1 if len(phrase) else 0):
        length = 0
        while length < len(phrase) and sentence[start + length] == phrase[length]:
            length += 1
        if length == len(phrase):
            return start
    return -1


@register_jitable(forceinline=True)
def _key(kind: int, first: int, second: int) -> int:
    return first + _MIXER * (kind + 16 * second)


@register_jitable(forceinline=True)
def _slot(counts: WordCounts, key: int) -> int:
    """Return the slot that holds the key, or else the empty one that would."""
    slot = (key * _MIXER >> 32) & (len(counts) - 1)
    while counts[slot, 1] and counts[slot, 0] != key:
        slot = (slot + 1) & (len(counts) - 1)
    return slot


@compiled
def _hash_table(keys: np.ndarray, values: np.ndarray) -> WordCounts:
    """Return a table (slots, 2) of these distinct keys and their values. An absent key has 0."""
    size = 1
    while size <= 3 * len(keys):
        size *= 2
    table = np.zeros((size, 2), np.int64)
    for position in range(len(keys)):
        slot = _slot(table, keys[position])
        table[slot, 0] = keys[position]
        table[slot, 1] = values[position]
    return table


@register_jitable(forceinline=True)
def _count(counts: WordCounts, kind: int, first: int, second: int) -> int:
    """Return how many facts have this kind of thing, with these words or hashes."""
    return counts[_slot(counts, _key(kind, first, second)), 1]


@register_jitable(forceinline=True)
def _change_count(words: Words, counts: WordCounts, entity: int, candidate: int) -> float:
    """Return how many facts have two names that differ just as these two do."""
    return _count(counts, _CHANGE, words.name_hashes[entity] - words.name_hashes[candidate], 0)


@compiled
def _counts_of(table: WordCounts, keys: np.ndarray) -> np.ndarray:
    """Return the value (n,) of each key in a hash table."""
    counts = np.empty(len(keys), np.int64)
    for position in range(len(keys)):
        counts[position] = table[_slot(table, keys[position]), 1]
    return counts


@compiled
def _keys_of_facts(words: Words, given: np.ndarray, answers: np.ndarray) -> np.ndarray:
    """Return a key for each thing that `_compare` looks up, once for each fact that has it."""
    keys = []
    for fact in range(len(given)):
        name = _name_of(words, given[fact])
        other = _name_of(words, answers[fact])
        if not len(name) or not len(other):
            continue
        dropped = added = 0
        for word in name:
            keys.append(_key(_HAS, word, 0))
            if _has(other, word):
                keys.append(_key(_KEPT, word, 0))
            else:
                dropped += words.hashes[word]
        for word in other:
            if not _has(name, word):
                added += words.hashes[word]
                for source in name:
                    keys.append(_key(_LEADS_TO, source, word))
        change = words.name_hashes[given[fact]] - words.name_hashes[answers[fact]]
        keys.append(_key(_CHANGE, change, 0))
        keys.append(_key(_DROPPED, dropped, 0))
        keys.append(_key(_ADDED, added, 0))
        text = _text_of(words, given[fact])
        for word in text:
            keys.append(_key(_IN_TEXT, word, 0))
        start = _find_phrase(other, text)
        if start > 0:
            keys.append(_key(_BEFORE, text[start - 1], 0))
        if 0 <= start < len(text) - len(other):
            keys.append(_key(_AFTER, text[start + len(other)], 0))
    return np.array(keys, np.int64)


@compiled
def _compare(
    words: Words, counts: WordCounts, entity: int, candidates: np.ndarray, out: np.ndarray
) -> None:
    """Write the features, whose columns are numbered as in `COMPARISONS`."""
    name = _name_of(words, entity)
    text = _text_of(words, entity)
    # For each word of the name: its facts, and the log chances that an answer keeps or drops it.
    facts = np.empty(len(name))
    log_kept = np.empty(len(name))
    log_dropped = np.empty(len(name))
    for position in range(len(name)):
        facts[position] = _count(counts, _HAS, name[position], 0)
        kept = (_count(counts, _KEPT, name[position], 0) + 0.5) / (facts[position] + 1.5)
        log_kept[position] = np.log(kept)
        log_dropped[position] = np.log(1 - kept)
    spans = np.zeros((len(candidates), 2), np.int64)  # of each one's mention in the text
    for row in range(len(candidates)):
        candidate = np.int64(candidates[row])
        other = _name_of(words, candidate)
        if not len(name) or not len(other):
            continue

        # How the two names line up.
        found = out[row]
        found[0] = np.log(len(name))
        found[1] = np.log(len(other))
        found[3] = _find_phrase(other, name) >= 0
        shortest = min(len(name), len(other))
        end = start = 0
        while end < shortest and name[-1 - end] == other[-1 - end]:
            end += 1
        while start < shortest and name[start] == other[start]:
            start += 1
        found[5] = end / len(other)
        found[6] = start / len(other)
        found[7] = end > 0
        found[8] = start > 0
        found[9] = words.endings[name[-1]] == words.endings[other[-1]]

        # The words that the candidate's name drops and adds, and how usual that change is.
        dropped = added = 0
        rarest = 1e3
        for position in range(len(name)):
            if _has(other, name[position]):
                found[22] += log_kept[position]
            else:
                dropped += words.hashes[name[position]]
                rarest = min(rarest, facts[position])
                found[11] += words.rarities[name[position]]
                found[21] += log_dropped[position]
        found[24] = 1
        for word in other:
            if not _has(name, word):
                added += words.hashes[word]
                found[10] += words.rarities[word]
                found[12] += words.rarities[word] * (not _has(text, word))
                chance = 0.0
                for position in range(len(name)):
                    together = _count(counts, _LEADS_TO, name[position], word)
                    chance = max(chance, together / (facts[position] + 1))
                # A word that the other name repeats is counted again, so the ratio can pass 1.
                found[23] += np.log(min(chance + 0.003, 1))
                found[24] = min(found[24], chance)
        found[2] = added == 0
        found[4] = dropped == 0
        found[17] = _change_count(words, counts, entity, candidate)
        found[18] = _count(counts, _DROPPED, dropped, 0)
        found[19] = _count(counts, _ADDED, added, 0)
        found[20] = rarest
        for column in (10, 11, 12, 17, 18, 19, 20):
            found[column] = np.log1p(found[column])
        for column in (21, 22, 23):  # a long name must not give a feature far out of range
            found[column] = -np.log1p(-found[column])

        # Where each one's text mentions the other.
        start = _find_phrase(other, text)
        end = start + len(other)
        if start >= 0:
            spans[row, 0] = start
            spans[row, 1] = end
            found[13] = 1 / (1 + start / _HALF_WEIGHT)
        if start > 0:
            found[15] = _share_beside_answers(counts, _BEFORE, text[start - 1])
        if start >= 0 and end < len(text):
            found[16] = _share_beside_answers(counts, _AFTER, text[end])
        start = _find_phrase(name, _text_of(words, candidate))
        if start >= 0:
            found[14] = 1 / (1 + start / _HALF_WEIGHT)
    _compare_mentions(spans, out)


@register_jitable
def _share_beside_answers(counts: WordCounts, side: int, word: int) -> float:
    """Return how often a word of a text stands `_BEFORE` or `_AFTER` the mention of an answer."""
    return _count(counts, side, word, 0) / (_count(counts, _IN_TEXT, word, 0) + 2)


@register_jitable
def _compare_mentions(spans: np.ndarray, out: np.ndarray) -> None:
    """Write the last three comparisons, given where each candidate's mention starts and stops."""
    for row in range(len(spans)):
        start = spans[row, 0]
        stop = spans[row, 1]
        out[row, 25] = out[row, 2]
        out[row, 27] = stop > 0
        for other in range(len(spans) if stop or out[row, 2] else 0):
            if out[other, 2] and out[other, 1] > out[row, 1]:
                out[row, 25] = 0
            low = spans[other, 0]
            high = spans[other, 1]
            if stop and low <= start and high >= stop and high - low > stop - start:
                out[row, 26] = 1
            if high and (low < start or out[row, 26]):
                out[row, 27] = 0


@register_jitable
def _is_within(name: np.ndarray, other: np.ndarray) -> bool:
    """Return whether a name has words, and the other has all of them."""
    count = 0
    while count < len(name) and _has(other, name[count]):
        count += 1
    return 0 < count == len(name)


@compiled
def _narrows(words: Words, counts: WordCounts, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    found = np.zeros(len(lower), np.bool_)
    for pair in range(len(lower)):
        name = _name_of(words, lower[pair])
        other = _name_of(words, upper[pair])
        if not len(other) or _is_within(name, other):
            continue
        if _is_within(other, name) or _find_phrase(other, _text_of(words, lower[pair])) >= 0:
            found[pair] = True
        elif len(name) and (name[0] == other[0] or name[-1] == other[-1]):
            upward = _change_count(words, counts, lower[pair], upper[pair])
            found[pair] = upward > _change_count(words, counts, upper[pair], lower[pair])
    return found
