"""The tuned CPU kernel: each query times its own rows of a table, and the gradients of that.

The batch x negatives x width tensor is never built. Each triple's candidates are sorted, so the
kernel can take the table one cache-sized tile at a time, and run through the whole batch for each
tile. Every sum is made by one thread in a fixed order, whatever the number of threads.
"""

from typing import Any

import numpy as np

from kbfactor.backend.buffers import empty
from kbfactor.backend.paper.rows import (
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
_TILE_BYTES = 450_000  # half of a core's second-level cache, which the lists also pass through
_MIN_RUN = 3  # candidates that a triple should meet in a tile, to repay the visit
_MIN_VISITS_TO_ALIGN = 50  # to each row, to repay a copy of the table
_LOOK_AHEAD = 4  # triples

Lists = list[tuple[np.ndarray, np.ndarray]]  # candidates, with a product or a weight for each


def dots(
    queries: np.ndarray, table: np.ndarray, answers: np.ndarray, negatives: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The products of each query with its answer, and with its sorted negatives."""
    table = _aligned(table, negatives.size)
    true, negative = empty((len(answers), 1)), empty(negatives.shape)
    lists = [(answers.astype(negatives.dtype)[:, None], true), (negatives, negative)]
    in_parallel(lambda triples: _walk(_DOTS, queries, table, lists, triples), shares(len(queries)))
    return true[:, 0], negative


def gradients(
    queries: np.ndarray,
    table: np.ndarray,
    answers: np.ndarray,
    negatives: np.ndarray,
    answer_weights: np.ndarray,
    negative_weights: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The gradients of `queries` and `table`, given those of the products.

    Each takes a pass of its own: in one pass, two tiles would compete for the cache.
    """
    table = _aligned(table, negatives.size)
    answers = answers.astype(negatives.dtype)
    lists = [(answers[:, None], answer_weights[:, None]), (negatives, negative_weights)]
    query_sums, table_sums = empty(queries.shape), empty(table.shape)

    def sum_into_queries(triples: slice) -> None:
        query_sums[triples] = 0
        _walk(_SUM_INTO_QUERIES, query_sums, table, lists, triples)

    def sum_into_table(rows: slice) -> None:
        table_sums[rows] = 0
        _walk(_SUM_INTO_TABLE, queries, table_sums, lists, slice(None), rows)

    in_parallel(sum_into_queries, shares(len(queries)))
    in_parallel(sum_into_table, shares(len(table)))
    return query_sums, _with_width(table_sums, queries.shape[1])


def _walk(
    job: int,
    queries: np.ndarray,
    table: np.ndarray,
    lists: Lists,
    triples: slice,
    rows: slice = slice(None),
) -> None:
    first, stop, _ = rows.indices(len(table))
    for candidates, values in lists:
        tile = max(_TILE_BYTES // table[0].nbytes, _MIN_RUN * len(table) // values.shape[1])
        arrays = queries[triples], table, candidates[triples], values[triples]
        _walk_tiles(job, *arrays, first, stop, tile, width_tag(queries.shape[1]))


def _aligned(table: np.ndarray, visits: int) -> np.ndarray:
    """The table with each row at the start of a cache line, when a copy pays."""
    if visits < _MIN_VISITS_TO_ALIGN * len(table):
        return table
    return _with_width(table, table.shape[1] + -table.shape[1] % LANES)


def _with_width(table: np.ndarray, width: int) -> np.ndarray:
    """The table cut or padded to `width` columns. The padding is never read."""
    if table.shape[1] == width:
        return table
    copy, shared = empty((len(table), width)), min(width, table.shape[1])
    copy[:, :shared] = table[:, :shared]
    return copy


@compiled
def _walk_tiles(
    job: int,
    queries: np.ndarray,
    table: np.ndarray,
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
                prefetch(queries, soon, column)

            query = load_row(queries, triple, width)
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
                store_row(queries, triple, query)
