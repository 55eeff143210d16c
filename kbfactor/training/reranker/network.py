"""The small network that scores a candidate from its features."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Self

import keras
import numpy as np
from keras import ops

from kbfactor.backend import Tensor, under_xla
from kbfactor.rerank.shortlists import Shortlists

FOLDS = 4
_WIDTH = 64
_STEP_WIDTH = 16
_STEP_PENALTY = 0.003  # keeps a rare relation's vector near zero, where it is ranked like any other
_PIECE, _PIECES_AT_ONCE = 16, 64  # one shape of batch, which is compiled once


class Network(keras.Model):
    """`FOLDS` networks side by side, so that one compiled step trains them all.

    Each adds a correction to the first feature, the prior, and starts at no correction.
    """

    def __init__(self, feature_count: int, step_count: int, seed: int = 0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.step_count = step_count
        random = np.random.default_rng(seed)

        def weight(name: str, *shape: int, spread: float = 0.0) -> keras.Variable:
            start = random.normal(0, spread, (FOLDS, *shape)).astype(np.float32)
            return self.add_weight(start.shape, lambda shape, dtype=None: start, name=name)

        self.centres = self.add_weight((feature_count,), "zeros", trainable=False, name="centres")
        self.scales = self.add_weight((feature_count,), "ones", trainable=False, name="scales")
        self.step_vectors = weight("step_vectors", step_count, _STEP_WIDTH)
        effect_count = 2 * _WIDTH + feature_count
        self.step_effects = weight("step_effects", _STEP_WIDTH, effect_count, spread=0.1)
        self.biases = weight("biases", 1, effect_count)
        self.first = weight("first", feature_count, _WIDTH, spread=feature_count**-0.5)
        self.second = weight("second", _WIDTH, _WIDTH, spread=_WIDTH**-0.5)
        self.second_bias = weight("second_bias", 1, _WIDTH)
        self.built = True

    def arrays(self) -> dict[str, np.ndarray]:
        """The weights, by the names under which a run saves them."""
        return {weight.name: weight.numpy() for weight in self.weights}

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> Self:
        network = cls(len(arrays["centres"]), arrays["step_vectors"].shape[1])
        for weight in network.weights:
            weight.assign(arrays[weight.name])
        return network

    def call(self, inputs: dict[str, Tensor]) -> Tensor:
        """From `features` (fold, list, candidate, feature) and `steps` (fold, list) to scores."""
        features, steps = ops.cast(inputs["features"], "float32"), inputs["steps"]
        lists = features.shape[1], features.shape[2]
        own = steps + self.step_count * ops.arange(FOLDS)[:, None]
        vectors = ops.take(ops.reshape(self.step_vectors, (-1, _STEP_WIDTH)), own, axis=0)
        effects = (ops.matmul(vectors, self.step_effects) + self.biases)[:, :, None]
        shift, last, direct = ops.split(effects, [_WIDTH, 2 * _WIDTH], axis=-1)

        def times(rows: Tensor, matrix: Tensor) -> Tensor:
            flat = ops.reshape(rows, (FOLDS, -1, rows.shape[-1]))
            return ops.reshape(ops.matmul(flat, matrix), (FOLDS, *lists, _WIDTH))

        standard = (features - self.centres) * self.scales
        hidden = ops.relu(times(standard, self.first) + shift)
        hidden += ops.relu(times(hidden, self.second) + self.second_bias[:, None])
        return features[..., 0] + ops.sum(hidden * last, -1) + ops.sum(standard * direct, -1)

    @cached_property
    def by_every_fold(self) -> Callable[[Tensor, Tensor], Tensor]:
        """`call`, compiled, for the `features` and `steps` of lists that every fold scores."""

        def score(features: Tensor, steps: Tensor) -> Tensor:
            features, steps = ops.stack([features] * FOLDS), ops.stack([steps] * FOLDS)
            return self.call({"features": features, "steps": steps})

        return under_xla(score)

    def compute_loss(self, x: Any, y: Any, y_pred: Tensor, sample_weight: Any = None) -> Tensor:
        """A softmax over each list of `Examples`, whose answer is its first."""
        losses = ops.logsumexp(y_pred + x["log_weights"], axis=-1) - y_pred[..., 0]
        return ops.mean(losses) + _STEP_PENALTY * ops.sum(ops.square(self.step_vectors)) / FOLDS


def score_candidates(network: Network, lists: Shortlists) -> np.ndarray:
    """A row for each fold. The lists are cut into pieces of one size, which a batch needs."""
    pieces = -(-np.diff(lists.starts) // _PIECE)
    rows = np.repeat(np.arange(len(pieces)), pieces)
    firsts = lists.starts[rows] + _PIECE * (np.arange(len(rows)) - (pieces.cumsum() - pieces)[rows])
    members = np.minimum(firsts[:, None] + np.arange(_PIECE), lists.starts[rows + 1, None] - 1)
    scores = np.empty((FOLDS, len(lists.candidates)), np.float32)
    for start in range(0, len(rows), _PIECES_AT_ONCE):
        own = np.minimum(start + np.arange(_PIECES_AT_ONCE), len(rows) - 1)
        batch = map(
            ops.convert_to_tensor,
            (lists.features[members[own]], lists.directed_relations[rows[own]]),
        )
        scores[:, members[own]] = np.asarray(network.by_every_fold(*batch))
    return scores
