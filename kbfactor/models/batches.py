"""Training triples with their negatives, as `Model.fit` takes them."""

from collections.abc import Mapping
from typing import Any

import keras
import numpy as np

from kbfactor.kernels import buffers
from kbfactor.models.negatives import Lists


class Batches(keras.utils.PyDataset):
    """Batches in an order that depends on the seed and the epoch. The short last one is kept.

    With `replacement`, an epoch is as many whole batches as the triples would fill.
    """

    def __init__(
        self,
        triples: np.ndarray,
        lists: Mapping[str, Lists],
        batch_size: int,
        seed: int,
        shuffle: bool = True,
        fresh_negatives: bool = False,
        replacement: bool = False,
    ) -> None:
        super().__init__()
        self._triples, self._lists = triples, lists
        self._batch_size, self._seed, self._shuffle = min(batch_size, len(triples)), seed, shuffle
        self._fresh, self._replacement = fresh_negatives, replacement
        self.triple_count = len(triples) - replacement * (len(triples) % self._batch_size)
        self._order = np.arange(self.triple_count)
        self.epochs_begun = 0

    def __len__(self) -> int:
        return -(-self.triple_count // self._batch_size)

    def __getitem__(self, index: int) -> tuple[dict[str, Any]]:
        start = index * self._batch_size
        places = rows = self._order[start : start + self._batch_size]
        if self._fresh and self._replacement:  # a triple that repeats gets other negatives
            places = start + np.arange(len(rows))
        epoch = max(0, self.epochs_begun - 1) if self._fresh else 0
        batch: dict[str, Any] = {"triples": _take(self._triples, rows)}
        for kind, lists in self._lists.items():
            batch[kind] = {
                name: source(rows, places, epoch) if callable(source) else _take(source, rows)
                for name, source in lists.items()
            }
        return (batch,)

    def on_epoch_begin(self) -> None:
        random = np.random.default_rng([self._seed, self.epochs_begun])
        if self._replacement:
            self._order = random.integers(len(self._triples), size=self.triple_count)
        elif self._shuffle:
            self._order = random.permutation(self.triple_count)
        self.epochs_begun += 1


def _take(array: np.ndarray, rows: np.ndarray) -> np.ndarray:
    out = buffers.empty((len(rows), *array.shape[1:]), array.dtype)
    return array.take(rows, axis=0, out=out, mode="clip")  # the default mode copies twice
