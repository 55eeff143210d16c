"""Products of sparse rows, and each row's nearest others, in work that grows with the rows."""

import numpy as np
from scipy import sparse

from kbfactor.core.compiled import compiled, in_parallel, shares

_BUDGET = 1200  # holders of its items that one row looks at
_MAX_HOLDERS = 400  # of one item


def products(rows: sparse.csr_array, pairs: np.ndarray) -> np.ndarray:
    """Return the product of the two rows of each of (n, 2) pairs, as (n,)."""
    found = np.zeros(len(pairs), np.float32)
    if rows.nnz:
        arrays = _arrays(rows)
        pairs = np.ascontiguousarray(pairs, np.int64)
        in_parallel(
            lambda part: _products(*arrays, rows.shape[1], pairs[part], found[part]),
            shares(len(pairs)),
        )
    return found


def nearest(
    rows: sparse.csr_array, asked: np.ndarray, groups: np.ndarray, count: int
) -> np.ndarray:
    """Return (n, 2) pairs: each `asked` row, with up to `count` rows that have most in common.

    `groups` has a number for each row. Two rows of one group are not paired, and a row of group -1
    is in no pair. A row looks up its rarest items first and stops at a budget, so a value that half
    of the rows share costs no more than any other.
    """
    asked = asked[groups[asked] >= 0].astype(np.int64)
    found = np.full((len(asked), count), -1)
    if rows.nnz:
        # Where all who ask are of one group, as one source is, its rows need not be looked at.
        is_listed = groups >= 0
        if len(asked) and np.ptp(groups[asked]) == 0:
            is_listed &= groups != groups[asked[0]]
        index = _arrays((sparse.diags_array(is_listed.astype(np.float32)) @ rows).T.tocsr())
        arrays = _arrays(rows)
        groups = groups.astype(np.int64)
        in_parallel(
            lambda part: _nearest(arrays, index, groups, asked[part], found[part]),
            shares(len(asked)),
        )
    pairs = np.column_stack([np.repeat(asked, count), found.ravel()])
    return pairs[pairs[:, 1] >= 0]


def _arrays(rows: sparse.csr_array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return a matrix's arrays in the one set of types for which the loops are compiled."""
    return (
        rows.indptr.astype(np.int64, copy=False),
        rows.indices.astype(np.int32, copy=False),
        rows.data.astype(np.float32, copy=False),
    )


@compiled
def _products(
    starts: np.ndarray,
    items: np.ndarray,
    values: np.ndarray,
    width: int,
    pairs: np.ndarray,
    found: np.ndarray,
) -> None:
    dense = np.zeros(width, np.float32)
    held = 0  # the row that is in `dense`, which sorted pairs seldom change
    for n in range(len(pairs)):
        if n == 0 or pairs[n, 0] != held:
            for entry in range(starts[held], starts[held + 1]):
                dense[items[entry]] = 0
            held = pairs[n, 0]
            for entry in range(starts[held], starts[held + 1]):
                dense[items[entry]] = values[entry]
        total = np.float32(0)
        for entry in range(starts[pairs[n, 1]], starts[pairs[n, 1] + 1]):
            total += dense[items[entry]] * values[entry]
        found[n] = total


@compiled
def _nearest(
    rows: tuple[np.ndarray, np.ndarray, np.ndarray],
    index: tuple[np.ndarray, np.ndarray, np.ndarray],
    groups: np.ndarray,
    asked: np.ndarray,
    found: np.ndarray,
) -> None:
    starts, items, values = rows
    holder_starts, holders, holder_values = index
    sums = np.zeros(len(groups), np.float32)
    seen = np.empty(_BUDGET + _MAX_HOLDERS, np.int64)
    best = np.empty(found.shape[1], np.float32)
    for n, row in enumerate(asked):
        held = items[starts[row] : starts[row + 1]]
        sizes = holder_starts[held + 1] - holder_starts[held]
        spent = 0
        seen_count = 0
        for position in np.argsort(sizes, kind="mergesort"):
            if spent >= _BUDGET:
                break
            size = min(sizes[position], _MAX_HOLDERS)
            spent += size
            # Of a common item's holders, each row looks at another stretch.
            start = holder_starts[held[position]] + row % (sizes[position] - size + 1)
            value = values[starts[row] + position]
            for entry in range(start, start + size):
                other = holders[entry]
                if sums[other] == 0:
                    seen[seen_count] = other
                    seen_count += 1
                sums[other] += value * holder_values[entry]
        best[:] = 0
        for other in seen[:seen_count]:
            total = sums[other]
            sums[other] = 0
            if total > best[-1] and groups[other] != groups[row]:
                rank = len(best) - 1
                while rank and best[rank - 1] < total:
                    best[rank] = best[rank - 1]
                    found[n, rank] = found[n, rank - 1]
                    rank -= 1
                best[rank] = total
                found[n, rank] = other
