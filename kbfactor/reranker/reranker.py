"""Scores for every entity: the shortlist in the network's order, and the rest below it.

`reranker/fitting/network.py` has its gradients, with which these weights are fitted.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import compress, pairwise
from typing import Any, NamedTuple

import numpy as np

from kbfactor.core.compiled import compiled, compiled_sum
from kbfactor.data.candidates import Allowed
from kbfactor.data.index import pack
from kbfactor.ranking.ranks import Queries, ScoreBlock
from kbfactor.reranker.embeddings.interface import EmbeddingScorer
from kbfactor.reranker.features.counts import PRIOR
from kbfactor.reranker.graph.adjacency import directed_relations_of
from kbfactor.reranker.graph.index import PathIndex
from kbfactor.reranker.shortlists import Shortlister, Shortlists

FOLDS = 4
WIDTH = 64  # of a hidden layer
_ROWS_AT_ONCE = 2048  # so that the hidden layers stay in the cache
_MAX_REMEMBERED = 20_000  # lists, of about a kilobyte each

_GAP = 0.1  # between the last score of a shortlist and the first of the rest
_BEST_NEW = -1e-7  # a share that rounds to 1 must not tie with a training answer

_Key = tuple[int, int, bool]  # a query's entity and directed relation, and `out_of_fold`
_Listed = tuple[np.ndarray, np.ndarray]  # its candidates (n,), and their scores (n,)


class Network(NamedTuple):
    """`FOLDS` networks, each of which was fitted without one part of the validation queries.

    A network adds a correction to the log of a candidate's prior. It has two hidden layers, and a
    vector for each directed relation, which shifts the first layer and gives the output's weights.
    """

    features: Sequence[str]  # the names of its inputs, in order
    arrays: Mapping[str, np.ndarray]  # by the names under which a run saves them
    sources: Mapping[str, float]  # of the lists that it was fitted on, each with its weight
    hedged: bool = False  # whether its probabilities are averaged with those of the prior


def score_candidates(
    network: Network, lists: Shortlists, folds: Sequence[int] = range(FOLDS)
) -> np.ndarray:
    """Return the scores (folds, candidates) that each of these folds' networks gives the lists."""
    weights = network.arrays
    columns = [lists.names.index(name) for name in network.features]
    relations, relation_of = np.unique(lists.directed_relations[lists.rows], return_inverse=True)
    effects = weights["step_vectors"][:, relations] @ weights["step_effects"] + weights["biases"]

    scores = np.tile(lists.feature(PRIOR), (len(folds), 1))
    for start in range(0, len(lists.candidates), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        standard = (lists.features[rows].take(columns, 1) - weights["centres"]) * weights["scales"]
        for fold, of_fold in zip(folds, scores, strict=True):
            lower = standard @ weights["first"][fold]
            _activate(lower, effects[fold], relation_of[rows])
            upper = lower @ weights["second"][fold]
            biases = weights["second_bias"][fold, 0]
            _add_outputs(
                standard, lower, upper, biases, effects[fold], relation_of[rows], of_fold[rows]
            )
    return scores


@compiled
def _activate(lower: np.ndarray, effects: np.ndarray, relations: np.ndarray) -> None:
    """Shift each row of the first layer (n, `WIDTH`) by its relation's effects, and apply ReLU."""
    for row in range(len(lower)):
        shifts = effects[relations[row]]
        for unit in range(WIDTH):
            lower[row, unit] = max(lower[row, unit] + shifts[unit], np.float32(0))


@compiled_sum
def _add_outputs(
    standard: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    biases: np.ndarray,
    effects: np.ndarray,
    relations: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Add each row's output to its score (n,).

    `standard` has the inputs, `lower` the first layer, and `upper` the second before its `biases`
    and ReLU.
    """
    for row in range(len(scores)):
        lasts = effects[relations[row], WIDTH:]
        directs = lasts[WIDTH:]
        total = np.float32(0)
        for unit in range(WIDTH):
            second = max(upper[row, unit] + biases[unit], np.float32(0))
            total += (lower[row, unit] + second) * lasts[unit]
        for column in range(len(directs)):
            total += standard[row, column] * directs[column]
        scores[row] += total


@dataclass(frozen=True)
class Reranker:
    """Ranks all entities of the graph for a block of queries.

    Without a network, the prior orders each shortlist. The entities that are not on the list are
    ordered by their *plain scores*: those of the embeddings, or else their frequency as answers.

    If `hedged` is true, the result is the mean of the network's and the prior's probabilities.
    """

    shortlister: Shortlister
    embedding_scorer: EmbeddingScorer | None = None
    network: Network | None = None
    hedged: bool = False
    fold_ids: dict[str, np.ndarray] | None = None  # as in `RerankerWeights`
    allowed: Allowed | None = None  # the entities that have the first claim on a list
    of_new: "Reranker | None" = None  # it takes the queries of the entities that are in no fact
    # The candidates and scores of recent queries. A probability also asks its fact's other query,
    # and many facts share those. A copy that `replace` makes starts with none.
    _remembered: dict[_Key, _Listed] = field(default_factory=dict, init=False, repr=False)

    def __getstate__(self) -> dict[str, Any]:
        """Leave the remembered lists behind when the re-ranker is sent to another process."""
        return vars(self) | {"_remembered": {}}

    @property
    def index(self) -> PathIndex:
        return self.shortlister.index

    def __call__(self, queries: Queries, out_of_fold: bool = False) -> np.ndarray:
        """Return the final scores (queries, entities)."""
        rerank = partial(self._rerank, out_of_fold=out_of_fold)
        if not self.of_new:
            return rerank(queries)
        is_new = self.index.degrees[self._asked(queries)[0]] == 0
        return _in_two_parts(queries, is_new, self.of_new.favouring(self.allowed), rerank)

    def favouring(self, allowed: Allowed | None) -> "Reranker":
        """Return the re-ranker whose lists take these entities first."""
        return self if allowed is self.allowed else replace(self, allowed=allowed)

    def shortlist(self, queries: Queries) -> tuple[np.ndarray, Shortlists]:
        """Return the plain scores (queries, entities), and the queries' shortlists."""
        signals = self.embedding_scorer.signals(queries) if self.embedding_scorer else None
        allowed = self.allowed[queries.side] if self.allowed else None
        if allowed is not None:
            allowed = np.append(allowed[: self.index.entity_count - 1], False)
        lists = self.shortlister(*self._asked(queries), signals, allowed)
        return signals.scores if signals else self.plain_scores(queries), lists

    def plain_scores(self, queries: Queries) -> np.ndarray:
        """Return the scores (queries, entities) that order the entities below a shortlist."""
        if self.embedding_scorer:
            return self.embedding_scorer.scores(queries)
        relations, rows = np.unique(self._asked(queries)[1], return_inverse=True)
        return np.log1p([self.index.frequencies(relation) for relation in relations])[rows]

    def _rerank(self, queries: Queries, out_of_fold: bool) -> np.ndarray:
        """Return the final scores (queries, entities), which are written over the plain ones.

        A list has its `list_scores`. An answer that training already gives scores 0, which is the
        highest.
        """
        entities, relations = (ids.tolist() for ids in self._asked(queries))
        keys = [(*query, out_of_fold) for query in zip(entities, relations, strict=True)]
        listed = {key: found for key in keys if (found := self._remembered.get(key))}
        needs_list = np.array([key not in listed for key in keys], bool)

        def make_lists(part: Queries) -> np.ndarray:
            plain, lists = self.shortlist(part)
            values = self.list_scores(part, lists, out_of_fold)
            for key, ends in zip(compress(keys, needs_list), pairwise(lists.starts), strict=True):
                listed[key] = lists.candidates[slice(*ends)], values[slice(*ends)]
            return plain

        plain = _in_two_parts(queries, needs_list, make_lists, self.plain_scores)
        if len(self._remembered) + len(listed) > _MAX_REMEMBERED:
            self._remembered.clear()
        self._remembered.update(listed)

        for key, scores in zip(keys, plain, strict=True):
            candidates, values = listed[key]
            known = self.index.answers(*key[:2])
            scores[known] = scores[candidates] = -np.inf
            if (best := scores.max()) > -np.inf:
                scores += values.min(initial=0) - _GAP - best
            scores[known] = 0
            scores[candidates] = values
        return plain

    def list_scores(self, queries: Queries, lists: Shortlists, out_of_fold: bool) -> np.ndarray:
        """Return the final scores (candidates,). Those of a list are logs of shares that sum to 1.

        With `out_of_fold`, a query is scored by the one network that was not fitted on it, and not
        by the mean of all.
        """
        prior = lists.feature(PRIOR)
        values = prior.copy()
        if self.network and out_of_fold:
            folds = self.folds(queries)
            for fold in np.unique(folds):
                (scores,) = score_candidates(self.network, lists.only(folds == fold), [fold])
                values[folds[lists.rows] == fold] = scores
        elif self.network:
            values = score_candidates(self.network, lists).mean(axis=0)
        for start, stop in pairwise(lists.starts):
            shares = log_shares(values[start:stop])
            if self.hedged:
                shares = log_shares(np.logaddexp(shares, log_shares(prior[start:stop])))
            values[start:stop] = shares
        return np.minimum(values, _BEST_NEW)

    def folds(self, queries: Queries) -> np.ndarray:
        """Return each query's fold, which is a hash of its entity and directed relation."""
        entities, relations = self._asked(queries)
        if ids := self.fold_ids:
            entities = ids["entities"].take(entities, mode="clip")  # the last is for any unseen one
            relations = ids["steps"].take(relations, mode="clip")
        scrambled = pack(entities, relations).astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
        return (scrambled >> np.uint64(48)).astype(np.int64) % FOLDS

    def _asked(self, queries: Queries) -> tuple[np.ndarray, np.ndarray]:
        """Return the queries' entities and directed relations, as ids of the graph."""
        entities = np.minimum(queries.entity_ids, self.index.entity_count - 1)
        return entities, directed_relations_of(queries.relation_ids, queries.side)


def _in_two_parts(
    queries: Queries, flags: np.ndarray, of_flagged: ScoreBlock, of_others: ScoreBlock
) -> np.ndarray:
    """Return the scores (queries, entities), with one scorer for those that are flagged."""
    if flags.all():
        return of_flagged(queries)
    if not flags.any():
        return of_others(queries)
    flagged = of_flagged(_part(queries, flags))
    scores = np.empty((len(queries), flagged.shape[1]), flagged.dtype)
    scores[flags] = flagged
    scores[~flags] = of_others(_part(queries, ~flags))
    return scores


def _part(queries: Queries, is_kept: np.ndarray) -> Queries:
    return replace(
        queries, entity_ids=queries.entity_ids[is_kept], relation_ids=queries.relation_ids[is_kept]
    )


def log_shares(values: np.ndarray) -> np.ndarray:
    """Return the log of the softmax of (n,) values."""
    return values - np.logaddexp.reduce(values)


def with_columns(scores: np.ndarray, count: int) -> np.ndarray:
    """Return the scores cut to `count` columns, or padded with the last: an unseen entity's."""
    extra = count - scores.shape[1]
    return np.pad(scores, [(0, 0), (0, extra)], "edge") if extra > 0 else scores[:, :count]
