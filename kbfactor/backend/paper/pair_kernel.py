"""The tuned CPU kernel for F, where triples share a few queries and the table is very long.

A triple has a candidate in only some tiles of such a table, so visiting each triple for each tile,
as `kernel.py` does, would be mostly waste. Here all of a batch's candidates are sorted by tile and
then by query, and met in that order.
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
from kbfactor.compiled import THREADS, compiled, in_parallel, shares

_TILE = 512  # rows; a tile and its gradient fit in a core's second-level cache
_PARTS = 16  # of the table; fixed, so that the order of a sum does not depend on the threads
_COUNT, _PLACE, _READ_BACK = range(3)
_ENTRY = np.dtype([("query", np.int32), ("row", np.int32), ("value", np.float32)], align=True)


def dots(
    queries: np.ndarray,
    table: np.ndarray,
    query_ids: np.ndarray,
    answers: np.ndarray,
    negatives: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The products of each triple's query with its answer, and with its negatives."""
    width = width_tag(table.shape[1])

    def products(candidates: np.ndarray) -> np.ndarray:
        values = empty(candidates.shape)
        by_tile = _ByTile(query_ids, candidates, values, len(table))
        in_parallel(lambda entries: _multiply(queries, table, entries, width), by_tile.parts)
        by_tile.walk(_READ_BACK)
        return values

    return products(answers.astype(negatives.dtype)[:, None])[:, 0], products(negatives)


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
    width, answers = width_tag(table.shape[1]), answers.astype(negatives.dtype)
    lists = (
        _ByTile(query_ids, answers[:, None], answer_weights[:, None], len(table)),
        _ByTile(query_ids, negatives, negative_weights, len(table)),
    )
    query_sums, table_sums = empty((_PARTS, *queries.shape)), empty(table.shape)

    def add_part(part: int) -> None:
        tiles = lists[0].part_tiles[part]
        query_sums[part] = table_sums[tiles.start * _TILE : tiles.stop * _TILE] = 0
        for by_tile in lists:
            _add_gradients(queries, table, by_tile.parts[part], query_sums[part], table_sums, width)

    in_parallel(add_part, range(_PARTS))
    return query_sums.sum(axis=0), table_sums


class _ByTile:
    """A counting sort of a batch's candidates by tile. `parts` holds the entries, in order."""

    def __init__(
        self, query_ids: np.ndarray, candidates: np.ndarray, values: np.ndarray, row_count: int
    ) -> None:
        self._lists = query_ids, candidates, values
        self._triples_by_thread = np.array_split(np.argsort(query_ids, kind="stable"), THREADS)
        self._entries = empty((candidates.size,), _ENTRY)
        tile_count = -(-row_count // _TILE)
        self._starts = np.zeros((THREADS, tile_count), np.intp)
        counts = self.walk(_COUNT)
        self._starts = np.cumsum(counts.T).reshape(tile_count, THREADS).T - counts
        self.walk(_PLACE)
        self.part_tiles = shares(tile_count, _PARTS)
        ends = np.append(self._starts[0], candidates.size)
        self.parts = [self._entries[ends[t.start] : ends[t.stop]] for t in self.part_tiles]

    def walk(self, job: int) -> np.ndarray:
        """Do `job` for each candidate, and return where each thread got to in each tile."""
        cursors = self._starts.copy(order="C")
        tasks = zip(self._triples_by_thread, cursors, strict=True)
        in_parallel(lambda task: _walk_lists(job, *task, *self._lists, self._entries), tasks)
        return cursors


@compiled
def _walk_lists(
    job: int,
    triples: np.ndarray,
    cursors: np.ndarray,
    query_ids: np.ndarray,
    candidates: np.ndarray,
    values: np.ndarray,
    entries: np.ndarray,
) -> None:
    entry_words = entries.view(np.int32).reshape(-1, 3)
    for place, triple in enumerate(triples):
        soon = triples[min(place + 2, len(triples) - 1)]
        for column in range(0, candidates.shape[1], LANES):
            prefetch(candidates, soon, column)
            if job != _COUNT:
                prefetch(values, soon, column)
        for k in range(candidates.shape[1]):
            row = candidates[triple, k]
            tile = np.uintp(row) // np.uintp(_TILE)
            cursor = cursors[tile]
            cursors[tile] += 1
            if job != _COUNT:
                prefetch(entry_words, cursor, 2 * LANES)
                entry = entries[np.uintp(cursor)]
                if job == _PLACE:
                    entry.query, entry.row, entry.value = query_ids[triple], row, values[triple, k]
                else:
                    values[triple, k] = entry.value


@compiled
def _multiply(queries: np.ndarray, table: np.ndarray, entries: np.ndarray, width: Any) -> None:
    for entry in entries:
        entry.value = dot(load_row(queries, entry.query, width), load_row(table, entry.row, width))


@compiled
def _add_gradients(
    queries: np.ndarray,
    table: np.ndarray,
    entries: np.ndarray,
    query_sums: np.ndarray,
    table_sums: np.ndarray,
    width: Any,
) -> None:
    place = 0
    while place < len(entries):
        # A query and its sum stay in registers for a whole run of its entries.
        query_id = entries[place].query
        query, total = load_row(queries, query_id, width), load_row(query_sums, query_id, width)
        while place < len(entries) and entries[place].query == query_id:
            row, weight = entries[place].row, entries[place].value
            if weight != 0:
                total = add_scaled(total, weight, load_row(table, row, width))
                store_row(
                    table_sums, row, add_scaled(load_row(table_sums, row, width), weight, query)
                )
            place += 1
        store_row(query_sums, query_id, total)
