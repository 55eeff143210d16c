"""What the other facts between a fact's two entities say of it.

Some relations exclude each other, as `mother` and `sister` do: if no stated pair has both, then
hardly a missing fact gives a pair both. Others go together, as `parent` and the reverse of `child`.
"""

import numpy as np

from kbfactor.data.index import RELATION, pair_keys

_UNSEEN = 0.02  # stands for a count of zero


class PairLinks:
    """The relations that link each head to each tail, among some (n, 3) distinct facts."""

    def __init__(self, facts: np.ndarray, relation_count: int) -> None:
        keys = pair_keys(facts)
        order = np.argsort(keys)
        self._facts = facts
        self._keys = keys[order]
        self._relations = facts[order, RELATION]
        # A link is a directed relation: twice the relation's id, plus 1 from the tail to the head.
        self._counts = np.bincount(self._relations, minlength=relation_count).repeat(2)
        self._shared: dict[int, np.ndarray] = {}

    def evidence(self, triples: np.ndarray) -> dict[str, np.ndarray]:
        """Return the `clash` and the `support` of (n, 3) triples. Both are logs, and at least 0."""
        rows, links = self._links(triples)
        relations = triples[rows, RELATION]
        together = np.empty(len(rows))
        for relation in np.unique(relations).tolist():
            is_its = relations == relation
            together[is_its] = self._together(relation)[links[is_its]]
        clash, support = np.zeros((2, len(triples)))
        np.maximum.at(clash, rows, np.log1p(1 / (together + _UNSEEN)))
        np.maximum.at(support, rows, np.log1p(together / (self._counts[links] - together + 1)))
        return {"clash": clash, "support": support}

    def _links(self, triples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each link between the ends of (n, 3) triples, after its triple's position."""
        keys = np.append(pair_keys(triples), pair_keys(triples[:, ::-1]))
        starts = np.searchsorted(self._keys, keys, "left")
        stops = np.searchsorted(self._keys, keys, "right")
        rows = np.repeat(np.arange(len(keys)), stops - starts)
        facts = np.arange(len(rows)) + (stops - np.cumsum(stops - starts))[rows]
        is_reverse, positions = np.divmod(rows, len(triples))
        return positions, 2 * self._relations[facts] + is_reverse

    def _together(self, relation: int) -> np.ndarray:
        """Return how many of a relation's facts have each link beside them, as (links,)."""
        if relation not in self._shared:
            links = self._links(self._facts[self._facts[:, RELATION] == relation])[1]
            self._shared[relation] = np.bincount(links, minlength=len(self._counts))
        return self._shared[relation]
