"""`--text-model builtin`: latent semantic analysis of the graph's own text."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from kbfactor.nodes.words import rarities, term_counts, weighted, words_of

_WIDTH = 256
_MAX_TERMS = 60_000


class BuiltinEncoder(NamedTuple):
    """A text's vector is the sum of its terms' rows of `projection`, each times its weight."""

    terms: list[str]
    weights: np.ndarray
    projection: np.ndarray

    @classmethod
    def fitted(cls, texts: Sequence[str]) -> Self:
        from sklearn.utils.extmath import randomized_svd  # too slow to import for a prediction

        counts, terms = term_counts([*map(words_of, texts)])
        holders = counts.sign().sum(axis=0)
        kept = np.sort(np.argsort(-holders, kind="stable")[:_MAX_TERMS])
        kept = kept[holders[kept] > 1]
        if not len(kept):
            return cls([], np.empty(0, np.float32), np.empty((0, 1), np.float16))
        weights = rarities(counts)[kept]
        rows = weighted(counts[:, kept], weights)
        _, sizes, axes = randomized_svd(rows, min(_WIDTH, *rows.shape), n_iter=2, random_state=0)
        # Partly whitened, or the first few topics would decide every cosine.
        projection = axes.T / np.sqrt(np.maximum(sizes, 0.1))
        return cls(terms[kept].tolist(), weights, projection.astype(np.float16))

    def encode(self, texts: Sequence[str]) -> np.ndarray:
        counts, terms = term_counts([*map(words_of, texts)])
        places = pd.Index(self.terms, object).get_indexer(terms)
        known = places[places >= 0]
        rows = weighted(counts[:, places >= 0], self.weights[known])
        return rows @ self.projection[known].astype(np.float32)
