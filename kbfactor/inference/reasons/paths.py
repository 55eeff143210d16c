"""A rule and its path as an item of `evidence`."""

from typing import Any

from kbfactor.data.dataset import Dataset
from kbfactor.graph.evidence import Evidence
from kbfactor.inference.reasons.wording import (
    chain_of,
    clause,
    entity_name,
    entity_names,
    outcome,
    relation_name,
)

_VARIABLES = "ABCDEFGIJKL"  # between H and T


def describe(item: Evidence, relation: int, data: Dataset) -> dict[str, Any]:
    """Its `sentence`, `rule` and `named_facts` have names, where there are any."""
    names = [entity_name(data, entity) for entity in item.entities]
    ids = [directed // 2 for directed in item.directed_relations]
    *relation_names, asked = (relation_name(data, own) for own in (*ids, relation))

    def facts(entities: list[str], relations: list[str] = relation_names) -> list[list[str]]:
        links = zip(entities, relations, entities[1:], item.directed_relations, strict=False)
        return [fact[:: -1 if directed % 2 else 1] for *fact, directed in links]

    spoken, support, pairs = entity_names(data, item.entities), item.support, item.pairs
    if item.constant is None:
        premises, ends = facts(["H", *_VARIABLES[: len(names) - 2], "T"]), ("H", "T")
        usual = outcome("the first", asked, "the last")
        said, record = facts(spoken), f" In {support:,} of {pairs:,} such pairs, {usual}."
    else:
        if item.constant == 1:
            premises, ends = facts(["H", *names[1:]])[:1], ("H", names[-1])
            said, example = facts(spoken)[:1], facts(spoken)[-1]
        else:
            premises, ends = facts([*names[:-1], "T"])[-1:], (names[0], "T")
            said, example = facts(spoken)[-1:], facts(spoken)[0]
        record = f" The same holds for {pairs:,} others, and {support:,} of those have this answer."
        record += f" For example, {clause(*example)}."
    body = " and ".join(map(_as_text, premises))
    labels = data.entities[item.entities].tolist(), data.relations[ids].tolist()
    return {
        "sentence": f"{chain_of(said)}.{record if item.support else ''}",
        "rule": f"{body} => {_as_text([ends[0], asked, ends[1]])}",
        "kind": "path" if item.constant is None else "constant",
        "confidence": item.confidence,
        "lower_bound": item.lower_bound,
        "support": item.support,
        "pairs": item.pairs,
        "facts": facts(*labels),
        **({"named_facts": facts(names)} if data.names else {}),
    }


def _as_text(fact: list[str]) -> str:
    return f"({', '.join(fact)})"
