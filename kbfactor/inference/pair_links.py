"""What the other facts between a fact's two entities say of it.

Some relations exclude each other, as `mother` and `sister` do: if no stated pair has both, then
hardly a missing fact gives a pair both. Others go together, as `parent` and the reverse of `child`.
Where those go missing one at a time, a fact whose inverse is not stated needs two gaps to be true.
"""

import numpy as np

from kbfactor.data.dataset import Dataset
from kbfactor.data.index import RELATION, pack, pair_keys

_UNSEEN = 0.02  # stands for a count of zero
_PAIRED_GAPS = 0.005  # the share of facts without their inverse, at most
# The support of a fact that needs two gaps. Under the usual weight, it leaves a fifth of the odds,
# as at most a fifth of such a relation's facts lack their inverse. Whole pairs go missing too, so
# a surer inverse costs no more.
_WITHOUT_INVERSE = -0.75


def gaps_are_paired(data: Dataset) -> bool:
    """Return whether a fact goes missing together with its inverse, as the surest inverses show."""
    inverses = data.schema.reverse_shares
    if inverses.empty:
        return False
    counts = np.bincount(data.schema.triples[:, RELATION])[inverses["relation"]]
    gaps = np.round(counts * (1 - inverses["share"].to_numpy()))
    surest = np.argmax(counts / (gaps + 1))
    return bool(gaps[surest] <= _PAIRED_GAPS * counts[surest])


def inverses_of_single_gaps(data: Dataset) -> np.ndarray:
    """Return (m, 2) rows of a relation and its inverse, or none if the gaps are paired."""
    inverses = data.schema.reverse_shares[["relation", "inverse"]].to_numpy(int)
    return inverses[:0] if gaps_are_paired(data) else inverses


class PairLinks:
    """The relations that link each head to each tail, among some (n, 3) distinct facts.

    `inverses` are as `inverses_of_single_gaps` gives them.
    """

    def __init__(self, facts: np.ndarray, relation_count: int, inverses: np.ndarray) -> None:
        keys = pair_keys(facts)
        order = np.argsort(keys)
        self._facts = facts
        self._inverses = inverses
        self._keys = keys[order]
        self._relations = facts[order, RELATION]
        # A link is a directed relation: twice the relation's id, plus 1 from the tail to the head.
        self._counts = np.bincount(self._relations, minlength=relation_count).repeat(2)
        self._shared: dict[int, np.ndarray] = {}

    def evidence(self, triples: np.ndarray) -> dict[str, np.ndarray]:
        """Return the `clash` and the `support` of (n, 3) triples. Both are logs.

        They are at least 0, but for the support of a fact that lacks its relation's inverse.
        """
        rows, links = self._links(triples)
        relations = triples[rows, RELATION]
        together = np.empty(len(rows))
        for relation in np.unique(relations).tolist():
            is_its = relations == relation
            together[is_its] = self._together(relation)[links[is_its]]
        clash, support = np.zeros((2, len(triples)))
        np.maximum.at(clash, rows, np.log1p(1 / (together + _UNSEEN)))
        np.maximum.at(support, rows, np.log1p(together / (self._counts[links] - together + 1)))
        mirrored, inverses = self._inverses.T
        is_inverse = np.isin(pack(relations, links), pack(mirrored, 2 * inverses + 1))
        lacks_inverse = np.isin(triples[:, RELATION], mirrored)
        lacks_inverse[rows[is_inverse]] = False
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
            links = self._links(self._facts[self._facts[:, RELATION] == relation])[1]
            self._shared[relation] = np.bincount(links, minlength=len(self._counts))
        return self._shared[relation]
