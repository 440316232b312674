"""Scores one sparse row against many centres. Here each lane is a centre, in float64."""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils

from daskmeans.kernels.jit import intrinsic
from daskmeans.kernels.simd.lanes import I32, broadcast, call_llvm, shuffle
from daskmeans.kernels.simd.row_loads import DOUBLES, SIDE, first_lanes, read_values

AT_ONCE = 4 * SIDE  # centres, whose scores stay in registers


def _vector_at(builder: Any, array: Any, offset: Any) -> Any:
    return builder.bitcast(builder.gep(array.data, [offset]), DOUBLES.as_pointer())


def _absolute(builder: Any, x: Any) -> Any:
    return call_llvm(builder, f"llvm.fabs.v{SIDE}f64", DOUBLES, [x])


def _with_term(builder: Any, total: Any, x: Any, c: Any, manhattan: bool) -> Any:
    """`total` plus |x - c| - |x| - |c|, or else plus -2xc."""
    if manhattan:
        both = builder.fadd(_absolute(builder, c), _absolute(builder, x))
        return builder.fadd(total, builder.fsub(_absolute(builder, builder.fsub(x, c)), both))
    terms = builder.fmul(x, DOUBLES([-2.0] * SIDE)), c, total
    return call_llvm(builder, f"llvm.fmuladd.v{SIDE}f64", DOUBLES, terms)


@intrinsic
def score_some(
    _: Any,
    values: Any,
    indices: Any,
    start: Any,
    stop: Any,
    columns: Any,
    first: Any,
    manhattan: Any,
    out: Any,
) -> Any:
    """Put into `out` the gaps to AT_ONCE centres from `first` on, less the sizes of row and centre.

    The row is `values[start:stop]`, and its size is returned.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values, indices, columns, out = (
            context.make_array(signature.args[a])(context, builder, args[a]) for a in (0, 1, 4, 7)
        )
        start, stop, first, word = args[2], args[3], args[5], args[2].type
        k = builder.extract_value(columns.shape, 1)
        size = cgutils.alloca_once_value(builder, DOUBLES(None))

        def score(offsets: list[Any], mask: Any, manhattan: bool) -> None:
            totals = [cgutils.alloca_once_value(builder, DOUBLES(None)) for _ in offsets]
            with cgutils.for_range_slice(builder, start, stop, word(1)) as (p, _):
                x, f = (builder.load(builder.gep(array.data, [p])) for array in (values, indices))
                x, line = broadcast(builder, x, SIDE), builder.mul(builder.sext(f, word), k)
                own = _absolute(builder, x) if manhattan else builder.fmul(x, x)
                builder.store(builder.fadd(builder.load(size), own), size)
                for offset, total in zip(offsets, totals, strict=True):
                    at = builder.add(line, offset)
                    c = read_values(builder, columns.data, at, np.dtype(float), mask, DOUBLES)
                    builder.store(_with_term(builder, builder.load(total), x, c, manhattan), total)
            for offset, total in zip(offsets, totals, strict=True):
                builder.store(builder.load(total), _vector_at(builder, out, offset), align=8)

        def by_metric(offsets: list[Any], mask: Any) -> None:
            with builder.if_else(args[6]) as branches:
                for branch, manhattan in zip(branches, (True, False), strict=True):
                    with branch:
                        score(offsets, mask, manhattan)

        with builder.if_else(builder.icmp_signed("<=", k, word(SIDE))) as (few, many):
            with few:
                by_metric([word(0)], first_lanes(builder, k))
            with many:  # vectors that would pass the last centre overlap instead
                last = builder.sub(k, word(SIDE))
                starts = (builder.add(first, word(j)) for j in range(0, AT_ONCE, SIDE))
                by_metric(
                    [builder.select(builder.icmp_signed("<", o, last), o, last) for o in starts],
                    None,
                )
        return builder.extract_element(builder.load(size), I32(0))

    index = types.intp
    return types.float64(values, indices, index, index, columns, index, types.boolean, out), emit


def _merged(builder: Any, a: list[Any], b: list[Any]) -> list[Any]:
    """Of two sets of (least, second least, place of the least), that of their union."""

    def pick(x: Any, y: Any, then: Any, otherwise: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", x, y), then, otherwise)

    loser, second = pick(b[0], a[0], a[0], b[0]), pick(b[1], a[1], b[1], a[1])
    return [
        pick(b[0], a[0], b[0], a[0]),
        pick(loser, second, loser, second),
        pick(b[0], a[0], b[2], a[2]),
    ]


@intrinsic
def two_least(_: Any, scores: Any, sizes: Any) -> Any:
    """The least of `scores + sizes`, the second least, and a place of the least, as a float.

    Both are padded to whole vectors. NaN is passed over.
    """
    result = types.UniTuple(types.float64, 3)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        arrays = [context.make_array(signature.args[a])(context, builder, args[a]) for a in (0, 1)]
        length, infinite = builder.extract_value(arrays[0].shape, 0), DOUBLES([np.inf] * SIDE)
        held = [cgutils.alloca_once_value(builder, v) for v in (infinite, infinite, DOUBLES(None))]
        with cgutils.for_range_slice(builder, length.type(0), length, length.type(SIDE)) as (c, _):
            terms = (builder.load(_vector_at(builder, array, c), align=8) for array in arrays)
            first = broadcast(builder, builder.sitofp(c, DOUBLES.element), SIDE)
            places = builder.fadd(first, DOUBLES([float(lane) for lane in range(SIDE)]))
            new = [builder.fadd(*terms), infinite, places]
            for value, place in zip(
                _merged(builder, [*map(builder.load, held)], new), held, strict=True
            ):
                builder.store(value, place)
        best = [*map(builder.load, held)]
        for half in (4, 2, 1):
            halves = (
                [shuffle(builder, v, v, [*range(at, at + half)]) for v in best] for at in (0, half)
            )
            best = _merged(builder, *halves)
        return context.make_tuple(
            builder, result, [builder.extract_element(v, I32(0)) for v in best]
        )

    return result(scores, sizes), emit
