"""Training triples with the candidates that a batch shares."""

from typing import Any, Self

import numpy as np

from kbfactor.core.settings import Settings
from kbfactor.data.dataset import Facts
from kbfactor.data.index import HEAD, TAIL

# Under the full penalty, a sparse graph's vectors stay near zero for epochs. One such epoch is
# needed, to clear the noise of AdaGrad's first steps. A light one then lets the signal grow.
_LIGHT_EPOCH = 2
_LIGHT_SHARE = 0.1


class BatchSampler:
    """Batches of one size, so that the step compiles once: the last wraps round to the first.

    Each has `triples`, the `entities` whose rows it needs (heads, tails, then candidates), and
    for each candidate the log of the times that it is expected to be drawn. `penalty_share`
    is the part of `--regularization` that applies.
    """

    def __init__(self, facts: Facts, settings: Settings) -> None:
        super().__init__()
        candidate_count = settings.negatives
        self._facts = facts
        self._settings = settings
        self._is_fixed = False
        self.epochs_begun = 0
        self._batch_size = min(settings.batch_size, len(facts.triples))
        self.triple_count = -(-len(facts.triples) // self._batch_size) * self._batch_size
        self._order = np.arange(len(facts.triples))
        self._ends = facts.triples[:, [HEAD, TAIL]].ravel()
        self._by_degree = candidate_count // 2
        expected = self._by_degree * facts.entity_occurrences / len(self._ends)
        expected += (candidate_count - self._by_degree) / facts.entity_count
        self._takes_all = facts.entity_count <= candidate_count
        self._log_expected = np.log(expected, dtype=np.float32)
        if self._takes_all:
            self._log_expected[:] = 0

    def __len__(self) -> int:
        return self.triple_count // self._batch_size

    def __getitem__(self, index: int) -> tuple[dict[str, Any]]:
        positions = index * self._batch_size + np.arange(self._batch_size)
        triples = self._facts.triples[self._order.take(positions, mode="wrap")]
        random = np.random.default_rng([self._settings.seed, self.epochs_begun, index + 1])
        candidates = self._candidates(random)
        entities = np.concatenate([triples[:, HEAD], triples[:, TAIL], candidates], dtype=np.int32)
        is_light = self._settings.light_epoch and self.epochs_begun == _LIGHT_EPOCH
        batch = {
            "penalty_share": np.array([_LIGHT_SHARE if is_light else 1], np.float32),
            "triples": triples,
            "entities": entities,
            "log_expected": self._log_expected[candidates],
        }
        return (batch,)

    def for_evaluation(self) -> Self:
        """Return batches of the same facts that have the same candidates in every epoch."""
        batches = type(self)(self._facts, self._settings)
        batches._is_fixed = True
        return batches

    def on_epoch_begin(self) -> None:
        if self._is_fixed:
            return
        if self._settings.shuffle:
            random = np.random.default_rng([self._settings.seed, self.epochs_begun])
            self._order = random.permutation(len(self._order))
        self.epochs_begun += 1

    def _candidates(self, random: np.random.Generator) -> np.ndarray:
        entity_count = self._facts.entity_count
        if self._takes_all:
            return np.arange(entity_count)
        uniform = random.integers(entity_count, size=self._settings.negatives - self._by_degree)
        return np.concatenate([uniform, random.choice(self._ends, self._by_degree)])
