"""Each query times its list of a table's rows, and the gradients of those products.

The tensor of batch x negatives x width is never built. Rows are several times quicker to read from
a core's second-level cache than from the third, so the gradients take the table one tile at a time.
A tile is as many consecutive rows as fill half of that cache, or more in a large table.

Every array of vectors here comes from `padded_zeros`. In a list, the answer comes first and the
negatives follow in sorted order.
"""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from kbfactor.core.compiled import THREADS, compiled, compiled_inline, in_parallel
from kbfactor.kernels.arithmetic import (
    LANES,
    add_scaled_row,
    dot_rows,
    load_row,
    prefetch,
    prefetch_row,
    store_row,
    width_tag,
)
from kbfactor.kernels.buffers import empty

MAX_BLOCK = 2**15  # queries; an entry numbers them in 16 bits
_MAX_TILE = 2**16  # rows, for the same reason
_MANY_TILES = 64  # with more, a query would meet too few rows in each
_COLUMNS = 16  # of every list, in one pass over the queries
_COUNTERS = 8  # for each tile
# how early a row is prefetched
_QUERIES_AHEAD = 4
_ENTRIES_AHEAD = 8
_ENTRY = np.dtype([("query", np.uint16), ("row", np.uint16), ("weight", np.float32)], align=True)


@cache
def cache_bytes() -> int:
    """Return the size of a core's second-level cache, where Linux tells it."""
    try:
        size = Path("/sys/devices/system/cpu/cpu0/cache/index2/size").read_text()
        return int(np.clip(1024 * int(size.strip().removesuffix("K")), 2**19, 2**21))
    except (OSError, ValueError):
        return 2**20


def padded_zeros(count: int, width: int) -> np.ndarray:
    """Return rows of at least `width` floats, each of which fills whole cache lines."""
    rows = empty((count, width + -width % LANES))
    rows.fill(0)
    return rows


