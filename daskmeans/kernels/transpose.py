"""Gathers rows of any real dtype into a float32 tile, eight rows by eight features at a time."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.np.numpy_support import as_dtype

from daskmeans.kernels.jit import intrinsic
from daskmeans.kernels.lanes import I32, WIDTH, broadcast, call_llvm, shuffle

SIDE = 8
_FLOATS = ir.VectorType(ir.FloatType(), SIDE)
_DOUBLES = ir.VectorType(ir.DoubleType(), SIDE)


def fits_float32(dtype: np.dtype) -> bool:
    """Whether float32 holds every value of `dtype`, so that rows can be centred in float32."""
    return dtype.itemsize <= 2 or dtype == np.float32


@intrinsic
def load_square(
    _: Any,
    tile: Any,
    lane: Any,
    feature: Any,
    rows: Any,
    picks: Any,
    at: Any,
    origin: Any,
    scale: Any,
) -> Any:
    """tile[f, lane + r] = (rows[picks[at + r], f] - origin[f]) * scale

    for r in 0..7 and eight f from `feature` on.
    Features past the end of a row are not read, and count as 0.
    """
    dtype = as_dtype(rows.dtype)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        tile, rows, picks, origin = (
            context.make_array(signature.args[i])(context, builder, args[i]) for i in (0, 3, 4, 6)
        )
        lane, feature, at, scale = args[1], args[2], args[5], args[7]
        word = feature.type
        n_features = builder.extract_value(rows.shape, 1)
        raw = ir.VectorType(context.get_data_type(signature.args[3].dtype), SIDE)

        def pointer(array: Any, offset: Any, kind: Any) -> Any:
            return builder.bitcast(builder.gep(array.data, [offset]), kind.as_pointer())

        shift = builder.load(pointer(origin, feature, _DOUBLES), align=8)
        factor = broadcast(builder, scale, SIDE)
        if fits_float32(dtype):
            shift, factor = builder.fptrunc(shift, _FLOATS), builder.fptrunc(factor, _FLOATS)

        def copy(mask: Any) -> None:
            vectors = []
            for r in range(SIDE):
                row = builder.load(builder.gep(picks.data, [builder.add(at, word(r))]))
                source = pointer(rows, builder.add(builder.mul(row, n_features), feature), raw)
                values = _to_floats(builder, _read(builder, source, raw, mask, dtype), dtype)
                values = builder.fmul(builder.fsub(values, shift), factor)
                vectors.append(values if fits_float32(dtype) else builder.fptrunc(values, _FLOATS))
            for f, vector in enumerate(_transposed(builder, vectors)):
                offset = builder.add(builder.mul(builder.add(feature, word(f)), word(WIDTH)), lane)
                builder.store(vector, pointer(tile, offset, _FLOATS), align=4)

        left = builder.trunc(builder.sub(n_features, feature), I32)
        with builder.if_else(builder.icmp_signed(">=", left, I32(SIDE))) as (whole, cut_short):
            with whole:
                copy(None)
            with cut_short:
                positions = ir.VectorType(I32, SIDE)([*range(SIDE)])
                copy(builder.icmp_signed("<", positions, broadcast(builder, left, SIDE)))

    index = types.intp
    return types.void(tile, index, index, rows, picks, index, origin, types.float64), emit


def _read(builder: Any, source: Any, raw: Any, mask: Any, dtype: np.dtype) -> Any:
    if mask is None:
        return builder.load(source, align=1)
    element = f"{'f' if dtype.kind == 'f' else 'i'}{8 * dtype.itemsize}"
    name = f"llvm.masked.load.v{SIDE}{element}.p0"
    return call_llvm(builder, name, raw, [source, I32(1), mask, raw(None)])


def _to_floats(builder: Any, values: Any, dtype: np.dtype) -> Any:
    if dtype.kind == "f":
        return values
    convert = builder.uitofp if dtype.kind == "u" else builder.sitofp
    return convert(values, _FLOATS if fits_float32(dtype) else _DOUBLES)


def _transposed(builder: Any, vectors: list[Any]) -> list[Any]:
    """Three rounds of the cheap in-register shuffles that x86 and Arm both have."""
    pairs = [
        shuffle(builder, vectors[i], vectors[i + 1], order)
        for i in range(0, SIDE, 2)
        for order in ([0, 8, 1, 9, 4, 12, 5, 13], [2, 10, 3, 11, 6, 14, 7, 15])
    ]
    quads = [
        shuffle(builder, pairs[i], pairs[i + 2], order)
        for i in (0, 1, 4, 5)
        for order in ([0, 1, 8, 9, 4, 5, 12, 13], [2, 3, 10, 11, 6, 7, 14, 15])
    ]
    return [
        shuffle(builder, quads[i], quads[i + 4], order)
        for order in ([0, 1, 2, 3, 8, 9, 10, 11], [4, 5, 6, 7, 12, 13, 14, 15])
        for i in range(4)
    ]
