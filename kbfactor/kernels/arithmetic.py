"""Arithmetic on single vectors, for use inside the compiled steps.

The first three functions take plain arrays of any length, and serve what is done once for a triple.
The rest take a `Row`, and serve what is done for each negative.

Given a loop over 100 floats, numba spends most of its time entering and leaving the loop. A `Row`
has its width in its type, so the loop is unrolled and a query stays in registers while it meets
its candidates. The code is plain LLVM vectors, which LLVM maps to whatever the processor has.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from kbfactor.core.compiled import compiled_sum

LANES = 16  # floats in the widest vector, and in a cache line
_FLOAT = ir.FloatType()
_INT = ir.IntType(32)
_PIECE = ir.VectorType(_FLOAT, LANES)


@compiled_sum
def add_product(parts: int, x: np.ndarray, y: np.ndarray, sign: float, out: np.ndarray) -> None:
    """Add `x * y` to `out`, with the conjugate of `y` if `sign` is -1.

    A vector has `parts` blocks: ComplEx's real and imaginary parts, or DistMult's one.
    """
    if parts == 1:
        for i in range(len(out)):
            out[i] += x[i] * y[i]
        return
    half = len(out) // 2
    flip = np.float32(sign)
    a = x[:half]
    b = x[half:]
    c = y[:half]
    d = y[half:]
    real = out[:half]
    imaginary = out[half:]
    for i in range(half):
        real[i] += a[i] * c[i] - flip * b[i] * d[i]
        imaginary[i] += flip * a[i] * d[i] + b[i] * c[i]


@compiled_sum
def dot(x: np.ndarray, y: np.ndarray) -> np.float32:
    total = np.float32(0)
    for i in range(len(x)):
        total += x[i] * y[i]
    return total


@compiled_sum
def add_scaled(weight: float, x: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(x)):
        out[i] += weight * x[i]


def width_tag(width: int) -> tuple[int, ...]:
    """Return a tuple whose type carries `width`, a multiple of `LANES`, to the compiler.

    numba finds a tuple's type in C. For rarer kinds of argument it calls Python, on every call.
    """
    return (0,) * (width // LANES)


class Row(types.Type):
    def __init__(self, piece_count: int) -> None:
        super().__init__(f"Row({piece_count})")
        # LLVM handles a vector of 112 floats one float at a time, so cut it into pieces.
        self.piece_count = piece_count


@register_model(Row)
class _RowModel(models.PrimitiveModel):
    def __init__(self, manager: Any, row: Row) -> None:
        super().__init__(manager, row, ir.ArrayType(_PIECE, row.piece_count))


@intrinsic
def load_row(typing: Any, table: Any, index: Any, tag: Any) -> Any:
    """Return `table[index]`."""
    row = Row(len(tag))

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        start = _address(context, builder, table, *values[:2])
        pieces = [builder.load(address, align=4) for address in _pieces(builder, start, row)]
        return cgutils.pack_array(builder, pieces)

    return row(table, types.intp, tag), emit


@intrinsic
def store_row(typing: Any, table: Any, index: Any, row: Any) -> Any:
    """Set `table[index] = row`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        addresses = _pieces(builder, _address(context, builder, table, *values[:2]), row)
        for piece, address in zip(cgutils.unpack_tuple(builder, values[2]), addresses, strict=True):
            builder.store(piece, address, align=4)

    return types.none(table, types.intp, row), emit


@intrinsic
def add_scaled_row(typing: Any, total: Any, weight: Any, row: Any) -> Any:
    """Return `total + weight * row`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first_lane = builder.insert_element(_PIECE(None), values[1], _INT(0))
        weights = builder.shuffle_vector(first_lane, first_lane, ir.VectorType(_INT, LANES)(None))
        sums = [
            _call(builder, "fmuladd.v16f32", _PIECE, weights, new, old)
            for old, new in _piece_pairs(builder, values[0], values[2])
        ]
        return cgutils.pack_array(builder, sums)

    return row(total, types.float32, row), emit


@intrinsic
def dot_rows(typing: Any, first: Any, second: Any) -> Any:
    """Return `sum(first * second)`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        total = _PIECE([-0.0] * LANES)
        for x, y in _piece_pairs(builder, *values):
            total = _call(builder, "fmuladd.v16f32", _PIECE, x, y, total)
        add_lanes = "vector.reduce.fadd.v16f32"
        return _call(builder, add_lanes, _FLOAT, _FLOAT(-0.0), total, fastmath=["reassoc"])

    return types.float32(first, second), emit


@intrinsic
def prefetch(typing: Any, table: Any, index: Any, column: Any) -> Any:
    """Start to bring `table[index, column]` into the cache. Harmless out of bounds."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        start = _address(context, builder, table, *values[:2])
        _prefetch(builder, builder.gep(start, [values[2]]))

    return types.none(table, types.intp, types.intp), emit


@intrinsic
def prefetch_row(typing: Any, table: Any, index: Any, tag: Any) -> Any:
    """Start to bring all of `table[index]` into the cache."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        start = _address(context, builder, table, *values[:2])
        for address in _pieces(builder, start, Row(len(tag))):
            _prefetch(builder, address)

    return types.none(table, types.intp, tag), emit


def _prefetch(builder: Any, address: Any) -> None:
    byte = builder.bitcast(address, cgutils.voidptr_t)
    for_reading = _INT(0)
    keep_nearest = _INT(3)
    as_data = _INT(1)
    _call(builder, "prefetch.p0", ir.VoidType(), byte, for_reading, keep_nearest, as_data)


def _address(context: Any, builder: Any, table_type: Any, table: Any, index: Any) -> Any:
    """Return where a row of a C-contiguous table starts."""
    array = context.make_array(table_type)(context, builder, table)
    return builder.gep(array.data, [builder.mul(index, builder.extract_value(array.shape, 1))])


def _pieces(builder: Any, start: Any, row: Row) -> list[Any]:
    """Return each piece's address."""
    first = builder.bitcast(start, _PIECE.as_pointer())
    return [builder.gep(first, [_INT(i)]) for i in range(row.piece_count)]


def _piece_pairs(builder: Any, *rows: Any) -> Any:
    return zip(*(cgutils.unpack_tuple(builder, row) for row in rows), strict=True)


def _call(builder: Any, name: str, result: Any, *arguments: Any, **options: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    function = builder.module.declare_intrinsic(f"llvm.{name}", (), kind)
    return builder.call(function, arguments, **options)
