"""Training the network on examples."""

from collections.abc import Callable, Collection, Sequence

import numpy as np
from threadpoolctl import threadpool_limits

from kbfactor.compiled import in_parallel
from kbfactor.rerank.features.counts import PRIOR
from kbfactor.rerank.network import FOLDS, Network
from kbfactor.training.adamw import Weights, minimise
from kbfactor.training.reranker.examples import Examples
from kbfactor.training.reranker.network import carried_weights, first_weights, gradients

_BATCH = 64
_STEPS_PER_ROOT = 9.0  # of the count of examples: with few, a long fit only learns them by heart
_MIN_PASSES = 4  # over the examples
_LEARNING_RATE = 5e-3
_WEIGHT_DECAY = 0.1
_MIN_SPREAD = 1e-3  # a feature with less is constant, and is left out
_PRETRAINED_WORTH = 5000  # with this many examples, the start is half pretrained and half random
_EXAMPLES_FOR_FULL_RATE = 5000


def fit_network(
    examples: Examples,
    names: Sequence[str],
    ignored: Collection[str],
    directed_count: int,
    seed: int,
    out_of_time: Callable[[], bool],
    pretrained: Network | None = None,
) -> dict[str, np.ndarray]:
    """Fit each fold's network on the other folds. Returns their arrays.

    `names` are those of the examples' features. The `ignored` ones get a scale of zero.
    """
    count = len(examples.folds)
    sample = examples.features[np.random.default_rng(seed).integers(count, size=2000)]
    sample = sample.reshape(-1, len(names)).astype(np.float64)
    spreads = sample.std(axis=0)
    spreads[[name in ignored for name in names]] = 0
    centres = sample.mean(axis=0).astype(np.float32)
    scales = ((spreads > _MIN_SPREAD) / np.maximum(spreads, 0.1)).astype(np.float32)
    steps = round(max(_STEPS_PER_ROOT * count**0.5, _MIN_PASSES * count / _BATCH))
    # On few examples the full rate overfits, and magnifies the processor's rounding.
    rate = _LEARNING_RATE * min(1, count / _EXAMPLES_FOR_FULL_RATE) ** 0.5
    fitted: dict[int, Weights] = {}

    def fit_fold(fold: int) -> None:
        random, pool = np.random.default_rng([seed, fold]), np.flatnonzero(examples.folds != fold)
        fitted[fold] = weights = first_weights(len(names), directed_count, random)
        if pretrained:
            # A network with many examples of its own learns better from a looser start.
            kept = _PRETRAINED_WORTH / (_PRETRAINED_WORTH + count)
            for name, old in carried_weights(pretrained, fold, names, centres, scales).items():
                weights[name][:] = kept * old + (1 - kept**2) ** 0.5 * weights[name]

        def of_a_batch() -> Weights:
            drawn = random.choice(pool, _BATCH)
            features = examples.features[drawn].astype(np.float32)
            offsets = features[..., names.index(PRIOR)] + examples.log_weights[drawn]
            features -= centres
            features *= scales
            return gradients(weights, features, offsets, examples.directed_relations[drawn])

        if len(pool):
            minimise(weights, of_a_batch, steps, rate, _WEIGHT_DECAY, out_of_time)

    with threadpool_limits(1, "blas"):
        in_parallel(fit_fold, range(FOLDS))
    stacked = {name: np.stack([fitted[fold][name] for fold in range(FOLDS)]) for name in fitted[0]}
    return {"centres": centres, "scales": scales, **stacked}
