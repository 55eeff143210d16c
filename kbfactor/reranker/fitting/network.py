"""Fitting the re-ranker's network: its first weights, the gradients of its loss, and the loop.

`reranker/reranker.py` applies the fitted weights. Tests hold these gradients equal to those that
automatic differentiation finds for that forward pass.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from kbfactor.core.budget import never
from kbfactor.core.compiled import in_parallel, one_blas_thread
from kbfactor.reranker.features.counts import PRIOR
from kbfactor.reranker.fitting.adamw import Weights, minimise, softmax_gradients, sums_by_row
from kbfactor.reranker.fitting.examples import Examples
from kbfactor.reranker.reranker import FOLDS, WIDTH, Network

_RELATION_WIDTH = 16
# This keeps a rare relation's vector near zero, where it is ranked like any other relation.
RELATION_PENALTY = 0.003

_BATCH = 64
_STEPS_PER_ROOT = 9.0  # of the count of examples: with few, a long fit only learns them by heart
_QUICK_STEPS = 0.35  # as a share of the usual number
_MIN_PASSES = 5  # over the examples
_LONG_FACTOR = 1.6  # times as many
_LEARNING_RATE = 5e-3
_WEIGHT_DECAY = 0.1
_MIN_SPREAD = 1e-3  # a feature with less is constant, and is left out
_PRETRAINED_WORTH = 5000  # with this many examples, the start is half pretrained and half random
_EXAMPLES_FOR_FULL_RATE = 5000


def first_weights(feature_count: int, directed_count: int, random: np.random.Generator) -> Weights:
    """Return a network that adds nothing to the prior, by the names under which it is saved."""
    effect_count = 2 * WIDTH + feature_count
    shapes_and_spreads = {
        "step_vectors": ((directed_count, _RELATION_WIDTH), 0),
        "step_effects": ((_RELATION_WIDTH, effect_count), 0.1),
        "biases": ((1, effect_count), 0),
        "first": ((feature_count, WIDTH), feature_count**-0.5),
        "second": ((WIDTH, WIDTH), WIDTH**-0.5),
        "second_bias": ((1, WIDTH), 0),
    }
    return {
        name: random.normal(0, spread, shape).astype(np.float32)
        for name, (shape, spread) in shapes_and_spreads.items()
    }


def carried_weights(
    pretrained: Network, fold: int, names: Sequence[str], centres: np.ndarray, scales: np.ndarray
) -> Weights:
    """Return the pretrained weights, for features that are named and standardised in this way.

    It scores as the pretrained one does. Its one vector for all relations moves into the biases.
    """
    old = pretrained.arrays
    columns = [names.index(name) for name in pretrained.features]
    effects = old["step_vectors"][fold, 0] @ old["step_effects"][fold] + old["biases"][fold, 0]
    shift, last, direct = np.split(effects, [WIDTH, 2 * WIDTH])
    factors = np.divide(old["scales"], scales[columns], where=scales[columns] > 0, out=0 * direct)
    shift = shift + (centres[columns] - old["centres"]) * old["scales"] @ old["first"][fold]
    first = np.zeros((len(names), WIDTH))
    directs = np.zeros(len(names))
    first[columns] = factors[:, None] * old["first"][fold]
    directs[columns] = factors * direct
    carried = {"first": first, "biases": np.concatenate([shift, last, directs])[None]}
    return carried | {name: old[name][fold] for name in ("second", "second_bias")}


def gradients(
    weights: Weights, standard: np.ndarray, offsets: np.ndarray, relations: np.ndarray
) -> Weights:
    """Return the gradients of a softmax over each list, whose answer comes first.

    `standard` holds the standardised features (lists, candidates, features). `offsets` (lists,
    candidates) are added to the network's scores: the log of each candidate's prior, and of the
    count that it stands for. `relations` (lists,) are directed.
    """
    vectors = weights["step_vectors"][relations]
    effects = vectors @ weights["step_effects"] + weights["biases"]
    shift, last, direct = np.split(effects[:, None], [WIDTH, 2 * WIDTH], axis=-1)
    lower = _times(standard, weights["first"])
    np.maximum(np.add(lower, shift, out=lower), 0, out=lower)
    upper = _times(lower, weights["second"])
    np.maximum(np.add(upper, weights["second_bias"], out=upper), 0, out=upper)
    hidden = lower + upper
    scores = offsets + (hidden @ last.mT + standard @ direct.mT)[..., 0]

    of_scores = softmax_gradients(scores, 0)[:, None]
    of_lower = of_scores.mT * last
    of_upper = of_lower * (upper > 0)
    of_lower += _times(of_upper, weights["second"].T)
    of_lower *= lower > 0
    ones = np.ones_like(of_scores)
    parts = [ones @ of_lower, of_scores @ hidden, of_scores @ standard]
    of_effects = np.concatenate(parts, -1)[:, 0]
    of_vectors = of_effects @ weights["step_effects"].T
    return {
        "step_vectors": sums_by_row(relations, of_vectors, len(weights["step_vectors"]))
        + 2 * RELATION_PENALTY * weights["step_vectors"],
        "step_effects": vectors.T @ of_effects,
        "biases": of_effects.sum(axis=0, keepdims=True),
        "first": _flat(standard).T @ _flat(of_lower),
        "second": _flat(lower).T @ _flat(of_upper),
        "second_bias": (ones @ of_upper).sum(axis=0),
    }


def _flat(lists: np.ndarray) -> np.ndarray:
    """Return the candidates of all lists as the rows of one matrix."""
    return lists.reshape(-1, lists.shape[-1])


def _times(lists: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Return `lists @ matrix` as one large product, which is quicker than one for each list."""
    return (_flat(lists) @ matrix).reshape(*lists.shape[:-1], -1)


