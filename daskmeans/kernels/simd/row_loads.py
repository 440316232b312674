"""IR that reads eight values of a row, of any real dtype, without passing the row's end."""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from daskmeans.kernels.simd.lanes import I32, broadcast, call_llvm, shuffle

SIDE = 8
FLOATS = ir.VectorType(ir.FloatType(), SIDE)
DOUBLES = ir.VectorType(ir.DoubleType(), SIDE)


def first_lanes(builder: Any, count: Any) -> Any:
    """A mask for `read_values`."""
    positions = ir.VectorType(I32, SIDE)([*range(SIDE)])
    return builder.icmp_signed("<", positions, broadcast(builder, builder.trunc(count, I32), SIDE))


def read_values(builder: Any, data: Any, offset: Any, dtype: np.dtype, mask: Any, kind: Any) -> Any:
    """`data[offset : offset + 8]` as FLOATS or DOUBLES, with 0 where `mask`, if any, is not set."""
    bits = 8 * dtype.itemsize
    floating = dtype.kind == "f"
    raw = {32: FLOATS, 64: DOUBLES}[bits] if floating else ir.VectorType(ir.IntType(bits), SIDE)
    source = builder.bitcast(builder.gep(data, [offset]), raw.as_pointer())
    if mask is None:
        values = builder.load(source, align=1)
    else:
        name = f"llvm.masked.load.v{SIDE}{'f' if floating else 'i'}{bits}.p0"
        values = call_llvm(builder, name, raw, [source, I32(1), mask, raw(None)])
    if not floating:
        return (builder.uitofp if dtype.kind == "u" else builder.sitofp)(values, kind)
    return values if raw == kind else builder.fpext(values, kind)


def for_each_eight(builder: Any, d: Any, body: Callable[[Any, Any], None]) -> None:
    """`body(first feature, mask)` along a row of `d` values. Only the last part has a mask."""
    whole = builder.and_(d, d.type(-SIDE))
    with cgutils.for_range_slice(builder, d.type(0), whole, d.type(SIDE)) as (feature, _):
        body(feature, None)
    with builder.if_then(builder.icmp_signed("<", whole, d)):
        body(whole, first_lanes(builder, builder.sub(d, whole)))


def sum_of_eight(builder: Any, values: Any) -> Any:
    for half in (4, 2, 1):
        values = builder.fadd(
            *(shuffle(builder, values, values, [*range(at, at + half)]) for at in (0, half))
        )
    return builder.extract_element(values, I32(0))
