"""All that is learned from one set of facts, before the re-ranker weighs it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

from kbfactor.data.dataset import Facts
from kbfactor.graph.index import PathIndex
from kbfactor.nodes.index import NodeIndex
from kbfactor.rerank.embeddings import Embeddings
from kbfactor.rerank.reranker import Reranker
from kbfactor.rerank.weights import RerankerWeights
from kbfactor.settings import Settings
from kbfactor.training.nodes.tower import with_tower


@dataclass(frozen=True)
class Fitted:
    index: PathIndex
    embeddings: Embeddings | None
    nodes: NodeIndex | None

    @classmethod
    def of(
        cls,
        facts: Facts,
        settings: Settings,
        embeddings: Embeddings | None,
        nodes: NodeIndex | None,
        out_of_time: Callable[[], bool],
        progress: bool = False,
    ) -> Self:
        """Mine the rules, and fit the text tower."""
        graph = replace(facts, entity_count=len(nodes.is_described) - 1) if nodes else facts
        index = PathIndex.mined(graph, settings, out_of_time, progress=progress)
        return cls(
            index, embeddings, nodes and with_tower(nodes, facts, settings.seed, out_of_time)
        )

    @property
    def learned(self) -> dict[str, Any]:
        """Its fields of `RerankerWeights`."""
        return {"rules": self.index.rules, "nodes": self.nodes and self.nodes.model}

    def reranker(self, size: int) -> Reranker:
        """With no network yet, and so with every feature."""
        unfitted = RerankerWeights(self.index.rules)
        return unfitted.reranker(self.index, size, self.embeddings, self.nodes)
