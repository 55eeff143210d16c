"""Evidence from the candidate's side: does the new fact score as well as those that it has?"""

import numpy as np

from kbfactor.core.compiled import compiled
from kbfactor.reranker.graph.adjacency import Graph, answers_of, stride
from kbfactor.reranker.graph.index import PathIndex
from kbfactor.reranker.interfaces import EMBEDDINGS, FeatureGroup, Query, cached

_NAMES = (
    "score less the mean of the candidate's own facts",
    "length of the candidate's vector",
    "length of the given entity's vector",
)
_MAX_FACTS = 8


@cached
def _mean_scores(index: PathIndex) -> np.ndarray:
    """Return the mean score of each group of edges, which is NaN until a query needs it."""
    return np.full(len(index.graph.group_relations), np.nan, np.float32)


def _describe(query: Query, candidates: np.ndarray, out: np.ndarray) -> None:
    signals = query.signals
    means = _mean_scores(query.index)
    groups, facts = _unscored(query.index.graph, query.directed_relation, candidates, means)
    if len(facts):
        new, group_of = np.unique(facts[:, 3], return_inverse=True)
        totals = np.bincount(group_of, signals.score_facts(facts[:, :3]))
        means[new] = totals / np.bincount(group_of)
    # A fact's score is that of its tail query, which is the converse of a head query.
    score = signals.some_converse if query.directed_relation % 2 else signals.some_scores
    out[:, 0] = np.where(groups >= 0, score(signals.rows, candidates)[0] - means[groups], 0)
    out[:, 1] = signals.lengths[candidates]
    out[:, 2] = signals.lengths[query.entity]
    out[query.index.degrees[candidates] == 0] = 0


FEATURES = FeatureGroup(_NAMES, _describe, as_logs=False, needs=EMBEDDINGS)


@compiled
def _unscored(
    graph: Graph, directed_relation: int, candidates: np.ndarray, means: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each candidate's group or -1, and the facts that are still to be scored.

    Those are (facts, 4) rows of head, relation, tail and group.
    """
    groups = np.full(len(candidates), -1)
    count = 0
    facts = np.empty((_MAX_FACTS * len(candidates), 4), np.int32)
    for row in range(len(candidates)):
        first, stop = answers_of(graph, candidates[row], directed_relation ^ 1)
        if first == stop:
            continue
        group = graph.entity_groups[candidates[row]]
        while graph.group_edges[group] != first:
            group += 1
        groups[row] = group
        column = 0 if directed_relation % 2 else 2
        if np.isnan(means[group]):
            for edge in range(first, stop, stride(first, stop, _MAX_FACTS)):
                facts[count, column] = candidates[row]
                facts[count, 2 - column] = graph.targets[edge]
                facts[count, 1] = directed_relation // 2
                facts[count, 3] = group
                count += 1
    return groups, facts[:count]
