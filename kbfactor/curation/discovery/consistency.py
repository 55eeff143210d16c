"""What a list of leads may hold: nothing that is known or implied, and no contradiction."""

from collections import Counter
from functools import cached_property
from typing import Any

import numpy as np

from kbfactor.data.dataset import Dataset, find_triples
from kbfactor.data.index import HEAD, RELATION, SIDE_COLUMNS, TAIL
from kbfactor.data.schema import Schema
from kbfactor.data.schema.orders import Order

Fact = tuple[int, int, int]


class LeadRules:
    """Applies a data set's schema to leads, which are (n, 3) triples. Flags have the shape (n,)."""

    def __init__(self, data: Dataset, schema: Schema | None = None) -> None:
        self._data = data
        self._schema = schema or data.schema

    def are_among(self, triples: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Return whether each triple, or a mirror of it, is one of the others."""
        return find_triples(triples, self._schema.with_mirrors(others)) >= 0

    def are_open(self, triples: np.ndarray, include_implied: bool = False) -> np.ndarray:
        """Return whether each triple may be a lead."""
        data = self._data
        schema = self._schema
        is_known = data.contains(triples)
        is_known |= schema.is_undirected(triples[:, RELATION]) & data.contains(triples[:, ::-1])
        is_loop = triples[:, HEAD] == triples[:, TAIL]
        is_open = ~is_known
        is_open &= ~is_loop | np.isin(triples[:, RELATION], self._reflexive)
        is_open &= ~schema.use_retired(triples) & ~self.are_among(triples, data.negatives)
        is_open[is_open] = ~schema.close_cycles(triples[is_open])
        if not include_implied:
            is_open[is_open] = ~schema.implied(triples[is_open])
        return is_open

    def first_distinct(self, triples: np.ndarray, most: int, per_entity: int | None) -> np.ndarray:
        """Return the positions of the first triples that mirror none before and fit the cap."""
        return self._first(triples, most, per_entity, None)

    def first_consistent(
        self, triples: np.ndarray, most: int, per_entity: int | None, accepted: np.ndarray
    ) -> np.ndarray:
        """Return those of `first_distinct` that can all be true, together with the accepted facts.

        Of two answers to a question that takes one, or of leads that make a cycle, the later goes.
        """
        return self._first(triples, most, per_entity, _Conflicts(self._schema, triples, accepted))

    def _first(
        self, triples: np.ndarray, most: int, per_entity: int | None, conflicts: "_Conflicts | None"
    ) -> np.ndarray:
        chosen: list[int] = []
        said = set[Fact]()
        uses = Counter[int]()
        inverses: dict[int, list[int]] = {}
        for relation, inverse in self._schema.mirror_pairs:
            inverses.setdefault(relation, []).append(inverse)
        for position, (head, relation, tail) in enumerate(triples.tolist()):
            facts = [(head, relation, tail), *((tail, r, head) for r in inverses.get(relation, ()))]
            is_full = per_entity is not None and max(uses[head], uses[tail]) >= per_entity
            if is_full or facts[0] in said or (conflicts and not conflicts.admit(facts)):
                continue
            chosen.append(position)
            if len(chosen) == most:
                break
            uses.update({head, tail})
            said.update(facts)
        return np.array(chosen, np.int64)

    @cached_property
    def _reflexive(self) -> np.ndarray:
        known = self._schema.triples
        return known[known[:, HEAD] == known[:, TAIL], RELATION]


class _Conflicts:
    """The answers and the edges of the leads that have been admitted, out of some (n, 3) leads."""

    def __init__(self, schema: Schema, leads: np.ndarray, accepted: np.ndarray) -> None:
        leads = schema.with_mirrors(leads)
        relations = np.unique(leads[:, RELATION])
        self._single = {
            given: set(relations[schema.takes_one(side, relations)].tolist())
            for side, (given, _) in SIDE_COLUMNS.items()
        }
        self._answered = set[tuple[int, int, int]]()
        self._at_risk = set[Fact]()
        self._graphs: dict[int, Any] = {}
        accepted = accepted[(accepted >= 0).all(axis=1)]
        for relation in schema.acyclic.intersection(relations.tolist()):
            sure, new = (x[x[:, RELATION] == relation][:, [HEAD, TAIL]] for x in (accepted, leads))
            self._watch(relation, np.vstack([schema.order(relation).pairs, sure]), new)

    def admit(self, facts: list[Fact]) -> bool:
        """Take a lead with its mirrors, unless it conflicts. Return whether it was taken."""
        questions = {
            (given, fact[given], fact[RELATION])
            for fact in facts
            for given, relations in self._single.items()
            if fact[RELATION] in relations
        }
        edges = [fact for fact in facts if fact in self._at_risk]
        if questions & self._answered or any(map(self._closes_cycle, edges)):
            return False
        self._answered |= questions
        for head, relation, tail in edges:
            self._graphs[relation].add_edge(head, tail)
        return True

    def _watch(self, relation: int, sure: np.ndarray, new: np.ndarray) -> None:
        """Keep the part of a relation that would lie on a cycle if every lead were true."""
        on_cycle = Order(np.vstack([sure, new])).on_cycle
        if len(at_risk := new[on_cycle[len(sure) :]]):
            import networkx  # slow to import

            self._at_risk.update((head, relation, tail) for head, tail in at_risk.tolist())
            self._graphs[relation] = networkx.DiGraph(sure[on_cycle[: len(sure)]].tolist())
            self._graphs[relation].add_nodes_from(at_risk.ravel().tolist())

    def _closes_cycle(self, fact: Fact) -> bool:
        import networkx

        return networkx.has_path(self._graphs[fact[RELATION]], fact[TAIL], fact[HEAD])
