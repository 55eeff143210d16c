"""Evidence in labels and in words."""

from typing import Any

from kbfactor.data.dataset import Dataset
from kbfactor.graph.evidence import Evidence

_VARIABLES = "ABCDEFGIJKL"  # between H and T


def describe(item: Evidence, relation: int, data: Dataset) -> dict[str, Any]:
    """One item of `evidence`. Its `rule` and `named_facts` have names, where there are any."""
    labels = [data.entities[entity] for entity in item.entities]
    relations = [data.relations[directed // 2] for directed in item.directed_relations]
    names = [data.names.entities.get(label, label) for label in labels]
    *relation_names, asked = (
        data.names.relations.get(label, label) for label in (*relations, data.relations[relation])
    )

    def facts(entities: list[str], relations: list[str] = relation_names) -> list[list[str]]:
        links = zip(entities, relations, entities[1:], item.directed_relations, strict=False)
        return [fact[:: -1 if directed % 2 else 1] for *fact, directed in links]

    if item.constant is None:
        premises, ends = facts(["H", *_VARIABLES[: len(labels) - 2], "T"]), ("H", "T")
    elif item.constant == 1:
        premises, ends = facts(["H", *names[1:]])[:1], ("H", names[-1])
    else:
        premises, ends = facts([*names[:-1], "T"])[-1:], (names[0], "T")
    body = " and ".join(map(_as_text, premises))
    return {
        "rule": f"{body} => {_as_text([ends[0], asked, ends[1]])}",
        "kind": "path" if item.constant is None else "constant",
        "confidence": item.confidence,
        "support": item.support,
        "facts": facts(labels, relations),
        **({"named_facts": facts(names)} if data.names else {}),
    }


def in_words(evidence: list[dict[str, Any]]) -> str:
    return " | ".join(
        f"{item['rule']} [confidence {item['confidence']:.2f}, support {item['support']:,}]: "
        + path_in_words(item)
        for item in evidence
    )


def path_in_words(item: dict[str, Any]) -> str:
    return ", ".join(map(_as_text, item.get("named_facts", item["facts"])))


def _as_text(fact: list[str]) -> str:
    return f"({', '.join(fact)})"
