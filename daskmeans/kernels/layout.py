"""Turns values that lie column by column, as in pandas and Arrow, into rows."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numpy.lib.stride_tricks import as_strided

from daskmeans.kernels.jit import intrinsic, kernel
from daskmeans.kernels.simd.row_loads import SIDE
from daskmeans.kernels.simd.transpose import transposed

_LEAST_VALUES = 2**14  # NumPy copies fewer in the time that a call takes
_STRIP = 4 * SIDE  # rows, which use up the cache lines that they read


def is_by_columns(values: np.ndarray) -> bool:
    return values.ndim == 2 and values.strides[0] == values.itemsize < values.strides[1]


def copy_into_rows(values: np.ndarray, out: np.ndarray) -> None:
    """`out[:] = values`, for some adjacent columns of a C-contiguous array of the same dtype."""
    size = values.itemsize
    if (
        is_by_columns(values)
        and size in (4, 8)
        and min(values.shape) >= SIDE
        and values.size >= _LEAST_VALUES
        and values.flags.aligned
        and values.strides[1] % size == 0
        and (out.shape, out.dtype, out.strides[1]) == (values.shape, values.dtype, size)
    ):
        _copy(*_flat(values.T, writeable=False), *_flat(out, writeable=True), *values.shape)
    else:
        out[:] = values


def _flat(lines: np.ndarray, *, writeable: bool) -> tuple[np.ndarray, int]:
    """All the memory that contiguous lines span, and the step from one to the next."""
    size = lines.itemsize
    step = lines.strides[0] // size
    span = (len(lines) - 1) * step + lines.shape[1]
    return as_strided(lines, (span,), (size,), writeable=writeable).view(f"f{size}"), step


@kernel()
def _copy(
    columns: np.ndarray, column_step: int, rows: np.ndarray, row_step: int, n: int, d: int
) -> None:
    for strip in range(0, n, _STRIP):
        for feature in range(0, d, SIDE):
            f = min(feature, d - SIDE)  # the last square overlaps the one before it
            for row in range(strip, min(strip + _STRIP, n), SIDE):
                i = min(row, n - SIDE)
                _copy_square(
                    columns, f * column_step + i, column_step, rows, i * row_step + f, row_step
                )


@intrinsic
def _copy_square(
    _: Any, source: Any, start: Any, step: Any, target: Any, target_start: Any, target_step: Any
) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        vector = ir.VectorType(context.get_value_type(source.dtype), SIDE)

        def lines(at: int) -> list[Any]:
            data = context.make_array(signature.args[at])(context, builder, args[at]).data
            first, stride = args[at + 1 : at + 3]
            offsets = (builder.add(first, builder.mul(stride, stride.type(i))) for i in range(SIDE))
            return [builder.bitcast(builder.gep(data, [o]), vector.as_pointer()) for o in offsets]

        loaded = [builder.load(line, align=4) for line in lines(0)]
        for line, values in zip(lines(3), transposed(builder, loaded), strict=True):
            builder.store(values, line, align=4)

    index = types.intp
    return types.void(source, index, index, target, index, index), emit
