"""Each entity as several vectors and a spelling, which say how alike two entities are."""

import re
from functools import cached_property

import numpy as np
import pandas as pd
from rapidfuzz.distance import OSA
from rapidfuzz.process import cpdist
from scipy import sparse

from kbfactor.data.dataset import Dataset, distinct
from kbfactor.data.formats.rdf import last_part
from kbfactor.data.index import HEAD, RELATION, TAIL, pack
from kbfactor.reranker.nodes.words import count_matrix, rarities, weighted, words_of

_WIDTH, _MAX_ROLES = 160, 256
_NEAR_STEPS, _FAR_STEPS = 2, 8
_PAIRS_AT_ONCE = 20_000
_NUMBER = re.compile(r"\d|(?<= )[ivx]{1,5}\b")  # Roman too, unless it may be an initial

_MAX_EDITS, _MAX_LETTERS = 2, 200


class Profiles:
    """Every matrix has a row for each entity. The sparse ones weigh a rare item more."""

    def __init__(self, data: Dataset) -> None:
        self.data, self.count = data, len(data.entities)
        self.triples = triples = distinct(data.known())
        self._sources, self._targets = (
            triples[:, [HEAD, TAIL]].T.ravel(),
            triples[:, [TAIL, HEAD]].T.ravel(),
        )
        self._relations = np.append(2 * triples[:, RELATION], 2 * triples[:, RELATION] + 1)
        self.degrees = np.bincount(self._sources, minlength=self.count)

    @cached_property
    def words(self) -> list[list[str]]:
        """Of each name. A label stands in for a missing name, unless it is mostly digits."""
        names = self.data.names.entities
        own = [
            names.get(label) or (last_part(label) if "://" in label else label)
            for label in self.data.entities
        ]
        is_code = [
            label not in names and 2 * sum(map(str.isdigit, text)) >= len(text)
            for label, text in zip(self.data.entities, own, strict=True)
        ]
        return [[] if no else words_of(text) for text, no in zip(own, is_code, strict=True)]

    @cached_property
    def names(self) -> sparse.csr_array:
        """The runs of two and three letters in each word, which survive a typing error."""
        padded = ([f" {word} " for word in words] for words in self.words)
        runs = [
            [word[n : n + k] for word in own for k in (2, 3) for n in range(len(word) + 1 - k)]
            for own in padded
        ]
        return _by_rarity(count_matrix(runs)[0])

    @cached_property
    def numbers(self) -> np.ndarray:
        """A code for the numbers in each name, since "Apollo 11" is not "Apollo 12"."""
        found = ["".join(_NUMBER.findall(" ".join(own))) for own in self.words]
        return pd.factorize(np.array(found, object))[0]

    @cached_property
    def facts(self) -> sparse.csr_array:
        return _by_rarity(self._matrix(pd.factorize(pack(self._relations, self._targets))[0]))

    @cached_property
    def rarities(self) -> sparse.csr_array:
        """Like `facts`, but a product is the sum of 1 / holders over the shared facts."""
        held = self.facts.sign()
        return held @ sparse.diags_array(held.sum(axis=0) ** -0.5)

    @cached_property
    def roles(self) -> sparse.csr_array:
        """The directed relations that it has."""
        return self._matrix(self._relations, 2 * len(self.data.relations)).sign()

    @cached_property
    def likely_roles(self) -> np.ndarray:
        """The roles that go with its own, as a direction. They tell a country from a currency."""
        counts = np.maximum(self.roles.sum(axis=0), 1)
        common = np.argsort(-counts, kind="stable")[:_MAX_ROLES]
        shares = (self.roles.T @ self.roles[:, common]).toarray() / counts[:, None]
        vectors = np.sqrt(self.roles @ shares)
        return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-9)

    @cached_property
    def links(self) -> sparse.csr_array:
        return self._matrix(self._targets, self.count)

    @cached_property
    def attributes(self) -> sparse.csr_array:
        """The words of its node data, other than its name."""
        items: list[list[str]] = [[] for _ in range(self.count)]
        if (rows := self.data.attributes) is not None:
            ids, names = self.data.entities.get_indexer(rows["entity"]), self.data.names.entities
            for entity, (label, attribute, value) in zip(
                ids, rows.itertuples(index=False), strict=True
            ):
                if entity >= 0 and value != names.get(label):
                    words = words_of(value) if " " in value else [value]
                    items[entity] += [f"{attribute} {word}" for word in words]
        return _by_rarity(count_matrix(items)[0])

    @cached_property
    def surroundings(self) -> dict[str, np.ndarray]:
        """Random vectors spread along the facts, so that entities in one region get similar ones.

        `near` and `far` differ in how far they spread.
        """
        random, degrees = np.random.default_rng(0), np.maximum(self.degrees, 1).astype(np.float32)
        step = sparse.diags_array(1 / degrees) @ self.links
        vectors = step @ (
            random.standard_normal((self.count, _WIDTH), np.float32) / np.sqrt(degrees)[:, None]
        )
        found = {}
        for count in range(1, _FAR_STEPS + 1):
            vectors = 0.4 * vectors + 0.6 * (step @ vectors)
            if count in (_NEAR_STEPS, _FAR_STEPS):
                found["near" if count == _NEAR_STEPS else "far"] = directions(vectors)
        return found

    def _matrix(self, columns: np.ndarray, width: int | None = None) -> sparse.csr_array:
        entries = np.ones(len(columns), np.float32), (self._sources, columns)
        return sparse.csr_array(entries, (self.count, width or columns.max() + 1))


