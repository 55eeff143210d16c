"""A run's verdicts as ids, ready to change its answers."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from kbfactor.data.dataset import Dataset, find_triples
from kbfactor.data.verdicts import Verdicts

if TYPE_CHECKING:
    from kbfactor.inference.correction import Correction
    from kbfactor.inference.missing import MissingFactModel


class VerdictIndex:
    """`accepted` and `rejected` are triples. A verdict on a fact holds for its mirrors too."""

    def __init__(self, data: Dataset, verdicts: Verdicts) -> None:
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
        self._relation_count = len(data.relations)

    def correction(self, missing_model: "MissingFactModel") -> "Correction":
        """Fit the correction for leads whose odds come from this model. It needs some `leads`."""
        from kbfactor.inference.correction import Correction  # slow to import

        logits = missing_model.logits(self.leads.assign(relation=self._triples[:, 1]))
        return Correction(self._triples, logits, self.leads["is_true"].to_numpy(bool))

    def adjusted(self, triples: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
        """Return the probabilities of (n, 3) triples in `predict` and `score`, after verdicts.

        Those assume that the question lacks an answer, so what the whole graph lacks is no news.
        """
        if len(self.leads):
            odds = np.exp(self._rough_correction.local(triples))
            probabilities = probabilities * odds / (probabilities * odds + 1 - probabilities)
        for judged, probability in ((self.accepted, 1), (self.rejected, 0)):
            if len(judged):
                probabilities = np.where(
                    find_triples(triples, judged) >= 0, probability, probabilities
                )
        return probabilities

    @cached_property
    def _rough_correction(self) -> "Correction":
        """The correction under the default model, since fitting the run's takes a whole search."""
        from kbfactor.inference.missing import default_missing_model

        return self.correction(default_missing_model(self._relation_count))


def _ids(data: Dataset, verdicts: Verdicts, is_true: bool) -> np.ndarray:
    """Return the (n, 3) accepted or rejected triples, of those whose labels the data has."""
    if not verdicts:
        return np.empty((0, 3), np.int32)
    triples = data.encode(verdicts.facts(is_true))
    return triples[(triples >= 0).all(axis=1)]
