"""Saying how a fact breaks a rule: it closes a cycle, is a second answer, or has a wrong end."""

from dataclasses import replace

import numpy as np

from kbfactor.data.index import HEAD, RELATION, SIDE_COLUMNS, TAIL, TripleSet
from kbfactor.data.schema.rules import END_OF, SIDE_OF, Rule, constraints, exceptions, name
from kbfactor.data.schema.schema import Schema

_MAX_SHOWN = 8  # entities of a cycle


def of_additions(schema: Schema, triples: np.ndarray, removed: np.ndarray) -> dict[int, str]:
    """Return `Schema.violations`: a sentence for each of (n, 3) triples that breaks a rule."""
    data = schema.data
    positions = np.flatnonzero((triples >= 0).all(axis=1) & ~data.contains(triples))
    if not len(positions):
        return {}
    rows, mirrors = schema.mirrors(triples[positions])
    added = np.vstack([triples[positions], mirrors]).astype(np.int32)
    positions = np.append(positions, positions[rows])
    kept = schema.triples[~TripleSet(removed).contains(schema.triples)]
    ids = dict.fromkeys(data.ids, added[:0]) | {"train": np.vstack([kept, added])}
    after = replace(data, ids=ids).schema

    found: dict[int, str] = {}
    for row in np.flatnonzero(schema.use_retired(added)).tolist():
        (labels,) = data.decode(added[[row]]).to_numpy()
        retired = next(label for label in labels if label in schema.retired)
        found[int(positions[row])] = f"{name(schema, retired)} is retired."
    for rule in constraints(schema, np.unique(added[:, RELATION])):
        for row in np.flatnonzero(TripleSet(exceptions(after, rule)).contains(added)).tolist():
            if (position := int(positions[row])) not in found:
                found[position] = describe(after, rule, added[row])
    return dict(sorted(found.items()))


def describe(schema: Schema, rule: Rule, fact: np.ndarray) -> str:
    """Return a sentence on how a stated fact, which is an exception of the rule, breaks it."""
    data = schema.data
    relation = name(schema, data.relations[rule.relation])

    def called(entity: int) -> str:
        return data.names.entities.get(data.entities[entity], data.entities[entity])

    if rule.kind in SIDE_OF:
        side = SIDE_OF[rule.kind]
        given, asked = SIDE_COLUMNS[side]
        facts = schema.facts_of(rule.relation)
        other = facts[(facts[:, given] == fact[given]) & (facts[:, asked] != fact[asked]), asked][0]
        return (
            f"It is a second answer: {relation} takes one {side}, and {called(fact[given])} also "
            f"has {called(other)}."
        )
    if rule.kind in END_OF:
        assert rule.other
        end = END_OF[rule.kind]
        kinds = " and ".join(name(schema, kind) for kind in schema.classes.of(fact[end]))
        wanted = " or ".join(name(schema, kind) for kind in rule.other.split("|"))
        return (
            f"{called(fact[end])} is of the wrong kind: it is {kinds}, and the "
            f"{'head' if end == HEAD else 'tail'}s of {relation} are {wanted}."
        )
    cycle = schema.order(rule.relation).cycle(fact[HEAD], fact[TAIL])
    steps = [*map(called, cycle[:_MAX_SHOWN])]
    if len(cycle) > _MAX_SHOWN:
        steps[-1:] = ["...", steps[0]]
    return f"It closes a cycle of {relation}: {' > '.join(steps)}."
