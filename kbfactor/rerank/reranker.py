"""Scores for every entity: the shortlist in the network's order, and the rest below it."""

from dataclasses import dataclass

import numpy as np

from kbfactor.data.candidates import Allowed
from kbfactor.data.index import pack
from kbfactor.graph.adjacency import directed_relations_of
from kbfactor.ranking.ranks import Queries
from kbfactor.rerank.embedding_scorer import EmbeddingScorer
from kbfactor.rerank.shortlists import Shortlister, Shortlists
from kbfactor.training.reranker.network import FOLDS, Network, score_candidates

_GAP = 0.1  # from the last of a shortlist to the first of the rest


@dataclass(frozen=True)
class Reranker:
    """Without embeddings, frequencies order the rest. Without a network, the prior orders a list.

    `hedged` is for a new entity. Validation has none, so the network may have learned what a
    newcomer breaks, such as that nobody gains a second child. The prior then has an equal say.
    """

    shortlister: Shortlister
    embedding_scorer: EmbeddingScorer | None = None
    network: Network | None = None
    hedged: bool = False
    fold_ids: dict[str, np.ndarray] | None = None  # as in `Paths`
    allowed: Allowed | None = None

    def __call__(self, queries: Queries, out_of_fold: bool = False) -> np.ndarray:
        return self.rerank(queries, *self.shortlist(queries), out_of_fold)

    def shortlist(self, queries: Queries) -> tuple[np.ndarray, Shortlists]:
        """The plain scores, and the lists."""
        signals = self.embedding_scorer.signals(queries) if self.embedding_scorer else None
        allowed = self.allowed[queries.side] if self.allowed else None
        if allowed is not None:
            allowed = np.append(allowed[: self.shortlister.entity_count - 1], False)
        lists = self.shortlister(*self._asked(queries), signals, allowed)
        return signals.scores if signals else self.plain_scores(queries), lists

    def plain_scores(self, queries: Queries) -> np.ndarray:
        if self.embedding_scorer:
            return self.embedding_scorer.scores(queries)
        return np.log1p(
            [
                self.shortlister.frequencies(directed_relation)
                for directed_relation in self._asked(queries)[1]
            ]
        )

    def rerank(
        self, queries: Queries, plain: np.ndarray, lists: Shortlists, out_of_fold: bool
    ) -> np.ndarray:
        """A list's scores are the logs of shares that sum to 1, and a training answer's is 0.

        With `out_of_fold`, a query has the one network that never met it, and not their mean.
        """
        rows, values = lists.rows, lists.features[:, 0]
        if self.network:
            by_fold = score_candidates(self.network, lists)
            own = self.folds(queries)[rows], np.arange(len(rows))
            values = by_fold[own] if out_of_fold else by_fold.mean(axis=0)
        scores = plain.copy()
        for row, query in enumerate(zip(*self._asked(queries), strict=True)):
            listed = slice(*lists.starts[row : row + 2])
            known, candidates = self.shortlister.answers(*query), lists.candidates[listed]
            shares = _log_shares(values[listed])
            if self.hedged:
                shares = _log_shares(np.logaddexp(shares, _log_shares(lists.features[listed, 0])))
            own_row = scores[row]
            own_row[known] = own_row[candidates] = own_row.min()
            own_row += shares.min(initial=0) - _GAP - own_row.max()
            own_row[known], own_row[candidates] = 0, shares
        return scores

    def folds(self, queries: Queries) -> np.ndarray:
        entities, directed_relations = self._asked(queries)
        if ids := self.fold_ids:
            entities, directed_relations = (
                ids["entities"][entities],
                ids["steps"].take(directed_relations, mode="clip"),
            )
        scrambled = pack(entities, directed_relations).astype(np.uint64) * np.uint64(
            0x9E3779B97F4A7C15
        )
        return (scrambled >> np.uint64(48)).astype(np.int64) % FOLDS

    def _asked(self, queries: Queries) -> tuple[np.ndarray, np.ndarray]:
        entities = np.minimum(queries.entity_ids, self.shortlister.entity_count - 1)
        return entities, directed_relations_of(queries.relation_ids, queries.side)


def _log_shares(values: np.ndarray) -> np.ndarray:
    return values - np.logaddexp.reduce(values)


def with_columns(scores: np.ndarray, count: int) -> np.ndarray:
    """The last column stands for every entity that the graph lacks."""
    extra = count - scores.shape[1]
    return np.pad(scores, [(0, 0), (0, extra)], "edge") if extra > 0 else scores[:, :count]
