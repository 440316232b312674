"""Column statistics, and the rescaling of rows."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from daskmeans.kernels.exact import Totals
from daskmeans.kernels.jit import kernel
from daskmeans.kernels.rows import NO_WEIGHTS, Rows, is_sparse, read_only, with_values

_FOLD = 32
_SLAB = 128  # rows that are added in turn; the slabs are then added in pairs, which loses less


@dataclass(frozen=True)
class Moments:
    """For each column, over its values that are not NaN."""

    weights: np.ndarray
    anchors: np.ndarray  # typical values, kept apart so that a large offset costs no precision
    offsets: np.ndarray  # from the anchors to the means
    squares: np.ndarray  # the weighted sum of squared deviations from the mean
    reach: float  # about the largest deviation in any column

    @property
    def means(self) -> np.ndarray:
        return self.anchors + self.offsets

    def __add__(self, other: Moments) -> Moments:
        weights = self.weights + other.weights
        share = other.weights / np.where(weights > 0, weights, 1)
        step = (other.anchors - self.anchors) + (other.offsets - self.offsets)
        step = np.where(self.weights * share > 0, step, 0)
        return Moments(
            weights,
            np.where(self.weights > 0, self.anchors, other.anchors),
            np.where(self.weights > 0, self.offsets + share * step, other.offsets),
            self.squares + other.squares + step**2 * self.weights * share,
            max(self.reach, other.reach, np.abs(step).max()),
        )


def column_moments(rows: Rows, weights: np.ndarray | None, *, gaps: bool = False) -> Moments:
    """Unless `gaps` allows for NaN, any value that is not finite spoils its column's squares."""
    n, d = rows.shape
    total = np.full(d, n if weights is None else weights.sum(), np.float64)
    with np.errstate(all="ignore"):
        if is_sparse(rows):
            return _sparse_moments(rows, weights, gaps)
        anchor = np.zeros(d)
        counted = rows if weights is None or weights.all() else rows[weights > 0]
        if len(counted):  # sums about a typical value, so that a large offset does not cancel
            anchor[:] = np.sort(counted[:: -(-len(counted) // 9)], axis=0)[
                min(len(counted), 5) // 2
            ]
        if gaps:
            absent = np.isnan(rows)
            total = _about_anchor(read_only(~absent, np.uint8), weights, np.zeros(d))[0]
            for f in np.flatnonzero(np.isnan(anchor)):
                anchor[f] = np.nan_to_num(np.fmin.reduce(counted[:, f]))
            rows = read_only(np.where(absent, anchor.astype(rows.dtype), rows))
        sums, squares, reach = _about_anchor(rows, weights, anchor)
        offset = sums / np.where(total > 0, total, 1)
        return Moments(total, anchor, offset, np.maximum(squares - sums * offset, 0), reach)


def _about_anchor(
    rows: np.ndarray, weights: np.ndarray | None, anchor: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """The sums of the deviations and of their squares, and about the largest deviation."""
    n, d = rows.shape
    # Short rows are taken several as one, or the loop over features would not fill a vector.
    fold = _FOLD if weights is None and d < 64 else 1
    anchors, reach, whole = np.tile(anchor, fold), np.zeros(fold * d), n - n % fold
    slabs = np.zeros((2, whole // fold // _SLAB + 1, fold * d))
    weights = NO_WEIGHTS if weights is None else weights
    _add_up(rows[:whole].reshape(-1, fold * d), weights, anchors, *slabs, reach)
    _add_up(rows[whole:], weights, anchors, *slabs, reach)
    sums, squares = slabs.reshape(2, -1, d).transpose(0, 2, 1).copy().sum(axis=2)
    return sums, squares, reach.max()


def _sparse_moments(rows: Rows, weights: np.ndarray | None, gaps: bool) -> Moments:
    def by_column(terms: np.ndarray | None) -> np.ndarray:
        return Totals.of(rows.indices, terms, rows.shape[1]).values

    def weighted(terms: np.ndarray) -> np.ndarray:
        return by_column(terms if spread is None else spread * terms)

    spread = None if weights is None else np.repeat(weights, np.diff(rows.indptr))
    whole = rows.shape[0] if weights is None else Totals.overall(weights).values[0]
    values, total = rows.data, np.full(rows.shape[1], whole, np.float64)
    zeros, absent = total - by_column(spread), np.isnan(values) if gaps else None
    if absent is not None:
        values, total = np.where(absent, 0, values), total - weighted(absent)
    divisor = np.where(total > 0, total, 1)
    anchors = weighted(values) / divisor
    deviations = values - anchors[rows.indices]
    if absent is not None:
        deviations[absent] = 0
    offsets = (weighted(deviations) - zeros * anchors) / divisor
    squares = weighted(deviations**2) + zeros * anchors**2
    return Moments(total, anchors, offsets, squares, np.abs(values).max(initial=0))


@kernel(reorder=True)
def _add_up(
    rows: np.ndarray,
    weights: np.ndarray,
    anchor: np.ndarray,
    sums: np.ndarray,
    squares: np.ndarray,
    reach: np.ndarray,
) -> None:
    last = len(rows) - 1
    for i in range(0, len(rows), 2):  # two rows at a time halve the traffic to the totals
        j, slab = min(i + 1, last), i // _SLAB
        w, v = (weights[i], weights[j]) if len(weights) else (1.0, 1.0)
        v = v if j > i else 0.0
        for f in range(rows.shape[1]):
            x, y = np.float64(rows[i, f]) - anchor[f], np.float64(rows[j, f]) - anchor[f]
            sums[slab, f] += w * x + v * y
            squares[slab, f] += w * x * x + v * y * y
            reach[f] = max(reach[f], abs(x) + abs(y))


def rescale(rows: Rows, shift: np.ndarray, scale: np.ndarray) -> Rows:
    """(rows - shift) / scale, in float64. Sparse rows stay sparse if the shift is 0."""
    if is_sparse(rows) and not shift.any():
        return with_values(rows, rows.data / scale[rows.indices])
    rows = read_only(rows.toarray()) if is_sparse(rows) else rows
    out = np.empty(rows.shape)
    _rescale(rows, read_only(shift), read_only(scale), out)
    return out


@kernel()
def _rescale(rows: np.ndarray, shift: np.ndarray, scale: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(rows)):
        for f in range(rows.shape[1]):
            out[i, f] = (rows[i, f] - shift[f]) / scale[f]


def normalize(rows: Rows) -> tuple[Rows, np.ndarray]:
    """Rows of length 1, in float64, and which of them have no direction and stay 0."""
    zero = np.empty(rows.shape[0], np.bool_)
    if is_sparse(rows):
        values = np.empty(len(rows.data))
        _normalize(read_only(rows.data), read_only(rows.indptr, np.int64), values, zero)
        return with_values(rows, values), zero
    out = np.empty(rows.shape)
    starts = read_only(np.arange(len(rows) + 1) * rows.shape[1])
    _normalize(read_only(rows).reshape(-1), starts, out.reshape(-1), zero)
    return read_only(out), zero


@kernel(reorder=True)
def _normalize(values: np.ndarray, starts: np.ndarray, out: np.ndarray, zero: np.ndarray) -> None:
    for i in range(len(zero)):
        start, stop = np.uint64(starts[i]), np.uint64(starts[i + 1])
        squares = 0.0
        for p in range(start, stop):
            squares += np.float64(values[p]) * np.float64(values[p])
        length = np.sqrt(squares)
        if not 1e-280 < squares < 1e280:  # the squares may have left float64's range
            length = 0.0
            for p in range(start, stop):
                length = np.hypot(length, np.float64(values[p]))
        zero[i] = length == 0
        for p in range(start, stop):
            out[p] = 0.0 if length == 0 else values[p] / length


def signed_log(values: np.ndarray) -> np.ndarray:
    """sign(x)·log(1 + |x|), in float64."""
    logs = np.abs(values, dtype=np.float64)
    return np.copysign(np.log1p(logs, out=logs), values, out=logs)


def signed_exp(logs: np.ndarray) -> np.ndarray:
    """Undoes `signed_log`."""
    return np.copysign(np.expm1(np.abs(logs)), logs)


def with_logs(rows: Rows, logged: tuple[int, ...]) -> Rows:
    """The rows with these features on the log scale."""
    if not logged:
        return rows
    if is_sparse(rows):
        chosen = np.isin(rows.indices, logged)
        return with_values(rows, np.where(chosen, signed_log(rows.data), rows.data))
    if len(logged) == rows.shape[1]:
        return read_only(signed_log(rows))
    out = rows.astype(np.float64)
    out[:, logged] = signed_log(rows[:, logged])
    return read_only(out)


def largest_magnitude(values: np.ndarray) -> float:
    """The largest absolute value of a flat float array, or NaN if it has one."""
    bits = read_only(values).view(f"i{values.itemsize}")
    # As integers, magnitudes keep their order and NaN comes last; and a maximum vectorises.
    largest = _largest_bits(bits, bits.dtype.type(np.iinfo(bits.dtype).max))
    return float(bits.dtype.type(largest).view(values.dtype))


@kernel()
def _largest_bits(bits: np.ndarray, without_sign: np.integer) -> np.integer:
    largest = bits.dtype.type(0)
    for i in range(len(bits)):
        largest = max(largest, bits.dtype.type(bits[i] & without_sign))
    return largest
