"""Products of small float32 matrices.

BLAS copies both factors into its own layout first, which takes a third of the time at these sizes.
Here a tile of the result stays in registers, as in Goto and van de Geijn (2008), but the left
factor is read where it lies.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from rlapps.compiled.jit import array_kernel, vector_kernel
from rlapps.spaces import Float32Array

_ROWS, _LANES = 6, 16  # Twelve of AVX2's sixteen registers.
_DEPTH = 256  # A panel this deep fills half of a first-level cache.


def _tile_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    left, right, out = (
        context.make_array(signature.args[i])(context, builder, arguments[i]) for i in range(3)
    )
    row, first, depth, column, fresh = arguments[3:]
    vector, index = ir.VectorType(ir.FloatType(), _LANES), cgutils.intp_t
    multiply_add = cgutils.get_or_insert_function(
        builder.module, ir.FunctionType(vector, [vector] * 3), f"llvm.fmuladd.v{_LANES}f32"
    )

    def address(array: Any, row: Any, column: Any, kind: Any) -> Any:
        strides = cgutils.unpack_tuple(builder, array.strides)
        offset = builder.add(builder.mul(row, strides[0]), builder.mul(column, strides[1]))
        return builder.bitcast(
            builder.gep(builder.bitcast(array.data, cgutils.voidptr_t), [offset]), kind.as_pointer()
        )

    # A last tile that is short works on its last row several times, with the same result.
    last = builder.sub(cgutils.unpack_tuple(builder, left.shape)[0], index(1))
    wanted = [builder.add(row, index(i)) for i in range(_ROWS)]
    rows = [builder.select(builder.icmp_signed("<", i, last), i, last) for i in wanted]
    targets = [address(out, i, column, vector) for i in rows]
    zero = vector([0.0] * _LANES)
    sums = [
        cgutils.alloca_once_value(builder, builder.select(fresh, zero, builder.load(t, align=4)))
        for t in targets
    ]
    with cgutils.for_range(builder, depth) as loop:
        factors = builder.load(address(right, loop.index, index(0), vector), align=4)
        for i, total in zip(rows, sums, strict=True):
            value = builder.load(address(left, i, builder.add(first, loop.index), ir.FloatType()))
            single = builder.insert_element(zero, value, ir.IntType(32)(0))
            spread = builder.shuffle_vector(
                single, zero, ir.VectorType(ir.IntType(32), _LANES)([0] * _LANES)
            )
            builder.store(builder.call(multiply_add, [spread, factors, builder.load(total)]), total)
    for target, total in zip(targets, sums, strict=True):
        builder.store(builder.load(total), target, align=4)
    return context.get_dummy_value()


def _tile_typing(
    typing: Any,
    left: Any,
    panel: Any,
    out: Any,
    row: Any,
    first: Any,
    depth: Any,
    column: Any,
    fresh: Any,
) -> Any:
    """Add left[row:, first : first + depth] @ panel to a tile of `out`, or to 0 if `fresh`."""
    return types.void(left, panel, out, *[types.intp] * 4, types.boolean), _tile_code


_tile = intrinsic(_tile_typing)


@vector_kernel
def _pack(
    right: Float32Array, first: int, depth: int, column: int, width: int, panel: Float32Array
) -> None:
    first_row, first_column = np.uint64(first), np.uint64(column)  # Unsigned: no wrap-around test.
    for k in range(np.uint64(depth)):
        if width == _LANES:
            for lane in range(np.uint64(_LANES)):
                panel[k, lane] = right[first_row + k, first_column + lane]
        else:
            for lane in range(np.uint64(_LANES)):
                panel[k, lane] = right[first_row + k, first_column + lane] if lane < width else 0


@array_kernel
def _by_tiles(left: Float32Array, right: Float32Array, out: Float32Array) -> None:
    rows, inner, columns = left.shape[0], left.shape[1], right.shape[1]
    # A transposed left factor spends a cache line on each step inwards, so it takes fewer at once.
    most = _DEPTH if left.strides[1] == left.itemsize or rows > 64 else _DEPTH // 4
    in_place = right.strides[1] == right.itemsize and (rows <= 2 * _ROWS or columns <= 64)
    panel = np.empty((min(inner, most), _LANES), np.float32)
    edge = np.empty((rows if columns % _LANES else 0, _LANES), np.float32)
    for first in range(0, inner, most):
        depth = min(most, inner - first)
        for column in range(0, columns, _LANES):
            width = min(_LANES, columns - column)
            target, at = (out, column) if width == _LANES else (edge, 0)
            if in_place and width == _LANES:
                factors = right[first:, column:]
            else:
                _pack(right, first, depth, column, width, panel)
                factors = panel[0:, 0:]
            for row in range(0, rows, _ROWS):
                _tile(left, factors, target, row, first, depth, at, first == 0)
    for row in range(len(edge)):
        for lane in range(columns % _LANES):
            out[row, columns - columns % _LANES + lane] = edge[row, lane]


@vector_kernel
def _by_rows(left: Float32Array, right_transposed: Float32Array, out: Float32Array) -> None:
    for row in range(out.shape[0]):
        for column in range(out.shape[1]):
            total = np.float32(0)
            for k in range(left.shape[1]):
                total += left[row, k] * right_transposed[column, k]
            out[row, column] = total


@vector_kernel
def axpy(target: NDArray[Any], factor: Any, source: NDArray[Any]) -> None:
    """target += factor * source."""
    for i in range(len(target)):
        target[i] += factor * source[i]


@array_kernel
def matmul(left: Float32Array, right: Float32Array, out: Float32Array) -> None:
    """out = left @ right. Either factor may be transposed; `out` must be contiguous."""
    rows, columns = out.shape
    if columns > 4:
        _by_tiles(left, right, out)
    elif left.strides[1] == left.itemsize:  # A few outputs would leave most of a tile's lanes idle.
        _by_rows(left, np.ascontiguousarray(right.T), out)
    else:
        turned = np.empty((columns, rows), np.float32)
        _by_tiles(right.T, left.T, turned)
        for row in range(rows):
            for column in range(columns):
                out[row, column] = turned[column, row]
