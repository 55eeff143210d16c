"""A run's verdicts as ids, ready to change its answers."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from kbfactor.data.dataset import Dataset, find_triples
from kbfactor.data.schema import with_twins
from kbfactor.data.verdicts import Verdicts

if TYPE_CHECKING:
    from kbfactor.inference.correction import Correction
    from kbfactor.inference.missing import MissingFactModel


class VerdictIndex:
    """`accepted` and `rejected` are triples. A verdict on a fact holds for its mirrors too."""

    def __init__(self, data: Dataset, verdicts: Verdicts) -> None:
        self.accepted = self.rejected = np.empty((0, 3), np.int32)
        self.leads, self._triples = verdicts.leads(), self.accepted
        if verdicts:
            said = [data.encode(verdicts.facts(is_true)) for is_true in (True, False)]
            twins = (with_twins(own, data.known()) for own in said)
            self.accepted, self.rejected = (
                own[find_triples(own, other) < 0]
                for own, other in zip(twins, said[::-1], strict=True)
            )
        if len(self.leads):
            triples = data.encode(self.leads)
            self.leads, self._triples = (
                own[(triples >= 0).all(axis=1)] for own in (self.leads, triples)
            )
        self._relation_count = len(data.relations)

    def correction(self, curve: "MissingFactModel") -> "Correction":
        """For leads whose odds come from this curve. There must be some `leads`."""
        from kbfactor.inference.correction import Correction  # slow to import

        logits = curve.logits(self.leads.assign(relation=self._triples[:, 1]))
        return Correction(self._triples, logits, self.leads["is_true"].to_numpy(bool))

    def adjusted(self, triples: np.ndarray, chances: np.ndarray) -> np.ndarray:
        """The probabilities of `predict` and `score`.

        Those assume that the question lacks an answer, so what the whole graph lacks is no news.
        """
        if len(self.leads):
            odds = np.exp(self._rough_correction.local(triples))
            chances = chances * odds / (chances * odds + 1 - chances)
        for said, chance in ((self.accepted, 1), (self.rejected, 0)):
            if len(said):
                chances = np.where(find_triples(triples, said) >= 0, chance, chances)
        return chances

    @cached_property
    def _rough_correction(self) -> "Correction":
        """With the default curve, since fitting the run's own takes a whole search."""
        from kbfactor.inference.missing import default_curve

        return self.correction(default_curve(self._relation_count))
