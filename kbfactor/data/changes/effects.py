"""The changes to a graph, and what they do to its statements, whatever their format."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from kbfactor.data.dataset import Dataset
from kbfactor.data.formats.statements import DEFINITION, NAME, NAMESPACE, SYNONYM, Fact
from kbfactor.data.index import HEAD, TAIL
from kbfactor.data.reading.column_names import COLUMNS, as_word
from kbfactor.data.reading.parsed_files import no_rows

# What a statement says of its triple.
STATED = "stated"
NEGATED = "negated"
AFFIRMED = "affirmed"  # it was negated, and is to be stated
LITERAL = "literal"  # its tail is a value, and no entity

# What a column of node data is to an ontology, by its title.
_DESCRIBING = {
    **dict.fromkeys((DEFINITION, "def", "description"), DEFINITION),
    SYNONYM: SYNONYM,
    NAMESPACE: NAMESPACE,
}


def as_facts(rows: pd.DataFrame) -> list[Fact]:
    """Return a frame's distinct triples of labels, in order."""
    return list(dict.fromkeys(zip(*(rows[role].tolist() for role in COLUMNS), strict=True)))


@dataclass(frozen=True, eq=False)
class Changes:
    """The facts to add and to remove, by their labels before any merge, and the merges.

    A merge moves the facts of the label that goes to the label that stays. It makes no repeat and
    no new self-loop, and it does not bring back a fact that is among the removals.
    """

    additions: pd.DataFrame = field(default_factory=no_rows)  # head, relation, tail
    removals: pd.DataFrame = field(default_factory=no_rows)
    merges: Mapping[str, str] = field(default_factory=dict)  # from each label that goes

    def __bool__(self) -> bool:
        return bool(len(self.additions) or len(self.removals) or self.merges)

    @cached_property
    def removed(self) -> dict[Fact, None]:
        """Return the removals as an ordered set."""
        return dict.fromkeys(as_facts(self.removals))

    @cached_property
    def added(self) -> list[Fact]:
        """Return the additions, by their labels after the merges."""
        merged = map(self.after_merges, as_facts(self.additions))
        return list(dict.fromkeys(fact for fact in merged if fact))

    @cached_property
    def merging(self) -> set[str]:
        """Return the labels on either side of a merge."""
        return {*self.merges, *self.merges.values()}

    @cached_property
    def heads(self) -> set[str]:
        """Return the heads of the facts that may change: added, removed or merging."""
        return {head for head, _, _ in (*self.added, *self.removed)} | self.merging

    @cached_property
    def returning(self) -> list[Fact]:
        """Return the removals that a store's merge may bring back, as facts of a kept entity."""
        kept = set(self.merges.values())
        return [fact for fact in self.removed if kept.intersection(fact[::2])]

    def may_change(self, fact: Fact) -> bool:
        """Return whether `effects_of` needs to see a statement of this triple."""
        return fact[0] in self.heads or fact[2] in self.merging

    def after_merges(self, fact: Fact) -> Fact | None:
        """Return what the merges make of a fact, or None if they leave nothing of it."""
        head, relation, tail = fact
        merged = (self.merges.get(head, head), relation, self.merges.get(tail, tail))
        if merged == fact:
            return fact
        is_new_loop = merged[0] == merged[2] and head != tail
        return None if is_new_loop or merged in self.removed else merged


class Statement(NamedTuple):
    """A row, a line or an edge of the source."""

    key: Any  # by which its format finds it again
    fact: Fact
    kind: str = STATED
    graph: str = ""  # in another named graph, the same triple is no repeat
    editor: Any = None  # of its file, once those of all files are listed together


# What each statement that changes is to state, or None if it goes.
Outcomes: TypeAlias = dict[Statement, Fact | None]


class Effects(NamedTuple):
    """What must happen to some statements."""

    outcomes: Outcomes
    appended: list[Fact]
    counts: dict[str, int]  # of the facts `added` and `removed`, and of the entities `merged`


def effects_of(
    changes: Changes, statements: Sequence[Statement], nodes: Iterable[str] = ()
) -> Effects:
    """Return what the changes do to the statements, and to the `nodes` that are listed apart."""
    outcomes: Outcomes = {}
    present = set()
    removed = set()
    for statement in statements:
        if statement.kind == STATED and statement.fact in changes.removed:
            outcomes[statement] = None
            removed.add(statement.fact)
        elif (fact := _moved(changes, statement)) == statement.fact:
            present.add((fact, statement.kind, statement.graph))
        else:
            outcomes[statement] = fact
    for statement, fact in outcomes.items():
        if (fact, statement.kind, statement.graph) in present:
            outcomes[statement] = None
        elif fact:
            present.add((fact, statement.kind, statement.graph))

    accepted = set(changes.added)
    stated = {fact for fact, kind, _ in present if kind == STATED}
    lacking = dict.fromkeys(fact for fact in changes.added if fact not in stated)
    ends = {end for statement in statements for end in statement.fact[::2]}
    merged = changes.merges.keys() & {*ends, *nodes}
    counts = {"added": len(lacking), "removed": len(removed), "merged": len(merged)}
    for statement in (each for each in statements if each.kind == NEGATED):
        if (fact := outcomes.get(statement, statement.fact)) in lacking:
            outcomes.pop(statement, None)
            outcomes[statement._replace(kind=AFFIRMED)] = fact
            del lacking[fact]
        elif fact in accepted:
            outcomes[statement] = None
    return Effects(outcomes, list(lacking), counts)


def _moved(changes: Changes, statement: Statement) -> Fact | None:
    head, relation, tail = statement.fact
    if statement.kind == LITERAL:
        return changes.merges.get(head, head), relation, tail
    return changes.after_merges(statement.fact)


def facts_around(data: Dataset, labels: Iterable[str]) -> list[Fact]:
    """Return the data's facts that have one of these entities at either end."""
    triples = data.known()
    is_near = np.isin(triples[:, [HEAD, TAIL]], data.entity_ids(list(labels))).any(axis=1)
    return as_facts(data.decode(triples[is_near]))


def description_of(data: Dataset, label: str) -> dict[str, list[str]]:
    """Return an entity's name, definitions, synonyms and namespace, by those titles."""
    found = {NAME: [data.names.entities[label]]} if label in data.names.entities else {}
    if (rows := data.attributes) is None:
        return found
    for _, attribute, text in rows[rows["entity"] == label].itertuples(index=False):
        if title := _DESCRIBING.get(as_word(attribute).removesuffix("[]").removesuffix("s")):
            texts = text.split("|") if title == SYNONYM else [text]
            found.setdefault(title, []).extend(filter(None, map(str.strip, texts)))
    return found
