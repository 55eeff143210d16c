"""What the other facts between a fact's two entities say of it.

Some relations exclude each other, as `mother` and `sister` do: if no stated pair has both, then
hardly a missing fact gives a pair both. Others go together, as `parent` and the reverse of `child`.
Where those go missing one at a time, a fact whose inverse is not stated needs two gaps to be true.
"""

import numpy as np

from kbfactor.data.index import RELATION, pair_keys
from kbfactor.data.schema import Schema
from kbfactor.data.schema.mirrors import are_inverses

_UNSEEN = 0.02  # stands for a count of zero
# The support of a fact that needs two gaps. Under the usual weight, it leaves a fifth of the odds,
# as at most a fifth of such a relation's facts lack their inverse. Whole pairs go missing too, so
# a surer inverse costs no more.
_WITHOUT_INVERSE = -0.75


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
        """Return the `clash` and the `support` of (n, 3) triples. Both are logs.

        They are at least 0, but for the support of a fact that lacks its relation's inverse.
        """
        rows, links = self._links(triples)
        together = np.empty(len(rows))
        lacks_inverse = np.zeros(len(triples), bool)
        for relation in np.unique(triples[:, RELATION]).tolist():
            is_its = triples[:, RELATION] == relation
            shared = self._together(relation)
            together[is_its[rows]] = shared[links[is_its[rows]]]
            is_inverse = are_inverses(shared, self._counts[2 * relation])
            is_inverse[::2] = False
            if is_inverse.any() and not self._schema.gaps_are_paired:
                lacks_inverse |= is_its & (np.bincount(rows, is_inverse[links], len(triples)) == 0)
        clash, support = np.zeros((2, len(triples)))
        np.maximum.at(clash, rows, np.log1p(1 / (together + _UNSEEN)))
        np.maximum.at(support, rows, np.log1p(together / (self._counts[links] - together + 1)))
        support[lacks_inverse] += _WITHOUT_INVERSE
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
            links = self._links(self._schema.facts_of(relation))[1]
            self._shared[relation] = np.bincount(links, minlength=len(self._counts))
        return self._shared[relation]
