"""The columns `evidence` and `reason`, and the paths that a user has asked to see."""

from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np

from kbfactor.core.errors import InputError, unknown_name
from kbfactor.data.candidates import entities_of_kind, kinds_of
from kbfactor.data.dataset import Dataset
from kbfactor.inference.rankers import PathRanker, Ranker
from kbfactor.inference.reasons.wording import (
    chain_of,
    entity_name,
    entity_names,
    outcome,
    relation_name,
)
from kbfactor.ranking.ranks import Queries
from kbfactor.reranker.graph.adjacency import directed_relations_of
from kbfactor.reranker.graph.evidence import Evidence, PathChoice, evidence_item

_VARIABLES = "ABCDEFGIJKL"  # between H and T

Labels: TypeAlias = str | Iterable[str] | None


def describe(item: Evidence, relation: int, data: Dataset) -> dict[str, Any]:
    """Return a rule's item of `evidence`. Its `sentence`, `rule` and `named_facts` use names."""
    names = [entity_name(data, entity) for entity in item.entities]
    ids = [directed // 2 for directed in item.directed_relations]
    *relation_names, asked = (relation_name(data, relation_id) for relation_id in (*ids, relation))

    def facts(entities: list[str], relations: list[str] = relation_names) -> list[list[str]]:
        """Return the facts along the path, with these words for its entities and relations."""
        links = zip(entities, relations, entities[1:], item.directed_relations, strict=False)
        return [fact[:: -1 if directed % 2 else 1] for *fact, directed in links]

    shown = entity_names(data, item.entities)
    support = item.support
    pairs = item.pairs
    if item.constant is None:
        premises = facts(["H", *_VARIABLES[: len(names) - 2], "T"])
        ends = ("H", "T")
        usual = outcome("the first", asked, "the last")
        premise_facts = facts(shown)
        record = f" In {support:,} of {pairs:,} such pairs, {usual}."
    else:
        # The rule's one premise is the fact at one end of the path, and that end is its variable.
        end = 0 if item.constant == 1 else -1
        rule_terms = [*shown]
        rule_terms[end] = "HT"[end]
        premises = [facts(rule_terms)[end]]
        ends = rule_terms[0], rule_terms[-1]
        premise_facts = [facts(shown)[end]]
        others = [*shown]
        others[end] = "an entity"
        premise = outcome(*facts(others)[end])
        others[end] = "that entity"
        example = shown[2 if end == 0 else -3]
        record = (
            f" In {support:,} of the {pairs:,} other cases where {premise}, "
            f"{outcome(others[0], asked, others[-1])}, as with {example}."
        )
    body = " and ".join(map(_as_text, premises))
    found = evidence_item(
        kind="path" if item.constant is None else "constant",
        sentence=f"{chain_of(premise_facts)}.{record if support else ''}",
        rule=f"{body} => {_as_text([ends[0], asked, ends[1]])}",
        support=support,
        pairs=pairs,
    )
    found["facts"] = facts(data.entities[item.entities].tolist(), data.relations[ids].tolist())
    if data.names or facts(names) != found["facts"]:
        found["named_facts"] = facts(names)
    return found


def _as_text(fact: list[str]) -> str:
    return f"({', '.join(fact)})"


class Explainer:
    """Puts a ranker's evidence into words."""

    def __init__(self, ranker: Ranker, data: Dataset) -> None:
        self._ranker = ranker
        self._data = data
        self._of_nodes = None
        self._basis = "embeddings" if ranker.has_vectors else "counts of answers"
        if isinstance(ranker, PathRanker) and (nodes := ranker.reranker.shortlister.nodes):
            from kbfactor.inference.reasons.nodes import NodeReasons  # slow to import

            self._of_nodes = NodeReasons(data, ranker.reranker.index, nodes)
            self._basis += " and the node data"

    def columns(
        self, queries: Queries, rows: np.ndarray, candidates: np.ndarray, choice: PathChoice | None
    ) -> dict[str, np.ndarray]:
        """Return `evidence` and `reason` for (n,) candidates, whose queries `rows` gives."""
        found = self._ranker.evidence(queries, rows, candidates, choice)
        evidence = [
            [describe(item, relation, self._data) for item in items]
            for items, relation in zip(found, queries.relation_ids[rows], strict=True)
        ]
        if self._of_nodes and not (choice and choice.has_via):
            relations = directed_relations_of(queries.relation_ids, queries.side)
            for items, row, candidate in zip(evidence, rows, candidates, strict=True):
                items += self._of_nodes.of(queries.entity_ids[row], relations[row], candidate)
                items.sort(key=lambda item: -item["lower_bound"])
        lacking = "No such path joins them." if choice else f"Only the {self._basis} speak for it."
        reasons = ["\n".join(item["sentence"] for item in items) or lacking for items in evidence]
        return {
            "evidence": np.fromiter(evidence, object, len(rows)),
            "reason": np.array(reasons, object),
        }


def path_choice(data: Dataset, ranker: Ranker, via: Labels, avoid: Labels) -> PathChoice | None:
    """Return the paths that `--via` (kinds or relations) and `--avoid` (relations) allow."""
    wanted, unwanted = (
        [given] if isinstance(given, str) else list(given or ()) for given in (via, avoid)
    )
    if not wanted and not unwanted:
        return None
    if not isinstance(ranker, PathRanker):
        raise InputError(
            "--via and --avoid choose among paths, and this run uses none. Leave them out."
        )
    entities = np.zeros(len(data.entities) + 1, bool)
    relations = []
    for text in (str(given).strip() for given in wanted):
        if (label := data.names.label_of("relation", text, data.relations)) in data.relations:
            relations.append(label)
        elif (of_kind := entities_of_kind(data, text)) is not None:
            entities[:-1] |= of_kind
        else:
            known = [*kinds_of(data), *data.relations, *data.names.relations.values()]
            raise unknown_name("kind or relation", text, known)
    avoided = data.relations.isin([data.relation_label(text) for text in unwanted])
    return PathChoice(bool(wanted), entities, data.relations.isin(relations), avoided)
