"""Sums that do not depend on the order of their terms.

Rows that lie midway between two centres are common, so the last bit of a mean can decide a label.
A sum is therefore a pair of floats: `high`, and in `low` all that `high` lost to rounding (Dekker,
1971; Ogita, Rump and Oishi, "Accurate sum and dot product", 2005). The pair holds about 100 bits,
and results are rounded from its first 77, so chunks, workers and pruning leave no trace in them.

Kernels that use these helpers must not let the compiler reorder their arithmetic.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from daskmeans.kernels.jit import helper, intrinsic, kernel
from daskmeans.kernels.rows import read_only
from daskmeans.kernels.simd.lanes import call_llvm

ROUNDING = 1e-11  # plain sums, such as costs, that differ by less than this share may be equal
_PAIR = types.UniTuple(types.float64, 2)
_KEEPS_24_BITS = 2.0**29 + 1


def emit_multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    """IR for a * b + c, rounded once, on floats or on vectors of them."""
    lanes = f"v{a.type.count}" if isinstance(a.type, ir.VectorType) else ""
    return call_llvm(builder, f"llvm.fma.{lanes}f64", a.type, [a, b, c])


def emit_add(builder: Any, high: Any, low: Any, term: Any) -> tuple[Any, Any]:
    """IR for the pair that results from adding `term`."""
    total = builder.fadd(high, term)
    taken = builder.fsub(total, high)
    lost = builder.fadd(builder.fsub(high, builder.fsub(total, taken)), builder.fsub(term, taken))
    return total, builder.fadd(low, lost)


def emit_add_product(builder: Any, high: Any, low: Any, a: Any, b: Any) -> tuple[Any, Any]:
    product = builder.fmul(a, b)
    lost = emit_multiply_add(builder, a, b, builder.fneg(product))
    return emit_add(builder, high, builder.fadd(low, lost), product)


def _on_floats(emit: Callable, n_arguments: int, returns: Any) -> tuple[Any, Callable]:
    """What an intrinsic returns, for the IR that `emit` writes."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        result = emit(builder, *args)
        return context.make_tuple(builder, returns, result) if returns is _PAIR else result

    return returns(*[types.float64] * n_arguments), generate


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    return _on_floats(emit_multiply_add, 3, types.float64)


@intrinsic
def add(_: Any, high: Any, low: Any, term: Any) -> Any:
    return _on_floats(emit_add, 3, _PAIR)


@intrinsic
def add_product(_: Any, high: Any, low: Any, a: Any, b: Any) -> Any:
    return _on_floats(emit_add_product, 4, _PAIR)


@helper()
def _rounded(high: float, rest: float) -> float:
    """Add `rest` without its last bits, which would decide for a sum midway between two floats."""
    scaled = rest * _KEEPS_24_BITS
    return high + (scaled - (scaled - rest))


@helper()
def quotient(high: float, low: float, by_high: float, by_low: float) -> float:
    """One sum divided by another."""
    (high, low), (by_high, by_low) = add(high, 0.0, low), add(by_high, 0.0, by_low)
    inverse = 1 / by_high
    first = high * inverse
    return _rounded(first, (multiply_add(-first, by_high, high) + (low - first * by_low)) * inverse)


@dataclass(frozen=True)
class Totals:
    """An array of sums, which adds up across blocks."""

    high: np.ndarray
    low: np.ndarray

    @classmethod
    def of(cls, labels: np.ndarray, values: np.ndarray | None, k: int) -> Totals:
        """The sum of `values`, or the number of rows, in each cluster. Label -1 is in none."""
        high, low = np.zeros(k), np.zeros(k)
        if values is None:
            return cls(high + np.bincount(labels + 1, minlength=k + 1)[1:], low)
        _add_by_label(read_only(labels, np.int32), read_only(values, np.float64), high, low)
        return cls(high, low)

    @classmethod
    def overall(cls, values: np.ndarray) -> Totals:
        """The one sum of all `values`."""
        return cls.of(np.zeros(len(values), np.int32), values, 1)

    def __add__(self, other: Totals) -> Totals:
        high, low = np.empty(self.high.shape), np.empty(self.high.shape)
        terms = [read_only(a.ravel()) for a in (self.high, self.low, other.high, other.low)]
        _add_pairs(*terms, high.ravel(), low.ravel())
        return Totals(high, low)

    def __getitem__(self, which: Any) -> Totals:
        return Totals(self.high[which], self.low[which])

    @cached_property
    def values(self) -> np.ndarray:
        values = np.empty(self.high.shape)
        _round_pairs(self.high.ravel(), self.low.ravel(), values.ravel())
        return values


@kernel()
def _add_by_label(
    labels: np.ndarray, values: np.ndarray, high: np.ndarray, low: np.ndarray
) -> None:
    for i in range(len(labels)):
        if labels[i] >= 0:
            c = np.uint32(labels[i])
            high[c], low[c] = add(high[c], low[c], values[i])


@kernel()
def _add_pairs(
    high: np.ndarray,
    low: np.ndarray,
    other_high: np.ndarray,
    other_low: np.ndarray,
    out_high: np.ndarray,
    out_low: np.ndarray,
) -> None:
    for i in range(len(high)):
        out_high[i], out_low[i] = add(high[i], low[i] + other_low[i], other_high[i])


@kernel()
def _round_pairs(high: np.ndarray, low: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(out)):
        total, rest = add(high[i], 0.0, low[i])
        out[i] = _rounded(total, rest)


def comparable(costs: Any) -> Any:
    """Keys that order costs to about eight digits, so that equal costs tie despite rounding.

    Costs are plain sums, whose last bits depend on the chunks. The factor keeps round numbers away
    from the steps between keys.
    """
    fractions, exponents = np.frexp(np.multiply(costs, np.pi / 4))
    return np.ldexp(np.round(fractions * 2**28), exponents - 28)


def ranking(costs: Any) -> np.ndarray:
    """The positions of `costs` from the least up. Of equal ones the first comes first."""
    return np.argsort(comparable(costs), kind="stable")
