"""Facts as English clauses, with names wherever the data has any."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from urllib.parse import unquote

from kbfactor.data.dataset import Dataset
from kbfactor.data.formats.rdf import last_part
from kbfactor.data.schema.vocabulary import word_of

_AUXILIARIES = {"is", "are", "was", "were", "has", "have", "had", "can", "may", "does", "isa"}
_PREPOSITIONS = {"of", "in", "on", "at", "to", "by", "for", "from", "with", "as", "into", "than"}
_WORD = re.compile("[a-z]+|[A-Z]?[a-z]{2,}")
# Past tenses that are never passive, so that no "is" goes before them.
_ACTIVE = re.compile(
    "ate|became|began|broke|came|chose|drew|drove|fell|flew|gave|grew|knew|ran|rode|sang|saw|spoke"
    "|stole|threw|took|went|wore|wrote|acted|appeared|competed|died|graduated|lived|participated"
    "|starred|studied|worked"
)
# Those that are passive before a preposition: "made", but "is made in".
_PAST = re.compile(
    "[a-z]+[a-df-z]ed|bought|brought|built|caught|fought|found|heard|held|kept|led|left|lost|made"
    "|met|paid|said|sent|sold|taught|told|won"
)
_IRI = re.compile(r"<?[a-z][a-z\d+.-]*://\S+", re.IGNORECASE)


def short(label: str) -> str:
    """Return the last part of an IRI, after its prefix if it is a standard's, or else the label."""
    if not _IRI.fullmatch(label):
        return label
    word = word_of(label)
    return unquote(last_part(label)) if word == label else word


def is_path(label: str) -> bool:
    """Return whether a label is written as Freebase's are, such as `/film/film/genre`."""
    return label.startswith("/") and " " not in label


@lru_cache(4096)
def verb_of(relation: str) -> str:
    """Return what stands between a fact's two ends, judged by the form of the relation's name.

    `borders` stays as it is, `locatedIn` becomes "is located in", and `capital` "has the capital".
    """
    plain = last_part(relation) if is_path(relation) else short(relation)
    plain = re.sub(r"^\w+:(?=\w\S*$)", "", plain)
    words = re.sub("(?<=[a-z]{2})(?=[A-Z][a-z])|_", " ", plain).split()
    if not words or not _WORD.fullmatch(words[0]):  # a code, or another language
        return f"is linked by {' '.join(words) or relation} to"
    words = [word.lower() if word.istitle() else word for word in words]
    first = words[0]
    text = " ".join(words)
    is_present = first.endswith("s") and not first.endswith(("ss", "us", "is"))
    if is_present or first in _AUXILIARIES or _ACTIVE.fullmatch(first):
        return text
    if words[-1] in _PREPOSITIONS:
        return f"is {text}"
    return text if _PAST.fullmatch(first) else f"has the {text}"


def clause(head: str, relation: str, tail: str) -> str:
    return f"{head} {verb_of(relation)} {tail}"


def outcome(head: str, relation: str, tail: str) -> str:
    """Return a clause whose ends may be descriptions, such as "the first", and not names."""
    verb = verb_of(relation)
    if verb.startswith("has the "):
        return f"{tail} is {verb.removeprefix('has ')} of {head}"
    if verb in ("is a", "is an") and tail.startswith(("the ", "an ", "that ")):
        return f"{head} falls under {tail}"
    return f"{head} {verb} {tail}"


def chain_of(facts: Sequence[Sequence[str]]) -> str:
    """Return one sentence, without its full stop, for the facts along a path."""
    text = clause(*facts[0])
    last = facts[0][2]
    for before, (head, relation, tail) in pairwise(facts):
        if [*before[1:]] == [relation, tail]:
            auxiliary = "is" if verb_of(relation).startswith("is ") else "does"
            text += f", as {auxiliary} {head}"
            last = head
        else:
            subject = "which" if head == last else f"and {head}"
            text = f"{text}, {clause(subject, relation, tail)}"
            last = tail
    return text


def entity_name(data: Dataset, entity: int) -> str:
    """Return an entity's name, or else its short label."""
    label = data.entities[entity]
    return data.names.entities.get(label) or short(label)


def entity_names(data: Dataset, entities: Sequence[int]) -> list[str]:
    """Return the entities' names for a sentence.

    Namesakes among them are told apart by their labels, and a name with a comma is quoted.
    """
    names = [entity_name(data, entity) for entity in entities]
    labels = [data.entities[entity] for entity in entities]
    shown = []
    for name, label in zip(names, labels, strict=True):
        if names.count(name) == labels.count(label):
            shown.append(name)
        else:
            shown.append(label if name in label else f"{name} ({short(label)})")
    return [f"“{name}”" if ", " in name else name for name in shown]


def relation_name(data: Dataset, relation: int) -> str:
    """Return a relation's name, or else its short label."""
    label = data.relations[relation]
    return data.names.relations.get(label) or short(label)


def fact_clause(data: Dataset, fact: Sequence[int]) -> str:
    """Return a fact, given as three ids, as a clause with names."""
    head, tail = entity_names(data, [fact[0], fact[2]])
    return clause(head, relation_name(data, fact[1]), tail)
