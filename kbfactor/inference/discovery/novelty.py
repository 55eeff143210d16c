"""Which facts would tell a curator nothing new."""

from collections import Counter

import numpy as np

from kbfactor.data.dataset import Dataset, distinct, find_triples
from kbfactor.data.index import HEAD, RELATION, TAIL, Groups
from kbfactor.data.inverses import inverse_relations


class Mirrors:
    """The mirrors of r(h, t) are r(t, h), and r'(t, h) for each inverse r' of r."""

    def __init__(self, data: Dataset) -> None:
        known, every = distinct(data.known()), np.arange(len(data.relations))
        first, second = inverse_relations(known)[["relation", "inverse"]].to_numpy(int).T
        self._inverses = Groups(np.r_[every, first, second], np.r_[every, second, first])
        self._reflexive = known[known[:, HEAD] == known[:, TAIL], RELATION]

    def of(self, triples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """All mirrors, each with the position of its fact."""
        rows, relations = self._inverses.entries(triples[:, RELATION])
        return rows, np.column_stack([triples[rows, TAIL], relations, triples[rows, HEAD]])

    def stated(self, triples: np.ndarray, among: np.ndarray) -> np.ndarray:
        """For each triple, whether it or a mirror is among those."""
        rows, mirrors = self.of(triples)
        found = find_triples(np.vstack([triples, mirrors]), among) >= 0
        owners = np.append(np.arange(len(triples)), rows)
        return np.bincount(owners, found, len(triples)) > 0

    def absurd(self, triples: np.ndarray) -> np.ndarray:
        """Loops, under a relation that has none."""
        loops = triples[:, HEAD] == triples[:, TAIL]
        return loops & ~np.isin(triples[:, RELATION], self._reflexive)

    def first_distinct(self, triples: np.ndarray, most: int, per_entity: int | None) -> np.ndarray:
        """The positions of the first triples that mirror no earlier one, and fit `per_entity`."""
        chosen: list[int] = []
        said, uses = set[tuple[int, int, int]](), Counter[int]()
        spans = zip(*self._inverses.spans(triples[:, RELATION]), strict=True)
        for place, (fact, span) in enumerate(zip(triples, spans, strict=True)):
            head, relation, tail = fact.tolist()
            full = per_entity is not None and max(uses[head], uses[tail]) >= per_entity
            if not full and (head, relation, tail) not in said:
                chosen.append(place)
                if len(chosen) == most:
                    break
                uses.update({head, tail})
                said.update((tail, r, head) for r in self._inverses.values[slice(*span)].tolist())
        return np.array(chosen, np.int64)
