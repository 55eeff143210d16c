"""The gradients of the products of queries and their lists, taken one tile of the table at a time.

A tile is as many consecutive rows as fill a core's second-level cache, or more in a large table.
"""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from kbfactor.kernels.arithmetic import (
    add_scaled_row,
    compiled_in_place,
    load_row,
    prefetch_row,
    store_row,
    width_tag,
)
from kbfactor.kernels.buffers import empty

_MAX_TILE = 2**16  # rows; an entry numbers them in 16 bits, as it does a block's queries
_MANY_TILES = 32  # with more, a query would meet too few rows in each
_CHUNK = 32  # entries that are copied at once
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


def tile_rows(table: np.ndarray) -> int:
    """Return the rows in a tile. The tiles are of one size, so that threads end together."""
    count = min(-(-table.nbytes // cache_bytes()), _MANY_TILES)
    if count > 2:
        count += -count % 4
    return min(_MAX_TILE, -(-len(table) // count))


class Entries:
    """The gradients of a batch's products, sorted by tile. An entry is a query, a row and a weight.

    The queries are cut into blocks of one size, which different threads may work on. Every sum is
    made in an order that depends neither on the blocks nor on the threads.
    """

    def __init__(self, queries: np.ndarray, list_size: int, block: int, table: np.ndarray) -> None:
        self._queries = queries
        self._block = block
        self.count = len(queries) * list_size  # at most
        self._tile = tile_rows(table)
        block_count = -(-len(queries) // block)
        tile_count = -(-len(table) // self._tile)
        self._entries = empty((block_count, block * list_size + tile_count * _CHUNK), _ENTRY)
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
        spans = self._spans[block]
        ends = np.empty((len(answers), spans.shape[1]), np.int32)
        _find_tiles(answers, negatives, self._tile, ends, spans)
        members = answers, negatives.ravel(), weights[: len(answers)].ravel()
        entries = self._entries[block].view(np.uint64)
        _sort_by_tile(*members, keep_zeros, self._tile, ends, entries, spans[1])

    def sum_rows(self, block: int, table: np.ndarray, out: np.ndarray) -> None:
        """Write the gradients of a block's queries into `out`."""
        out.fill(0)
        _sum_rows(self._entries[block], self._spans[block], table, self._tile, out, self._width)

    def add_queries(self, tile: int, out: np.ndarray, uses: np.ndarray) -> None:
        """Add the gradients of a tile's rows to `out`. Count them in `uses`, unless it is empty."""
        _add_queries(
            self._entries, self._spans, tile, self._queries, self._block, out, uses, self._width
        )


@compiled_in_place
def _find_tiles(
    answers: np.ndarray, negatives: np.ndarray, tile_size: int, ends: np.ndarray, spans: np.ndarray
) -> None:
    """Count each list's negatives up to the `ends` of the tiles, and start empty `spans`."""
    starts = spans[0]  # at first, the answers in each tile
    stops = spans[1]  # and the negatives up to its end
    for tile in range(len(starts)):
        starts[tile] = stops[tile] = 0
    for query in range(len(answers)):
        starts[answers[query] // tile_size] += 1
        for tile in range(len(starts) if negatives.size else 0):
            limit = np.int32((tile + 1) * tile_size)
            count = np.uint32(0)
            for k in range(negatives.shape[1]):
                count = np.uint32(count + (negatives[query, k] < limit))
            ends[query, tile] = count
            stops[tile] += count
    for_answers = 0
    for_negatives = 0
    for tile in range(len(starts)):
        start = for_answers + for_negatives + tile * _CHUNK
        for_answers += starts[tile]
        for_negatives = stops[tile]
        starts[tile] = stops[tile] = start


@compiled_in_place
def _sort_by_tile(
    answers: np.ndarray,
    negatives: np.ndarray,
    weights: np.ndarray,
    keep_zeros: bool,
    tile_size: int,
    ends: np.ndarray,
    entries: np.ndarray,
    stops: np.ndarray,
) -> None:
    """Append the members of the lists to their tiles' `entries`. Those of no weight stay out.

    `negatives` and `weights` are flat. A sorted list that loses no member is copied in chunks, in
    vector registers. What is copied too much lies past the tile's stop, and is overwritten.
    """
    size = len(negatives) // len(answers)
    reciprocal = 2**47 // tile_size + 1  # exact for rows under 2^31, and quicker than a division
    for query in range(len(answers)):
        rows = negatives[query * size :]
        of_rows = weights[query * (1 + size) + 1 :]
        is_whole = len(rows) >= size + _CHUNK  # or the last chunk would read past the arrays
        for k in range(size - 1):
            is_whole &= rows[k] <= rows[k + 1]
        for k in range(size):
            is_whole &= keep_zeros | (of_rows[k] != 0)

        for k in range(1 if is_whole else 1 + size):
            row = rows[np.uintp(k - 1)] if k else answers[query]
            weight = weights[np.uintp(query * (1 + size) + k)]
            tile = row * reciprocal >> 47
            position = stops[np.uintp(tile)]
            entries[np.uintp(position)] = _packed(query, row - tile * tile_size, weight)
            stops[np.uintp(tile)] = position + (keep_zeros | (weight != 0))
        for tile in range(len(stops) if is_whole else 0):
            count = ends[query, tile] - (ends[query, tile - 1] if tile else 0)
            out = entries[stops[tile] :]
            for k in range(count + -count % _CHUNK):
                out[k] = _packed(query, rows[k] - tile * tile_size, of_rows[k])
            stops[tile] += count
            rows = rows[count:]
            of_rows = of_rows[count:]


@compiled_in_place
def _packed(query: int, row: int, weight: float) -> np.uint64:
    """Return an `_ENTRY` as one number."""
    bits = np.float32(weight).view(np.uint32)
    return (
        np.uint64(query)
        | np.uint64(np.uint16(row)) << np.uint64(16)
        | np.uint64(bits) << np.uint64(32)
    )


@compiled_in_place
def _ahead(entries: np.ndarray, position: np.uintp) -> Any:
    """Return the entry to prefetch for. Past a tile's last it may hold anything, harmlessly."""
    return entries[position + np.uintp(_ENTRIES_AHEAD)]


@compiled_in_place
def _query_ahead(entries: np.ndarray, position: np.uintp) -> int:
    return max(_ahead(entries, position).query, entries[position].query + _QUERIES_AHEAD)


@compiled_in_place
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


@compiled_in_place
def _add_queries(
    all_entries: np.ndarray,
    spans: np.ndarray,
    tile: int,
    queries: np.ndarray,
    per_block: int,
    out: np.ndarray,
    uses: np.ndarray,
    width: Any,
) -> None:
    for block in range(len(spans)):
        entries = all_entries[block]
        first = block * per_block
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
                if len(uses):
                    uses[row] += 1
                position += np.uintp(1)
