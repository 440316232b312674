"""Gaps between dense rows and centres, from direct float64 differences.

A gap is the squared Euclidean distance or, with `manhattan`, the sum of absolute differences.
These are the answers that every faster path must agree with.
"""

from functools import partial
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils

from daskmeans.kernels.jit import helper, intrinsic, kernel
from daskmeans.kernels.simd.lanes import call_llvm, prefetch
from daskmeans.kernels.simd.row_loads import (
    DOUBLES,
    SIDE,
    for_each_eight,
    read_values,
    sum_of_eight,
)


@intrinsic
def gap(_: Any, rows: Any, i: Any, centers: Any, c: Any, manhattan: Any) -> Any:
    """From `rows[i]` to `centers[c]`, in eight running sums.

    A compiler's own vectors would pass over short rows, and add in another order on each CPU.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        arrays = [context.make_array(signature.args[a])(context, builder, args[a]) for a in (0, 2)]
        d = builder.extract_value(arrays[0].shape, 1)
        sums = cgutils.alloca_once_value(builder, DOUBLES(None))

        def add_up(feature: Any, mask: Any, term: Any) -> None:
            row, center = (
                read_values(
                    builder,
                    array.data,
                    builder.add(builder.mul(args[a + 1], d), feature),
                    np.dtype(signature.args[a].dtype.name),
                    mask,
                    DOUBLES,
                )
                for array, a in zip(arrays, (0, 2), strict=True)
            )
            builder.store(builder.fadd(builder.load(sums), term(builder.fsub(row, center))), sums)

        terms = (
            lambda x: call_llvm(builder, f"llvm.fabs.v{SIDE}f64", DOUBLES, [x]),
            lambda x: builder.fmul(x, x),
        )
        with builder.if_else(args[4]) as branches:
            for branch, term in zip(branches, terms, strict=True):
                with branch:
                    for_each_eight(builder, d, partial(add_up, term=term))
        return sum_of_eight(builder, builder.load(sums))

    return types.float64(rows, types.intp, centers, types.intp, types.boolean), emit


@helper()
def prefetch_row(rows: np.ndarray, i: int) -> None:
    """For rows that are picked here and there. The hardware follows a long one by itself."""
    length = rows.shape[1] * rows.itemsize
    for offset in range(0, min(length, 512), 64):
        prefetch(rows, i * length + offset)
    prefetch(rows, i * length + length - 1)


@kernel()
def own_gaps(
    rows: np.ndarray, centers: np.ndarray, labels: np.ndarray, manhattan: bool, out: np.ndarray
) -> None:
    for i in range(len(rows)):
        out[i] = gap(rows, i, centers, labels[i], manhattan)


@kernel()
def nearest(
    rows: np.ndarray,
    centers: np.ndarray,
    manhattan: bool,
    labels: np.ndarray,
    gaps: np.ndarray,
    seconds: np.ndarray,
) -> None:
    """Each row's label, which is -1 if no gap is finite, its gap, and its second least gap."""
    for i in range(len(rows)):
        best, least, second = -1, np.inf, np.inf
        for c in range(len(centers)):
            value = gap(rows, i, centers, c, manhattan)
            best, loser = (c, least) if value < least else (best, value)
            second, least = min(second, loser), min(least, value)
        labels[i], gaps[i], seconds[i] = best, least, second


@kernel(reorder=True)
def all_gaps(rows: np.ndarray, centers: np.ndarray, manhattan: bool, out: np.ndarray) -> None:
    n, d = rows.shape
    k = len(centers)
    in_fours = 0 if manhattan else k - k % 4
    for first in range(0, n, 32):  # a few rows at a time, so that each centre is read from cache
        last = min(first + 32, n)
        for c in range(0, in_fours, 4):
            for i in range(first, last):
                t0 = t1 = t2 = t3 = 0.0
                for f in range(d):
                    x = np.float64(rows[i, f])
                    d0, d1 = x - centers[c, f], x - centers[c + 1, f]
                    d2, d3 = x - centers[c + 2, f], x - centers[c + 3, f]
                    t0, t1, t2, t3 = t0 + d0 * d0, t1 + d1 * d1, t2 + d2 * d2, t3 + d3 * d3
                out[i, c], out[i, c + 1], out[i, c + 2], out[i, c + 3] = t0, t1, t2, t3
        for c in range(in_fours, k):
            for i in range(first, last):
                out[i, c] = gap(rows, i, centers, c, manhattan)
