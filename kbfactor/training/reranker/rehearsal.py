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
from kbfactor.data.index import HEAD, RELATION, TAIL, pack
from kbfactor.models.adapter import for_scoring
from kbfactor.ranking.calibration import MIN_FACTS
from kbfactor.ranking.held_out import Block, held_out_blocks
from kbfactor.reranker.embeddings.interface import Embeddings
from kbfactor.reranker.graph.index import PathIndex
from kbfactor.reranker.nodes.index import NodeIndex
from kbfactor.reranker.reranker import Reranker
from kbfactor.reranker.weights import RerankerWeights
from kbfactor.training.fit import fit
from kbfactor.training.reranker.tower import with_tower

HIDDEN_SHARE = 0.2
_OTHERS_SHARE = 0.05
_MAX_HIDDEN = 30_000
_MAX_OF_A_RELATION = 0.25
_LONE_SHARE = 0.1  # of the hidden facts
_MAX_LONE_FACTS = 10  # of an entity that may lose them all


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
        return cls(
            index, embeddings, nodes and with_tower(nodes, facts, settings.seed, out_of_time)
        )

    @property
    def learned(self) -> dict[str, Any]:
        """Its fields of `RerankerWeights`."""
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


def hide_entities(
    facts: Facts, is_described: np.ndarray, count: float, random: np.random.Generator
) -> tuple[Facts, np.ndarray]:
    """Return the facts that are kept, and about `count` hidden ones (n, 3).

    Those are all the facts of some entities, so only node data can find them.
    """
    degrees = facts.entity_occurrences
    few = np.flatnonzero(is_described[: len(degrees)] & (degrees <= _MAX_LONE_FACTS))
    few = random.permutation(few)
    gone = np.isin(facts.triples[:, [HEAD, TAIL]], few[np.cumsum(degrees[few]) <= count]).any(
        axis=1
    )
    return replace(facts, triples=facts.triples[~gone]), facts.triples[gone]


def hide(
    facts: Facts, valid: np.ndarray, random: np.random.Generator, with_others: bool = False
) -> tuple[Facts, np.ndarray]:
    """Return the facts that are kept, and the hidden ones (n, 3) to ask for.

    These take after `valid`: in their relations, and in whether another fact links their pair.
    `with_others` adds a share of the relations that it lacks, as a rare target gives too few.
    """
    triples = facts.triples
    relations = facts.triples[:, RELATION]
    pairs, pair_of, sizes = np.unique(_pairs(triples), return_inverse=True, return_counts=True)
    has_company = sizes[pair_of] > 1
    valid_linked = np.isin(_pairs(valid), pairs)
    if len(valid) < MIN_FACTS:  # too few to take after
        valid = triples
        valid_linked = np.zeros(len(triples), bool)
    counts = np.bincount(relations, minlength=facts.relation_count)
    scale = min(HIDDEN_SHARE * len(triples), _MAX_HIDDEN) / len(valid)

    def choose(linked: bool) -> np.ndarray:
        wanted = np.bincount(valid[valid_linked == linked, RELATION], minlength=len(counts))
        quotas = np.minimum(scale * wanted[: len(counts)], _MAX_OF_A_RELATION * counts)
        if with_others and not linked:
            others = ~np.isin(np.arange(len(counts)), valid[:, RELATION])
            quotas[others] = counts[others] * min(_OTHERS_SHARE, _MAX_HIDDEN / 2 / len(triples))
        order = np.lexsort((random.random(len(triples)), has_company != linked, relations))
        ranks = np.argsort(order) - (np.cumsum(counts) - counts)[relations]
        return ranks < np.floor(quotas + random.random(len(quotas)))[relations]

    alone = choose(False)
    linked = choose(True) & has_company
    gone = linked | np.isin(pair_of, pair_of[alone])
    # No entity may lose its last fact.
    left = replace(facts, triples=triples[~gone]).entity_occurrences
    gone &= left[triples[:, [HEAD, TAIL]]].all(axis=1)
    return replace(facts, triples=triples[~gone]), triples[gone & (alone | linked)]


def _pairs(triples: np.ndarray) -> np.ndarray:
    """Return a key for each triple's two entities, in either order."""
    return pack(*np.sort(triples[:, [HEAD, TAIL]], axis=1).T)