def _standardisation(features: np.ndarray, size: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each feature's mean and the inverse of its spread, in a sample of the examples."""
    if not len(features):
        return np.zeros(features.shape[-1], np.float32), np.zeros(features.shape[-1], np.float32)
    drawn = np.random.default_rng(seed).integers(len(features), size=size)
    rows, times = np.unique(drawn, return_counts=True)
    sample = features[rows].astype(np.float64)
    centres = np.average(sample.mean(axis=1), 0, times)
    spreads = np.sqrt(np.average(np.square(sample - centres).mean(axis=1), 0, times))
    scales = np.where(spreads > _MIN_SPREAD, 1 / np.maximum(spreads, 0.1), 0)
    return centres.astype(np.float32), scales.astype(np.float32)


def _shuffled(pool: np.ndarray, size: int, random: np.random.Generator) -> Iterator[np.ndarray]:
    """Yield batches of about this size without end, from one pass over the pool after another."""
    while True:
        yield from np.array_split(random.permutation(pool), max(1, len(pool) // size))


def fit_network(
    examples: Examples,
    names: Sequence[str],
    directed_count: int,
    seed: int,
    out_of_time: Callable[[], bool] = never,
    pretrained: Network | None = None,
    *,
    is_quick: bool = False,
    is_long: bool = False,
) -> dict[str, np.ndarray]:
    """Return the arrays of each fold's network, which is fitted on the other folds.

    `names` are those of the examples' features. A quick fit takes a few small steps, and keeps all
    that the pretrained network knows. A long one makes more passes over many examples.
    """
    count = len(examples.folds)
    centres, scales = _standardisation(examples.features, 400 if is_quick else 2000, seed)
    steps = round(_STEPS_PER_ROOT * count**0.5)
    passes = _MIN_PASSES * (_LONG_FACTOR if is_long else 1)
    steps_of_passes = round(passes * count / _BATCH)
    has_many = not is_quick and steps_of_passes > steps
    if has_many:
        steps = steps_of_passes
    # On few examples the full rate overfits, and magnifies the processor's rounding.
    rate = _LEARNING_RATE * min(1, count / _EXAMPLES_FOR_FULL_RATE) ** 0.5
    batch = _BATCH
    # A network with many examples of its own learns better from a looser start.
    kept = _PRETRAINED_WORTH / (_PRETRAINED_WORTH + count)
    if is_quick:
        steps = round(_QUICK_STEPS * steps)
        rate *= 1 if pretrained else 2
        batch //= 2
        kept = 1
    fitted: dict[int, Weights] = {}

    def fit_fold(fold: int) -> None:
        random = np.random.default_rng([seed, fold])
        pool = np.flatnonzero(examples.folds != fold)
        fitted[fold] = weights = first_weights(len(names), directed_count, random)
        if pretrained:
            for name, old in carried_weights(pretrained, fold, names, centres, scales).items():
                weights[name][:] = kept * old + (1 - kept**2) ** 0.5 * weights[name]
        batches = _shuffled(pool, batch, random)

        def of_a_batch() -> Weights:
            # In so few passes, random draws would meet some examples far more often than others.
            drawn = next(batches) if has_many else random.choice(pool, batch)
            features = examples.features[drawn].astype(np.float32)
            offsets = features[..., names.index(PRIOR)] + examples.log_weights[drawn]
            features -= centres
            features *= scales
            return gradients(weights, features, offsets, examples.directed_relations[drawn])

        if len(pool):
            minimise(
                weights,
                of_a_batch,
                steps=steps,
                rate=rate,
                weight_decay=_WEIGHT_DECAY,
                out_of_time=out_of_time,
            )

    with one_blas_thread():
        in_parallel(fit_fold, range(FOLDS))
    stacked = {name: np.stack([fitted[fold][name] for fold in range(FOLDS)]) for name in fitted[0]}
    return {"centres": centres, "scales": scales, **stacked}
