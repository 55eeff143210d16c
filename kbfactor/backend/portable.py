"""The path that runs on any device and under any Keras backend."""

from collections.abc import Callable
from typing import Any

import keras
from keras import ops

Tensor = Any  # of whichever backend Keras runs on
Dots = Callable[..., tuple[Tensor, Tensor]]  # `portable_dots`, or the tuned one

Trainer = keras.Model


def portable_dots(
    queries: Tensor,
    table: Tensor,
    answers: Tensor,
    negatives: Tensor,
    query_ids: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """Each triple's query times its own rows of `table`: its answer, and its negatives.

    `queries` has a row for each triple, unless `query_ids` picks that row.
    """
    if query_ids is not None:
        queries = ops.take(queries, query_ids, axis=0)
    true = ops.sum(queries * ops.take(table, answers, axis=0), axis=-1)
    rows = ops.take(table, ops.cast(negatives, "int32"), axis=0)
    # XLA fuses a product and a sum with the gather; for an einsum it would store `rows`.
    return true, ops.sum(queries[:, None, :] * rows, axis=-1)


def device() -> str:
    return keras.distribution.list_devices()[0].split(":")[0].upper()


def fused(function: Callable[..., Any]) -> Callable[..., Any]:
    return function
