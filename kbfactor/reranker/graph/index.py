"""A graph together with its rules, and the counts that queries look up."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from kbfactor.core.budget import never
from kbfactor.core.progress import progress_bar
from kbfactor.core.settings import Settings
from kbfactor.core.text import log_progress
from kbfactor.core.user_cache import cache_key, load_arrays, store_arrays
from kbfactor.data.dataset import Facts
from kbfactor.data.index import HEAD, TAIL
from kbfactor.reranker.graph.adjacency import answers_of, build_graph
from kbfactor.reranker.graph.mining import mine_rules
from kbfactor.reranker.graph.rules import Rules, index_rules, no_rules
from kbfactor.reranker.graph.walk import allocate_walk

_MAX_STARTS = 60_000  # entities from which rules are counted


class PathIndex:
    """Everything that is needed to walk from an entity and to weigh the paths found.

    The graph has one more entity than the facts do. That last entity has no edge, and stands for
    any entity that training has not seen.
    """

    def __init__(self, facts: Facts, settings: Settings, rules: Rules | None = None) -> None:
        self.entity_count = facts.entity_count + 1
        self.directed_count = 2 * facts.relation_count
        self.graph = graph = build_graph(replace(facts, entity_count=self.entity_count))
        self.rules = rules or no_rules(self.directed_count)
        self.new_walk = partial(
            allocate_walk, settings.path_budget, settings.path_length, self.directed_count
        )

        # For each directed relation, the entities that have any answer, and their mean number.
        self.source_counts = np.bincount(graph.group_relations, minlength=self.directed_count)
        edges = np.bincount(graph.group_relations, np.diff(graph.group_edges), self.directed_count)
        self.mean_answers = edges / np.maximum(self.source_counts, 1)
        self.degrees = np.diff(graph.group_edges[graph.entity_groups])
        self._groups_by_relation = np.argsort(graph.group_relations, kind="stable")
        self._relation_starts = np.append(0, np.cumsum(self.source_counts))
        # For each group of edges, the entity that they leave.
        self.owners = np.repeat(np.arange(self.entity_count), np.diff(graph.entity_groups))
        self.cache: dict[Hashable, Any] = {}  # what the features have worked out for this graph

    def __getstate__(self) -> dict[str, Any]:
        """Leave the cache behind when the index is sent to another process."""
        return vars(self) | {"cache": {}}

    @classmethod
    def mined(
        cls,
        facts: Facts,
        settings: Settings,
        out_of_time: Callable[[], bool],
        max_starts: int = _MAX_STARTS,
        progress: bool = False,
    ) -> Self:
        """Return an index whose rules are found by walking from at most `max_starts` entities."""
        index = cls(facts, settings)
        index._mine(_starts(facts, settings.seed, max_starts), out_of_time, progress)
        return index

    @classmethod
    def cached(
        cls, facts: Facts, settings: Settings, max_starts: int = _MAX_STARTS, progress: bool = False
    ) -> Self:
        """Return what `mined` does with no time limit, by way of the user's cache."""
        index = cls(facts, settings)
        starts = _starts(facts, settings.seed, max_starts)
        key = cache_key([*index.graph, starts, *index.new_walk.args])
        if stored := load_arrays(key):
            log_progress(progress, "They were in the cache.")
            keys, support, pairs, asking_pairs = (column.astype(np.int64) for column in stored)
            index.rules = index_rules(keys, support, pairs, asking_pairs, index.directed_count)
        else:
            index._mine(starts, never, progress)
            rules = index.rules
            columns = rules.keys, rules.support, rules.pairs, rules.asking_pairs
            store_arrays(key, [_narrowed(column) for column in columns])
        return index

    def _mine(self, starts: np.ndarray, out_of_time: Callable[[], bool], progress: bool) -> None:
        with progress_bar("Mining rules", 2 * len(starts), progress) as advance:
            self.rules = mine_rules(self.graph, self.new_walk, starts, out_of_time, advance)

    def answers(self, entity: int, directed_relation: int) -> np.ndarray:
        """Return the answers that training already gives to a query."""
        span = answers_of(self.graph, int(entity), int(directed_relation))
        return self.graph.targets[slice(*span)]

    def sources(self, directed_relation: int) -> np.ndarray:
        """Return the entities that have at least one answer for this directed relation."""
        return self.owners[self._groups_of(directed_relation)]

    def frequencies(self, directed_relation: int) -> np.ndarray:
        """Return (entities,) counts of the facts in which each answers this directed relation."""
        groups = self._groups_of(directed_relation ^ 1)
        edges = self.graph.group_edges
        counts = np.zeros(self.entity_count, np.float32)
        counts[self.owners[groups]] = edges[groups + 1] - edges[groups]
        return counts

    def edges(self, directed_relation: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the sources and the targets of the edges with this directed relation."""
        groups = self._groups_of(directed_relation)
        starts = self.graph.group_edges
        sizes = starts[groups + 1] - starts[groups]
        edges = np.arange(sizes.sum()) + np.repeat(starts[groups + 1] - np.cumsum(sizes), sizes)
        return np.repeat(self.owners[groups], sizes), self.graph.targets[edges]

    def _groups_of(self, directed_relation: int) -> np.ndarray:
        """Return the groups of edges with this directed relation. An unknown one has none."""
        span = self._relation_starts.take([directed_relation, directed_relation + 1], mode="clip")
        return self._groups_by_relation[slice(*span)]


def _starts(facts: Facts, seed: int, most: int) -> np.ndarray:
    """Return at most `most` entities to walk from, in a seeded order."""
    order = np.random.default_rng(seed).permutation(facts.triples[:, [HEAD, TAIL]].max() + 1)
    return order[:most].astype(np.int32)


def _narrowed(counts: np.ndarray) -> np.ndarray:
    """Return whole numbers of at least 0 in the smallest type that holds them."""
    return counts.astype(np.min_scalar_type(counts.max(initial=0)))
