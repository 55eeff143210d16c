"""Whether node data has anything to do with the facts. If not, a fit to it would only add noise."""

from itertools import chain

import numpy as np
import pandas as pd

from kbfactor.reranker.features.wording import ALL_WORDS
from kbfactor.reranker.graph.index import PathIndex
from kbfactor.reranker.nodes.comparisons import VALUE, Comparisons
from kbfactor.reranker.nodes.index import NodeIndex

_MIN_FACTS = 200  # to fit on
_SAMPLE = 1500  # edges
_STANDARD_ERRORS = 4
_MIN_NATS = 100  # that the comparisons gain, over all their facts
_TIMES_CHANCE = 3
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
    between = nodes.wording.similarities.between
    for related in (graph.targets[edges], peers):
        unrelated = np.roll(related, 1)
        true, false = (between(given, others, ALL_WORDS) for others in (related, unrelated))
        is_usable = (related != given) & (unrelated != given)
        # A much-linked entity counts once, or the pairs would not be independent.
        is_usable &= ~pd.Index(given).duplicated()
        gains = (true - false)[is_usable]
        if len(gains) and gains.mean() * np.sqrt(len(gains)) > _STANDARD_ERRORS * gains.std():
            return True
    return False


def _has_telling_attribute(nodes: NodeIndex, index: PathIndex) -> bool:
    """Return whether the attributes gain far more than they do when dealt out at random.

    Even then they gain a little, since any value can stand for a much-linked entity.
    """
    attributes = nodes.values.attributes
    order = np.random.default_rng(0).permutation(index.entity_count)
    shuffled = [attribute._replace(values=attribute.values[order]) for attribute in attributes]
    relations = np.argsort(-index.source_counts, kind="stable")[:_MAX_RELATIONS].tolist()

    def nats(comparisons: Comparisons) -> float:
        found = chain.from_iterable(map(comparisons.of, relations))
        return sum(each.gain * each.true_counts.sum() for each in found if each.role != VALUE)

    by_chance = nats(Comparisons(index, shuffled))
    return nats(Comparisons(index, attributes)) > _TIMES_CHANCE * by_chance + _MIN_NATS
