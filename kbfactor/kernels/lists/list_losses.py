"""The built-in losses in compiled form. `models/losses.py` states them in `keras.ops`.

Each takes `scores` with a row for each list, the true score first. It writes the loss of each list,
times its `scales`, into `losses`, and replaces every score by the gradient of that loss.
"""

from functools import partial

import numpy as np

from kbfactor.kernels.arithmetic import compiled_in_place, exp_of_gap, highest

# A negative with a smaller share of the softmax is lost in the rounding of a float. Its gradient
# becomes zero, which spares the step two of its three visits to the row.
_MIN_SHARE = np.float32(2**-24)


@compiled_in_place
def log_likelihood(scores: np.ndarray, scales: np.ndarray, losses: np.ndarray) -> None:
    for n in range(len(scores)):
        negatives = scores[n, 1:]
        total = np.float32(0)
        top = highest(negatives)
        for k in range(len(negatives)):
            negatives[k] = exp_of_gap(negatives[k], top)
            total += negatives[k]
        losses[n] = scales[n] * (np.log(total) + top - scores[n, 0])
        scores[n, 0] = -scales[n]
        factor = scales[n] / total
        least = total * _MIN_SHARE
        for k in range(len(negatives)):
            negatives[k] = np.float32(0) if negatives[k] < least else negatives[k] * factor


@compiled_in_place
def max_margin(scores: np.ndarray, scales: np.ndarray, losses: np.ndarray, margin: float) -> None:
    zero = np.float32(0)
    for n in range(len(scores)):
        negatives = scores[n, 1:]
        scale = scales[n]
        shift = np.float32(margin) - scores[n, 0]
        total = pulls = zero
        for k in range(len(negatives)):
            excess = negatives[k] + shift
            total += zero if excess <= 0 else excess
            negatives[k] = zero if excess <= 0 else scale
            pulls += negatives[k]
        losses[n] = scale * total
        scores[n, 0] = -pulls


@partial(compiled_in_place, error_model="numpy")
def logistic(scores: np.ndarray, scales: np.ndarray, losses: np.ndarray, lists: int = 0) -> None:
    """Sum over a list, or with `lists` average over that many lists and one true triple."""
    true_share = 1.0
    negative_share = 1.0
    if lists:
        negative_share = 1 / (1 + lists * (scores.shape[1] - 1))
        true_share = negative_share / lists
    one = np.float32(1)
    for n in range(len(scores)):
        # softplus(x) is max(x, 0) + log(1 + exp(-|x|)). One log serves 512 such factors.
        true = scores[n, 0]
        total = 0.0
        scale = np.float32(scales[n] * negative_share)
        for start in range(1, scores.shape[1], 512):
            negatives = scores[n, start : start + 512]
            product = 1.0
            for k in range(len(negatives)):
                score = negatives[k]
                small = exp_of_gap(np.float32(0), abs(score))
                total += 0.0 if score < 0 else score
                product *= float(one + small)
                negatives[k] = scale * (small if score < 0 else one) / (one + small)
            total += np.log(product)
        small = exp_of_gap(np.float32(0), abs(true))
        true_loss = np.log(one + small) - (np.float32(0) if true > 0 else true)
        losses[n] = scales[n] * (true_share * true_loss + negative_share * total)
        scores[n, 0] = -scales[n] * true_share * (small if true > 0 else one) / (one + small)
