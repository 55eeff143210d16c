"""The columns `evidence` and `reason`, and the paths that a user has asked to see."""

from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np

from kbfactor.data.candidates import entities_of_kind, kinds_of
from kbfactor.data.dataset import Dataset
from kbfactor.errors import InputError, unknown_name
from kbfactor.graph.adjacency import directed_relations_of
from kbfactor.graph.evidence import PathChoice
from kbfactor.inference.rankers import PathRanker, Ranker
from kbfactor.inference.reasons.paths import describe
from kbfactor.ranking.ranks import Queries

Labels: TypeAlias = str | Iterable[str] | None


class Explainer:
    def __init__(self, ranker: Ranker, data: Dataset) -> None:
        self._ranker, self._data, self._of_nodes = ranker, data, None
        self._basis = "embeddings" if ranker.has_vectors else "counts of answers"
        if isinstance(ranker, PathRanker) and (nodes := ranker.reranker.shortlister.nodes):
            from kbfactor.inference.reasons.nodes import NodeReasons  # slow to import

            self._of_nodes = NodeReasons(data, ranker.reranker.index, nodes)
            self._basis += " and the node data"

    def columns(
        self, queries: Queries, rows: np.ndarray, candidates: np.ndarray, choice: PathChoice | None
    ) -> dict[str, np.ndarray]:
        """For some candidates, each of which answers the query that `rows` gives."""
        found = self._ranker.evidence(queries, rows, candidates, choice)
        evidence: list[list[dict[str, Any]]] = [
            [describe(item, relation, self._data) for item in items]
            for items, relation in zip(found, queries.relation_ids[rows], strict=True)
        ]
        if self._of_nodes and not (choice and choice.has_via):
            relations = directed_relations_of(queries.relation_ids, queries.side)
            for items, row, candidate in zip(evidence, rows, candidates, strict=True):
                items += self._of_nodes.of(queries.entity_ids[row], relations[row], candidate)
                items.sort(key=lambda item: -item["lower_bound"])
        lacking = "No such path joins them." if choice else f"Only the {self._basis} speak for it."
        reasons = ["\n".join(item["sentence"] for item in own) or lacking for own in evidence]
        return {
            "evidence": np.fromiter(evidence, object, len(rows)),
            "reason": np.array(reasons, object),
        }


def path_choice(data: Dataset, ranker: Ranker, via: Labels, avoid: Labels) -> PathChoice | None:
    """From `--via`, which names kinds or relations, and `--avoid`, which names relations."""
    wanted, unwanted = ([own] if isinstance(own, str) else list(own or ()) for own in (via, avoid))
    if not wanted and not unwanted:
        return None
    if not isinstance(ranker, PathRanker):
        raise InputError(
            "--via and --avoid choose among paths, and this run uses none. Leave them out."
        )
    entities, relations = np.zeros(len(data.entities) + 1, bool), []
    for text in (str(own).strip() for own in wanted):
        if (label := data.names.label_of("relation", text, data.relations)) in data.relations:
            relations.append(label)
        elif (of_kind := entities_of_kind(data, text)) is not None:
            entities[:-1] |= of_kind
        else:
            known = [*kinds_of(data), *data.relations, *data.names.relations.values()]
            raise unknown_name("kind or relation", text, known)
    avoided = data.relations.isin([data.relation_label(text) for text in unwanted])
    return PathChoice(bool(wanted), entities, data.relations.isin(relations), avoided)
