"""What the other facts between a fact's two entities say of it.

Some relations exclude each other, as `mother` and `sister` do: if no stated pair has both, then
hardly a missing fact gives a pair both. Others go together, as `parent` and the reverse of `child`.
"""

import numpy as np
from scipy import sparse

from kbfactor.data.index import RELATION, pair_keys

_UNSEEN = 0.02  # stands for a count of zero


class PairLinks:
    """The relations that link each head to each tail, among some (n, 3) distinct facts."""

    def __init__(self, facts: np.ndarray, relation_count: int) -> None:
        # A link is a directed relation: twice the relation's id, plus 1 from the tail to the head.
        keys = np.append(pair_keys(facts), pair_keys(facts[:, ::-1]))
        links = np.append(2 * facts[:, RELATION], 2 * facts[:, RELATION] + 1)
        self._pairs, rows = np.unique(keys, return_inverse=True)
        shape = len(self._pairs), 2 * relation_count
        self._links = sparse.csr_array((np.ones(len(rows)), (rows, links)), shape)
        self._counts = np.bincount(links, minlength=shape[1])
        shared = self._links[np.diff(self._links.indptr) > 1]
        self._together = (shared.T @ shared).tocsr()

    def evidence(self, triples: np.ndarray) -> dict[str, np.ndarray]:
        """Return the `clash` and the `support` of (n, 3) triples. Both are logs, and at least 0."""
        keys = pair_keys(triples)
        pairs = np.searchsorted(self._pairs, keys).clip(max=len(self._pairs) - 1)
        clash, support = np.zeros((2, len(triples)))
        if len(linked := np.flatnonzero(self._pairs[pairs] == keys)):
            rows, links = self._links[pairs[linked]].nonzero()
            rows = linked[rows]
            together = self._together[2 * triples[rows, RELATION], links]
            np.maximum.at(clash, rows, np.log1p(1 / (together + _UNSEEN)))
            np.maximum.at(support, rows, np.log1p(together / (self._counts[links] - together + 1)))
        return {"clash": clash, "support": support}
