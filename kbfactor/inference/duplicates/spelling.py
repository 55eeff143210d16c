"""How two names differ: by a typing error, a shortened word or their order, or in a real word."""

import numpy as np
from rapidfuzz.distance import OSA
from rapidfuzz.process import cpdist

from kbfactor.inference.duplicates.profiles import Profiles, products
from kbfactor.nodes.words import count_matrix

_MAX_EDITS, _MAX_LETTERS = 2, 200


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
