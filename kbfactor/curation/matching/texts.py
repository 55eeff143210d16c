"""Texts as sparse rows of words, runs of letters and codes, in which a rare item counts most."""

import re
from collections.abc import Callable
from functools import cached_property
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy import sparse

from kbfactor.reranker.nodes.words import count_matrix, words_of

# Signs that end a word and change its meaning, as in C#, C++ and the blood group A-.
_SIGN = re.compile(r"(?<=\w)(?:[+#]+|(?<!\w{3})[-\u2212])(?![\w+#-])|[\u2640\u2642]")
_DIGIT = re.compile(r"\d")


def words_in(text: str) -> list[str]:
    """Return a text's words in lower case and without accents. A sign such as # is a word too."""
    if text.isascii() and text.isalnum():
        return [text.lower()]
    return words_of(text) + _SIGN.findall(text)


class Texts:
    """Values of entities, split once into *tokens*, which are the pieces between spaces.

    `entities` has the entity of each of the `values`.
    """

    def __init__(self, entities: np.ndarray, values: np.ndarray, entity_count: int) -> None:
        self._entities = entities
        self._entity_count = entity_count
        self._codes, distinct = pd.factorize(values)
        self._tokens, tokens = count_matrix([value.split() for value in distinct])
        self._token_words = [*map(words_in, tokens)]

    def tokens(self, chosen: np.ndarray) -> sparse.csr_array:
        """Return the counts (entities, tokens) in the values that `chosen` flags."""
        entries = np.ones(chosen.sum(), np.float32), (self._entities[chosen], self._codes[chosen])
        shape = self._entity_count, self._tokens.shape[0]
        return sparse.csr_array(entries, shape) @ self._tokens

    @cached_property
    def words(self) -> sparse.csr_array:
        """Each token's words, as (tokens, words). Two characters of Chinese are a word too."""
        return self._of_tokens(
            lambda words: words + [a + b for a, b in pairwise(words) if is_character(a)]
        )

    @cached_property
    def runs(self) -> sparse.csr_array:
        """Each token's runs of three letters, which survive a typing error."""
        return self._of_tokens(_runs)

    @cached_property
    def codes(self) -> sparse.csr_array:
        """Each token that has a digit, without its punctuation: PS-LX350 is PSLX350."""
        return self._of_tokens(lambda words: [*filter(_DIGIT.search, ["".join(words)])])

    def _of_tokens(self, items: Callable[[list[str]], list[str]]) -> sparse.csr_array:
        return count_matrix([*map(items, self._token_words)])[0]


def is_character(word: str) -> bool:
    """Return whether a word is one character of a script that has no spaces."""
    return len(word) == 1 and word >= "\u0e00"


def by_rarity(counts: sparse.csr_array) -> sparse.csr_array:
    """Return rows of length 1, in which an item weighs more the fewer rows have it (TF-IDF)."""
    rarities = np.log((np.count_nonzero(sizes(counts)) + 1) / (holders(counts) + 0.5))
    return unit_rows(scaled(counts, rarities))


def rare_items(counts: sparse.csr_array) -> sparse.csr_array:
    """Return rows whose product counts each shared item as 1 / the number of its other holders."""
    return scaled(counts, np.maximum(holders(counts) - 1.0, 1) ** -0.5)


def scaled(counts: sparse.csr_array, weights: np.ndarray) -> sparse.csr_array:
    """Return rows in which each item has its weight, (items,). An item counts at most once."""
    values = (np.minimum(counts.data, 1) * weights[counts.indices]).astype(np.float32)
    return sparse.csr_array((values, counts.indices, counts.indptr), counts.shape)


def unit_rows(rows: sparse.csr_array) -> sparse.csr_array:
    """Return the rows scaled to length 1. An empty row stays so."""
    row_of = np.repeat(np.arange(rows.shape[0]), sizes(rows))
    lengths = np.sqrt(np.bincount(row_of, rows.data**2, rows.shape[0])) + 1e-12
    values = (rows.data / lengths[row_of]).astype(np.float32)
    return sparse.csr_array((values, rows.indices, rows.indptr), rows.shape)


def holders(rows: sparse.csr_array) -> np.ndarray:
    """Return the number of rows that have each item."""
    return np.bincount(rows.indices, minlength=rows.shape[1])


def sizes(rows: sparse.csr_array) -> np.ndarray:
    """Return the number of items in each row."""
    return np.diff(rows.indptr)


def both_have(rows: sparse.csr_array, pairs: np.ndarray) -> np.ndarray:
    """Return whether neither row of each of (n, 2) pairs is empty."""
    is_filled = sizes(rows) > 0
    return is_filled[pairs[:, 0]] & is_filled[pairs[:, 1]]


def _runs(words: list[str]) -> list[str]:
    if words and is_character(words[0]):
        return words + [a + b for a, b in pairwise(words)]
    text = f" {''.join(words)} "
    return [text[start : start + 3] for start in range(len(text) - 2)]
