"""Rehearsals: more examples for the re-ranker, from a fit in which some training facts are hidden.

Training facts cannot serve as examples as they are. The embeddings and the rules have already seen
them, so their features look nothing like those of a new fact.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from kbfactor.core.settings import Settings
from kbfactor.data.dataset import Dataset, Facts
from kbfactor.models.adapter import for_scoring
from kbfactor.ranking.held_out import Block, held_out_blocks
from kbfactor.reranker.embeddings.interface import Embeddings
from kbfactor.reranker.fitting.hiding import hide, hide_entities
from kbfactor.reranker.graph.index import PathIndex
from kbfactor.reranker.nodes.index import NodeIndex
from kbfactor.reranker.reranker import Reranker
from kbfactor.reranker.weights import RerankerWeights
from kbfactor.training.fit import fit
from kbfactor.training.reranker.tower import with_tower

_LONE_SHARE = 0.1  # of the hidden facts


@dataclass(frozen=True)
class EvidenceModels:
    """All that is fitted on a graph before its re-ranker: rules, embeddings and node data."""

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
        nodes = nodes and with_tower(nodes, facts, settings.seed, out_of_time)
        return cls(index, embeddings, nodes)

    @property
    def learned(self) -> dict[str, Any]:
        """The fields of `RerankerWeights` that come from these models."""
        return {"rules": self.index.rules, "nodes": self.nodes and self.nodes.model}

    def reranker(self, size: int) -> Reranker:
        """Return a re-ranker that has no network yet, and so computes every feature."""
        unfitted = RerankerWeights(self.index.rules)
        return unfitted.reranker(self.index, size, self.embeddings, self.nodes)


def rehearse(
    data: Dataset, settings: Settings, nodes: NodeIndex | None, out_of_time: Callable[[], bool]
) -> tuple[EvidenceModels, list[Block]]:
    """Return a fit with these `settings`, and the queries for what was hidden from it."""
    random = np.random.default_rng(settings.seed)
    facts, hidden = hide(data.training_facts(), data.ids["valid"], random, bool(settings.target))
    if nodes:
        facts, lost = hide_entities(facts, nodes.is_described, _LONE_SHARE * len(hidden), random)
        hidden = np.vstack([hidden, lost])
    embeddings = None
    if settings.learns:
        unchecked = replace(settings, check_every=0)
        embeddings = for_scoring(fit(data, unchecked, out_of_time=out_of_time, facts=facts)[0])
    fitted = EvidenceModels.of(facts, settings, embeddings, nodes, out_of_time)
    return fitted, held_out_blocks(data, hidden, settings.seed, 2 * len(hidden))
