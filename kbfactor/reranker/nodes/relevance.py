"""Whether node data has anything to do with the facts. If not, a fit to it would only add noise."""

import numpy as np

from kbfactor.reranker.graph.index import PathIndex
from kbfactor.reranker.nodes.index import NodeIndex
from kbfactor.reranker.nodes.words import rarities, term_counts, weighted, words_of

_MIN_FACTS = 200  # to fit on
_SAMPLE = 1500  # edges
_STANDARD_ERRORS = 4
_MIN_NATS = 30  # that a comparison gains, over all its facts
_MAX_RELATIONS = 20  # directed, whose attributes are compared


def bears_on_facts(nodes: NodeIndex, index: PathIndex) -> bool:
    """Return whether the text or the attributes tell true facts from others, beyond any chance."""
    if index.degrees.sum() < 2 * _MIN_FACTS:
        return False
    return _has_telling_text(nodes, index) or _has_telling_attribute(nodes, index)


def _has_telling_text(nodes: NodeIndex, index: PathIndex) -> bool:
    """Return whether entities share more words with their answers, or with their peers.

    A peer has the same answer. They are compared with those of another fact of the same relation.
    """
    if "text" not in nodes.offers:
        return False
    graph = index.graph
    random = np.random.default_rng(0)
    edges = random.choice(len(graph.targets), min(_SAMPLE, len(graph.targets) // 2), replace=False)
    groups = np.searchsorted(graph.group_edges, edges, "right") - 1
    order = np.argsort(graph.group_relations[groups], kind="stable")
    edges = edges[order]
    given = index.owners[groups[order]]
    back = graph.peers[edges]
    peers = graph.targets[random.integers(graph.group_edges[back], graph.group_edges[back + 1])]
    entities, rows = np.unique([given, graph.targets[edges], peers], return_inverse=True)
    values = nodes.values
    texts = [words_of(f"{values.names[entity]} {values.texts[entity]}") for entity in entities]
    counts = term_counts(texts)[0]
    units = weighted(counts, rarities(counts))
    for related in rows[1:]:
        unrelated = np.roll(related, 1)
        true, false = ((units[rows[0]] * units[other]).sum(axis=1) for other in (related, unrelated))
        gains = (true - false)[(related != rows[0]) & (unrelated != rows[0])]
        if len(gains) and gains.mean() * np.sqrt(len(gains)) > _STANDARD_ERRORS * gains.std():
            return True
    return False


def _has_telling_attribute(nodes: NodeIndex, index: PathIndex) -> bool:
    comparisons = nodes.comparisons(index)
    sizes = np.bincount(index.graph.group_relations)
    return any(
        comparison.gain * comparison.true_counts.sum() > _MIN_NATS
        and comparison.gain > 0.1  # a sample's own noise reaches about half of that
        for relation in np.argsort(-sizes, kind="stable")[:_MAX_RELATIONS].tolist()
        for comparison in comparisons.of(relation)
    )
