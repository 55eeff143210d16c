"""Why two entities may be one, or may not, field by field."""

from collections.abc import Iterator, Mapping

import numpy as np

from kbfactor.curation.matching.descriptions import Descriptions
from kbfactor.curation.matching.model import Comparisons
from kbfactor.curation.matching.neighbours import SharedFacts, Translation
from kbfactor.inference.reasons.wording import fact_clause

_MAX_FIELDS = 8
_MAX_LETTERS = 60  # of a value that is quoted
_SAME = 0.999
_DOUBTS = {
    "opposed names": "But the names differ in a number, a sign, a negation or their order.",
    "other codes": "But the names have different codes.",
    "other languages": "But the names are in different languages.",
    "other kinds": "But they are of different kinds.",
    "linked": "But a fact links one to the other.",
}


def reasons(
    entities: Descriptions,
    facts: SharedFacts | Translation | None,
    pairs: np.ndarray,
    comparisons: Comparisons,
) -> list[str]:
    """Return the reasons of each of (n, 2) pairs, one to a line."""
    texts = []
    for row, (first, second) in enumerate(pairs.tolist()):
        found = {name: float(values[row]) for name, values in comparisons.items()}
        lines = [*_of_names(found), *_of_fields(entities, first, second, found)]
        if found.get("nearby"):
            lines.append(f"With the nodes around them, their text is {found['nearby']:.0%} alike.")
        if facts and found["has facts"]:
            lines.append(_of_facts(entities, facts.shared(first, second)))
        lines += [text for name, text in _DOUBTS.items() if found.get(name)]
        if found.get("conflicts", 0) > 0.1:
            lines.append("But they give different answers to a relation that usually takes one.")
        texts.append("\n".join(lines))
    return texts


def _of_names(found: Mapping[str, float]) -> Iterator[str]:
    if found["same name"]:
        yield "Their names are the same."
    elif found["acronym"]:
        yield "One name is the initials of the other."
    elif found["short form"]:
        yield "One name is a short form of the other."
    elif found["named"] and not found["opposed names"]:
        slip = ", and may differ only by a typing error" if found["odd slip"] else ""
        yield f"Their names are {min(found['name'], 0.99):.0%} alike{slip}."


def _of_fields(
    entities: Descriptions, first: int, second: int, found: Mapping[str, float]
) -> Iterator[str]:
    ours = entities.values(first)
    theirs = entities.values(second)
    filled = [field for field in entities.fields if found[f"has {field.number}"]]
    for field in filled[:_MAX_FIELDS]:
        one, other = (_quoted(values[field.number]) for values in (ours, theirs))
        if ours[field.number] == theirs[field.number]:
            yield f"{field.title}: both have {one}."
        else:
            likeness = found[f"alike {field.number}"]
            how = "the same" if likeness > _SAME else f"{likeness:.0%} alike"
            yield f"{field.title}: {one} and {other} are {how}."


def _of_facts(entities: Descriptions, shared: np.ndarray) -> str:
    if not len(shared):
        return "They share no fact."
    count = f"{len(shared):,} facts, such as" if len(shared) > 1 else "the fact"
    return f"They share {count} that {fact_clause(entities.sources[0], shared[0].tolist())}."


def _quoted(value: str) -> str:
    text = " ".join(value.split())
    return f'"{text}"' if len(text) <= _MAX_LETTERS else f'"{text[:_MAX_LETTERS]}..."'
