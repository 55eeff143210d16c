"""Node data that is ready for answering, and the text tower: a network from text to answers.

`training/reranker/tower.py` fits its weights.
"""

from collections.abc import Mapping
from copy import copy
from functools import cached_property
from typing import NamedTuple, Self
from weakref import WeakValueDictionary

import numpy as np
import pandas as pd

from kbfactor.data.dataset import Dataset
from kbfactor.reranker.graph.index import PathIndex
from kbfactor.reranker.nodes.comparisons import Comparisons
from kbfactor.reranker.nodes.model import NodeModel
from kbfactor.reranker.nodes.overlap import Overlap
from kbfactor.reranker.nodes.values import NodeValues, node_values
from kbfactor.reranker.nodes.wording import Wording

SHARPNESS = 10  # a score is this many times the product of a query and a unit vector
_FEW_FACTS = 100


class TextSignals(NamedTuple):
    """What the text vectors say of each entity: one row for a query, or a matrix for a block."""

    scores: np.ndarray  # the tower's
    cosines: np.ndarray  # with the query's own entity

    def row(self, query: int) -> "TextSignals":
        return TextSignals(self.scores[query], self.cosines[query])


class Tower:
    """A network from an entity's text vector to a vector like those of its answers.

    Each directed relation scales and shifts the hidden layer, and adds a direct path.
    """

    def __init__(self, weights: Mapping[str, np.ndarray], vectors: np.ndarray) -> None:
        self._weights = weights
        self._vectors = vectors
        self._inputs = vectors @ weights["first"]

    def signals(self, entities: np.ndarray, directed_relations: np.ndarray) -> TextSignals:
        """Return the scores and the cosines (queries, entities) of these queries."""
        given = self._vectors[entities]
        gain, shift, direct, mean = effects_of(self._weights, directed_relations)
        hidden = np.maximum(self._inputs[entities] * gain + shift, 0)
        queries = hidden @ self._weights["second"] + given * direct + mean
        return TextSignals(SHARPNESS * queries @ self._vectors.T, given @ self._vectors.T)

    def converse(self, entity: int, directed_relation: int, candidates: np.ndarray) -> np.ndarray:
        """Return the given entity's score (candidates,) when each one asks the opposite query."""
        given = self._vectors[entity]
        gain, shift, direct, mean = effects_of(self._weights, directed_relation ^ 1)
        hidden = np.maximum(self._inputs[candidates] * gain + shift, 0)
        products = hidden @ (self._weights["second"] @ given)
        return SHARPNESS * (products + self._vectors[candidates] @ (direct * given) + mean @ given)


def effects_of(weights: Mapping[str, np.ndarray], relations: np.ndarray | int) -> list[np.ndarray]:
    """Return the gain and the shift of the hidden layer, and those of the direct path."""
    width, hidden = weights["first"].shape
    rows = weights["relations"].take(relations, axis=0, mode="clip")
    gain, shift, direct, mean = np.split(rows, np.cumsum([hidden, hidden, width]), axis=-1)
    return [1 + gain, shift, 1 + direct, mean]


class _TextIndexes:
    """The indexes of some texts. Each is built when first needed, and serves every copy."""

    def __init__(self, values: NodeValues) -> None:
        self._values = values

    @cached_property
    def overlap(self) -> Overlap:
        return Overlap(self._values.names, self._values.texts)

    @cached_property
    def wording(self) -> Wording:
        return Wording(self._values.names, self._values.texts)


# An instant run's fits and its predictor each make a `NodeIndex` of the same texts.
_in_use = WeakValueDictionary[tuple[str, ...], _TextIndexes]()


def _text_indexes_of(values: NodeValues) -> _TextIndexes:
    return _in_use.setdefault((*values.names, *values.texts), _TextIndexes(values))


class NodeIndex:
    """The entities' values, with the indexes and the tower that compare them.

    Every array has a row for each of the data's entities, and a last one for any other.
    `offers` names the kinds of evidence that it has, as `reranker/interfaces.py` does.
    """

    def __init__(self, model: NodeModel, data: Dataset) -> None:
        self.model = model
        self.values = values_of(model, data)
        self._text_indexes = _text_indexes_of(self.values)
        self.hierarchies = _hierarchies(data)
        passages = self.values.passages
        self.is_described = np.array([bool(passage) for passage in passages])
        for attribute in self.values.attributes:
            self.is_described |= ~np.isnan(attribute.values[:, 0])
        self.is_described[:-1] &= ~data.schema.is_retired
        self.offers = {"attributes"} if self.values.attributes else set()
        if any(passages) or model.text:
            self.offers |= {"text", "wording"}
        if model.text:
            self.offers.add("text vectors")
            self.vectors = model.text.of(passages)
        self.tower = Tower(model.tower, self.vectors) if model.tower else None

    @property
    def overlap(self) -> Overlap:
        return self._text_indexes.overlap

    @property
    def wording(self) -> Wording:
        return self._text_indexes.wording

    def with_model(self, model: NodeModel) -> Self:
        """Return a copy for a model that differs only in its tower."""
        other = copy(self)
        other.model = model
        other.tower = Tower(model.tower, self.vectors)
        return other

    def of_first(self, count: int) -> Self:
        """Return the index that the first `count` entities would have by themselves."""
        if count == len(self.is_described) - 1:
            return self
        rows = [*range(count), -1]
        names, texts, attributes = self.values
        other = copy(self)
        other.values = NodeValues(
            [names[row] for row in rows],
            [texts[row] for row in rows],
            [attribute._replace(values=attribute.values[rows]) for attribute in attributes],
        )
        other._text_indexes = _text_indexes_of(other.values)
        other.is_described = self.is_described[rows]
        if self.model.text:
            other.vectors = self.vectors[rows]
            other.tower = self.tower and Tower(self.model.tower, other.vectors)
        return other

    def offering(self, offers: set[str]) -> Self:
        """Return a copy that gives a re-ranker only these kinds of evidence."""
        other = copy(self)
        other.offers = offers
        other.tower = self.tower if "text vectors" in offers else None
        return other

    def without_vectors(self) -> Self:
        """Return a copy that knows a text only by its words."""
        return self.offering(self.offers - {"text vectors"})

    def comparisons(self, index: PathIndex) -> Comparisons:
        return Comparisons(index, self.values.attributes)

    def text_signals(self, entities: np.ndarray, relations: np.ndarray) -> TextSignals | None:
        return self.tower.signals(entities, relations) if self.tower else None


def _hierarchies(data: Dataset) -> set[int]:
    """Return the relations without cycles, with any that only has too few facts to prove it."""
    schema = data.schema
    found = set(schema.acyclic)
    for relation in {*range(len(data.relations))} - found:
        heads, _, tails = schema.facts_of(relation).T
        is_short_chain = len(heads) < _FEW_FACTS and np.isin(heads, tails).any()
        if is_short_chain and not schema.order(relation).on_cycle.any():
            found.add(relation)
    return found


def untrained_index(data: Dataset) -> NodeIndex | None:
    """Return the data's node data with no text vectors, or None if none of it is usable."""
    from kbfactor.reranker.nodes.columns import plan_columns  # a stored run has its columns

    nodes = NodeIndex(NodeModel(plan_columns(data.attributes, data.names.entities)), data)
    return nodes if nodes.offers else None


def values_of(model: NodeModel, data: Dataset) -> NodeValues:
    """Return the values of the data's entities, with a last row for any other entity."""
    entities = data.entities.append(pd.Index([""], object))  # no label is empty
    shown = [data.names.entities.get(label, "") for label in entities]
    return node_values(model.columns, data.attributes, entities, shown)
