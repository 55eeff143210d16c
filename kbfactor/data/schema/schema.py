"""`Schema`: what is declared of the relations, joined with what their facts show."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, wraps
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from kbfactor.core.user_cache import cache_key, load_arrays, store_arrays
from kbfactor.data.index import HEAD, RELATION, TAIL, Groups, TripleSet
from kbfactor.data.schema import vocabulary
from kbfactor.data.schema.answers import TakesOne
from kbfactor.data.schema.declarations import Declarations, Kind
from kbfactor.data.schema.mirrors import implications, inverse_relations, mirrored_facts, restated

# What needs SciPy or numba is imported where it is used, so that `predict` does not wait for it.
if TYPE_CHECKING:
    from kbfactor.data.dataset import Dataset
    from kbfactor.data.schema.classes import Classes
    from kbfactor.data.schema.orders import Order

ONE_ANSWER = {"tail": Kind.ONE_TAIL, "head": Kind.ONE_HEAD}
END_KINDS = {HEAD: Kind.HEAD_KIND, TAIL: Kind.TAIL_KIND}
ENDS = [HEAD, TAIL]

_MIN_REMEMBERED = 20_000  # facts; fewer are learned from in no time

Pairs = set[tuple[int, int]]


def _remembered(learn: Callable[["Schema"], Pairs]) -> "cached_property[Pairs]":
    """Return a cached property whose value, for a large graph, the user's cache also keeps."""

    @wraps(learn)
    def remembered(schema: "Schema") -> Pairs:
        if len(schema.triples) < _MIN_REMEMBERED:
            return learn(schema)
        key = cache_key([learn.__name__.encode(), schema._digest])
        if stored := load_arrays(key):
            return {(first, second) for first, second in stored[0].tolist()}
        found = learn(schema)
        store_arrays(key, [np.array([*found], np.int64)])
        return found

    return cached_property(remembered)


