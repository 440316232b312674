"""A vector type for Numba, so that SIMD kernels read as plain Python.

LLVM splits a `Lanes` value over as many registers as the CPU needs, so nothing here is tied to
one instruction set. `WIDTH` only sizes it so that four accumulators stay in registers.

A tile is a C-contiguous (n, WIDTH) float32 array: one lane for each data row. Integer operations
keep their bits in the same type, which costs nothing, and `load` and `store` take any array of
32-bit values as such a tile.
"""

import math
import platform
import re
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, register_model

from daskmeans.kernels.jit import CPU_FEATURES, intrinsic

_ARM = platform.machine().lower() in ("arm64", "aarch64")  # half as wide as AVX, but 32 registers
WIDTH = 64 if "+avx512f" in CPU_FEATURES else 16 if "+avx" in CPU_FEATURES or _ARM else 8
HAS_PAIR_PRODUCTS = "+avx2" in CPU_FEATURES  # one instruction multiplies and adds int16 pairs
# With VNNI, one instruction multiplies four bytes and adds them to an int32.
HAS_QUAD_PRODUCTS = HAS_PAIR_PRODUCTS and bool(re.search(r"\+avx(512)?vnni", CPU_FEATURES))

I32 = ir.IntType(32)
_FLOATS = ir.VectorType(ir.FloatType(), WIDTH)
_INTS = ir.VectorType(I32, WIDTH)
_SHORTS = ir.VectorType(ir.IntType(16), 2 * WIDTH)
_BYTES = ir.VectorType(ir.IntType(8), 4 * WIDTH)


def aligned_zeros(shape: tuple[int, ...], dtype: type) -> np.ndarray:
    """Zeros that start on a cache line. A vector that lies across two takes twice as long."""
    buffer = np.zeros(math.prod(shape) * np.dtype(dtype).itemsize + 64, np.uint8)
    return np.ndarray(shape, dtype, buffer, -buffer.__array_interface__["data"][0] % 64)


def new_tile(length: int) -> np.ndarray:
    return aligned_zeros((length, WIDTH), np.float32)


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


def _on_integers(build: Callable) -> Any:
    """An operation on two `Lanes` whose bits are int32."""

    def on_floats(builder: Any, a: Any, b: Any) -> Any:
        result = build(builder, builder.bitcast(a, _INTS), builder.bitcast(b, _INTS))
        return builder.bitcast(result, _FLOATS)

    return _operation(lanes(lanes, lanes), on_floats)


def _integer_math(name: str) -> Callable:
    return lambda builder, *args: call_llvm(builder, f"llvm.{name}.v{WIDTH}i32", _INTS, args)


def _packer(bits: int) -> Callable:
    def pack(builder: Any, low: Any, high: Any) -> Any:
        low = builder.and_(low, _INTS([2**bits - 1] * WIDTH))
        return builder.or_(low, builder.shl(high, _INTS([bits] * WIDTH)))

    return pack


def _by_register(builder: Any, name: str, result: Any, vectors: list[Any], bits: int) -> Any:
    """Call an x86 intrinsic on each register's part of the vectors, and join the results."""
    step = bits // vectors[0].type.element.width
    parts = [
        call_llvm(
            builder,
            name,
            result,
            [shuffle(builder, v, v, [*range(at, at + step)]) for v in vectors],
        )
        for at in range(0, vectors[0].type.count, step)
    ]
    while len(parts) > 1:
        both = [*range(2 * parts[0].type.count)]
        parts = [shuffle(builder, parts[i], parts[i + 1], both) for i in range(0, len(parts), 2)]
    return parts[0]


def _add_byte_products(builder: Any, unsigned: Any, signed: Any, totals: Any) -> Any:
    if not HAS_PAIR_PRODUCTS:
        return totals  # never reached: no screen of bytes is made for such a CPU
    if HAS_QUAD_PRODUCTS:
        bits = 512 if "+avx512vnni" in CPU_FEATURES else 256
        name, register = f"llvm.x86.avx512.vpdpbusd.{bits}", ir.VectorType(I32, bits // 32)
        vectors = [builder.bitcast(v, _INTS) for v in (totals, unsigned, signed)]
        return builder.bitcast(_by_register(builder, name, register, vectors, bits), _FLOATS)
    name, register = "llvm.x86.avx2.pmadd.ub.sw", ir.VectorType(ir.IntType(16), 16)
    vectors = [builder.bitcast(v, _BYTES) for v in (unsigned, signed)]
    products = _by_register(builder, name, register, vectors, 256)
    return builder.bitcast(builder.add(builder.bitcast(totals, _SHORTS), products), _FLOATS)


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
# Not `mask & (mask - 1)`, whose overflow at the 64th lane Numba leaves undefined.
without_lowest_bit = _operation(
    types.int64(types.int64),
    lambda builder, mask: builder.and_(mask, builder.sub(mask, mask.type(1))),
)
splat_integer = _operation(
    lanes(types.int32),
    lambda builder, scalar: builder.bitcast(broadcast(builder, scalar, WIDTH), _FLOATS),
)
integer_add = _on_integers(ir.IRBuilder.add)
integer_min = _on_integers(_integer_math("smin"))
integer_max = _on_integers(_integer_math("smax"))
bit_and = _on_integers(ir.IRBuilder.and_)
bit_or = _on_integers(ir.IRBuilder.or_)
# All bits set in the lanes whose integers differ.
where_unequal = _on_integers(
    lambda builder, a, b: builder.sext(builder.icmp_signed("!=", a, b), _INTS)
)
# The low 8 or 16 bits of the first, with the second above them.
pack_bytes, pack_pairs = _on_integers(_packer(8)), _on_integers(_packer(16))
# Each lane is two int16. Their products with the other lane's two are added to an int32.
add_pair_products = _operation(lanes(lanes, lanes, lanes), _add_pair_products)
# Each lane is four bytes. Their products are added to an int32 or, without VNNI, two to each of two
# int16, which wrap around.
add_byte_products = _operation(lanes(lanes, lanes, lanes), _add_byte_products)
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
def prefetch_tile_row(_: Any, tile: Any, row: Any) -> Any:
    """Start to read what `load` would. The row may lie beyond the tile's end."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        for offset in range(0, 4 * WIDTH, 64):
            start = builder.add(builder.mul(args[1], args[1].type(4 * WIDTH)), args[1].type(offset))
            _emit_prefetch(context, builder, signature, (args[0], start))

    return types.void(tile, types.intp), emit


@intrinsic
def splat_at(_: Any, values: Any, index: Any) -> Any:
    """One value of a C-contiguous float32 array, by its flat index, in every lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, args[0]).data
        return broadcast(builder, builder.load(builder.gep(data, [args[1]], inbounds=True)), WIDTH)

    return lanes(values, types.intp), emit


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


def _emit_prefetch(context: Any, builder: Any, signature: Any, args: Any) -> None:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    address = builder.gep(builder.bitcast(data, cgutils.voidptr_t), [args[1]])
    call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), [address, I32(0), I32(3), I32(1)])


@intrinsic
def prefetch(_: Any, rows: Any, offset: Any) -> Any:
    """Start to read the cache line that lies `offset` bytes into `rows`."""
    return types.void(rows, types.intp), _emit_prefetch
