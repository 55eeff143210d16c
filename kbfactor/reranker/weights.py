"""What a run keeps for re-ranking."""

from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from kbfactor.reranker.embeddings.interface import Embeddings, EmbeddingScorer, open_range
from kbfactor.reranker.features import range_fit, vectors
from kbfactor.reranker.graph.index import PathIndex
from kbfactor.reranker.graph.rules import Rules
from kbfactor.reranker.new_entities import new_entity_reranker
from kbfactor.reranker.reranker import Network, Reranker
from kbfactor.reranker.shortlists import Shortlister, default_sources

if TYPE_CHECKING:
    from kbfactor.reranker.nodes.index import NodeIndex
    from kbfactor.reranker.nodes.model import NodeModel

# The names under which a run saves a way of ranking: its network, and its calibration.
EMBEDDINGS = "embeddings"  # the embeddings alone, with no network
JOINT = "joint"  # a network that sees both the embeddings and the graph
PATHS = "paths"  # a network that sees no embeddings
PRETRAINED = "pretrained"  # the network for unseen entities: as a rule, the package's
NEW_ENTITIES = "new entities"  # for those that have node data, and are in no fact
WITHOUT_NODES = "without node data"  # in a run that has some, to measure what it adds


@dataclass(frozen=True)
class RerankerWeights:
    """A graph's rules, the networks fitted on them, and what was learned of its node data.

    `sources` choose the candidates where there is no network.

    Networks that come from an earlier run knew other ids. `fold_ids` then holds those ids, for the
    `entities` and for the directed relations (`steps`), so that each query stays in its fold.
    """

    rules: Rules
    networks: dict[str, Network] = field(default_factory=dict)
    fold_ids: dict[str, np.ndarray] = field(default_factory=dict)
    sources: dict[str, float] = field(default_factory=default_sources)
    nodes: "NodeModel | None" = None

    def reranker(
        self,
        index: PathIndex,
        size: int,
        embeddings: Embeddings | None,
        nodes: "NodeIndex | None" = None,
        name: str | None = None,
    ) -> Reranker:
        """Return a re-ranker with lists of about `size`, and the named or the usual network."""
        network = self.networks.get(name or network_name(embeddings))
        sources = network.sources if network else self.sources
        if not network and index.entity_count > range_fit.MIN_LEFT_OUT:
            renamed = {vectors.SOURCE.name: vectors.SOURCE_IN_RANGE.name}
            sources = {renamed.get(name, name): weight for name, weight in sources.items()}
        features = network.features if network else None
        shortlister = Shortlister(
            index, size, bool(embeddings), sources, features=features, nodes=nodes
        )
        is_in_range = vectors.SOURCE_IN_RANGE.name in sources
        range_of = partial(range_fit.range_of, index) if is_in_range else open_range
        scorer = EmbeddingScorer(embeddings, index.entity_count, range_of) if embeddings else None
        hedged = bool(network and network.hedged)
        of_new = None
        if nodes and NEW_ENTITIES in self.networks:
            of_new = new_entity_reranker(index, size, nodes, self.networks[NEW_ENTITIES])
        return Reranker(shortlister, scorer, network, hedged, self.fold_ids, of_new=of_new)


def network_name(embeddings: Embeddings | None) -> str:
    """Return the name of the usual network, for a run with or without embeddings."""
    return JOINT if embeddings else PATHS
