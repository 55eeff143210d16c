"""How two names differ: by a slip, as a short form, or in a way that changes the meaning."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd
from rapidfuzz.distance import OSA
from rapidfuzz.process import cpdist
from scipy import sparse

from kbfactor.curation.matching.model import Comparisons
from kbfactor.curation.matching.search import products
from kbfactor.curation.matching.texts import (
    Texts,
    by_rarity,
    holders,
    is_character,
    rare_items,
    scaled,
    sizes,
    words_in,
)
from kbfactor.reranker.nodes.words import count_matrix

_MAX_EDITS = 2
_MAX_LETTERS = 200
_MAX_REORDERED = 3  # words; in a longer name, another order may be another meaning
# A number, a sign or a Roman numeral. One letter that starts a name is more often an initial.
_MARK = re.compile(r"\d+|[+#\-\u2212\u2640\u2642]+|\b[ivx]{2,5}\b|(?<= )[ivx]\b")
_HUMP = re.compile(r"(?<=[a-z]{2})(?=[A-Z])")
_CODE = re.compile(r"\d\d")
_MAX_CODE_HOLDERS = 3  # of a code that tells one thing from all others
_ARTICLES = frozenset(["the", "a", "an"])
_NEGATIONS = frozenset(["no", "non", "not", "anti", "without", *"不非无無未"])
_NEGATING_PREFIX = re.compile("un|non|anti|dis|i[nmlr]|a[nb]?")
_MIN_STEM = 4  # letters after such a prefix
_LOOSE_SHARE = 0.04


class Spellings:
    """The names of all entities, and their languages. Either is empty where it is not known."""

    def __init__(self, names: np.ndarray, languages: np.ndarray) -> None:
        self.runs = _runs(names)
        self._languages = _numbered(languages)
        # A misspelt word often has letters in an order that no other name has.
        self._oddness = np.minimum(self.runs.sign() @ np.maximum(holders(self.runs), 1.0) ** -2, 1)
        # The arrays below have a row for each distinct name.
        self._name_of, distinct = pd.factorize(names)
        words = [_words_of_name(name[:_MAX_LETTERS]) for name in distinct]
        counts, vocabulary = count_matrix(words)
        self._words = counts.sign()
        # A product of two rows is the length of their shared words, each with a space.
        self._sized = scaled(self._words, np.sqrt([len(word) + 1 for word in vocabulary]))
        self._known_words = self._words @ (holders(self._words) > 1)  # that another name has too
        self._texts = np.array([" ".join(name) for name in words], object)
        self._lengths = np.array([*map(len, self._texts)], int)
        self._letters = np.array(["".join(name) for name in words], object)
        initials = ["".join(word[0] for word in name) if len(name) > 1 else "" for name in words]
        self._initials, self._joined = _numbered([*initials, *self._letters]).reshape(2, -1)
        self._first_letters = _numbered(text[:1] for text in self._texts)
        self._marks = _numbered(" ".join(sorted(_MARK.findall(text))) for text in self._texts)
        self._codes = np.array([*map(_longest_code, words)], object)
        is_rare = np.bincount(codes := _numbered(self._codes))[codes] <= _MAX_CODE_HOLDERS
        self._is_model = is_rare & np.array([len(code) > 4 for code in self._codes], bool)
        known = set(vocabulary)
        stems = {word: _stem(word, known) for word in known}
        self._affirmed = _numbered(" ".join(filter(None, map(stems.get, name))) for name in words)
        self._has_characters = np.array([any(map(is_character, name)) for name in words], bool)
        self._initial_counts = np.array([sum(map(_is_initial, name)) for name in words], int)
        self._is_capitals = np.array([name.isupper() for name in distinct], bool)
        self._namesakes = np.bincount(self.keys)

    @property
    def keys(self) -> np.ndarray:
        """A number for each entity's name, whatever its case and punctuation. 0 is no name."""
        return self._joined[self._name_of]

    @property
    def is_symbol(self) -> np.ndarray:
        """Whether each entity's name is one word in capitals, as a gene's or a part's is."""
        return (self._is_capitals & (sizes(self._words) == 1))[self._name_of]

    @property
    def words(self) -> sparse.csr_array:
        """The words of each entity's name."""
        return self._words[self._name_of]

    @property
    def acronyms(self) -> sparse.csr_array:
        """Rows in which an acronym has an item in common with the names that it may stand for."""
        keys = np.where(self._initials > 0, self._initials, self._joined * self._is_capitals)
        is_used = (keys > 0) & np.isin(keys, self._joined[self._is_capitals])
        entries = np.ones(is_used.sum(), np.float32), (np.flatnonzero(is_used), keys[is_used])
        return sparse.csr_array(entries, (len(keys), keys.max() + 1))[self._name_of]

    @property
    def looseness(self) -> float:
        """From 0 to 1, how freely the source writes its names, as facts drawn from text do.

        The sign of it is one name in several forms, such as "The Treasury" and "treasury".
        """
        has_variant = np.bincount(self._joined)[self._joined[self._lengths > 0]] > 1
        return float(
            np.clip((has_variant.sum() - 4) / (len(has_variant) + 50) / _LOOSE_SHARE, 0, 1)
        )

    def are_identical(self, pairs: np.ndarray) -> np.ndarray:
        """Return whether the names of each of (n, 2) pairs are the same to the letter."""
        first, second = self._name_of[pairs].T
        return (first == second) & (self._lengths[first] > 0)

    def compare(self, pairs: np.ndarray) -> Comparisons:
        """Compare the names of (n, 2) pairs of entities."""
        names = self._name_of[pairs]
        first, second = np.ascontiguousarray(names.T)
        shared = products(self._words, names)
        fewer = np.minimum(sizes(self._words)[first], sizes(self._words)[second])
        more = np.maximum(sizes(self._words)[first], sizes(self._words)[second])
        is_named = fewer > 0
        is_same = is_named & (self._joined[first] == self._joined[second])
        is_other = is_named & ~is_same
        is_reordered = is_other & (shared == more)

        has_other_marks = is_other & (self._marks[first] != self._marks[second])
        is_opposed = has_other_marks & (np.minimum(self._marks[first], self._marks[second]) > 0)
        is_opposed |= is_other & (self._affirmed[first] == self._affirmed[second])
        is_opposed |= is_reordered & self._has_characters[first]
        is_plain = is_other & ~is_opposed & ~has_other_marks

        is_acronym = (self._initials[first] == self._joined[second]) & self._is_capitals[second]
        is_acronym |= (self._initials[second] == self._joined[first]) & self._is_capitals[first]
        has_initial = (self._initials[first] == self._initials[second]) & (shared == more - 1)
        has_initial &= (self._initial_counts[first] != self._initial_counts[second]) & (fewer > 1)
        is_swapped = np.minimum(self._known_words[first], self._known_words[second]) > shared
        is_swapped = is_swapped & ~has_initial | is_reordered & (more > _MAX_REORDERED)

        slips = np.zeros(len(pairs), np.float32)
        slips[is_plain] = self._slips(names[is_plain])
        has_codes = (self._codes != "")[first] & (self._codes != "")[second]
        shares_code = np.zeros(len(pairs), bool)
        shares_code[has_codes] = self._share_codes(names[has_codes])
        languages = self._languages[pairs[:, 0]], self._languages[pairs[:, 1]]
        namesakes = np.maximum(self._namesakes[self._joined[first]] - 1, 1)
        return {
            "named": is_named,
            "name": np.maximum(products(self.runs, pairs), is_same),
            "same name": is_same | is_plain & is_reordered & ~is_swapped,
            "namesakes": is_same * np.log(namesakes, dtype=np.float32),
            "slip": slips * (self._first_letters[first] == self._first_letters[second]),
            "odd slip": slips * np.maximum(self._oddness[pairs[:, 0]], self._oddness[pairs[:, 1]]),
            "short form": is_plain & ((shared == fewer) & ~is_reordered | has_initial),
            "initial": is_plain & has_initial,
            "acronym": is_plain & is_acronym,
            "rare words": ~is_opposed * np.minimum(products(rare_items(self._words), names), 1),
            "swapped word": (is_other & is_swapped) * np.minimum(shared, 4) / 4,
            "opposed names": is_opposed,
            "other marks": has_other_marks,
            "same code": has_codes & shares_code & (self._is_model[first] | self._is_model[second]),
            "other codes": has_codes & ~shares_code,
            "other languages": (np.minimum(*languages) > 0) & np.not_equal(*languages),
        }

    def _slips(self, names: np.ndarray) -> np.ndarray:
        """Return from 0 to 1 how well a typing error explains each of (n, 2) pairs of names."""
        lengths = self._lengths[names[:, 0]], self._lengths[names[:, 1]]
        has_new_word = sizes(self._words) > self._known_words  # as a misspelt word is
        is_near = abs(lengths[0] - lengths[1]) <= _MAX_EDITS
        is_near &= has_new_word[names[:, 0]] | has_new_word[names[:, 1]]
        found = np.zeros(len(names), np.float32)
        if is_near.any():
            edits = cpdist(*self._texts[names[is_near]].T, scorer=OSA.distance)
            # Short words are often an edit apart by chance.
            differing = np.maximum(*lengths)[is_near] - products(self._sized, names[is_near])
            share = 2 * edits / np.maximum(differing, 1)
            found[is_near] = (edits <= _MAX_EDITS) * np.maximum(1 - share, 0)
        return found

    def _share_codes(self, names: np.ndarray) -> list[bool]:
        """Return whether either of two names has the other's code, such as a model's number."""
        rows = np.hstack([self._codes[names], self._letters[names]]).tolist()
        return [_has_code(of_b, a) or _has_code(of_a, b) for a, b, of_a, of_b in rows]


