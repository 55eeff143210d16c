"""For queries that many triples share, as in E and F: one matrix product, then look-ups.

A query that meets a good share of the table in one batch is multiplied with all of it, once. The
triples of the other queries go to `shared_kernel.py`. The products are not NumPy's, whose threads
spin after a call and take a core from the rest of the step.
"""

from typing import Any

import numpy as np

from kbfactor.backend.buffers import empty
from kbfactor.backend.paper import pair_kernel
from kbfactor.backend.paper.rows import add_scaled, dot, load_row, store_row, width_tag
from kbfactor.compiled import compiled, in_parallel, shares

_CELLS_PER_PRODUCT = 2  # cells of the grid that cost as much as one scattered product
_QUERIES_PER_PASS = 30  # rows of the grid that cost as much as a pass over the table
_TILE = 32  # rows; a tile fits in a core's first-level cache
_PARTS = 16  # fixed, so that the order of a sum does not depend on the threads


def dots(
    queries: np.ndarray,
    table: np.ndarray,
    query_ids: np.ndarray,
    answers: np.ndarray,
    negatives: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The products of each triple's query with its answer, and with its negatives."""
    common, slots, rest = _split(query_ids, negatives.shape[1], len(table))
    if not len(common):
        return pair_kernel.dots(queries, table, query_ids, answers, negatives)
    grid = empty((len(common), len(table)))
    given = grid, queries[common], table, width_tag(table.shape[1])
    in_parallel(lambda rows: _multiply(rows.start, rows.stop, *given), shares(len(table)))
    true, negative = empty(answers.shape), empty(negatives.shape)
    _walk(False, grid, slots, answers, negatives, true, negative)
    rare = query_ids[rest], answers[rest], negatives[rest]
    true[rest], negative[rest] = pair_kernel.dots(queries, table, *rare)
    return true, negative


def gradients(
    queries: np.ndarray, table: np.ndarray, query_ids: np.ndarray, *lists: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The gradients of `queries` and `table`. `lists` are answers, negatives and their weights."""
    common, slots, rest = _split(query_ids, lists[1].shape[1], len(table))
    if not len(common):
        return pair_kernel.gradients(queries, table, query_ids, *lists)
    grid = empty((len(common), len(table)))
    _walk(True, grid, slots, *lists)
    rare = (array[rest] for array in (query_ids, *lists))
    query_sums, table_sums = pair_kernel.gradients(queries, table, *rare)
    common_sums = np.zeros((_PARTS, len(common), table.shape[1]), np.float32)
    given = table_sums, grid, queries[common], table, width_tag(table.shape[1])
    in_parallel(
        lambda part: _add_gradients(part[0].start, part[0].stop, part[1], *given),
        zip(shares(len(table), _PARTS), common_sums, strict=True),
    )
    query_sums[common] = common_sums.sum(axis=0)
    return query_sums, table_sums


def _split(
    query_ids: np.ndarray, list_size: int, row_count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The common queries, each triple's place among them or -1, and the other triples."""
    gains = np.bincount(query_ids) * (list_size * _CELLS_PER_PRODUCT / row_count) - 1
    is_common = (gains > 0) & (gains[gains > 0].sum() > _QUERIES_PER_PASS)
    slots = np.where(is_common, np.cumsum(is_common) - 1, -1)[query_ids]
    return np.flatnonzero(is_common), slots, np.flatnonzero(slots < 0)


def _walk(sums: bool, grid: np.ndarray, slots: np.ndarray, *lists: np.ndarray) -> None:
    """Read each candidate's value from the grid, or sum the values into it."""
    order = np.argsort(slots, kind="stable")  # so that a query's row stays in the cache
    starts = np.searchsorted(slots[order], np.arange(len(grid) + 1))
    # One thread takes a whole row, so the order of its sums is fixed.
    parts = shares(len(grid), _PARTS)
    in_parallel(lambda p: _walk_rows(sums, grid, p.start, p.stop, order, starts, *lists), parts)


@compiled
def _walk_rows(
    sums: bool,
    grid: np.ndarray,
    first: int,
    stop: int,
    order: np.ndarray,
    starts: np.ndarray,
    answers: np.ndarray,
    negatives: np.ndarray,
    answer_values: np.ndarray,
    negative_values: np.ndarray,
) -> None:
    for slot in range(first, stop):
        row = grid[slot]
        if sums:
            row[:] = 0
        for triple in order[starts[slot] : starts[slot + 1]]:
            candidates, values = negatives[triple], negative_values[triple]
            if sums:
                row[answers[triple]] += answer_values[triple]
                for k in range(len(candidates)):
                    row[np.uintp(candidates[k])] += values[k]
            else:
                answer_values[triple] = row[answers[triple]]
                for k in range(len(candidates)):
                    values[k] = row[np.uintp(candidates[k])]


@compiled
def _multiply(
    first: int, stop: int, grid: np.ndarray, queries: np.ndarray, table: np.ndarray, width: Any
) -> None:
    for tile in range(first, stop, _TILE):
        for slot in range(len(queries)):
            query, cells = load_row(queries, slot, width), grid[slot]
            for row in range(tile, min(tile + _TILE, stop)):
                cells[np.uintp(row)] = dot(query, load_row(table, row, width))


@compiled
def _add_gradients(
    first: int,
    stop: int,
    query_sums: np.ndarray,
    table_sums: np.ndarray,
    grid: np.ndarray,
    queries: np.ndarray,
    table: np.ndarray,
    width: Any,
) -> None:
    """Two loops, so that each keeps its sum in registers."""
    for tile in range(first, stop, _TILE):
        rows = range(tile, min(tile + _TILE, stop))
        for slot in range(len(queries)):
            total = load_row(query_sums, slot, width)
            for row in rows:
                total = add_scaled(total, grid[slot, np.uintp(row)], load_row(table, row, width))
            store_row(query_sums, slot, total)
        for row in rows:
            total = load_row(table_sums, row, width)
            for slot in range(len(queries)):
                total = add_scaled(total, grid[slot, np.uintp(row)], load_row(queries, slot, width))
            store_row(table_sums, row, total)
