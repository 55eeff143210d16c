"""A table's row as one value in vector registers, for use inside numba functions.

Given a loop over 100 floats, numba spends most of its time entering and leaving the loop. A `Row`
has its width in its type, so the loop is unrolled and a query stays in registers while it meets
its candidates. The code is plain LLVM vectors, which LLVM maps to whatever the processor has.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

LANES = 16  # floats in the widest vector, and in a cache line
_FLOAT, _INT = ir.FloatType(), ir.IntType(32)
_PIECE = ir.VectorType(_FLOAT, LANES)


def width_tag(width: int) -> tuple[int, ...]:
    """A tuple whose type carries `width`, a multiple of `LANES`, to the compiler.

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
    """`table[index]`"""
    row = Row(len(tag))

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        start = _address(context, builder, table, *values[:2])
        pieces = [builder.load(place, align=4) for place in _places(builder, start, row)]
        return cgutils.pack_array(builder, pieces)

    return row(table, types.intp, tag), emit


@intrinsic
def store_row(typing: Any, table: Any, index: Any, row: Any) -> Any:
    """`table[index] = row`"""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        places = _places(builder, _address(context, builder, table, *values[:2]), row)
        for piece, place in zip(cgutils.unpack_tuple(builder, values[2]), places, strict=True):
            builder.store(piece, place, align=4)

    return types.none(table, types.intp, row), emit


@intrinsic
def add_scaled(typing: Any, total: Any, weight: Any, row: Any) -> Any:
    """`total + weight * row`"""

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
def dot(typing: Any, first: Any, second: Any) -> Any:
    """`sum(first * second)`"""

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
    """The same for all of `table[index]`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        start = _address(context, builder, table, *values[:2])
        for place in _places(builder, start, Row(len(tag))):
            _prefetch(builder, place)

    return types.none(table, types.intp, tag), emit


def _prefetch(builder: Any, place: Any) -> None:
    byte = builder.bitcast(place, cgutils.voidptr_t)
    for_reading, keep_nearest, as_data = _INT(0), _INT(3), _INT(1)
    _call(builder, "prefetch.p0", ir.VoidType(), byte, for_reading, keep_nearest, as_data)


def _address(context: Any, builder: Any, table_type: Any, table: Any, index: Any) -> Any:
    """Where a row of a C-contiguous table starts."""
    array = context.make_array(table_type)(context, builder, table)
    return builder.gep(array.data, [builder.mul(index, builder.extract_value(array.shape, 1))])


def _places(builder: Any, start: Any, row: Row) -> list[Any]:
    """Each piece's address."""
    first = builder.bitcast(start, _PIECE.as_pointer())
    return [builder.gep(first, [_INT(i)]) for i in range(row.piece_count)]


def _piece_pairs(builder: Any, *rows: Any) -> Any:
    return zip(*(cgutils.unpack_tuple(builder, row) for row in rows), strict=True)


def _call(builder: Any, name: str, result: Any, *arguments: Any, **options: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    function = builder.module.declare_intrinsic(f"llvm.{name}", (), kind)
    return builder.call(function, arguments, **options)
