"""The two ways in which a run ranks answers: by its embeddings alone, or with its re-ranker."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from kbfactor.data.candidates import Allowed, narrows
from kbfactor.data.dataset import Facts
from kbfactor.data.index import Groups
from kbfactor.ranking.calibration import Calibration
from kbfactor.ranking.ranks import Queries, ScoreBlock
from kbfactor.reranker.embeddings.interface import Embeddings
from kbfactor.reranker.graph.adjacency import directed_relations_of
from kbfactor.reranker.graph.evidence import Evidence, PathChoice, find_evidence
from kbfactor.reranker.graph.index import PathIndex
from kbfactor.reranker.reranker import Reranker, with_columns
from kbfactor.reranker.weights import EMBEDDINGS, PATHS, PRETRAINED, WITHOUT_NODES, network_name
from kbfactor.store.state import RunState

if TYPE_CHECKING:
    from kbfactor.reranker.nodes.index import NodeIndex

_UNCOUNTED = 1e-3  # stands for a baseline's count of 0, so that it has a log


@dataclass(frozen=True)
class EmbeddingRanker:
    """Ranks by the scoring function alone. That of a baseline gives counts, and has no vectors."""

    embeddings: Embeddings
    has_vectors: bool
    calibration: Calibration | None

    def block_scorer(
        self, entity_count: int, out_of_fold: bool = False, allowed: Allowed | None = None
    ) -> ScoreBlock:
        return self.embeddings.block_scorer(entity_count)

    def logit_scorers(
        self, entity_count: int, allowed: Allowed, out_of_fold: bool = False
    ) -> tuple[ScoreBlock, ScoreBlock]:
        """Return a quick and a best scorer, whose scores a softmax turns into shares."""
        score = self.block_scorer(entity_count)

        def logits(queries: Queries) -> np.ndarray:
            return self.as_logits(np.asarray(score(queries)))

        return logits, logits

    def as_logits(self, scores: np.ndarray) -> np.ndarray:
        """Return the best logit scorer's result, given that of `block_scorer`."""
        if not self.has_vectors:
            return np.log(scores + np.float32(_UNCOUNTED))
        return np.float32(self.calibration.sharpness if self.calibration else 1) * scores

    def evidence(
        self, queries: Queries, rows: np.ndarray, candidates: np.ndarray, choice: PathChoice | None
    ) -> list[list[Evidence]]:
        return [[] for _ in rows]


@dataclass(frozen=True)
class PathRanker:
    """Ranks with a re-ranker, and can show the rules behind an answer."""

    reranker: Reranker
    calibration: Calibration | None

    @property
    def has_vectors(self) -> bool:
        return self.reranker.embedding_scorer is not None

    def block_scorer(
        self, entity_count: int, out_of_fold: bool = False, allowed: Allowed | None = None
    ) -> ScoreBlock:
        """Return a scorer of all entities, whose shortlist takes the `allowed` ones first."""
        reranker = self.reranker.favouring(allowed if allowed and narrows(allowed) else None)
        return _padded(partial(reranker, out_of_fold=out_of_fold), entity_count)

    def logit_scorers(
        self, entity_count: int, allowed: Allowed, out_of_fold: bool = False
    ) -> tuple[ScoreBlock, ScoreBlock]:
        """Return a quick and a best scorer, as `EmbeddingRanker` does."""
        quick = _padded(self.reranker.plain_scores, entity_count)
        return quick, self.block_scorer(entity_count, out_of_fold, allowed)

    def as_logits(self, scores: np.ndarray) -> np.ndarray:
        return scores

    def evidence(
        self, queries: Queries, rows: np.ndarray, candidates: np.ndarray, choice: PathChoice | None
    ) -> list[list[Evidence]]:
        """Return the rules behind (n,) candidates, each for the query that `rows` gives."""
        index = self.reranker.index
        by_row = Groups(rows, np.arange(len(rows)))
        relations = directed_relations_of(queries.relation_ids, queries.side)
        unseen = index.entity_count - 1
        found = list[list[Evidence]]([] for _ in rows)
        for row in np.unique(rows[relations[rows] < index.directed_count]):
            positions = by_row.entries(np.array([row]))[1]
            entity = min(int(queries.entity_ids[row]), unseen)
            answers = candidates[positions].clip(max=unseen).tolist()
            evidence = find_evidence(index, entity, int(relations[row]), answers, choice)
            for position, items in zip(positions, evidence, strict=True):
                found[position] = items
        return found


Ranker = EmbeddingRanker | PathRanker


def usual_ranker(run: RunState, facts: Facts, nodes: "NodeIndex | None") -> Ranker:
    """Return the ranker that training chose. `facts` are the graph to walk."""
    if not (run.paths and run.summary.uses_reranker):
        return EmbeddingRanker(run.embeddings, run.settings.learns, _calibration(run, EMBEDDINGS))
    return _path_ranker(run, facts, network_name(_embeddings(run)), _embeddings(run), nodes)


def ranker_without_nodes(run: RunState, facts: Facts) -> PathRanker:
    """Return the ranker that a run with node data would have without it."""
    return _path_ranker(run, facts, WITHOUT_NODES, _embeddings(run))


def unseen_entity_ranker(run: RunState, facts: Facts, nodes: "NodeIndex | None") -> PathRanker:
    """Return a ranker by the graph alone, for questions about an entity that has no vector."""
    if run.settings.preset == "instant":  # its usual network needs no vector either
        return _path_ranker(run, facts, PATHS, nodes=nodes)
    return _path_ranker(run, facts, PRETRAINED)


def _embeddings(run: RunState) -> Embeddings | None:
    return run.embeddings if run.settings.learns else None


def _path_ranker(
    run: RunState,
    facts: Facts,
    name: str,
    embeddings: Embeddings | None = None,
    nodes: "NodeIndex | None" = None,
) -> PathRanker:
    assert run.paths
    index = PathIndex(facts, run.settings, run.paths.rules)
    reranker = run.paths.reranker(index, run.settings.shortlist, embeddings, nodes, name)
    return PathRanker(reranker, _calibration(run, name))


def _calibration(run: RunState, name: str) -> Calibration | None:
    stored = run.summary.calibrations.get(name)
    return Calibration(**stored) if stored else None


def _padded(score: ScoreBlock, entity_count: int) -> ScoreBlock:
    return lambda queries: with_columns(score(queries), entity_count)
