"""The *tower*: a small network from an entity's text vector and a relation to its answer's vector.

`training/nodes/tower.py` fits its weights.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

SHARPNESS = 10  # a score is this many times the product of a query and a unit vector


class TextSignals(NamedTuple):
    """What the text vectors say of each entity: one row for a query, or a matrix for a block."""

    scores: np.ndarray  # the tower's
    cosines: np.ndarray  # with the query's own entity

    def row(self, query: int) -> "TextSignals":
        return TextSignals(self.scores[query], self.cosines[query])


class Tower:
    """Each directed relation scales and shifts the hidden layer, and adds a direct path."""

    def __init__(self, weights: Mapping[str, np.ndarray], vectors: np.ndarray) -> None:
        self._weights, self._vectors = weights, vectors
        self._inputs = vectors @ weights["first"]

    def signals(self, entities: np.ndarray, directed_relations: np.ndarray) -> TextSignals:
        given = self._vectors[entities]
        gain, shift, direct, mean = effects_of(self._weights, directed_relations)
        hidden = np.maximum(self._inputs[entities] * gain + shift, 0)
        queries = hidden @ self._weights["second"] + given * direct + mean
        return TextSignals(SHARPNESS * queries @ self._vectors.T, given @ self._vectors.T)

    def converse(self, entity: int, directed_relation: int, candidates: np.ndarray) -> np.ndarray:
        """The given entity's score when each candidate asks the opposite query."""
        given = self._vectors[entity]
        gain, shift, direct, mean = effects_of(self._weights, directed_relation ^ 1)
        hidden = np.maximum(self._inputs[candidates] * gain + shift, 0)
        products = hidden @ (self._weights["second"] @ given)
        return SHARPNESS * (products + self._vectors[candidates] @ (direct * given) + mean @ given)


def effects_of(weights: Mapping[str, np.ndarray], relations: np.ndarray | int) -> list[np.ndarray]:
    """The gain and the shift of the hidden layer, and those of the direct path."""
    width, hidden = weights["first"].shape
    own = weights["relations"].take(relations, axis=0, mode="clip")
    gain, shift, direct, mean = np.split(own, np.cumsum([hidden, hidden, width]), axis=-1)
    return [1 + gain, shift, 1 + direct, mean]
