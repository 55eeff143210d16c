"""Each query times its list of a table's rows, and the gradients of those products.

The tensor of batch x negatives x width is never built. The time goes into fetching rows, which is
twice as quick from a core's second-level cache as from the third. So the loops here and in
`entries.py` take the rows that lie near each other for many queries at once.

Every array of vectors here comes from `padded_zeros`. In a list, the answer comes first and the
negatives follow. They may have any order, but sorted ones are quickest.
"""

from typing import Any

import numpy as np

from kbfactor.core.compiled import THREADS, in_parallel
from kbfactor.kernels.arithmetic import (
    LANES,
    add_scaled_row,
    compiled_in_place,
    dot_rows,
    exp_of_gap,
    highest_in_row,
    load_row,
    prefetch,
    prefetch_row,
    scaled_row,
    store_row,
    width_tag,
)
from kbfactor.kernels.buffers import empty
from kbfactor.kernels.lists.entries import Entries, tile_rows

MAX_BLOCK = 2000  # queries, whose arrays then stay in the third-level cache
_COLUMNS: Any = np.uintp(LANES)  # of every list, in one pass over the queries
_QUERIES_AHEAD: Any = np.uintp(4)  # how early a query's arrays are prefetched
_ONE: Any = np.uintp(1)  # unsigned indices spare numba a test for counting from the end
_ONE_PIECE = width_tag(LANES)


def padded_zeros(count: int, width: int) -> np.ndarray:
    """Return rows of at least `width` floats, each of which fills whole cache lines."""
    rows = empty((count, width + -width % LANES))
    rows.fill(0)
    return rows


