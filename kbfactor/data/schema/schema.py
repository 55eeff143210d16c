"""`Schema`: what is declared of the relations, joined with what their facts show."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from kbfactor.data.index import HEAD, RELATION, TAIL, Groups, TripleSet
from kbfactor.data.schema.answers import TakesOne
from kbfactor.data.schema.declarations import Kind
from kbfactor.data.schema.mirrors import reverse_implications, reversed_as

if TYPE_CHECKING:
    from kbfactor.data.dataset import Dataset

ONE_ANSWER = {"tail": Kind.ONE_TAIL, "head": Kind.ONE_HEAD}


class Schema:
    """All that is known of a data set's relations. Each part is worked out when first asked for.

    It learns from the facts of all splits, and a declaration overrules what it learns. Triples are
    (n, 3) arrays of the data set's ids.
    """

    def __init__(self, data: "Dataset") -> None:
        self.data = data

    @cached_property
    def triples(self) -> np.ndarray:
        """The distinct facts of all splits."""
        known = self.data.known()
        return known[TripleSet(known).first_occurrences()]

    def takes_one(self, side: str, relations: np.ndarray) -> np.ndarray:
        """Return whether each of (n,) relations takes one answer on this side, as (n,) flags."""
        flags = self._takes_one(side, relations)
        for (relation, _), holds in self.declared(ONE_ANSWER[side]).items():
            flags[relations == relation] = holds
        return flags

    def is_undirected(self, relations: np.ndarray) -> np.ndarray:
        """Return whether r(h, t) and r(t, h) are one fact under each of (n,) relations."""
        declared = self.declared(Kind.UNDIRECTED)
        return np.isin(relations, [relation for (relation, _), holds in declared.items() if holds])

    def mirrors(self, triples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the positions of the triples that have a mirror, (m,), and the mirrors, (m, 3).

        A mirror is true exactly when its triple is, whether or not the data states it. A triple
        can have several, and is never its own.
        """
        positions, relations = self._mirror_relations.entries(triples[:, RELATION])
        found = reversed_as(triples[positions], relations)
        is_other = (found != triples[positions]).any(axis=1)
        is_other &= (found[:, [HEAD, TAIL]] >= 0).all(axis=1)
        return positions[is_other], found[is_other]

    def with_mirrors(self, triples: np.ndarray) -> np.ndarray:
        """Return the triples, followed by their mirrors."""
        if not len(triples):  # nothing need be learned
            return triples
        return np.vstack([triples, self.mirrors(triples)[1]])

    def declared(self, kind: Kind) -> dict[tuple[int, int], bool]:
        """Return whether each declaration of a kind holds, by the ids of its two relations.

        The second is the first again if the declaration names no other.
        """
        ids = self._relation_ids
        return {
            (ids[rule.relation], ids[rule.other or rule.relation]): rule.holds
            for rule in self.data.declarations.rules
            if rule.kind == kind and rule.relation in ids and (rule.other or rule.relation) in ids
        }

    @cached_property
    def mirror_pairs(self) -> set[tuple[int, int]]:
        """Each pair of relations whose facts are mirrors, in both orders."""
        learned = self._learned_reverses
        pairs = {pair for pair in learned if pair[::-1] in learned}
        for kind in (Kind.SYMMETRIC, Kind.INVERSE):
            for pair, holds in self.declared(kind).items():
                both = {pair, pair[::-1]}
                pairs = pairs | both if holds else pairs - both
        return pairs | {pair for pair, holds in self.declared(Kind.UNDIRECTED).items() if holds}

    @cached_property
    def _learned_reverses(self) -> set[tuple[int, int]]:
        return reverse_implications(self.triples)

    @cached_property
    def _mirror_relations(self) -> Groups:
        return Groups(*np.array([*self.mirror_pairs], np.int64).reshape(-1, 2).T)

    @cached_property
    def _takes_one(self) -> TakesOne:
        return TakesOne(self.data.known())

    @cached_property
    def _relation_ids(self) -> dict[str, int]:
        return {label: number for number, label in enumerate(self.data.relations)}
