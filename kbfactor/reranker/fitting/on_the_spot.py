"""The networks of a run that trains nothing, if it has node data.

Each is fitted in seconds on the graph's own facts, and only once a question needs it.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from kbfactor.core.settings import Settings
from kbfactor.core.text import log_progress
from kbfactor.data.dataset import Dataset
from kbfactor.ranking.held_out import held_out_blocks
from kbfactor.reranker.fitting import new_entities
from kbfactor.reranker.fitting.examples import examples_of, join
from kbfactor.reranker.fitting.hiding import hide_any, hide_entities
from kbfactor.reranker.fitting.network import fit_network
from kbfactor.reranker.graph.index import PathIndex
from kbfactor.reranker.nodes.index import NodeIndex
from kbfactor.reranker.nodes.relevance import bears_on_facts
from kbfactor.reranker.reranker import Network, Reranker
from kbfactor.reranker.shortlists import Shortlister, default_sources
from kbfactor.reranker.weights import NEW_ENTITIES, PATHS

_MAX_HIDDEN = 3000  # facts
_FEW_FACTS = 3000  # a graph with fewer takes more than one round
_MAX_ROUNDS = 8
_LONE_SHARE = 0.05  # of the hidden facts
_MAX_STARTS = 10_000  # entities to mine from

Arrays = dict[str, np.ndarray]


class Deferred(Mapping[str, np.ndarray]):
    """A network's arrays, which are fitted when they are first read."""

    def __init__(self, fit: Callable[[], Arrays], message: str, progress: bool) -> None:
        self._fit = fit
        self._announce = partial(log_progress, progress, message)

    @cached_property
    def _arrays(self) -> Arrays:
        self._announce()
        return self._fit()

    def __getitem__(self, name: str) -> np.ndarray:
        return self._arrays[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._arrays)

    def __len__(self) -> int:
        return len(self._arrays)

    def __reduce__(self) -> tuple[Any, ...]:
        """Send another process the arrays, so that it need not fit them again."""
        return dict, (self._arrays,)


def networks_for(
    data: Dataset, settings: Settings, nodes: NodeIndex, pretrained: Network, progress: bool
) -> dict[str, Network]:
    """Return the network for new entities, and one for the others if node data can help them."""
    facts = data.training_facts()
    old = nodes.of_first(facts.entity_count)
    fit = partial(new_entities.fit_weights, data, settings, old)
    arrays = Deferred(fit, "Learning to place new entities.", progress)
    networks = {NEW_ENTITIES: new_entities.unfitted_network(nodes)._replace(arrays=arrays)}
    index = PathIndex(facts, settings)
    if bears_on_facts(old, index):
        shortlister = Shortlister(index, settings.shortlist, False, default_sources(), nodes=old)
        fit = partial(_fine_tune, data, settings, nodes, pretrained)
        arrays = Deferred(fit, "Learning what the node data says of the facts.", progress)
        networks[PATHS] = Network(shortlister.names, arrays, shortlister.sources)
    return networks


def _fine_tune(data: Dataset, settings: Settings, nodes: NodeIndex, pretrained: Network) -> Arrays:
    """Return the pretrained network with node data's features too, fitted on some hidden facts.

    A small graph has few facts to hide at once, so it takes several rounds. The new entities stay
    among the candidates, as they are in a real question.
    """
    random = np.random.default_rng(settings.seed)
    whole = data.training_facts()
    parts = []
    for _ in range(min(_MAX_ROUNDS, 1 + _FEW_FACTS // len(whole.triples))):
        facts, hidden = hide_any(whole, _MAX_HIDDEN, random)
        facts, lost = hide_entities(facts, nodes.is_described, _LONE_SHARE * len(hidden), random)
        hidden = np.vstack([hidden, lost])
        facts = replace(facts, entity_count=len(nodes.is_described) - 1)
        index = PathIndex.cached(facts, settings, _MAX_STARTS)
        shortlister = Shortlister(index, settings.shortlist, False, default_sources(), nodes=nodes)
        reranker = Reranker(shortlister)
        for block in held_out_blocks(data, hidden, settings.seed, 2 * len(hidden)):
            lists = reranker.shortlist(block.queries)[1]
            parts.append(examples_of(block, lists, reranker.folds(block.queries), random))
    names = shortlister.names
    return fit_network(
        join(parts, len(names)),
        names,
        index.directed_count,
        settings.seed,
        pretrained=pretrained,
        is_quick=True,
    )
