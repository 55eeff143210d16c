"""The tuned CPU kernel: each query times its own rows of a table, and the gradients of that.

The batch x negatives x width tensor is never built. Each triple's candidates are sorted, so the
kernel can take the table one cache-sized tile at a time, and run through the whole batch for each
tile. Every sum is made by one thread in a fixed order, whatever the number of threads.
"""

from typing import Any

import numpy as np

from kbfactor.backend.rows import (
    LANES,
    add_scaled,
    dot,
    load_row,
    prefetch,
    store_row,
    width_tag,
)
from kbfactor.compiled import compiled, in_parallel, shares

_DOTS, _SUM_INTO_QUERIES, _SUM_INTO_TABLE = range(3)
_TILE_BYTES = 900_000  # most of a core's second-level cache
_LEAST_RUN = 3  # candidates that a triple should meet in a tile, to repay the visit
_LEAST_VISITS_TO_ALIGN = 50  # to each row, to repay a copy of the table
_SHARED_QUERY_PARTS = 8
_LOOK_AHEAD = 4  # triples


def dots(
    queries: np.ndarray,
    table: np.ndarray,
    query_ids: np.ndarray,
    answers: np.ndarray,
    negatives: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The products with each triple's answer, and with its sorted negatives."""
    batch = _Batch(query_ids, answers, negatives, table)
    table = batch.aligned(table)
    products = _empty(len(answers), 1), _empty(*negatives.shape)
    if len(queries) < len(answers):  # few queries, so let each thread read only part of the table
        tasks = [(batch.all_triples, rows) for rows in shares(len(table))]
    else:
        tasks = [(triples, batch.all_rows) for triples in shares(len(answers))]
    in_parallel(lambda task: batch.walk(_DOTS, queries, table, products, *task), tasks)
    return products[0][:, 0], products[1]


def gradients(
    queries: np.ndarray,
    table: np.ndarray,
    query_ids: np.ndarray,
    answers: np.ndarray,
    negatives: np.ndarray,
    answer_weights: np.ndarray,
    negative_weights: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The gradients of `queries` and `table`, given those of the products."""
    batch = _Batch(query_ids, answers, negatives, table)
    table = batch.aligned(table)
    weights = answer_weights[:, None], negative_weights

    if len(queries) < len(answers):  # triples share queries, so each task needs its own sums
        parts = np.zeros((_SHARED_QUERY_PARTS, *queries.shape), np.float32)
        tasks = [
            (sums, batch.all_triples, rows)
            for sums, rows in zip(parts, shares(len(table), len(parts)), strict=True)
        ]
    else:
        parts = _empty(*queries.shape)[None]
        parts.fill(0)
        tasks = [(parts[0], triples, batch.all_rows) for triples in shares(len(answers))]
    in_parallel(lambda t: batch.walk(_SUM_INTO_QUERIES, t[0], table, weights, *t[1:]), tasks)

    table_gradient = _empty(*table.shape)

    def sum_into_table(rows: slice) -> None:
        table_gradient[rows] = 0
        batch.walk(_SUM_INTO_TABLE, queries, table_gradient, weights, batch.all_triples, rows)

    in_parallel(sum_into_table, shares(len(table)))
    query_gradient = parts[0] if len(parts) == 1 else parts.sum(axis=0)
    return query_gradient, table_gradient[:, : batch.width]


class _Batch:
    """A batch's candidates, and how best to walk a table for them."""

    def __init__(
        self, query_ids: np.ndarray, answers: np.ndarray, negatives: np.ndarray, table: np.ndarray
    ) -> None:
        self.query_ids = query_ids
        self.lists = answers.astype(negatives.dtype)[:, None], negatives
        self.width = table.shape[1]
        self.all_triples, self.all_rows = slice(0, len(answers)), slice(0, len(table))

    def aligned(self, table: np.ndarray) -> np.ndarray:
        """The table with each row at the start of a cache line, when a copy pays."""
        if self.lists[1].size < _LEAST_VISITS_TO_ALIGN * len(table):
            return table
        copy = _empty(len(table), self.width + -self.width % LANES)
        copy[:, : self.width] = table
        return copy

    def walk(
        self,
        job: int,
        queries: np.ndarray,
        table: np.ndarray,
        values: tuple[np.ndarray, np.ndarray],
        triples: slice,
        rows: slice,
    ) -> None:
        for candidates, cells in zip(self.lists, values, strict=True):
            tile = max(_TILE_BYTES // table[0].nbytes, _LEAST_RUN * len(table) // cells.shape[1])
            _walk_tiles(
                job,
                queries,
                table,
                self.query_ids[triples],
                candidates[triples],
                cells[triples],
                rows.start,
                rows.stop,
                tile,
                width_tag(self.width),
            )


@compiled
def _walk_tiles(
    job: int,
    queries: np.ndarray,
    table: np.ndarray,
    query_ids: np.ndarray,
    candidates: np.ndarray,
    values: np.ndarray,
    first_row: int,
    stop_row: int,
    tile: int,
    width: Any,
) -> None:
    """Do `job` for each candidate among these rows. `values` takes products, or gives weights."""
    triple_count, list_size = candidates.shape
    cursors = np.zeros(triple_count, np.int32)
    if first_row:
        for triple in range(triple_count):
            cursors[triple] = np.searchsorted(candidates[triple], first_row)
    for tile_start in range(first_row, stop_row, tile):
        tile_stop = min(tile_start + tile, stop_row)
        for triple in range(triple_count):
            soon = min(triple + _LOOK_AHEAD, triple_count - 1)
            prefetch(candidates, soon, cursors[soon])
            prefetch(values, soon, cursors[soon])
            prefetch(values, soon, cursors[soon] + LANES)
            for column in range(0, queries.shape[1], LANES):
                prefetch(queries, query_ids[soon], column)

            query = load_row(queries, query_ids[triple], width)
            # Unsigned indices spare numba a test for counting from the end.
            i, k = np.uintp(triple), np.uintp(cursors[triple])
            while k < list_size and candidates[i, k] < tile_stop:
                row = candidates[i, k]
                if job == _DOTS:
                    values[i, k] = dot(query, load_row(table, row, width))
                elif values[i, k] != 0:  # under the margin loss, most weights are zero
                    other = load_row(table, row, width)
                    if job == _SUM_INTO_QUERIES:
                        query = add_scaled(query, values[i, k], other)
                    else:
                        store_row(table, row, add_scaled(other, values[i, k], query))
                k += np.uintp(1)
            cursors[triple] = k
            if job == _SUM_INTO_QUERIES:
                store_row(queries, query_ids[triple], query)


def _empty(rows: int, columns: int) -> np.ndarray:
    """An array that starts on a cache line, which also lets TensorFlow take it without a copy."""
    buffer = np.empty(rows * columns + LANES, np.float32)
    start = -buffer.ctypes.data // buffer.itemsize % LANES
    return buffer[start : start + rows * columns].reshape(rows, columns)
