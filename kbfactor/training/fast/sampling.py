"""Training triples with the candidates that a batch shares."""

from typing import Any

import numpy as np

from kbfactor.core.settings import Settings
from kbfactor.data.dataset import Facts
from kbfactor.data.index import HEAD, TAIL

# Under the full penalty, a sparse graph's vectors stay near zero for epochs. One such epoch is
# needed, to clear the noise of AdaGrad's first steps. A light one then lets the signal grow.
_LIGHT_EPOCH, _LIGHT_SHARE = 2, 0.1


class BatchSampler:
    """Batches of one size, so that the step compiles once: the last wraps round to the first.

    Each has `triples`, the `entities` whose rows it needs (heads, tails, then candidates), and
    for each candidate the log of the times that it is expected to be drawn. `penalty_share`
    is the part of `--regularization` that applies.
    """

    def __init__(self, facts: Facts, settings: Settings) -> None:
        super().__init__()
        candidate_count, self.epochs_begun = settings.negatives, 0
        self._facts, self._count, self._light_epoch = facts, candidate_count, settings.light_epoch
        self._seed, self._shuffle = settings.seed, settings.shuffle
        self._batch_size = min(settings.batch_size, len(facts.triples))
        self.triple_count = -(-len(facts.triples) // self._batch_size) * self._batch_size
        self._order = np.arange(len(facts.triples))
        self._ends = facts.triples[:, [HEAD, TAIL]].ravel()
        self._by_degree = candidate_count // 2
        expected = self._by_degree * facts.entity_occurrences / len(self._ends)
        expected += (candidate_count - self._by_degree) / facts.entity_count
        self._takes_all = facts.entity_count <= candidate_count
        self._log_expected = np.log(expected, dtype=np.float32) * (not self._takes_all)

    def __len__(self) -> int:
        return self.triple_count // self._batch_size

    def __getitem__(self, index: int) -> tuple[dict[str, Any]]:
        places = index * self._batch_size + np.arange(self._batch_size)
        triples = self._facts.triples[self._order.take(places, mode="wrap")]
        random = np.random.default_rng([self._seed, self.epochs_begun, index + 1])
        candidates = self._candidates(random)
        entities = np.concatenate([triples[:, HEAD], triples[:, TAIL], candidates], dtype=np.int32)
        is_light = self._light_epoch and self.epochs_begun == _LIGHT_EPOCH
        batch = {
            "penalty_share": np.array([_LIGHT_SHARE if is_light else 1], np.float32),
            "triples": triples,
            "entities": entities,
            "log_expected": self._log_expected[candidates],
        }
        return (batch,)

    def on_epoch_begin(self) -> None:
        if self._shuffle:
            random = np.random.default_rng([self._seed, self.epochs_begun])
            self._order = random.permutation(len(self._order))
        self.epochs_begun += 1

    def _candidates(self, random: np.random.Generator) -> np.ndarray:
        everyone = self._facts.entity_count
        if self._takes_all:
            return np.arange(everyone)
        uniform = random.integers(everyone, size=self._count - self._by_degree)
        return np.concatenate([uniform, random.choice(self._ends, self._by_degree)])
