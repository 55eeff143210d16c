"""A schema as a list of rules, each with the facts that break it and a sentence that states it."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from kbfactor.data.index import SIDE_COLUMNS
from kbfactor.data.schema.declarations import Kind
from kbfactor.data.schema.mirrors import restated
from kbfactor.data.schema.schema import END_KINDS, ONE_ANSWER, Schema
from kbfactor.data.schema.vocabulary import is_standard, word_of

SIDE_OF = {kind: side for side, kind in ONE_ANSWER.items()}
END_OF = {kind: end for end, kind in END_KINDS.items()}
WITHOUT_CYCLES = (Kind.ACYCLIC, Kind.HIERARCHY)
# The kinds by which a fact implies another about the same two entities, and whether in reverse.
REVERSES = {
    Kind.SYMMETRIC: True,
    Kind.INVERSE: True,
    Kind.IMPLIES_REVERSE: True,
    Kind.IMPLIES: False,
}
_SENTENCES = {
    Kind.SYMMETRIC: "{relation} is symmetric: each fact also holds the other way round.",
    Kind.UNDIRECTED: "{relation} is undirected: an edge is one fact, whichever end comes first.",
    Kind.INVERSE: "{relation} is the inverse of {other}.",
    Kind.IMPLIES: "{relation} implies {other}.",
    Kind.IMPLIES_REVERSE: "{relation} implies {other} the other way round, but is not its inverse.",
    Kind.ONE_TAIL: "{relation} takes one tail for each head.",
    Kind.ONE_HEAD: "{relation} takes one head for each tail.",
    Kind.TRANSITIVE: "{relation} is transitive: a path of it implies a fact.",
    Kind.ACYCLIC: "{relation} is a chain: it has no cycles, but a path of it implies no fact.",
    Kind.HIERARCHY: "{relation} is a hierarchy: it has no cycles, and a path of it implies a fact.",
    Kind.INHERITED: "{relation} is inherited: it holds for the terms below its head in {other}.",
    Kind.GENERALIZES: "{relation} also holds for the terms above its tail in {other}.",
    Kind.HEAD_KIND: "The heads of {relation} are of the kind {other}.",
    Kind.TAIL_KIND: "The tails of {relation} are of the kind {other}.",
}


class Rule(NamedTuple):
    """One thing that holds of a relation. `other` is a second relation's label, or kinds."""

    kind: Kind
    relation: int
    other: str | None = None


def all_rules(schema: Schema) -> list[Rule]:
    """Return every rule, in the order of the relations' labels and then of the kinds."""
    labels = schema.data.relations
    rules = [*constraints(schema, range(len(labels)))]
    rules += [Rule(Kind.TRANSITIVE, r) for r in schema.transitive - schema.acyclic]
    for relation in (r for r, other in schema.mirror_pairs if r == other):
        is_undirected = schema.is_undirected(np.array(relation))
        rules.append(Rule(Kind.UNDIRECTED if is_undirected else Kind.SYMMETRIC, relation))
    for kind, pairs in {
        Kind.INVERSE: schema.mirror_pairs,
        Kind.IMPLIES_REVERSE: schema.reverse_implications - schema.mirror_pairs,
        Kind.IMPLIES: schema.implications,
        Kind.INHERITED: schema.inherited,
        Kind.GENERALIZES: schema.generalizing,
    }.items():
        rules += [Rule(kind, r, labels[other]) for r, other in pairs if r != other]
    return sorted(rules, key=lambda x: (labels[x.relation], [*Kind].index(x.kind), x.other))


def constraints(schema: Schema, relations: Iterable[int]) -> Iterator[Rule]:
    """Yield those rules of some relations that a fact can break by being stated."""
    ids = np.array([*relations], int)
    for side, kind in ONE_ANSWER.items():
        for relation in ids[schema.takes_one(side, ids)].tolist():
            # The standards allow several types or superclasses, however rare those are here.
            rule = Rule(kind, relation)
            if is_declared(schema, rule) or not is_standard(schema.data.relations[relation]):
                yield rule
    for relation in ids.tolist():
        if relation in schema.acyclic:
            yield Rule(Kind.HIERARCHY if relation in schema.transitive else Kind.ACYCLIC, relation)
        for end, kind in END_KINDS.items():
            yield from (Rule(kind, relation, kinds) for kinds in schema.kinds_at(end, relation))


def is_declared(schema: Schema, rule: Rule) -> bool:
    """Return whether the file or the user says so. Of a hierarchy, transitivity will do."""
    label = schema.data.relations[rule.relation]
    said = schema.affirmed
    if rule.kind == Kind.HIERARCHY and (Kind.TRANSITIVE, label, None) in said:
        return True
    is_mirrored = rule.kind == Kind.INVERSE and (rule.kind, rule.other, label) in said
    return is_mirrored or (rule.kind, label, rule.other) in said


def exceptions(schema: Schema, rule: Rule) -> np.ndarray:
    """Return the (n, 3) stated facts that break a rule.

    Those are all the facts on a cycle, and all the answers of a question that has too many.
    """
    facts = schema.facts_of(rule.relation)
    if not len(facts):
        return facts
    if rule.kind in SIDE_OF:
        given = facts[:, SIDE_COLUMNS[SIDE_OF[rule.kind]][0]]
        return facts[np.bincount(given)[given] > 1]
    if rule.kind in WITHOUT_CYCLES:
        return facts[schema.order(rule.relation).on_cycle[: len(facts)]]
    if rule.kind in END_OF:
        assert rule.other
        ends = facts[:, END_OF[rule.kind]]
        return facts[schema.classes.have_kind(ends) & ~schema.classes.are(ends, rule.other)]
    if is_spelled_out(schema, rule):
        return facts[~_have_counterparts(schema, rule)]
    return facts[:0]


def support(schema: Schema, rule: Rule) -> int:
    """Return the number of stated facts that a rule speaks of, and that keep it."""
    facts = schema.facts_of(rule.relation)
    if rule.kind in END_OF:
        facts = facts[schema.classes.have_kind(facts[:, END_OF[rule.kind]])]
    return len(facts) - len(exceptions(schema, rule))


def is_spelled_out(schema: Schema, rule: Rule) -> bool:
    """Return whether most facts that the rule implies are stated, so that the rest are gaps."""
    if rule.kind not in REVERSES:
        return False
    have = _have_counterparts(schema, rule)
    return bool(2 * have.sum() > len(have))


def sentence(schema: Schema, rule: Rule) -> str:
    """Return the rule in words."""
    other = " or ".join(rule.other.split("|")) if rule.other and rule.kind in END_OF else rule.other
    return _SENTENCES[rule.kind].format(
        relation=name(schema, schema.data.relations[rule.relation]), other=name(schema, other or "")
    )


def name(schema: Schema, label: str) -> str:
    """Return the name of a relation or a class, or else its label, with a standard's prefix."""
    names = schema.data.names
    return names.relations.get(label) or names.entities.get(label) or word_of(label)


def _have_counterparts(schema: Schema, rule: Rule) -> np.ndarray:
    other = rule.relation if rule.other is None else schema.data.relations.get_loc(rule.other)
    facts = schema.facts_of(rule.relation)
    return schema.data.contains(restated(facts, other, REVERSES[rule.kind]))
