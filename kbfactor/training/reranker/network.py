"""The re-ranker's network in Keras, for fitting. `rerank/network.py` applies the fitted weights."""

from typing import Any

import keras
import numpy as np
from keras import ops

from kbfactor.backend import Tensor
from kbfactor.rerank.network import FOLDS, WIDTH

_RELATION_WIDTH = 16
# This keeps a rare relation's vector near zero, where it is ranked like any other relation.
_RELATION_PENALTY = 0.003


class KerasNetwork(keras.Model):
    """`FOLDS` networks side by side, so that one compiled step trains them all.

    Each adds a correction to the feature in the column `prior`, and starts with no correction. The
    weights' names are those under which a run saves them.
    """

    def __init__(self, feature_count: int, prior: int, directed_count: int, seed: int = 0) -> None:
        super().__init__()
        self.prior, self.directed_count = prior, directed_count
        random = np.random.default_rng(seed)

        def weight(name: str, *shape: int, spread: float = 0.0) -> keras.Variable:
            start = random.normal(0, spread, (FOLDS, *shape)).astype(np.float32)
            return self.add_weight(start.shape, lambda shape, dtype=None: start, name=name)

        self.centres = self.add_weight((feature_count,), "zeros", trainable=False, name="centres")
        self.scales = self.add_weight((feature_count,), "ones", trainable=False, name="scales")
        self.relation_vectors = weight("step_vectors", directed_count, _RELATION_WIDTH)
        effect_count = 2 * WIDTH + feature_count
        self.relation_effects = weight("step_effects", _RELATION_WIDTH, effect_count, spread=0.1)
        self.biases = weight("biases", 1, effect_count)
        self.first = weight("first", feature_count, WIDTH, spread=feature_count**-0.5)
        self.second = weight("second", WIDTH, WIDTH, spread=WIDTH**-0.5)
        self.second_bias = weight("second_bias", 1, WIDTH)
        self.built = True

    def arrays(self) -> dict[str, np.ndarray]:
        return {weight.name: weight.numpy() for weight in self.weights}

    def call(self, inputs: dict[str, Tensor]) -> Tensor:
        """Scores from `features` (fold, list, candidate, feature) and `relations` (fold, list)."""
        features = ops.cast(inputs["features"], "float32")
        lists = features.shape[1], features.shape[2]
        own = inputs["relations"] + self.directed_count * ops.arange(FOLDS)[:, None]
        vectors = ops.take(ops.reshape(self.relation_vectors, (-1, _RELATION_WIDTH)), own, axis=0)
        effects = (ops.matmul(vectors, self.relation_effects) + self.biases)[:, :, None]
        shift, last, direct = ops.split(effects, [WIDTH, 2 * WIDTH], axis=-1)

        def times(rows: Tensor, matrix: Tensor) -> Tensor:
            flat = ops.reshape(rows, (FOLDS, -1, rows.shape[-1]))
            return ops.reshape(ops.matmul(flat, matrix), (FOLDS, *lists, WIDTH))

        standard = (features - self.centres) * self.scales
        hidden = ops.relu(times(standard, self.first) + shift)
        hidden += ops.relu(times(hidden, self.second) + self.second_bias[:, None])
        prior = features[..., self.prior]
        return prior + ops.sum(hidden * last, -1) + ops.sum(standard * direct, -1)

    def compute_loss(self, x: Any, y: Any, y_pred: Tensor, sample_weight: Any = None) -> Tensor:
        """A softmax over each list of `Examples`, whose answer comes first."""
        losses = ops.logsumexp(y_pred + x["log_weights"], axis=-1) - y_pred[..., 0]
        penalty = _RELATION_PENALTY * ops.sum(ops.square(self.relation_vectors)) / FOLDS
        return ops.mean(losses) + penalty
