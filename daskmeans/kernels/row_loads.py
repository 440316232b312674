"""IR that reads eight values of a row, of any real dtype, without passing the row's end."""

from typing import Any

import numpy as np
from llvmlite import ir

from daskmeans.kernels.lanes import I32, broadcast, call_llvm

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
