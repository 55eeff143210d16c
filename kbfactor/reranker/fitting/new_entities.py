"""Fitting the network that answers for a *new* entity, which has node data and is in no fact.

In each round, some of the graph's entities lose all their facts, and are asked about as new ones.
The entities that really are new play no part, so a run that was fitted before they came places
them just as a fit on the spot does.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from kbfactor.core.settings import Settings
from kbfactor.data.dataset import Dataset, Facts, distinct
from kbfactor.data.index import HEAD, RELATION, SIDE_COLUMNS, TAIL, Groups
from kbfactor.ranking.held_out import Block, held_out_blocks
from kbfactor.reranker.features import attributes, counts, other_candidates, text, wording
from kbfactor.reranker.fitting.examples import NEGATIVES, Examples, examples_of, join
from kbfactor.reranker.fitting.network import fit_network
from kbfactor.reranker.graph.adjacency import directed_relations_of
from kbfactor.reranker.graph.index import PathIndex
from kbfactor.reranker.interfaces import TEXT
from kbfactor.reranker.new_entities import CURVE, fit_curve, new_entity_reranker, upward
from kbfactor.reranker.nodes.index import NodeIndex
from kbfactor.reranker.reranker import Network
from kbfactor.reranker.shortlists import Shortlists

_GROUPS = (counts, other_candidates, text, attributes, wording)
_SOURCES = [  # with their weights
    (counts.SOURCE, 0.02),
    (wording.SOURCE, 0.6),
    (attributes.SOURCE, 0.2),
    *((source, 0.2) for source in text.SOURCES),
]
USUAL_QUERIES = 3500
_SHARE = 0.33  # of the entities, in one round. New terms come in batches, and lack their siblings.
_MIN_LIMIT = 10  # an entity with more facts than this, and than most have, is never hidden
_DOWNWARD = 0.15  # the share of the questions for a child that are asked
_MAX_LIFTS = 4
_CURVE_QUERIES = 800
# The economies of a fit without a tower, for which a user may be waiting.
_QUICK_QUERIES = 2000  # or one for each entity
_QUICK_LIST = 1 + NEGATIVES
_THINNING = 3


def unfitted_network(nodes: NodeIndex) -> Network:
    """Return the network's features and sources for this node data, with no weights yet."""
    groups = [module.FEATURES for module in _GROUPS]
    offered = {None, *nodes.offers}
    if TEXT in offered:  # even outside a hierarchy, since a new entity has little else
        offered.add(wording.WORDING)
    names = [name for group in groups if group.needs in offered for name in group.names]
    sources = {source.name: weight for source, weight in _SOURCES if source.needs in offered}
    return Network(names, {}, sources)


def fit_weights(
    data: Dataset,
    settings: Settings,
    nodes: NodeIndex,
    max_queries: int = USUAL_QUERIES,
    refit: Callable[[Facts], NodeIndex] | None = None,
) -> dict[str, np.ndarray]:
    """Return the arrays of `unfitted_network`, with the curve that gives its probabilities.

    `refit` gives node data whose text tower has learned from these facts alone.
    """
    random = np.random.default_rng(settings.seed)
    facts = data.training_facts()
    nodes = nodes.of_first(facts.entity_count)
    whole = PathIndex(facts, settings)
    network = unfitted_network(nodes)
    size = settings.shortlist
    if not refit:
        size = min(size, _QUICK_LIST)
        max_queries = min(max_queries, max(_QUICK_QUERIES, facts.entity_count))
    parts = []
    checked = list[tuple[Block, Shortlists, np.ndarray]]()
    for is_hidden in _rounds(whole, nodes, max_queries, random):
        kept = replace(facts, triples=_without(facts.triples, is_hidden, whole, nodes.hierarchies))
        seen = refit(kept).of_first(facts.entity_count) if refit else nodes
        reranker = new_entity_reranker(PathIndex(kept, settings), size, seen, network)
        for block in _questions(data, is_hidden, whole, nodes, random):
            lists = reranker.shortlist(block.queries)[1]
            folds = reranker.folds(block.queries)
            examples = examples_of(block, lists, folds, random)
            parts.append(examples if refit else _thinned(examples, random))
            if sum(len(block.queries) for block, *_ in checked) < _CURVE_QUERIES:
                checked.append((block, lists, folds))
    arrays = fit_network(
        join(parts, len(network.features)),
        network.features,
        whole.directed_count,
        settings.seed,
        is_quick=True,
    )
    return arrays | {CURVE: fit_curve(network._replace(arrays=arrays), checked)}


