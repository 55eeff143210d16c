"""A table of vectors while the compiled step holds it, and AdaGrad's update of its rows."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from kbfactor.core.compiled import THREADS, compiled_sum, in_parallel
from kbfactor.kernels.arithmetic import LANES, dot_rows, load_row, prefetch_row, width_tag
from kbfactor.kernels.lists.entries import Entries, tile_rows
from kbfactor.kernels.lists.products import padded_zeros

FADED = 1e-12  # a penalised weight under this becomes zero, or its products turn denormal and slow
_LOOK_AHEAD = 3  # rows
_CROWDED = 64  # entries for each row; then updating all rows is quicker than counting their uses

# Groups of entries, each with the weight in the loss of an entry's squared norm.
Sources = Sequence[tuple[Entries, float]]


class Table:
    """A copy of a `Vectors` layer, with the OOV row at its end.

    A row holds the vector, then a 1, then the vector's squared norm. With these two columns, the
    scores of E and TransE are products of a query and a row too. It is a copy because TensorFlow
    may share one buffer between variables.
    """

    def __init__(
        self,
        weights: Sequence[np.ndarray],
        squares: Sequence[np.ndarray],
        *,
        unit_norm: bool,
        penalty: float,
        epsilon: float,
    ) -> None:
        """Copy the `weights`: the table (n, width), and its OOV row (1, width).

        `squares` are AdaGrad's sums for the table, and for the OOV row if that is trained.
        `penalty` is the weight in the loss of the whole table's squared norm.
        """
        self.unit_norm = unit_norm
        self._penalty = penalty
        self._epsilon = epsilon
        count, self.width = weights[0].shape
        spans = [slice(count), slice(count, None)]
        self._trained_spans = spans[: len(squares)]
        self._trained_count = sum(map(len, squares))
        self._unit_count = count if unit_norm else 0

        self.rows = padded_zeros(count + 1, self.width + 2)
        self._squares = padded_zeros(*self.rows.shape)
        for span, values in zip(spans, weights, strict=True):
            self.rows[span, : self.width] = values
        for span, values in zip(self._trained_spans, squares, strict=True):
            self._squares[span, : self.width] = values
        self._tile = min(tile_rows(self.rows), len(self.rows))
        self._gradients = [padded_zeros(self._tile, self.rows.shape[1]) for _ in range(THREADS)]
        # A step of no length writes the two columns. The norms are then rounded as after any other
        # step, so that a fit does not depend on when it was resumed.
        self._step([], rate=0, penalty=0, unit_count=0, all_rows=True)
        norms = self.rows[: self._unit_count, self.width + 1]
        self._needs_rescaling = not np.allclose(norms, 1, atol=1e-4)

    def trained(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield copies of the table and its sums, and then of a trained OOV row and its sums."""
        for span in self._trained_spans:
            yield self.rows[span, : self.width].copy(), self._squares[span, : self.width].copy()

    def update(self, sources: Sources, rate: float) -> float:
        """Take one step, and return the penalty on the rows as they were before it.

        A tile's gradients are summed and applied at once, so they never leave the cache.
        """
        # The first step brings every row to unit norm, whether the batch has it or not.
        is_crowded = sum(entries.count for entries, _ in sources) > _CROWDED * len(self.rows)
        all_rows = bool(self._penalty or self._needs_rescaling or is_crowded)
        self._needs_rescaling = False
        return self._step(
            sources,
            rate=rate,
            penalty=self._penalty,
            unit_count=self._unit_count,
            all_rows=all_rows,
        )

    def _step(
        self, sources: Sources, *, rate: float, penalty: float, unit_count: int, all_rows: bool
    ) -> float:
        penalties = np.zeros(-(-len(self.rows) // self._tile))
        decays = np.array([penalty, *(decay for _, decay in sources)], np.float32)
        padded = width_tag(self.rows.shape[1])

        def update_tiles(thread: int) -> None:
            gradients = self._gradients[thread]
            uses = np.zeros((len(sources), self._tile), np.int32)
            for tile in range(thread, len(penalties), THREADS):
                for (entries, decay), counts in zip(sources, uses, strict=True):
                    is_counted = decay or not all_rows
                    entries.add_queries(tile, gradients, counts if is_counted else counts[:0])
                penalties[tile] = _adagrad(
                    tile * self._tile,
                    self.rows,
                    self._squares,
                    gradients,
                    uses,
                    decays,
                    self.width,
                    padded,
                    self._trained_count,
                    unit_count,
                    all_rows,
                    np.float32(rate),
                    np.float32(self._epsilon),
                )

        in_parallel(update_tiles, range(min(THREADS, len(penalties))))
        return float(penalties.sum())


@partial(compiled_sum, error_model="numpy")  # a check for zero would prevent vector instructions
def _adagrad(
    first: int,
    table: np.ndarray,
    squares: np.ndarray,
    gradients: np.ndarray,
    uses: np.ndarray,
    decays: np.ndarray,
    width: int,
    padded: Any,
    trained_count: int,
    unit_count: int,
    all_rows: bool,
    rate: float,
    epsilon: float,
) -> float:
    """Update the used rows of the tile that starts at `first`, and clear `gradients` and `uses`."""
    size = min(len(gradients), len(table) - first)
    totals = np.full(size, all_rows, np.int32)
    for source in range(len(uses)):
        for i in range(size):
            totals[i] += uses[source, i]
    used = np.flatnonzero(totals)
    penalty = 0.0
    zero = np.float32(0)
    for position in range(len(used)):
        soon = first + used[min(position + _LOOK_AHEAD, len(used) - 1)]
        prefetch_row(table, soon, padded)
        prefetch_row(squares, soon, padded)
        in_tile = np.uintp(used[position])
        row = np.uintp(first + used[position])
        decay = decays[0] if row < trained_count else zero
        for source in range(len(uses)):
            decay += decays[1 + source] * np.float32(uses[source, in_tile])
            uses[source, in_tile] = 0
        penalty += decay * table[row, width + 1]
        pull = np.float32(2) * (decay + gradients[in_tile, width + 1])
        # The loops run over the padding too, since a fixed count leaves them no slow remainder.
        table[row, width] = table[row, width + 1] = zero
        if row < trained_count:
            for i in range(LANES * len(padded)):
                slope = gradients[in_tile, i] + pull * table[row, i] if i < width else zero
                squares[row, i] += slope * slope
                value = table[row, i] - rate * slope / (np.sqrt(squares[row, i]) + epsilon)
                table[row, i] = zero if abs(value) < np.float32(FADED) else value
        if row < unit_count:
            values = load_row(table, row, padded)
            scale = np.float32(1) / np.sqrt(max(dot_rows(values, values), np.float32(1e-30)))
            for i in range(LANES * len(padded)):
                table[row, i] *= scale
        values = load_row(table, row, padded)
        table[row, width] = 1
        table[row, width + 1] = dot_rows(values, values)
        for i in range(LANES * len(padded)):
            gradients[in_tile, i] = zero
    return penalty
