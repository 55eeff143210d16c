"""Evidence from a gap: a candidate has fewer facts of this relation than its other facts suggest.

A ridge regression predicts the log of an entity's count of one directed relation from the logs of
its other counts. One inverse of their Gram matrix holds the regressions for all relations.
"""

import numpy as np

from kbfactor.core.compiled import compiled
from kbfactor.reranker.graph.adjacency import Graph
from kbfactor.reranker.graph.index import PathIndex
from kbfactor.reranker.interfaces import FeatureGroup, Query, cached

_NAMES = ("expected log count of the candidate", "expected log count less the true one")
_MAX_RELATIONS = 512  # directed; only the commonest are modelled
_RIDGE = 3.0


@cached
def _regressions(index: PathIndex) -> tuple[np.ndarray, np.ndarray]:
    """Each directed relation's column or -1, and for each a row of weights that ends in a bias."""
    holders = np.bincount(index.graph.group_relations, minlength=index.directed_count)
    commonest = np.argsort(-holders, kind="stable")[:_MAX_RELATIONS]
    columns = np.full(index.directed_count, -1)
    columns[commonest] = np.arange(len(commonest))
    gram = _RIDGE * np.eye(len(commonest) + 1)
    _add_products(index.graph, columns, gram)
    inverse = np.linalg.inv(gram)
    return columns, np.eye(len(gram)) - inverse / inverse.diagonal()[:, None]


def _describe(query: Query, candidates: np.ndarray, out: np.ndarray) -> None:
    columns, weights = _regressions(query.index)
    if (own := columns[query.directed_relation ^ 1]) >= 0:
        _predict(query.index.graph, columns, own, weights[own], candidates, out)


FEATURES = FeatureGroup(_NAMES, _describe, as_logs=False)


@compiled
def _log_count(graph: Graph, group: int) -> float:
    return np.log1p(graph.group_edges[group + 1] - graph.group_edges[group])


@compiled
def _add_products(graph: Graph, columns: np.ndarray, gram: np.ndarray) -> None:
    bias = len(gram) - 1
    places, logs = np.full(len(gram), bias), np.ones(len(gram))
    for entity in range(len(graph.entity_groups) - 1):
        count = 1
        for group in range(graph.entity_groups[entity], graph.entity_groups[entity + 1]):
            column = columns[graph.group_relations[group]]
            if column >= 0:
                places[count], logs[count] = column, _log_count(graph, group)
                count += 1
        for i in range(count * (count > 1)):
            row = gram[places[i]]
            for k in range(count):
                row[places[k]] += logs[i] * logs[k]


@compiled
def _predict(
    graph: Graph,
    columns: np.ndarray,
    own: int,
    weights: np.ndarray,
    candidates: np.ndarray,
    out: np.ndarray,
) -> None:
    for place in range(len(candidates)):
        candidate, expected, true = candidates[place], weights[-1], 0.0
        for group in range(graph.entity_groups[candidate], graph.entity_groups[candidate + 1]):
            column = columns[graph.group_relations[group]]
            if column == own:
                true = _log_count(graph, group)
            elif column >= 0:
                expected += weights[column] * _log_count(graph, group)
        out[place, 0], out[place, 1] = expected, expected - true
