"""Each entity as several vectors, whose products say how alike two entities are."""

import re
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from kbfactor.data.dataset import Dataset, distinct
from kbfactor.data.formats.rdf import last_part
from kbfactor.data.index import HEAD, RELATION, TAIL, pack
from kbfactor.nodes.words import count_matrix, rarities, weighted, words_of

_WIDTH, _MAX_ROLES = 160, 256
_NEAR_STEPS, _FAR_STEPS = 2, 8
_PAIRS_AT_ONCE = 20_000
_NUMBER = re.compile(r"\d|(?<= )[ivx]{1,5}\b")  # Roman too, unless it may be an initial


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