def products(rows: sparse.csr_array | np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """The product of the two rows of each pair."""
    parts = np.array_split(pairs, 1 + len(pairs) // _PAIRS_AT_ONCE)
    if isinstance(rows, np.ndarray):
        return np.concatenate([np.vecdot(rows[own[:, 0]], rows[own[:, 1]]) for own in parts])
    return np.concatenate([(rows[own[:, 0]] * rows[own[:, 1]]).sum(axis=1) for own in parts])


def directions(vectors: np.ndarray) -> np.ndarray:
    centred = vectors - vectors.mean(axis=0)
    return centred / (np.linalg.norm(centred, axis=1, keepdims=True) + 1e-9)


def _by_rarity(counts: sparse.csr_array) -> sparse.csr_array:
    return weighted(counts, rarities(counts))


class Spellings:
    def __init__(self, profiles: Profiles) -> None:
        words, self._numbers = profiles.words, profiles.numbers
        self._texts = np.array([" ".join(own)[:_MAX_LETTERS] for own in words], object)
        self._initials = np.array([" ".join(word[0] for word in own) for own in words], object)
        self._lengths = np.array([*map(len, self._texts)])
        counts, vocabulary = count_matrix(words)
        self._words = counts.sign()
        # A product of two of its rows is the length of their shared words, each with a space.
        self._sized = self._words.multiply(np.sqrt([len(word) + 1 for word in vocabulary])).tocsr()
        self._initial_counts = np.array([sum(len(word) == 1 for word in own) for own in words])
        # A misspelt word is in no other name, and often has letters in an order that none has.
        self._has_own_word = self._words @ (self._words.sum(axis=0) == 1) > 0
        runs = profiles.names.sign()
        self._oddness = np.minimum(runs @ (1 / runs.sum(axis=0)) ** 2, 1)
        named = self._texts[self._lengths > 0]
        self._repeated_share = 1 - len({*named}) / max(1, len(named))

    def features(self, pairs: np.ndarray) -> dict[str, np.ndarray]:
        lengths, sizes = self._lengths[pairs], np.diff(self._words.indptr)[pairs]
        numbers, initials = self._numbers[pairs], self._initials[pairs]
        is_fit = (lengths.min(axis=1) > 0) & (numbers[:, 0] == numbers[:, 1])
        edits = cpdist(*self._texts[pairs].T, scorer=OSA.distance) if len(pairs) else is_fit
        # Of the words that differ, since short ones are often an edit apart by chance.
        differing = lengths.max(axis=1) - products(self._sized, pairs)
        kept = is_fit * np.maximum(1 - edits / np.maximum(differing, 1), 0)
        unshared = sizes - products(self._words, pairs)[:, None]
        is_same, is_reordered = is_fit & (edits == 0), is_fit & (unshared.max(axis=1) == 0)
        slip = kept * (~is_reordered & (edits <= _MAX_EDITS))
        is_shortened = (initials[:, 0] == initials[:, 1]) & (unshared.max(axis=1) == 1)
        is_shortened &= (np.ptp(self._initial_counts[pairs], axis=1) == 1) & (sizes[:, 0] > 1)
        return {
            "same name": is_same,
            # In a graph with many namesakes, such as a dictionary's, that says little.
            "same name, among namesakes": is_same * np.log1p(100 * self._repeated_share),
            "words in another order": is_reordered & ~is_same,
            "words dropped": is_fit & ~is_reordered & (unshared.min(axis=1) == 0),
            "word shortened": is_fit & is_shortened,
            "few edits": slip**3,
            "few edits, to a word of its own": slip * self._has_own_word[pairs].any(axis=1),
            "few edits, to an odd spelling": slip * self._oddness[pairs].max(axis=1),
        }
