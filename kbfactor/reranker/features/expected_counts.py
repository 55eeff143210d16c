"""Evidence from a gap: a candidate has fewer facts of this relation than its other facts suggest.

A ridge regression predicts the log of an entity's count of one directed relation from the logs of
its other counts. One inverse of their Gram matrix holds the regressions for all relations.
"""

import numpy as np
from numba.extending import register_jitable

from kbfactor.core.compiled import compiled
from kbfactor.reranker.graph.adjacency import Graph, span
from kbfactor.reranker.graph.index import PathIndex
from kbfactor.reranker.interfaces import FeatureGroup, Query, cached

_NAMES = ("expected log count of the candidate", "expected log count less the true one")
_MAX_RELATIONS = 512  # directed; only the commonest are modelled
_RIDGE = 3.0


@cached
def _regressions(index: PathIndex) -> tuple[np.ndarray, np.ndarray]:
    """Return each directed relation's column or -1, and the weights that predict each column.

    The weights are (columns + 1, columns + 1), and each row ends in a bias.
    """
    commonest = np.argsort(-index.source_counts, kind="stable")[:_MAX_RELATIONS]
    columns = np.full(index.directed_count, -1)
    columns[commonest] = np.arange(len(commonest))
    gram = _RIDGE * np.eye(len(commonest) + 1)
    _add_products(index.graph, columns, gram)
    inverse = np.linalg.inv(gram)
    return columns, np.eye(len(gram)) - inverse / inverse.diagonal()[:, None]


def _describe(query: Query, candidates: np.ndarray, out: np.ndarray) -> None:
    columns, weights = _regressions(query.index)
    asked = columns[query.directed_relation ^ 1]
    if asked >= 0:
        _predict(query.index.graph, columns, asked, weights[asked], candidates, out)


FEATURES = FeatureGroup(_NAMES, _describe, as_logs=False)


@register_jitable
def _log_count(graph: Graph, group: int) -> float:
    return np.log1p(graph.group_edges[group + 1] - graph.group_edges[group])


@compiled
def _add_products(graph: Graph, columns: np.ndarray, gram: np.ndarray) -> None:
    """Add each entity's outer product of log counts to the Gram matrix."""
    bias = len(gram) - 1
    present = np.full(len(gram), bias)
    logs = np.ones(len(gram))
    for entity in range(len(graph.entity_groups) - 1):
        count = 1
        for group in span(graph.entity_groups, entity):
            column = columns[graph.group_relations[group]]
            if column >= 0:
                present[count] = column
                logs[count] = _log_count(graph, group)
                count += 1
        if count == 1:  # an entity with no fact must not weigh on the bias
            continue
        for i in range(count):
            row = gram[present[i]]
            for k in range(count):
                row[present[k]] += logs[i] * logs[k]


@compiled
def _predict(
    graph: Graph,
    columns: np.ndarray,
    asked: int,
    weights: np.ndarray,
    candidates: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write the features, for the directed relation whose column is `asked`."""
    for row in range(len(candidates)):
        expected = weights[-1]
        true = 0.0
        for group in span(graph.entity_groups, candidates[row]):
            column = columns[graph.group_relations[group]]
            if column == asked:
                true = _log_count(graph, group)
            elif column >= 0:
                expected += weights[column] * _log_count(graph, group)
        out[row, 0] = expected
        out[row, 1] = expected - true
