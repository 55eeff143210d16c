"""Evidence in labels and in words."""

from typing import TYPE_CHECKING, Any

from kbfactor.data.dataset import Dataset

if TYPE_CHECKING:
    from kbfactor.paths.evidence import Evidence

_VARIABLES = "ABCDEFGIJKL"  # between H and T


def describe(item: "Evidence", relation: int, data: Dataset) -> dict[str, Any]:
    """One item of `evidence`."""
    labels = [data.entities[entity] for entity in item.entities]
    asked = data.relations[relation]

    def facts(names: list[str]) -> list[list[str]]:
        links = zip(names, item.steps, names[1:], strict=False)
        return [[a, data.relations[step // 2], b][:: -1 if step % 2 else 1] for a, step, b in links]

    if item.constant is None:
        premises, ends = facts(["H", *_VARIABLES[: len(labels) - 2], "T"]), ("H", "T")
    elif item.constant == 1:
        premises, ends = facts(["H", *labels[1:]])[:1], ("H", labels[-1])
    else:
        premises, ends = facts([*labels[:-1], "T"])[-1:], (labels[0], "T")
    body = " and ".join(map(_as_text, premises))
    return {
        "rule": f"{body} => {_as_text([ends[0], asked, ends[1]])}",
        "kind": "path" if item.constant is None else "constant",
        "confidence": item.confidence,
        "support": item.support,
        "facts": facts(labels),
    }


def in_words(evidence: list[dict[str, Any]]) -> str:
    return " | ".join(
        f"{item['rule']} [confidence {item['confidence']:.2f}, support {item['support']:,}]: "
        + path_in_words(item)
        for item in evidence
    )


def path_in_words(item: dict[str, Any]) -> str:
    return ", ".join(map(_as_text, item["facts"]))


def _as_text(fact: list[str]) -> str:
    return f"({', '.join(fact)})"
