"""A run's verdicts as ids, ready to change its answers."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from kbfactor.data.dataset import Dataset, find_triples
from kbfactor.data.verdicts import Verdicts

if TYPE_CHECKING:
    from kbfactor.data.schema import Schema
    from kbfactor.inference.correction import Correction
    from kbfactor.inference.fact_model import FactModel


class VerdictIndex:
    """`accepted` and `rejected` are triples. A verdict on a fact holds for its mirrors too."""

    def __init__(self, data: Dataset, verdicts: Verdicts) -> None:
        self._data = data
        self.verdicts = verdicts
        self.accepted = _ids(data, verdicts, True)
        self.rejected = _ids(data, verdicts, False)
        self.leads = verdicts.leads()
        self._triples = self.accepted[:0]
        if len(self.leads):
            triples = data.encode(self.leads)
            is_in_data = (triples >= 0).all(axis=1)
            self.leads = self.leads[is_in_data]
            self._triples = triples[is_in_data]
        self._corrections: dict[bytes, Correction] = {}

    @cached_property
    def rejected_stated(self) -> np.ndarray:
        """The rejected facts that the data still states."""
        rejected = self.rejected
        return rejected[self._data.contains(rejected)] if len(rejected) else rejected

    @cached_property
    def premises(self) -> np.ndarray:
        """Those of `rejected_stated` from which others would follow."""
        return self._data.schema.premises(self.rejected_stated)

    @cached_property
    def schema(self) -> "Schema":
        """The data's schema, in which nothing follows from a rejected fact."""
        return self._data.schema.without(self.premises)

    def correction(self, model: "FactModel") -> "Correction":
        """Return the correction for leads whose odds come from this model. It needs `leads`."""
        from kbfactor.inference.correction import Correction  # slow to import

        if not (found := self._corrections.get(key := model.odds.tobytes())):
            leads = self.leads.assign(relation=self._triples[:, 1])
            # Earlier releases stored fewer estimates.
            guesses = {f"{x}_rest": (1 - leads[f"{x}_share"]) / 3 for x in ("head", "tail")}
            leads = leads.combine_first(
                leads[[]].assign(**guesses, clash=0.0, support=0.0, inverse=0.0)
            )
            found = Correction(self._triples, model.logits(leads), leads["is_true"].to_numpy(bool))
            self._corrections = {key: found}
        return found

    def adjusted(self, triples: np.ndarray, shares: np.ndarray, model: "FactModel") -> np.ndarray:
        """Return the column `share` of (n, 3) triples, after verdicts.

        It assumes that the question lacks an answer, so what the whole graph lacks is no news.
        """
        if len(self.leads):
            odds = np.exp(self.correction(model).local(triples))
            shares = shares * odds / (shares * odds + 1 - shares)
        for judged, share in ((self.accepted, 1), (self.rejected, 0)):
            if len(judged):
                shares = np.where(find_triples(triples, judged) >= 0, share, shares)
        return shares


def _ids(data: Dataset, verdicts: Verdicts, is_true: bool) -> np.ndarray:
    """Return the (n, 3) accepted or rejected triples, of those whose labels the data has."""
    if not verdicts:
        return np.empty((0, 3), np.int32)
    triples = data.encode(verdicts.facts(is_true))
    return triples[(triples >= 0).all(axis=1)]
