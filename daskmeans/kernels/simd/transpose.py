"""Gathers rows of any real dtype into a float32 tile, eight rows by eight features at a time."""

from typing import Any

import numpy as np
from numba import types

from daskmeans.kernels.jit import intrinsic
from daskmeans.kernels.simd.lanes import WIDTH, broadcast, shuffle
from daskmeans.kernels.simd.row_loads import DOUBLES, FLOATS, SIDE, first_lanes, read_values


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
    dtype = np.dtype(rows.dtype.name)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        tile, rows, picks, origin = (
            context.make_array(signature.args[i])(context, builder, args[i]) for i in (0, 3, 4, 6)
        )
        lane, feature, at, scale = args[1], args[2], args[5], args[7]
        word = feature.type
        n_features = builder.extract_value(rows.shape, 1)
        kind = FLOATS if fits_float32(dtype) else DOUBLES

        def pointer(array: Any, offset: Any, kind: Any) -> Any:
            return builder.bitcast(builder.gep(array.data, [offset]), kind.as_pointer())

        shift = builder.load(pointer(origin, feature, DOUBLES), align=8)
        factor = broadcast(builder, scale, SIDE)
        if fits_float32(dtype):
            shift, factor = builder.fptrunc(shift, FLOATS), builder.fptrunc(factor, FLOATS)

        def copy(mask: Any) -> None:
            vectors = []
            for r in range(SIDE):
                row = builder.load(builder.gep(picks.data, [builder.add(at, word(r))]))
                start = builder.add(builder.mul(row, n_features), feature)
                values = read_values(builder, rows.data, start, dtype, mask, kind)
                values = builder.fmul(builder.fsub(values, shift), factor)
                vectors.append(values if fits_float32(dtype) else builder.fptrunc(values, FLOATS))
            for f, vector in enumerate(transposed(builder, vectors)):
                offset = builder.add(builder.mul(builder.add(feature, word(f)), word(WIDTH)), lane)
                builder.store(vector, pointer(tile, offset, FLOATS), align=4)

        left = builder.sub(n_features, feature)
        with builder.if_else(builder.icmp_signed(">=", left, word(SIDE))) as (whole, cut_short):
            with whole:
                copy(None)
            with cut_short:
                copy(first_lanes(builder, left))

    index = types.intp
    return types.void(tile, index, index, rows, picks, index, origin, types.float64), emit


def transposed(builder: Any, vectors: list[Any]) -> list[Any]:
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
