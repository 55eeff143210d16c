"""Training triples with their negatives, as `Model.fit` takes them."""

from collections.abc import Callable, Mapping
from typing import Any

import keras
import numpy as np

from kbfactor.backend import buffers
from kbfactor.training.paper.negatives import Lists

Negatives = Mapping[str, Lists]  # by kind


class Batches(keras.utils.PyDataset):
    """Batches in an order that depends on the seed and the epoch. The short last one is kept."""

    def __init__(
        self,
        triples: np.ndarray,
        negatives: Negatives,
        batch_size: int,
        seed: int,
        shuffle: bool = True,
        redraw: Callable[[int], Negatives] | None = None,
    ) -> None:
        """`redraw` gives new negatives for each epoch after the first."""
        super().__init__()
        self._arrays = {"triples": triples, **negatives}
        self._batch_size, self._seed, self._shuffle = batch_size, seed, shuffle
        self._order = np.arange(len(triples))
        self._redraw, self.epochs_begun = redraw, 0

    def __len__(self) -> int:
        return -(-len(self._order) // self._batch_size)

    def __getitem__(self, index: int) -> tuple[dict[str, Any]]:
        rows = self._order[index * self._batch_size : (index + 1) * self._batch_size]
        return (keras.tree.map_structure(lambda array: _take(array, rows), self._arrays),)

    def on_epoch_begin(self) -> None:
        if self._shuffle:
            random = np.random.default_rng([self._seed, self.epochs_begun])
            self._order = random.permutation(len(self._order))
        if self._redraw and self.epochs_begun:
            self._arrays = {"triples": self._arrays["triples"]}  # frees the old ones first
            self._arrays.update(self._redraw(self.epochs_begun))
        self.epochs_begun += 1


def _take(array: np.ndarray | Callable[[np.ndarray], np.ndarray], rows: np.ndarray) -> np.ndarray:
    if callable(array):
        return array(rows)
    out = buffers.empty((len(rows), *array.shape[1:]), array.dtype)
    return array.take(rows, axis=0, out=out, mode="clip")  # the default mode copies twice
