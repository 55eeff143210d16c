"""Node data that is ready for answering."""

from copy import copy
from typing import Self

import numpy as np
import pandas as pd

from kbfactor.data.dataset import Dataset
from kbfactor.graph.index import PathIndex
from kbfactor.nodes.comparisons import Comparisons
from kbfactor.nodes.model import NodeModel
from kbfactor.nodes.overlap import Overlap
from kbfactor.nodes.tower import TextSignals, Tower
from kbfactor.nodes.values import NodeValues, node_values


class NodeIndex:
    """Every array has a row for each of the data's entities, and a last one for any other.

    `offers` names the kinds of evidence that it has, as `rerank/interfaces.py` does.
    """

    def __init__(self, model: NodeModel, data: Dataset) -> None:
        self.model, self.values = model, values_of(model, data)
        passages = self.values.passages
        self.is_described = np.array([bool(passage) for passage in passages])
        for attribute in self.values.attributes:
            self.is_described |= ~np.isnan(attribute.values[:, 0])
        self.offers = {*["text"] * bool(model.text), *["attributes"] * bool(self.values.attributes)}
        if model.text:
            self.vectors = model.text.of(passages)
            self.overlap = Overlap(self.values.names, self.values.texts)
        self.tower = Tower(model.tower, self.vectors) if model.tower else None

    def with_model(self, model: NodeModel) -> Self:
        """For a model that differs only in its tower."""
        other = copy(self)
        other.model, other.tower = model, Tower(model.tower, self.vectors)
        return other

    def comparisons(self, index: PathIndex) -> Comparisons:
        return Comparisons(index, self.values.attributes)

    def text_signals(self, entities: np.ndarray, relations: np.ndarray) -> TextSignals | None:
        return self.tower.signals(entities, relations) if self.tower else None


def values_of(model: NodeModel, data: Dataset) -> NodeValues:
    entities = data.entities.append(pd.Index([""], object))  # no label is empty
    shown = [data.names.entities.get(label, "") for label in entities]
    return node_values(model.columns, data.attributes, entities, shown)
