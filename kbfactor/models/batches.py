"""Training triples with their negatives, as `Model.fit` takes them."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import keras
import numpy as np

from kbfactor.core.compiled import in_parallel, shares
from kbfactor.core.settings import Settings
from kbfactor.kernels import buffers
from kbfactor.models.negatives import Lists

# `triples`, and for each kind of negative its `answers`, `negatives` and `usable`.
Batch = Mapping[str, Any]
_TASK_BYTES = 2**20  # fewer are copied before a second thread has woken


class Batches(keras.utils.PyDataset):
    """Batches in an order that depends on the seed and the epoch. The short last one is kept.

    With the setting `replacement`, an epoch is as many whole batches as the triples would fill.
    """

    def __init__(self, triples: np.ndarray, lists: Mapping[str, Lists], settings: Settings) -> None:
        super().__init__()
        self._triples = triples
        self._lists = lists
        self._settings = settings
        self._batch_size = min(settings.batch_size, len(triples))
        self.triple_count = len(triples)  # in an epoch
        if settings.replacement:
            self.triple_count -= len(triples) % self._batch_size
        self._order = np.arange(self.triple_count)
        self.epochs_begun = 0

    def __len__(self) -> int:
        return -(-self.triple_count // self._batch_size)

    def __getitem__(self, index: int) -> tuple[Batch]:
        start = index * self._batch_size
        rows = self._order[start : start + self._batch_size]
        positions = rows
        epoch = 0
        if self._settings.fresh_negatives:
            epoch = max(0, self.epochs_begun - 1)
            if self._settings.replacement:  # a triple that repeats gets other negatives
                positions = start + np.arange(len(rows))
        batch: dict[str, Any] = {"triples": _take(self._triples, rows)}
        for kind, lists in self._lists.items():
            batch[kind] = {
                name: source(rows, positions, epoch) if callable(source) else _take(source, rows)
                for name, source in lists.items()
            }
        return (batch,)

    def on_epoch_begin(self) -> None:
        random = np.random.default_rng([self._settings.seed, self.epochs_begun])
        if self._settings.replacement:
            self._order = random.integers(len(self._triples), size=self.triple_count)
        elif self._settings.shuffle:
            self._order = random.permutation(self.triple_count)
        self.epochs_begun += 1

    def for_evaluation(self) -> "Batches":
        """Return batches of each triple once, with the first epoch's negatives in every epoch."""
        fixed = replace(self._settings, shuffle=False, replacement=False, fresh_negatives=False)
        return Batches(self._triples, self._lists, fixed)


def _take(array: np.ndarray, rows: np.ndarray) -> np.ndarray:
    out = buffers.empty((len(rows), *array.shape[1:]), array.dtype)

    def copy(span: slice) -> None:
        array.take(rows[span], axis=0, out=out[span], mode="clip")  # the default mode copies twice

    in_parallel(copy, shares(len(rows), 1 + out.nbytes // _TASK_BYTES))
    return out
