"""What a run keeps for re-ranking."""

from dataclasses import dataclass, field

import numpy as np

from kbfactor.graph.index import PathIndex
from kbfactor.graph.rules import Rules
from kbfactor.rerank.embeddings import Embeddings, EmbeddingScorer
from kbfactor.rerank.network import Network
from kbfactor.rerank.reranker import Reranker
from kbfactor.rerank.shortlists import Shortlister, default_sources

# The names under which a run saves a way of ranking: its network, and its calibration.
EMBEDDINGS = "embeddings"  # the embeddings alone, with no network
JOINT = "joint"  # a network that sees both the embeddings and the graph
PATHS = "paths"  # a network that sees only the graph
HEDGED = "hedged"  # the network `PATHS`, averaged with the prior


@dataclass(frozen=True)
class RerankerWeights:
    """A graph's rules, the networks fitted on them, and the candidate sources that they expect.

    Networks that come from an earlier run knew other ids. `fold_ids` then holds those ids, for the
    `entities` and for the directed relations (`steps`), so that each query stays in its fold.
    """

    rules: Rules
    networks: dict[str, Network] = field(default_factory=dict)
    fold_ids: dict[str, np.ndarray] = field(default_factory=dict)
    sources: dict[str, float] = field(default_factory=default_sources)

    def reranker(self, index: PathIndex, size: int, embeddings: Embeddings | None) -> Reranker:
        """A re-ranker with lists of about `size`. It uses the network that suits it, if any."""
        network = self.networks.get(network_name(embeddings))
        features = network.features if network else None
        shortlister = Shortlister(index, size, bool(embeddings), self.sources, features)
        scorer = EmbeddingScorer(embeddings, index.entity_count) if embeddings else None
        return Reranker(shortlister, scorer, network, fold_ids=self.fold_ids)


def network_name(embeddings: Embeddings | None) -> str:
    return JOINT if embeddings else PATHS
