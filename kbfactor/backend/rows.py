"""A table's row as one value in vector registers, for use inside numba functions.

Given a loop over 100 floats, numba spends most of its time entering and leaving the loop. A `Row`
has its width in its type, so the loop is unrolled and a query stays in registers while it meets
its candidates. The code is plain LLVM vectors, which LLVM maps to whatever the processor has.

numba's cache does not notice edits here: touch `kernel.py` after one.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

LANES = 16  # floats in the widest vector, and in a cache line
_FLOAT, _INT = ir.FloatType(), ir.IntType(32)
_FAST = ["reassoc", "contract"]  # but NaN and infinity still spread


def width_tag(width: int) -> np.ndarray:
    """An empty array whose type carries `width` to the compiler."""
    return np.empty(0, f"S{width}")


class Row(types.Type):
    def __init__(self, width: int) -> None:
        super().__init__(f"Row({width})")
        # LLVM handles a vector of 100 floats one float at a time, so cut it to powers of two.
        rest = [lanes for lanes in (8, 4, 2, 1) if width % LANES & lanes]
        self.pieces = [ir.VectorType(_FLOAT, lanes) for lanes in [LANES] * (width // LANES) + rest]


@register_model(Row)
class _RowModel(models.PrimitiveModel):
    def __init__(self, manager: Any, row: Row) -> None:
        super().__init__(manager, row, ir.LiteralStructType(row.pieces))


@intrinsic
def load_row(typing: Any, table: Any, index: Any, tag: Any) -> Any:
    """`table[index, :width]`"""
    row = Row(tag.dtype.count)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        start = _address(context, builder, table, values[0], values[1])
        pieces = [builder.load(pointer, align=4) for pointer in _pointers(builder, start, row)]
        return cgutils.pack_struct(builder, pieces)

    return row(table, types.intp, tag), emit


@intrinsic
def store_row(typing: Any, table: Any, index: Any, row: Any) -> Any:
    """`table[index, :width] = row`"""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointers = _pointers(builder, _address(context, builder, table, *values[:2]), row)
        for piece, pointer in zip(_pieces(builder, values[2]), pointers, strict=True):
            builder.store(piece, pointer, align=4)

    return types.none(table, types.intp, row), emit


@intrinsic
def add_scaled(typing: Any, total: Any, weight: Any, row: Any) -> Any:
    """`total + weight * row`"""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        weight = builder.insert_element(ir.VectorType(_FLOAT, 1)(None), values[1], _INT(0))
        sums = []
        for old, new in zip(_pieces(builder, values[0]), _pieces(builder, values[2]), strict=True):
            weights = _pick_lanes(builder, weight, [0] * new.type.count)
            sums.append(builder.fadd(old, builder.fmul(weights, new, flags=_FAST), flags=_FAST))
        return cgutils.pack_struct(builder, sums)

    return row(total, types.float32, row), emit


@intrinsic
def dot(typing: Any, first: Any, second: Any) -> Any:
    """`sum(first * second)`"""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        total = None
        for x, y in zip(_pieces(builder, values[0]), _pieces(builder, values[1]), strict=True):
            lanes = [min(lane, x.type.count) for lane in range(LANES)]
            product = _pick_lanes(builder, builder.fmul(x, y, flags=_FAST), lanes)
            total = product if total is None else builder.fadd(total, product, flags=_FAST)
        kind = ir.FunctionType(_FLOAT, [_FLOAT, ir.VectorType(_FLOAT, LANES)])
        add_lanes = builder.module.declare_intrinsic(
            f"llvm.vector.reduce.fadd.v{LANES}f32", (), kind
        )
        return builder.call(add_lanes, [_FLOAT(-0.0), total], fastmath=_FAST)

    return types.float32(first, second), emit


@intrinsic
def prefetch(typing: Any, table: Any, index: Any, column: Any) -> Any:
    """Start to bring `table[index, column]` into the cache. Harmless out of bounds."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        cell = builder.gep(_address(context, builder, table, *values[:2]), [values[2]])
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT, _INT, _INT])
        for_reading, keep_nearest, as_data = _INT(0), _INT(3), _INT(1)
        builder.call(
            builder.module.declare_intrinsic("llvm.prefetch.p0", (), kind),
            [builder.bitcast(cell, cgutils.voidptr_t), for_reading, keep_nearest, as_data],
        )

    return types.none(table, types.intp, types.intp), emit


def _address(context: Any, builder: Any, table_type: Any, table: Any, index: Any) -> Any:
    """Where a row of a C-contiguous table starts."""
    array = context.make_array(table_type)(context, builder, table)
    return builder.gep(array.data, [builder.mul(index, builder.extract_value(array.shape, 1))])


def _pointers(builder: Any, start: Any, row: Row) -> list[Any]:
    pointers = []
    for piece in row.pieces:
        pointers.append(builder.bitcast(start, piece.as_pointer()))
        start = builder.gep(start, [_INT(piece.count)])
    return pointers


def _pieces(builder: Any, row: Any) -> list[Any]:
    return [builder.extract_value(row, i) for i in range(len(row.type.elements))]


def _pick_lanes(builder: Any, vector: Any, lanes: list[int]) -> Any:
    """A vector of these lanes; one past the last lane gives zero."""
    return builder.shuffle_vector(vector, vector.type(None), ir.VectorType(_INT, len(lanes))(lanes))
