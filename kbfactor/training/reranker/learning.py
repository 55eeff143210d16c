"""Training the network on examples."""

from collections.abc import Callable, Collection, Sequence

import keras
import numpy as np

from kbfactor.rerank.features.counts import PRIOR
from kbfactor.rerank.network import FOLDS, Network
from kbfactor.training.reranker.examples import Examples
from kbfactor.training.reranker.network import KerasNetwork

_BATCH = 64
_STEPS_PER_ROOT = 9.0  # of the count of examples: with few, a long fit only learns them by heart
_LEARNING_RATE = 5e-3
_WEIGHT_DECAY = 0.1
_MIN_SPREAD = 1e-3  # a feature with less is constant, and is left out


def fit_network(
    examples: Examples,
    names: Sequence[str],
    ignored: Collection[str],
    directed_count: int,
    seed: int,
    out_of_time: Callable[[], bool],
) -> Network | None:
    """Fit each fold's network on the other folds. Returns None if one has nothing to learn from.

    `names` are those of the examples' features. The `ignored` ones get a scale of zero.
    """
    pools = [np.flatnonzero(examples.folds != fold) for fold in range(FOLDS)]
    if not all(map(len, pools)):
        return None
    random, feature_count = np.random.default_rng(seed), examples.features.shape[-1]
    sample = examples.features[random.integers(len(examples.folds), size=2000)]
    sample = sample.reshape(-1, feature_count).astype(np.float64)
    spreads = sample.std(axis=0)
    spreads[[name in ignored for name in names]] = 0
    network = KerasNetwork(feature_count, names.index(PRIOR), directed_count, seed)
    network.centres.assign(sample.mean(axis=0))
    network.scales.assign((spreads > _MIN_SPREAD) / np.maximum(spreads, 0.1))

    steps = round(_STEPS_PER_ROOT * len(examples.folds) ** 0.5)
    rate = keras.optimizers.schedules.PolynomialDecay(_LEARNING_RATE, steps, 0.0)
    network.compile(keras.optimizers.AdamW(rate, _WEIGHT_DECAY), jit_compile=True)
    network.optimizer.build(network.trainable_weights)  # or the step would be traced twice
    for _ in range(steps):
        drawn = np.stack([random.choice(pool, _BATCH) for pool in pools])
        network.train_on_batch(
            {
                "features": examples.features[drawn],
                "log_weights": examples.log_weights[drawn],
                "relations": examples.directed_relations[drawn],
            }
        )
        if out_of_time():
            break
    return Network(names, network.arrays())
