"""Operations on single vectors, for use inside the compiled steps.

A vector has `parts` blocks: ComplEx's real and imaginary parts, or DistMult's one.
"""

import numpy as np

from kbfactor.core.compiled import compiled_sum


@compiled_sum
def add_product(parts: int, x: np.ndarray, y: np.ndarray, sign: float, out: np.ndarray) -> None:
    """`out += x * y`, with the conjugate of `y` if `sign` is -1."""
    if parts == 1:
        for i in range(len(out)):
            out[i] += x[i] * y[i]
        return
    half, flip = len(out) // 2, np.float32(sign)
    a, b, c, d, real, imaginary = x[:half], x[half:], y[:half], y[half:], out[:half], out[half:]
    for i in range(half):
        real[i] += a[i] * c[i] - flip * b[i] * d[i]
        imaginary[i] += flip * a[i] * d[i] + b[i] * c[i]


@compiled_sum
def dot(x: np.ndarray, y: np.ndarray) -> np.float32:
    total = np.float32(0)
    for i in range(len(x)):
        total += x[i] * y[i]
    return total


@compiled_sum
def add_scaled(weight: float, x: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(x)):
        out[i] += weight * x[i]
