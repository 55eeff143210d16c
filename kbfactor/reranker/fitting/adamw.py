"""AdamW in NumPy, for networks so small that Keras takes longer to compile than to fit them."""

from collections.abc import Callable, Mapping

import numpy as np

Weights = dict[str, np.ndarray]


def minimise(
    weights: Weights,
    gradients: Callable[[], Mapping[str, np.ndarray]],
    *,
    steps: int,
    rate: float,
    weight_decay: float,
    out_of_time: Callable[[], bool],
) -> None:
    """Change `weights` in place. The learning rate falls from `rate` to zero."""
    means = {name: np.zeros_like(weight) for name, weight in weights.items()}
    squares = {name: np.zeros_like(weight) for name, weight in weights.items()}
    for step in range(1, steps + 1):
        step_rate = rate * (1 - (step - 1) / steps)
        length = step_rate * (1 - 0.999**step) ** 0.5 / (1 - 0.9**step)
        for name, gradient in gradients().items():
            gradient = gradient + 1e-15  # keeps the sums clear of denormal numbers, which are slow
            means[name] += 0.1 * (gradient - means[name])
            squares[name] += 0.001 * (gradient * gradient - squares[name])
            weights[name] *= 1 - step_rate * weight_decay
            weights[name] -= length * means[name] / (np.sqrt(squares[name]) + 1e-7)
        if out_of_time():
            break


def sums_by_row(ids: np.ndarray, rows: np.ndarray, count: int) -> np.ndarray:
    """Return the gradient (count, width) of a table, from those of its rows at `ids`."""
    distinct = np.unique(ids)
    sums = np.zeros((count, rows.shape[1]), rows.dtype)
    sums[distinct] = (distinct[:, None] == ids).astype(rows.dtype) @ rows
    return sums


def softmax_gradients(logits: np.ndarray, answers: np.ndarray | int) -> np.ndarray:
    """Return the gradient of the mean cross-entropy of the rows, with respect to the logits.

    `answers` gives each row's true column.
    """
    shares = np.exp(np.maximum(logits - logits.max(axis=1, keepdims=True), -30))
    shares /= shares.sum(axis=1, keepdims=True)
    shares[np.arange(len(shares)), answers] -= 1
    return shares / len(shares)