def _thinned(examples: Examples, random: np.random.Generator) -> Examples:
    """Return the examples with one of each few negatives, which counts for them all."""
    rows = np.arange(len(examples.folds))[:, None]
    firsts = np.arange(1, NEGATIVES, _THINNING)
    columns = firsts + random.integers(_THINNING, size=(len(rows), len(firsts)))
    columns = np.pad(columns, [(0, 0), (1, 0)])  # the answer
    log_weights = examples.log_weights[rows, columns]
    log_weights[:, 1:] += np.log(_THINNING)
    return examples._replace(features=examples.features[rows, columns], log_weights=log_weights)


def _rounds(
    index: PathIndex, nodes: NodeIndex, max_queries: int, random: np.random.Generator
) -> Iterator[np.ndarray]:
    """Yield the flags (entities,) of those to hide in each round. None is hidden twice."""
    degrees = index.degrees
    limit = max(_MIN_LIMIT, np.quantile(degrees[degrees > 0], 0.9))
    order = random.permutation(np.flatnonzero(nodes.is_described & (degrees > 0)))
    size = max(1, int(_SHARE * len(order)))
    order = order[degrees[order] <= limit]
    queries = np.diff(index.graph.entity_groups)[order]
    order = order[np.cumsum(queries) <= max_queries]
    for start in range(0, len(order), size):
        is_hidden = np.zeros(index.entity_count, bool)
        is_hidden[order[start : start + size]] = True
        yield is_hidden


def _without(
    triples: np.ndarray, is_hidden: np.ndarray, index: PathIndex, hierarchies: set[int]
) -> np.ndarray:
    """Return the facts as they were before the hidden entities came.

    In a hierarchy, a hidden term's children then stood under its parents.
    """
    kept = [triples[~is_hidden[triples[:, [HEAD, TAIL]]].any(axis=1)]]
    for relation in sorted(hierarchies):
        child, parent = (TAIL, HEAD) if upward(index, relation) % 2 else (HEAD, TAIL)
        links = triples[triples[:, RELATION] == relation]
        parents = Groups(links[:, child], links[:, parent])
        lifted = links[~is_hidden[links[:, child]]]
        for _ in range(_MAX_LIFTS):
            lifted = lifted[is_hidden[lifted[:, parent]]]
            rows, above = parents.entries(lifted[:, parent])
            lifted = lifted[rows]
            lifted[:, parent] = above
            kept.append(lifted[~is_hidden[above]])
    return distinct(np.vstack(kept))


def _questions(
    data: Dataset,
    is_hidden: np.ndarray,
    index: PathIndex,
    nodes: NodeIndex,
    random: np.random.Generator,
) -> Iterator[Block]:
    """Yield the questions of the hidden entities. A new term mostly asks for its parent."""
    triples = data.ids["train"]
    downward = [upward(index, relation) ^ 1 for relation in nodes.hierarchies]
    for side, (given, _) in SIDE_COLUMNS.items():
        asked = triples[is_hidden[triples[:, given]]]
        is_rare = np.isin(directed_relations_of(asked[:, RELATION], side), downward)
        is_drawn = random.random(len(is_hidden))[asked[:, given]] < _DOWNWARD
        asked = asked[~is_rare | is_drawn]
        blocks = held_out_blocks(data, asked, 0, 2 * len(asked))
        yield from (block for block in blocks if block.queries.side == side)