def _runs(names: np.ndarray) -> sparse.csr_array:
    texts = Texts(np.arange(len(names)), names, len(names))
    return by_rarity(texts.tokens(names != "") @ texts.runs)


def _words_of_name(name: str) -> list[str]:
    """Return a name's words, without a leading article. `birthDate` has two."""
    words = words_in(name if " " in name else _HUMP.sub(" ", name))
    has_article = len(words) > 1 and words[0] in _ARTICLES and len(words[1]) > 2
    return words[1:] if has_article else words


def _is_initial(word: str) -> bool:
    return len(word) == 1 and word.isalpha()


def _longest_code(words: list[str]) -> str:
    """Return the longest word that has two digits in a row, or an empty one."""
    return max(filter(_CODE.search, words), key=len, default="")


def _has_code(letters: str, code: str) -> bool:
    """Return whether a name has this code, and not a longer number: SLC22A10 lacks SLC22A1."""
    _, found, rest = letters.partition(code)
    return bool(found) and not (code[-1].isdigit() and rest[:1].isdigit())


def _stem(word: str, known: set[str]) -> str:
    """Return a word without its negation, if what is left is a known word."""
    if word in _NEGATIONS:
        return ""
    for cut in range(1, min(5, len(word) - _MIN_STEM + 1)):
        if word[cut:] in known and _NEGATING_PREFIX.fullmatch(word[:cut]):
            return word[cut:]
    return word


def _numbered(texts: Iterable[str]) -> np.ndarray:
    """Return a number for each text, which is 0 for an empty one."""
    return pd.factorize(np.array(["", *texts], object))[0][1:]