def tile_rows(table: np.ndarray) -> int:
    """Return the rows in a tile: a power of two, so that a shift finds a row's tile."""
    rows = max(cache_bytes() // 2 // table[0].nbytes, 2 * len(table) // _MANY_TILES)
    return min(_MAX_TILE, 2 ** (rows.bit_length() - 1))


def long_block(size: int) -> int:
    """Return the queries in a block, when each thread takes as many at once as it can."""
    return min(MAX_BLOCK, -(-size // THREADS))


def multiply(
    queries: np.ndarray,
    table: np.ndarray,
    answers: np.ndarray,
    negatives: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write each query's products with its list into a row of `out`."""
    _multiply(queries, table, answers, negatives, out, width_tag(table.shape[1]))


class Entries:
    """The gradients of a batch's products, sorted by tile. An entry is a query, a row and a weight.

    The queries are cut into blocks of one size, which different threads may work on. Every sum is
    made in an order that depends neither on the blocks nor on the threads.
    """

    def __init__(self, queries: np.ndarray, list_size: int, block: int, table: np.ndarray) -> None:
        self._queries = queries
        self._block = block
        self._tile = tile_rows(table)
        block_count = -(-len(queries) // block)
        tile_count = -(-len(table) // self._tile)
        self._entries = empty((block_count, block * list_size + _ENTRIES_AHEAD), _ENTRY)
        self._spans = np.zeros((block_count, 2, tile_count), np.intp)  # starts, and stops
        self._width = width_tag(table.shape[1])

    def fill(
        self,
        block: int,
        answers: np.ndarray,
        negatives: np.ndarray,
        weights: np.ndarray,
        keep_zeros: bool = False,
    ) -> None:
        """Take the lists of one block, with a weight for each member."""
        shift = self._tile.bit_length() - 1
        entries = self._entries[block]
        _sort_by_tile(answers, negatives, weights, keep_zeros, shift, entries, self._spans[block])

    def sum_rows(self, block: int, table: np.ndarray, out: np.ndarray) -> None:
        """Write the gradients of a block's queries into `out`."""
        out.fill(0)
        _sum_rows(self._entries[block], self._spans[block], table, self._tile, out, self._width)

    def add_queries(self, tile: int, out: np.ndarray, uses: np.ndarray) -> None:
        """Add the gradients of a tile's rows to `out`, and each row's entries to `uses`."""
        _add_queries(
            self._entries, self._spans, tile, self._queries, self._block, out, uses, self._width
        )


def dots(
    queries: np.ndarray, table: np.ndarray, answers: np.ndarray, negatives: np.ndarray
) -> np.ndarray:
    """Return the products (n, 1 + k) of `multiply`, on every core and for any width."""
    queries = _padded(queries)
    table = _padded(table)
    size = long_block(len(queries))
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
    size = long_block(len(queries))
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


@compiled
def _multiply(
    queries: np.ndarray,
    table: np.ndarray,
    answers: np.ndarray,
    negatives: np.ndarray,
    out: np.ndarray,
    width: Any,
) -> None:
    """Take a few columns of all lists at a time. They are sorted, so those rows lie near."""
    # Unsigned indices spare numba a test for counting from the end.
    count = np.uintp(len(queries))
    list_size = np.uintp(negatives.shape[1])
    one = np.uintp(1)
    for start in range(np.uintp(0), list_size, np.uintp(_COLUMNS)):
        stop = min(start + np.uintp(_COLUMNS), list_size)
        for i in range(count):
            after = min(i + one, count - one)
            soon = min(i + np.uintp(_QUERIES_AHEAD), count - one)
            prefetch_row(queries, soon, width)
            for column in (start, stop - one):
                prefetch(negatives, soon, column)
                prefetch(out, soon, column + one)
            query = load_row(queries, i, width)
            if not start:
                prefetch_row(table, answers[soon], width)
                out[i, 0] = dot_rows(query, load_row(table, answers[i], width))
            for k in range(start, stop):
                prefetch_row(table, negatives[after, k], width)
                out[i, k + one] = dot_rows(query, load_row(table, negatives[i, k], width))


@compiled
def _tile_starts(answers: np.ndarray, negatives: np.ndarray, shift: int, count: int) -> np.ndarray:
    """Return where the entries of each of `count` tiles start, and then a spare zero."""
    # Neighbours share a tile, so they take turns at its counters, and none waits for another.
    counters = np.zeros((count, _COUNTERS), np.uint32)
    for i in range(np.uintp(len(negatives))):
        counters[np.uintp(negatives[i] >> shift), i % np.uintp(_COUNTERS)] += np.uint32(1)
    for row in answers:
        counters[np.uintp(row >> shift), 0] += np.uint32(1)
    starts = np.zeros(count + 1, np.intp)
    for tile in range(1, count):
        starts[tile] = starts[tile - 1]
        for counted in counters[tile - 1]:
            starts[tile] += counted
    return starts


@compiled
def _sort_by_tile(
    answers: np.ndarray,
    negatives: np.ndarray,
    weights: np.ndarray,
    keep_zeros: bool,
    shift: int,
    entries: np.ndarray,
    spans: np.ndarray,
) -> None:
    """Sort the lists' members by tile, by counting. Those of no weight stay out.

    A list stays in one tile for a few members. A branch on that would be mispredicted, and reading
    back a count that was just stored stalls the processor. So within a tile the count is carried
    in `position`, and the read goes to a spare zero.
    """
    counts = _tile_starts(answers, negatives.ravel(), shift, spans.shape[1])
    for index in range(spans.shape[1]):
        spans[0, index] = counts[index]
    spare = np.uintp(spans.shape[1])
    position = 0
    last = spare
    as_table = entries.reshape(1, -1)
    for query in range(len(answers)):
        for k in range(weights.shape[1]):
            row = negatives[query, np.uintp(k - 1)] if k else answers[query]
            tile = np.uintp(row >> shift)
            weight = weights[query, k]
            stays = -np.intp(tile == last)
            position = counts[tile ^ ((tile ^ spare) & np.uintp(stays))] + (position & stays)
            prefetch(as_table, 0, position + 2 * _ENTRIES_AHEAD)
            entry = entries[np.uintp(position)]
            entry.query = query
            entry.row = row & ((1 << shift) - 1)
            entry.weight = weight
            position += keep_zeros | (weight != 0)
            counts[tile] = position
            last = tile
    for index in range(spans.shape[1]):
        spans[1, index] = counts[index]


@compiled_inline
def _ahead(entries: np.ndarray, position: np.uintp) -> Any:
    """Return the entry to prefetch for. Past a tile's last it may hold anything, harmlessly."""
    return entries[position + np.uintp(_ENTRIES_AHEAD)]


@compiled_inline
def _query_ahead(entries: np.ndarray, position: np.uintp) -> int:
    return max(_ahead(entries, position).query, entries[position].query + _QUERIES_AHEAD)


@compiled
def _sum_rows(
    entries: np.ndarray,
    spans: np.ndarray,
    table: np.ndarray,
    tile_size: int,
    out: np.ndarray,
    width: Any,
) -> None:
    for tile in range(spans.shape[1]):
        position = np.uintp(spans[0, tile])
        stop = np.uintp(spans[1, tile])
        first = tile * tile_size
        while position < stop:
            # The sum stays in registers for a whole run of one query's entries.
            query = entries[position].query
            prefetch_row(out, _query_ahead(entries, position), width)
            total = load_row(out, query, width)
            while position < stop and entries[position].query == query:
                prefetch_row(table, first + _ahead(entries, position).row, width)
                row = load_row(table, first + entries[position].row, width)
                total = add_scaled_row(total, entries[position].weight, row)
                position += np.uintp(1)
            store_row(out, query, total)


@compiled
def _add_queries(
    all_entries: np.ndarray,
    spans: np.ndarray,
    tile: int,
    queries: np.ndarray,
    block_size: int,
    out: np.ndarray,
    uses: np.ndarray,
    width: Any,
) -> None:
    for block in range(len(spans)):
        entries = all_entries[block]
        first = block * block_size
        position = np.uintp(spans[block, 0, tile])
        stop = np.uintp(spans[block, 1, tile])
        while position < stop:
            current = entries[position].query
            prefetch_row(queries, first + _query_ahead(entries, position), width)
            query = load_row(queries, first + current, width)
            while position < stop and entries[position].query == current:
                prefetch_row(out, _ahead(entries, position).row, width)
                row = entries[position].row
                weight = entries[position].weight
                store_row(out, row, add_scaled_row(load_row(out, row, width), weight, query))
                uses[row] += 1
                position += np.uintp(1)