def block_size(size: int) -> int:
    """Return the queries in a block, such that each thread gets as many blocks."""
    rounds = -(-size // (THREADS * MAX_BLOCK))
    return -(-size // (THREADS * rounds))


def multiply(
    queries: np.ndarray,
    table: np.ndarray,
    answers: np.ndarray,
    negatives: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write each query's products with its list into a row of `out`."""
    _multiply(queries, table, answers, negatives, out, width_tag(table.shape[1]))


def multiply_for_softmax(
    queries: np.ndarray,
    table: np.ndarray,
    answers: np.ndarray,
    negatives: np.ndarray,
    out: np.ndarray,
) -> np.ndarray:
    """Do `multiply`, and return each list's sum of negatives, weighted as their softmax is.

    Each row is then fetched once for both. A sum is right but for a positive factor.
    """
    sums = padded_zeros(*queries.shape)
    tops = np.full(len(queries), -np.inf, np.float32)
    scratch = padded_zeros(1, LANES), padded_zeros(1, LANES)
    width = width_tag(table.shape[1])
    _multiply_and_sum(queries, table, answers, negatives, out, sums, tops, *scratch, width)
    return sums


def dots(
    queries: np.ndarray, table: np.ndarray, answers: np.ndarray, negatives: np.ndarray
) -> np.ndarray:
    """Return the products (n, 1 + k) of `multiply`, on every core and for any width."""
    queries = _padded(queries)
    table = _padded(table)
    size = block_size(len(queries))
    out = empty((len(queries), 1 + negatives.shape[1]))
    in_parallel(
        lambda rows: multiply(queries[rows], table, answers[rows], negatives[rows], out[rows]),
        [slice(start, start + size) for start in range(0, len(queries), size)],
    )
    return out


def gradients(
    queries: np.ndarray,
    table: np.ndarray,
    answers: np.ndarray,
    negatives: np.ndarray,
    weights: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the gradients of `queries` and `table`, given those of what `dots` returned."""
    width = table.shape[1]
    size = block_size(len(queries))
    queries = _padded(queries)
    table = _padded(table)
    entries = Entries(queries, weights.shape[1], size, table)
    tile = tile_rows(table)
    of_queries = empty(queries.shape)
    of_table = padded_zeros(*table.shape)

    def for_block(start: int) -> None:
        rows = slice(start, start + size)
        entries.fill(start // size, answers[rows], negatives[rows], weights[rows])
        entries.sum_rows(start // size, table, of_queries[rows])

    def for_tile(start: int) -> None:
        entries.add_queries(start // tile, of_table[start:], np.zeros(tile, np.int32))

    in_parallel(for_block, range(0, len(queries), size))
    in_parallel(for_tile, range(0, len(table), tile))
    return _cut(of_queries, width), _cut(of_table, width)


def _padded(rows: np.ndarray) -> np.ndarray:
    copy = padded_zeros(*rows.shape)
    copy[:, : rows.shape[1]] = rows
    return copy


def _cut(rows: np.ndarray, width: int) -> np.ndarray:
    copy = empty((len(rows), width))
    copy[:] = rows[:, :width]
    return copy


@compiled_in_place
def _begin_columns(
    queries: np.ndarray,
    table: np.ndarray,
    answers: np.ndarray,
    negatives: np.ndarray,
    out: np.ndarray,
    i: int,
    after: int,
    start: int,
    width: Any,
) -> Any:
    """Return query `i` for its columns from `start`, and prefetch a later query's.

    The first columns also write the product with the answer.
    """
    soon = i + _QUERIES_AHEAD
    prefetch_row(queries, soon, width)
    prefetch(negatives, soon, start)
    prefetch(negatives, soon, start + _COLUMNS - _ONE)
    prefetch(out, soon, start + _ONE)
    prefetch(out, soon, start + _COLUMNS)
    query = load_row(queries, i, width)
    if not start:
        prefetch_row(table, answers[after], width)
        out[i, 0] = dot_rows(query, load_row(table, answers[i], width))
    return query


@compiled_in_place
def _multiply(
    queries: np.ndarray,
    table: np.ndarray,
    answers: np.ndarray,
    negatives: np.ndarray,
    out: np.ndarray,
    width: Any,
) -> None:
    """Take a few columns of all lists at a time. If they are sorted, those rows lie near."""
    last: Any = np.uintp(len(queries) - 1)
    size = np.uintp(negatives.shape[1])
    for start in range(np.uintp(0), size, _COLUMNS):
        for i in range(last + _ONE):
            after = min(i + _ONE, last)
            query = _begin_columns(queries, table, answers, negatives, out, i, after, start, width)
            for k in range(start, min(start + _COLUMNS, size)):
                prefetch_row(table, negatives[after, k], width)
                out[i, k + _ONE] = dot_rows(query, load_row(table, negatives[i, k], width))


@compiled_in_place
def _multiply_and_sum(
    queries: np.ndarray,
    table: np.ndarray,
    answers: np.ndarray,
    negatives: np.ndarray,
    out: np.ndarray,
    sums: np.ndarray,
    tops: np.ndarray,
    products: np.ndarray,
    masses: np.ndarray,
    width: Any,
) -> None:
    """Weigh a row by exp(its product - the list's highest so far), which is the online softmax.

    The sum of one query is made beside the products of the next, so that neither has to wait.
    """
    last: Any = np.uintp(len(queries) - 1)
    size = np.uintp(negatives.shape[1])
    rescale = np.float32(0)
    for start in range(np.uintp(0), size, _COLUMNS):
        count = min(_COLUMNS, size - start)
        for k in range(count, _COLUMNS):
            products[0, k] = -np.inf
        for turn in range(last + _ONE + _ONE):
            before = max(turn, _ONE) - _ONE
            i = min(turn, last)
            after = min(turn + _ONE, last)
            prefetch_row(sums, i + _QUERIES_AHEAD, width)
            query = _begin_columns(queries, table, answers, negatives, out, i, after, start, width)
            total = scaled_row(rescale, load_row(sums, before, width))
            for k in range(count):
                prefetch_row(table, negatives[after, start + k], width)
                products[0, k] = dot_rows(query, load_row(table, negatives[i, start + k], width))
                out[i, start + k + _ONE] = products[0, k]
                row = load_row(table, negatives[before, start + k], width)
                total = add_scaled_row(total, masses[0, k], row)
            if turn:
                store_row(sums, before, total)
            found = load_row(products, 0, _ONE_PIECE)
            top = max(tops[i], highest_in_row(found))
            store_row(masses, 0, exp_of_gap(found, top))
            rescale = exp_of_gap(tops[i], top)
            tops[i] = top
