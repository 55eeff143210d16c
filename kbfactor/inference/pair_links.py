"""What the other facts between a fact's two entities say of it.

Some relations exclude each other, as `mother` and `sister` do: if no stated pair has both, then
hardly a missing fact gives a pair both. Others go together, as `parent` and the reverse of `child`.
"""

import numpy as np

from kbfactor.data.index import RELATION, pair_keys
from kbfactor.data.schema import Schema
from kbfactor.data.schema.mirrors import are_inverses

_UNSEEN = 0.02  # stands for a count of zero


class PairLinks:
    """The relations that link each head to each tail, among a schema's facts.

    A *link* is a directed relation: twice the relation's id, plus 1 from the tail to the head. A
    relation's links are counted when it is first asked about.
    """

    def __init__(self, schema: Schema) -> None:
        facts = schema.triples
        keys = pair_keys(facts)
        order = np.argsort(keys)
        self._schema = schema
        self._keys = keys[order]
        self._relations = facts[order, RELATION]
        self._counts = np.bincount(self._relations, minlength=len(schema.data.relations)).repeat(2)
        self._shared: dict[int, np.ndarray] = {}

    def evidence(self, triples: np.ndarray) -> dict[str, np.ndarray]:
        """Return the (n,) `clash`, `support` and `inverse` of (n, 3) triples.

        The first two are logs, and at least 0. The third is the share of the relation's facts that
        have an inverse fact, and negative if this one's is not stated. Any relation counts as an
        inverse of itself.
        """
        rows, links = self._links(triples)
        together = np.empty(len(rows))
        clash, support, inverse = np.zeros((3, len(triples)))
        for relation in np.unique(triples[:, RELATION]).tolist():
            is_its = triples[:, RELATION] == relation
            shared = self._together(relation)
            together[is_its[rows]] = shared[links[is_its[rows]]]
            is_inverse = are_inverses(shared, self._counts[2 * relation])
            is_inverse[::2] = False
            is_inverse[2 * relation + 1] = True
            mirrored = shared[is_inverse].max() / max(self._counts[2 * relation], 1)
            inverse[is_its] = -mirrored
            inverse[rows[is_its[rows] & is_inverse[links]]] = mirrored
        np.maximum.at(clash, rows, np.log1p(1 / (together + _UNSEEN)))
        np.maximum.at(support, rows, np.log1p(together / (self._counts[links] - together + 1)))
        return {"clash": clash, "support": support, "inverse": inverse}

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
            links = self._links(self._schema.facts_of(relation))[1]
            self._shared[relation] = np.bincount(links, minlength=len(self._counts))
        return self._shared[relation]
