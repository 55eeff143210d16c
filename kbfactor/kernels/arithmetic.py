"""Arithmetic on single vectors, for use inside the compiled steps.

The first four functions take plain arrays of any length, and serve what is done once for a triple.
The rest take a `Row`, and serve what is done for each negative.

Given a loop over 100 floats, numba spends most of its time entering and leaving the loop. A `Row`
has its width in its type, so the loop is unrolled and a query stays in registers while it meets
its candidates. The code is plain LLVM vectors, which LLVM maps to whatever the processor has.
"""

import math
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from kbfactor.core.compiled import compiled_sum

LANES = 16  # floats in the widest vector, and in a cache line
_MIN_EXPONENT = -40  # negligible, but not so small that slow denormal numbers arise
_FLOAT = ir.FloatType()
_INT = ir.IntType(32)
_PIECE = ir.VectorType(_FLOAT, LANES)

# For a loop that makes no array. numba would count the references to each slice of a row, with
# atomic instructions that take longer than the row's arithmetic.
compiled_in_place = partial(compiled_sum, _nrt=False)


@compiled_in_place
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


@compiled_in_place
def dot(x: np.ndarray, y: np.ndarray) -> np.float32:
    total = np.float32(0)
    for i in range(len(x)):
        total += x[i] * y[i]
    return total


@compiled_in_place
def add_scaled(weight: float, x: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(x)):
        out[i] += weight * x[i]


@compiled_in_place
def highest(values: np.ndarray) -> np.float32:
    """Return the highest of contiguous floats. Only as integers is it found in vector registers."""
    bits = values.view(np.int32)
    top = np.int32(-(2**31))
    for i in range(len(bits)):
        top = max(top, np.int32(bits[i] ^ ((bits[i] >> 31) & 0x7FFFFFFF)))
    return np.int32(top ^ ((top >> 31) & 0x7FFFFFFF)).view(np.float32)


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
        weights = _in_lanes(builder, values[1])
        sums = [
            _call(builder, "fmuladd.v16f32", _PIECE, weights, new, old)
            for old, new in _piece_pairs(builder, values[0], values[2])
        ]
        return cgutils.pack_array(builder, sums)

    return row(total, types.float32, row), emit


@intrinsic
def scaled_row(typing: Any, weight: Any, row: Any) -> Any:
    """Return `weight * row`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        weights = _in_lanes(builder, values[0])
        pieces = cgutils.unpack_tuple(builder, values[1])
        return cgutils.pack_array(builder, [builder.fmul(weights, piece) for piece in pieces])

    return row(types.float32, row), emit


@intrinsic
def highest_in_row(typing: Any, row: Any) -> Any:
    """Return `max(row)`, for a row of `LANES` floats."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        piece = builder.extract_value(values[0], 0)
        return _call(builder, "vector.reduce.fmax.v16f32", _FLOAT, piece, fastmath=["nnan"])

    return types.float32(row), emit


@intrinsic
def exp_of_gap(typing: Any, value: Any, top: Any) -> Any:
    """Return `exp(value - top)`, for a float or a row of `LANES` floats that is at most `top`.

    It is 2^n times a Taylor series. Unlike numba's `exp`, it lets a loop use vector registers.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if isinstance(value, Row):
            gaps = builder.fsub(builder.extract_value(values[0], 0), _in_lanes(builder, values[1]))
            return cgutils.pack_array(builder, [_exp(builder, gaps)])
        return _exp(builder, builder.fsub(*values))

    return value(value, types.float32), emit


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


def _exp(builder: Any, x: Any) -> Any:
    kind = x.type
    suffix, integer = ("f32", _INT) if kind == _FLOAT else ("v16f32", ir.VectorType(_INT, LANES))

    def constant(value: float) -> Any:
        return kind(float(np.float32(value)))

    least = constant(_MIN_EXPONENT)
    x = builder.select(builder.fcmp_ordered("<", x, least), least, x)
    n = _call(builder, f"rint.{suffix}", kind, builder.fmul(x, constant(1 / math.log(2))))
    rest = _call(builder, f"fmuladd.{suffix}", kind, n, constant(-math.log(2)), x)
    series = constant(1 / 720)
    for factorial in (120, 24, 6, 2, 1, 1):
        series = _call(builder, f"fmuladd.{suffix}", kind, series, rest, constant(1 / factorial))
    power = builder.shl(builder.add(builder.fptosi(n, integer), integer(127)), integer(23))
    return builder.fmul(series, builder.bitcast(power, kind))


def _in_lanes(builder: Any, value: Any) -> Any:
    first_lane = builder.insert_element(_PIECE(None), value, _INT(0))
    return builder.shuffle_vector(first_lane, first_lane, ir.VectorType(_INT, LANES)(None))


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
