"""Text as words and terms, in any script and with no model of a language.

scikit-learn's vectorizers are not used: every answer from node data counts terms, and importing
them takes longer than the counting.
"""

import unicodedata
from collections.abc import Mapping, Sequence
from itertools import chain, pairwise

import numpy as np
import pandas as pd
from scipy import sparse

_UNSPACED = ("CJK", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR", "TIBETAN")
_STEM = 4  # letters at each end of a word


class _Letters(dict[int, str]):
    """For `str.translate`: lower case, no accents, and a space around each word."""

    def __missing__(self, code: int) -> str:
        letter = chr(code)
        if unicodedata.category(letter)[0] in "PSZC":
            self[code] = " "
        elif unicodedata.name(letter, "").startswith(_UNSPACED):
            self[code] = f" {letter} "
        else:
            parts = unicodedata.normalize("NFKD", letter).casefold()
            plain = "".join(part for part in parts if not "\u0300" <= part <= "\u036f")
            self[code] = unicodedata.normalize("NFC", plain)
        return self[code]


_LETTERS = _Letters()


def words_of(text: str) -> list[str]:
    """Return a text's words. In a script that has no spaces, each character is a word."""
    return text.translate(_LETTERS).split()


def term_counts(texts: Sequence[list[str]]) -> tuple[sparse.csr_array, pd.Index]:
    """Return the counts (texts, terms) for these lists of words, and the terms in sorted order.

    A word's terms are itself and its two ends, which match its other forms and its compounds. Two
    neighbouring characters of a script without spaces are a term too.
    """
    signs = {*filter(_is_sign, {*chain(*texts)})}
    texts = [
        text + [a + b for a, b in pairwise(text) if a in signs and b in signs] if signs else text
        for text in texts
    ]
    in_texts, words = count_matrix(texts)
    in_words, terms = count_matrix([*map(_terms_of, words)])
    return in_texts @ in_words, terms


def count_matrix(rows: Sequence[Sequence[str]]) -> tuple[sparse.csr_array, pd.Index]:
    """Return how often each row has each item (rows, items), and the items in sorted order."""
    columns, items = pd.factorize(np.fromiter(chain(*rows), object), sort=True)
    starts = np.cumsum([0, *map(len, rows)])
    counts = sparse.csr_array(
        (np.ones(len(columns), np.float32), columns, starts), (len(rows), len(items))
    )
    counts.sum_duplicates()
    return counts, pd.Index(items, object)


def rarities(counts: sparse.csr_array) -> np.ndarray:
    """Return each term's inverse document frequency, among the rows that have any term."""
    holders = np.bincount(counts.indices, minlength=counts.shape[1])
    return np.log(
        (np.count_nonzero(np.diff(counts.indptr)) + 1) / (holders + 0.5), dtype=np.float32
    )


def weighted(counts: sparse.csr_array, weights: np.ndarray, power: int = 2) -> sparse.csr_array:
    """Return rows in which each term that occurs has its weight. Their powers add up to 1."""
    rows = counts.sign() @ sparse.diags_array(weights)
    rows.eliminate_zeros()
    lengths = rows.power(power).sum(axis=1) ** (1 / power)
    return sparse.csr_array(
        sparse.diags_array(1 / np.maximum(lengths, 1e-9)) @ rows, dtype=np.float32
    )


def mentions(texts: Sequence[list[str]], names: Mapping[tuple[str, ...], int]) -> sparse.csr_array:
    """Return the mentions (texts, names). A mention counts for more the earlier it is.

    A name's last word may have one or two more letters in the text, as a plural has.
    """
    openings = {name[:length] for name in names for length in range(1, len(name))}
    # The words at which a mention can start, which spares a search at most others.
    firsts = {name[0] for name in names}
    firsts |= {word for word in {*chain(*texts)} if word[:-1] in firsts or word[:-2] in firsts}
    found = []
    for words in texts:
        weights: dict[int, float] = {}
        for start in [n for n, word in enumerate(words) if word in firsts]:
            before: tuple[str, ...] = ()
            for word in words[start:]:
                name = names.get((*before, word))
                for cut in (1, 2):
                    if name is None and len(word) - cut >= 3:
                        name = names.get((*before, word[:-cut]))
                if name is not None:
                    weights.setdefault(name, 1 / (1 + start / 8))
                if (before := (*before, word)) not in openings:
                    break
        found.append(weights)
    values = np.fromiter(chain(*(weights.values() for weights in found)), np.float32)
    columns = np.fromiter(chain(*found), np.int32)
    starts = np.cumsum([0, *map(len, found)])
    return sparse.csr_array((values, columns, starts), (len(texts), len(names)))


def _terms_of(word: str) -> list[str]:
    """Return the word, with its first and its last letters if it is long enough."""
    terms = [word]
    if len(word) >= _STEM:
        terms.append(f"{word[:_STEM]}-")
    if len(word) > _STEM + 1:
        terms.append(f"-{word[-_STEM:]}")
    return terms


def _is_sign(word: str) -> bool:
    """Return whether a word may be one character of a script without spaces."""
    return len(word) == 1 and not word.isascii()