class Schema:
    """All that is known of a data set's relations. Each part is worked out when first asked for.

    It learns from the facts of all splits, and a declaration overrules what it learns. Triples are
    (n, 3) arrays of the data set's ids.
    """

    def __init__(self, data: "Dataset") -> None:
        self.data = data
        self._orders: dict[int, Order] = {}

    def __reduce__(self) -> tuple[type, tuple["Dataset"]]:
        """Leave all that was worked out behind when the data is sent to another process."""
        return Schema, (self.data,)

    @cached_property
    def triples(self) -> np.ndarray:
        """The distinct facts of all splits."""
        known = self.data.known()
        return known[TripleSet(known).first_occurrences()]

    def facts_of(self, relation: int) -> np.ndarray:
        """Return the (n, 3) stated facts of a relation."""
        starts, stops = self._by_relation.spans(np.array([relation]))
        return self.triples[self._by_relation.values[starts[0] : stops[0]]]

    # What is declared

    @cached_property
    def declarations(self) -> Declarations:
        """What the standards and the graph's own statements say, then its reader and its user."""
        labels = self.data.relations
        statements = self._statements(vocabulary.spellings(*vocabulary.DECLARING), HEAD, labels)
        rules = (*vocabulary.standard_rules(labels), *vocabulary.stated_rules(statements))
        return Declarations(rules) | self.data.declarations

    @cached_property
    def affirmed(self) -> set[tuple[Kind, str | None, str | None]]:
        """The kind, the relation and the other label of each declaration that is no denial."""
        return {rule[:3] for rule in self.declarations.rules if rule.holds}

    def declared(self, kind: Kind) -> dict[tuple[int, int], bool]:
        """Return whether each declaration of a kind holds, by the ids of its two relations.

        The second is the first again if the declaration names no other.
        """
        ids = self._relation_ids
        return {
            (ids[rule.relation], ids[rule.other or rule.relation]): rule.holds
            for rule in self.declarations.rules
            if rule.kind == kind and rule.relation in ids and (rule.other or rule.relation) in ids
        }

    @cached_property
    def retired(self) -> frozenset[str]:
        """The labels of the entities and relations that are no longer to be used."""
        marks = vocabulary.spellings(vocabulary.DEPRECATED)
        relations = [*marks, *vocabulary.spellings(vocabulary.TYPE)]
        statements = self._statements(relations, TAIL, [*vocabulary.RETIRED_TYPES, "true"])
        if (rows := self.data.attributes) is not None:
            statements += rows[rows["attribute"].isin(marks)].itertuples(index=False)
        return self.data.declarations.retired | vocabulary.retired_terms(statements)

    @cached_property
    def is_retired(self) -> np.ndarray:
        """Whether each entity is retired, as (entities,) flags."""
        flags = np.zeros(len(self.data.entities), bool)
        return self.data.entities.isin(self.retired) if self.retired else flags

    def use_retired(self, triples: np.ndarray) -> np.ndarray:
        """Return whether each triple has a retired entity or relation, as (n,) flags."""
        of_relations = self.data.relations.isin(self.retired)[triples[:, RELATION]]
        return of_relations | self.is_retired[triples[:, ENDS]].any(axis=1)

    # How many answers, and of which kinds

    def takes_one(self, side: str, relations: np.ndarray) -> np.ndarray:
        """Return whether each of (n,) relations takes one answer on this side, as (n,) flags."""
        flags = self._takes_one(side, relations) & ~self.is_undirected(relations)
        for (relation, _), holds in self.declared(ONE_ANSWER[side]).items():
            flags[relations == relation] = holds
        return flags

    @cached_property
    def classes(self) -> "Classes":
        """The kinds of the entities."""
        from kbfactor.data.schema.classes import Classes

        types = self._called(vocabulary.TYPE)
        typed = self.triples[np.isin(self.triples[:, RELATION], types)][:, ENDS]
        subclasses = next(map(self.order, self._called(vocabulary.SUBCLASS)), None)
        kinds = pd.Series(self.data.names.kinds, dtype=object)
        return Classes(self.data.entities, kinds, typed, subclasses)

    def kinds_at(self, end: int, relation: int) -> list[str]:
        """Return what an entity at this end of the relation must be. An entry "A|B" is either."""
        label = self.data.relations[relation]
        declared = {
            rule.other: rule.holds
            for rule in self.declarations.rules
            if rule[:2] == (END_KINDS[end], label)
        }
        if declared:
            return [kinds for kinds, holds in declared.items() if kinds and holds]
        if vocabulary.is_standard(label) or self.is_undirected(np.array(relation)):
            return []
        return [*filter(None, [self.classes.usual(self.facts_of(relation)[:, end])])]

    # Facts about the same two entities

    def is_undirected(self, relations: np.ndarray) -> np.ndarray:
        """Return whether r(h, t) and r(t, h) are one fact under each of (n,) relations."""
        return np.isin(relations, [r for r, _ in self._overruled(set(), Kind.UNDIRECTED)])

    def both_ways(self, triples: np.ndarray) -> np.ndarray:
        """Return the triples, followed by the reverse of each one that is undirected."""
        is_undirected = self.is_undirected(triples[:, RELATION])
        return (
            np.vstack([triples, triples[is_undirected, ::-1]]) if is_undirected.any() else triples
        )

    def mirrors(self, triples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the positions of the triples that have a mirror, (m,), and the mirrors, (m, 3).

        A mirror is true exactly when its triple is, whether or not the data states it. A triple
        can have several, and is never its own.
        """
        positions, relations = self._mirror_relations.entries(triples[:, RELATION])
        found = restated(triples[positions], relations, reverse=True)
        is_other = (found != triples[positions]).any(axis=1) & (found >= 0).all(axis=1)
        return positions[is_other], found[is_other]

    def with_mirrors(self, triples: np.ndarray) -> np.ndarray:
        """Return the triples, followed by their mirrors."""
        if not len(triples):  # nothing need be learned
            return triples
        return np.vstack([triples, self.mirrors(triples)[1]])

    @cached_property
    def mirror_pairs(self) -> Pairs:
        """Each pair of relations whose facts are mirrors, in both orders."""
        learned = self.reverse_implications
        return self._with_declared_mirrors({pair for pair in learned if pair[::-1] in learned})

    @_remembered
    def reverse_implications(self) -> Pairs:
        """Each (r, s) for which r(h, t) implies s(t, h), be they mirrors or not."""
        learned = implications(self.triples, self.reverse_shares, reverse=True)
        return self._overruled(learned, Kind.IMPLIES_REVERSE)

    @cached_property
    def reverse_shares(self) -> pd.DataFrame:
        """The `inverse_relations`: those whose facts mostly have a reverse, and that share."""
        return inverse_relations(self.triples)

    @cached_property
    def implications(self) -> Pairs:
        """Each (r, s) for which r(h, t) implies s(h, t)."""
        likely = inverse_relations(self.triples, mirrored_facts(self.triples, reverse=False))
        return self._overruled(implications(self.triples, likely, reverse=False), Kind.IMPLIES)

    # Paths

    def order(self, relation: int) -> "Order":
        """Return the graph of a relation's facts, with those that declarations add to them."""
        from kbfactor.data.schema.orders import Order

        if relation not in self._orders:
            self._orders[relation] = Order(self._entailed(relation)[:, ENDS])
        return self._orders[relation]

    @cached_property
    def acyclic(self) -> set[int]:
        """The relations in which no path should lead back: the chains and the hierarchies."""
        declared = self._overruled(set(), Kind.HIERARCHY)
        return self._with_facts(self._overruled(declared | self._chains, Kind.ACYCLIC))

    @cached_property
    def transitive(self) -> set[int]:
        """The relations in which every path implies a fact. The acyclic ones are hierarchies."""
        learned = {pair for pair in self._chains if self.order(pair[0]).seems_transitive()}
        return self._with_facts(self._overruled(learned, Kind.HIERARCHY, Kind.TRANSITIVE))

    @cached_property
    def inherited(self) -> Pairs:
        """Each (r, hierarchy) for which r(h, t) holds of all that is below h."""
        from kbfactor.data.schema.inheritance import is_inherited

        hierarchies = self.acyclic & self.transitive
        of_classes = self._called(*vocabulary.CLASS_HIERARCHIES)
        learned = {
            (relation, hierarchy)
            for relation, label in enumerate(self.data.relations)
            if not vocabulary.is_standard(label) and len(pairs := self.facts_of(relation)[:, ENDS])
            for hierarchy in hierarchies - {relation}
            if is_inherited(self.order(hierarchy), pairs, hierarchy in of_classes)
        }
        return self._overruled(learned, Kind.INHERITED)

    @cached_property
    def generalizing(self) -> Pairs:
        """Each (r, hierarchy) for which r(h, t) holds of all that is above t."""
        from kbfactor.data.schema.inheritance import is_within

        learned = {
            (relation, hierarchy)
            for relation, hierarchy in self.inherited
            if is_within(self.order(hierarchy), self.facts_of(relation)[:, TAIL])
        }
        return self._overruled(learned, Kind.GENERALIZES)

    # What follows, and what conflicts

    def implied(self, triples: np.ndarray, only_declared: bool = False) -> np.ndarray:
        """Return whether each triple follows from stated facts other than itself, as (n,) flags.

        It follows by any declared rule, and by a learned hierarchy or inheritance whose
        consequences the graph leaves unstated. Where the graph states most of them, as it does
        those of a learned mirror, an absent one is a gap or an exception.
        """
        kinds = (Kind.HIERARCHY, Kind.TRANSITIVE), (Kind.INHERITED,), (Kind.GENERALIZES,)
        transitive, inherited, generalizing = (self._overruled(set(), *kind) for kind in kinds)
        if not only_declared:
            transitive |= self._unstated_paths
            inherited |= self._unstated_below
            generalizing |= self._unstated_above

        found = np.zeros(len(triples), bool)
        for relation in np.unique(triples[:, RELATION]).tolist():
            rows = np.flatnonzero(triples[:, RELATION] == relation)
            for source, reverse in self.sources(relation):
                asked = restated(triples[rows], source, reverse)
                if (source, reverse) != (relation, False):
                    found[rows] |= self.data.contains(asked)
                if (source, source) in transitive and len(self.facts_of(source)):
                    found[rows] |= self.order(source).are_shortcuts(asked[:, ENDS])
                for pair in (pair for pair in inherited | generalizing if pair[0] == source):
                    from kbfactor.data.schema.inheritance import follow

                    order = self.order(pair[1])
                    of_heads = order if pair in inherited else None
                    of_tails = order if pair in generalizing else None
                    stated = self.order(source).pairs
                    found[rows] |= follow(asked[:, ENDS], stated, of_heads, of_tails)
        return found

    def close_cycles(self, triples: np.ndarray) -> np.ndarray:
        """Return whether each triple, or a mirror of it, would close a cycle, as (n,) flags."""
        positions, mirrors = self.mirrors(triples)
        every = np.vstack([triples, mirrors])
        found = np.zeros(len(every), bool)
        for relation in self.acyclic:
            if (rows := every[:, RELATION] == relation).any():
                found[rows] = self.order(relation).close_cycles(every[rows][:, ENDS])
        return np.bincount(np.append(np.arange(len(triples)), positions), found, len(triples)) > 0

    def violations(self, triples: np.ndarray, removed: np.ndarray | None = None) -> dict[int, str]:
        """Return a sentence for each triple that would break the schema, by its position.

        The triples are judged as added together, once the facts that are `removed` have gone. One
        that is already stated, or has an id of -1, is not judged.
        """
        from kbfactor.data.schema.violations import of_additions

        return of_additions(self, triples, triples[:0] if removed is None else removed)

    def premises(self, stated: np.ndarray) -> np.ndarray:
        """Return those of some stated triples that can imply a fact, or be part of a cycle."""
        if not len(stated):
            return stated
        relations = self.acyclic | self.transitive
        relations |= {relation for relation, _ in self.inherited | self.generalizing}
        relations |= {source for some in self._declared_sources.values() for source, _ in some}
        return stated[np.isin(stated[:, RELATION], [*relations])]

    def without(self, triples: np.ndarray) -> "Schema":
        """Return the schema that the data would have without these facts. The ids stay."""
        if not len(triples):
            return self
        gone = TripleSet(triples)
        ids = {split: facts[~gone.contains(facts)] for split, facts in self.data.ids.items()}
        return replace(self.data, ids=ids).schema

    def _overruled(self, learned: Pairs, *kinds: Kind) -> Pairs:
        """Return the learned pairs, with those that are declared and without those denied."""
        return learned.union(*map(self.declared, kinds)) - self._denied(*kinds)

    def _denied(self, *kinds: Kind) -> Pairs:
        return {pair for kind in kinds for pair, holds in self.declared(kind).items() if not holds}

    def _with_declared_mirrors(self, pairs: Pairs) -> Pairs:
        pairs = self._overruled(pairs, Kind.SYMMETRIC, Kind.INVERSE)
        denied = self._denied(Kind.SYMMETRIC, Kind.INVERSE)
        pairs = {pair for pair in pairs if pair[::-1] not in denied}
        return pairs | {pair[::-1] for pair in pairs} | self._overruled(set(), Kind.UNDIRECTED)

    def sources(self, relation: int) -> list[tuple[int, bool]]:
        """Return each relation that is declared to imply this one, and whether in reverse.

        The relation itself is the first.
        """
        found = [(relation, False)]
        for implied, reverse in found:  # it grows, until nothing more is implied
            for source, swaps in self._declared_sources.get(implied, ()):
                if (source, reverse != swaps) not in found:
                    found.append((source, reverse != swaps))
        return found

    @cached_property
    def _declared_sources(self) -> dict[int, list[tuple[int, bool]]]:
        forward = self._overruled(set(), Kind.IMPLIES)
        backward = self._overruled(set(), Kind.IMPLIES_REVERSE) | self._with_declared_mirrors(set())
        found: dict[int, list[tuple[int, bool]]] = {}
        for pairs, reverse in ((forward, False), (backward, True)):
            for source, implied in sorted(pairs):
                found.setdefault(implied, []).append((source, reverse))
        return found

    def _entailed(self, relation: int) -> np.ndarray:
        """Return a relation's stated facts, and then those that declarations give it."""
        parts = [restated(self.facts_of(r), relation, swap) for r, swap in self.sources(relation)]
        facts = np.vstack(parts)
        return facts[TripleSet(facts).first_occurrences()] if len(parts) > 1 else facts

    @_remembered
    def _unstated_paths(self) -> Pairs:
        """Each (r, r) of a transitive relation that states few of the facts which follow."""
        from kbfactor.data.schema.orders import SPELLED_OUT

        return {(r, r) for r in self.transitive if self.order(r).shortcut_share <= SPELLED_OUT}

    @_remembered
    def _unstated_below(self) -> Pairs:
        """Those of `inherited` whose consequences the graph leaves unstated."""
        return {pair for pair in self.inherited if self._is_left_unstated(*pair, end=HEAD)}

    @_remembered
    def _unstated_above(self) -> Pairs:
        """Those of `generalizing` whose consequences the graph leaves unstated."""
        return {pair for pair in self.generalizing if self._is_left_unstated(*pair, end=TAIL)}

    def _is_left_unstated(self, relation: int, hierarchy: int, end: int) -> bool:
        """Return whether the graph leaves out what follows by moving this end along a hierarchy."""
        from kbfactor.data.schema.inheritance import is_left_unstated

        pairs = self.facts_of(relation)[:, ENDS]
        if (hierarchy, hierarchy) not in self._unstated_paths or not len(pairs):
            return False
        if hierarchy in self._called(*vocabulary.CLASS_HIERARCHIES):
            return True  # that is what a subclass means, however often an ontology repeats itself
        return is_left_unstated(self.order(hierarchy), pairs, of_heads=end == HEAD)

    @_remembered
    def _chains(self) -> Pairs:
        """Each (r, r) of a relation whose facts show that it has no cycles."""
        from kbfactor.data.schema.orders import may_be_chain

        return {
            (r, r)
            for r in range(len(self.data.relations))
            if may_be_chain(self.facts_of(r)[:, ENDS]) and self.order(r).is_chain()
        }

    def _with_facts(self, pairs: Pairs) -> set[int]:
        """Return the first relation of each pair, if it has any facts."""
        counts = np.bincount(self.triples[:, RELATION], minlength=len(self.data.relations))
        return {relation for relation, _ in pairs if counts[relation]}

    @cached_property
    def _digest(self) -> bytes:
        """A digest of all that is learned from."""
        about = repr((self.declarations.rules, [*self.data.relations]))
        return cache_key([about.encode(), self.triples]).encode()

    def _called(self, *words: str) -> list[int]:
        """Return the relations that are these words of a vocabulary, and have facts."""
        return [
            relation
            for relation, label in enumerate(self.data.relations)
            if vocabulary.word_of(label) in words and len(self.facts_of(relation))
        ]

    def _statements(
        self, relations: list[str], end: int, entities: "list[str] | pd.Index"
    ) -> list[vocabulary.Statement]:
        """Return the labelled facts of these relations that have one of the entities at an end."""
        data = self.data
        if not (is_wanted := data.relations.isin(relations)).any():
            return []
        facts = data.known()
        facts = facts[is_wanted[facts[:, RELATION]] & data.entities.isin(entities)[facts[:, end]]]
        return [*data.decode(facts).itertuples(index=False)]

    @cached_property
    def _by_relation(self) -> Groups:
        return Groups(self.triples[:, RELATION], np.arange(len(self.triples)))

    @cached_property
    def _mirror_relations(self) -> Groups:
        return Groups(*np.array([*self.mirror_pairs], np.int64).reshape(-1, 2).T)

    @cached_property
    def _takes_one(self) -> TakesOne:
        return TakesOne(self.data.known())

    @cached_property
    def _relation_ids(self) -> dict[str, int]:
        return {label: number for number, label in enumerate(self.data.relations)}
