"""A graph with its rules: all that a walk needs."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np

from kbfactor.data.dataset import Facts
from kbfactor.graph.adjacency import build_graph
from kbfactor.graph.mining import mine_rules
from kbfactor.graph.rules import Rules
from kbfactor.graph.walk import allocate_walk
from kbfactor.rerank.shortlists import Shortlister
from kbfactor.settings import Settings

_MAX_STARTS = 60_000  # entities from which rules are counted


class PathIndex:
    """The graph has one more entity than the facts, with no edge: it stands for any other."""

    def __init__(self, facts: Facts, settings: Settings, rules: Rules | None) -> None:
        self.graph = build_graph(replace(facts, entity_count=facts.entity_count + 1))
        limits = settings.path_budget, settings.path_length, 2 * facts.relation_count
        self.new_walk, self._size = partial(allocate_walk, *limits), settings.shortlist
        if rules:
            self._use(rules)

    @classmethod
    def mined(cls, facts: Facts, settings: Settings, out_of_time: Callable[[], bool]) -> Self:
        index = cls(facts, settings, None)
        order = np.random.default_rng(settings.seed).permutation(facts.entity_count)
        starts = order[:_MAX_STARTS].astype(np.int32)
        index._use(mine_rules(index.graph, index.new_walk, starts, out_of_time))
        return index

    def _use(self, rules: Rules) -> None:
        self.rules = rules
        self.shortlister = Shortlister(self.graph, rules, self.new_walk, self._size)
