"""A vector type for Numba, so that SIMD kernels read as plain Python.

LLVM splits a `Lanes` value over as many registers as the CPU needs, so nothing here is tied to
one instruction set. `WIDTH` only sizes it so that four accumulators stay in registers.

A tile is a C-contiguous (n, WIDTH) float32 array: one lane for each data row. Integer operations
keep their bits in the same type, which costs nothing, and `load` and `store` take any array of
32-bit values as such a tile.
"""

import platform
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, register_model

from daskmeans.kernels.jit import CPU_FEATURES, intrinsic

_ARM = platform.machine().lower() in ("arm64", "aarch64")  # half as wide as AVX, but 32 registers
WIDTH = 64 if "+avx512f" in CPU_FEATURES else 16 if "+avx" in CPU_FEATURES or _ARM else 8
HAS_PAIR_PRODUCTS = "+avx2" in CPU_FEATURES  # one instruction multiplies and adds int16 pairs

I32 = ir.IntType(32)
_FLOATS = ir.VectorType(ir.FloatType(), WIDTH)
_INTS = ir.VectorType(I32, WIDTH)
_SHORTS = ir.VectorType(ir.IntType(16), 2 * WIDTH)


class Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


lanes = Lanes()


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOATS)


def shuffle(builder: Any, first: Any, second: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(I32, len(order))(order))


def broadcast(builder: Any, scalar: Any, width: int) -> Any:
    vector = builder.insert_element(ir.VectorType(scalar.type, width)(ir.Undefined), scalar, I32(0))
    return shuffle(builder, vector, vector, [0] * width)


def call_llvm(builder: Any, name: str, result: Any, args: Any) -> Any:
    kind = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)


def _operation(signature: Any, build: Callable) -> Any:
    """An intrinsic of one to four arguments, whose IR `build(builder, *args)` writes."""
    typed = signature, lambda _context, builder, _signature, args: build(builder, *args)
    by_arity: list[Callable] = [
        lambda _, a: typed,
        lambda _, a, b: typed,
        lambda _, a, b, c: typed,
        lambda _, a, b, c, d: typed,
    ]
    return intrinsic(by_arity[len(signature.args) - 1])


def _math(name: str) -> Callable:
    return lambda builder, *args: call_llvm(builder, f"llvm.{name}.v{WIDTH}f32", _FLOATS, args)


def _where_less(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), then, otherwise)


def _not_above(builder: Any, a: Any, b: Any) -> Any:
    bits = builder.bitcast(builder.fcmp_unordered("<=", a, b), ir.IntType(WIDTH))
    return builder.zext(bits, ir.IntType(64))


def _differ(builder: Any, a: Any, b: Any) -> Any:
    unequal = builder.icmp_signed("!=", builder.bitcast(a, _INTS), builder.bitcast(b, _INTS))
    return builder.zext(builder.bitcast(unequal, ir.IntType(WIDTH)), ir.IntType(64))


def _lowest_bit(builder: Any, mask: Any) -> Any:
    return call_llvm(builder, "llvm.cttz.i64", mask.type, [mask, cgutils.false_bit])


def _pack_pairs(builder: Any, low: Any, high: Any) -> Any:
    low = builder.and_(builder.bitcast(low, _INTS), _INTS([0xFFFF] * WIDTH))
    high = builder.shl(builder.bitcast(high, _INTS), _INTS([16] * WIDTH))
    return builder.bitcast(builder.or_(low, high), _FLOATS)


def _add_pair_products(builder: Any, a: Any, b: Any, total: Any) -> Any:
    # LLVM turns this pattern into pmaddwd and an add, or into one VNNI instruction.
    wide = ir.VectorType(I32, 2 * WIDTH)
    products = builder.mul(*(builder.sext(builder.bitcast(v, _SHORTS), wide) for v in (a, b)))
    even, odd = (shuffle(builder, products, products, [*range(i, 2 * WIDTH, 2)]) for i in (0, 1))
    return builder.bitcast(
        builder.add(builder.bitcast(total, _INTS), builder.add(even, odd)), _FLOATS
    )


splat = _operation(lanes(types.float32), lambda builder, scalar: broadcast(builder, scalar, WIDTH))
add = _operation(lanes(lanes, lanes), ir.IRBuilder.fadd)
subtract = _operation(lanes(lanes, lanes), ir.IRBuilder.fsub)
multiply = _operation(lanes(lanes, lanes), ir.IRBuilder.fmul)
divide = _operation(lanes(lanes, lanes), ir.IRBuilder.fdiv)
multiply_add = _operation(lanes(lanes, lanes, lanes), _math("fmuladd"))
absolute = _operation(lanes(lanes), _math("fabs"))
square_root = _operation(lanes(lanes), _math("sqrt"))
where_less = _operation(lanes(lanes, lanes, lanes, lanes), _where_less)
# A bit for each lane in which `a > b` is false, so NaN sets it.
not_above = _operation(types.int64(lanes, lanes), _not_above)
differ = _operation(types.int64(lanes, lanes), _differ)  # a bit for each lane of integers
lowest_bit = _operation(types.int64(types.int64), _lowest_bit)
# The low 16 bits of two lanes, side by side as a pair of int16.
pack_pairs = _operation(lanes(lanes, lanes), _pack_pairs)
add_pair_products = _operation(lanes(lanes, lanes, lanes), _add_pair_products)
integers_to_floats = _operation(
    lanes(lanes), lambda builder, a: builder.sitofp(builder.bitcast(a, _INTS), _FLOATS)
)


def _row_pointer(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.gep(builder.bitcast(data, _FLOATS.as_pointer()), [args[1]], inbounds=True)


@intrinsic
def load(_: Any, tile: Any, row: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_row_pointer(context, builder, signature, args), align=4)

    return lanes(tile, types.intp), emit


@intrinsic
def store(_: Any, tile: Any, row: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _row_pointer(context, builder, signature, args), align=4)

    return types.void(tile, types.intp, lanes), emit


@intrinsic
def look_up(_: Any, table: Any, indices: Any, row: Any) -> Any:
    """The values of a float32 `table` at one row of a tile of int32 `indices`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        table, indices = (
            context.make_array(signature.args[i])(context, builder, args[i]).data for i in (0, 1)
        )
        indices = builder.gep(indices, [builder.mul(args[2], args[2].type(WIDTH))])
        values = _FLOATS(ir.Undefined)
        for lane in range(WIDTH):
            index = builder.load(builder.gep(indices, [I32(lane)]))
            value = builder.load(builder.gep(table, [index]))
            values = builder.insert_element(values, value, I32(lane))
        return values

    return lanes(table, indices, types.intp), emit


@intrinsic
def prefetch(_: Any, rows: Any, offset: Any) -> Any:
    """Start to read the cache line that lies `offset` bytes into `rows`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, args[0]).data
        address = builder.gep(builder.bitcast(data, cgutils.voidptr_t), [args[1]])
        call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), [address, I32(0), I32(3), I32(1)])

    return types.void(rows, types.intp), emit
