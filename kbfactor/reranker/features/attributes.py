"""Evidence from numbers, dates, places and levels. `nodes/comparisons.py` weighs each of them."""

from typing import TYPE_CHECKING

import numpy as np

from kbfactor.reranker.graph.index import PathIndex
from kbfactor.reranker.interfaces import ATTRIBUTES, CandidateSource, FeatureGroup, Query, cached

if TYPE_CHECKING:
    from kbfactor.reranker.nodes.comparisons import Comparison, Comparisons
    from kbfactor.reranker.nodes.index import NodeIndex

_ROLES = ("of the candidate", "between the ends", "with the known answers", "with those answered")
_PART_OF_USE = {"number": 0, "date": 0, "level": 1, "place": 2}
_PARTS = ("odds of numbers", "odds of levels", "odds of places", "log of the distance", "gaps")
_NAMES = tuple(f"{part} {role}" for role in _ROLES for part in _PARTS)
_VOTING_MEMBERS = 8  # known answers that every entity is compared with


@cached
def _comparisons(index: PathIndex, nodes: "NodeIndex") -> "Comparisons":
    return nodes.comparisons(index)


def comparisons_of(index: PathIndex, nodes: "NodeIndex", relation: int) -> list["Comparison"]:
    """Return the useful comparisons for a directed relation, the most telling first."""
    return _comparisons(index, nodes).of(relation)


def _votes(query: Query) -> np.ndarray:
    """Return each entity's odds (entities,) under the most telling comparison in each role."""
    index = query.index
    relation = query.directed_relation
    best = {
        comparison.role: comparison
        for comparison in reversed(comparisons_of(index, query.nodes, relation))
    }
    logs = np.zeros(index.entity_count, np.float32)
    everyone = np.arange(index.entity_count)
    for comparison in best.values():
        measures = comparison.measure(
            index.graph, relation, query.entity, everyone, _VOTING_MEMBERS
        )
        known = np.flatnonzero(~np.isnan(measures))  # most are gaps, which need no search
        log_ratios = comparison.log_ratios
        logs[known] += log_ratios[comparison.bins(measures[known])] - log_ratios[-1]
    return np.exp(logs - logs.max()) if best else logs


def _describe(query: Query, candidates: np.ndarray, out: np.ndarray) -> None:
    relation = query.directed_relation
    for comparison in reversed(comparisons_of(query.index, query.nodes, relation)):
        measures = comparison.measure(query.index.graph, relation, query.entity, candidates)
        first = comparison.role * len(_PARTS)
        is_gap = np.isnan(measures)
        log_ratios = comparison.log_ratios[comparison.bins(measures)]
        out[:, first + _PART_OF_USE[comparison.asked.use]] += log_ratios
        if comparison.asked.use == "place":
            out[:, first + 3] = np.where(is_gap, 0, np.log((measures + 10) / 1000))
        out[:, first + 4] += is_gap


SOURCE = CandidateSource("attributes", 0.08, _votes, needs=ATTRIBUTES)
FEATURES = FeatureGroup(_NAMES, _describe, as_logs=False, needs=ATTRIBUTES)
