"""Per-cluster sums of dense rows, which only the rows that changed cluster touch.

The sums are exact, so a row that leaves takes away just what it brought. Squares are taken about
an anchor a, a row of the cluster, and so lose nothing to a large common offset. With S the sum of
w (x - a), the cost about any centre c is sum w|x - c|^2 = Q - 2 (c - a).S + W |c - a|^2.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils

from daskmeans.kernels.direct import gap, prefetch_row
from daskmeans.kernels.exact import Totals, add, emit_add, emit_add_product, multiply_add, quotient
from daskmeans.kernels.jit import helper, intrinsic, kernel
from daskmeans.kernels.nearest.listed import order_by
from daskmeans.kernels.rows import NO_WEIGHTS, read_only
from daskmeans.kernels.simd.lanes import (
    WIDTH,
    aligned_zeros,
    broadcast,
    differ,
    load,
    lowest_bit,
    without_lowest_bit,
)
from daskmeans.kernels.simd.row_loads import (
    DOUBLES,
    SIDE,
    for_each_eight,
    read_values,
    sum_of_eight,
)

_COUNT, _MEMBERS, _WEIGHT, _LOW_WEIGHT, _SQUARES, _PEAK_WEIGHT, _PEAK_SQUARES = range(7)
_ANCHOR, _HIGH, _LOW = range(3)
_BATCH = 4096
_FETCHED = 24  # rows that are on their way from memory
_MOST_CANCELLATION = 256.0  # beyond this a cluster's sums are taken again from its rows


@dataclass(frozen=True)
class DenseSums:
    sums: Totals  # of weight * row
    weights: Totals

    @classmethod
    def of(
        cls, rows: np.ndarray, weights: np.ndarray | None, labels: np.ndarray, k: int
    ) -> DenseSums:
        table = _new_table(k, rows.shape[1])
        labels, totals = read_only(labels, np.int32), Totals.of(labels, weights, k)
        _add_rows(rows, NO_WEIGHTS if weights is None else weights, labels, table)
        sums = (table[:, part, : rows.shape[1]].copy() for part in (_HIGH, _LOW))
        return cls(Totals(*sums), totals)

    def __add__(self, other: DenseSums) -> DenseSums:
        return DenseSums(self.sums + other.sums, self.weights + other.weights)

    def mean_rows(self) -> np.ndarray:
        """Each cluster's mean, or zeros if it has no weight."""
        return self.means(np.zeros(self.sums.high.shape))

    def means(self, otherwise: np.ndarray) -> np.ndarray:
        """Each cluster's mean, or its row of `otherwise` if it has no weight."""
        means = np.array(otherwise, order="C")
        _means(self.sums.high, self.sums.low, self.weights.high, self.weights.low, means)
        return means


def changes_of_sums(
    rows: np.ndarray,
    weights: np.ndarray | None,
    before: np.ndarray,
    after: np.ndarray,
    k: int,
    each: Callable,
) -> DenseSums:
    """What the clusters' sums gain as labels change. `each(function, n)` may use threads."""
    moved = np.flatnonzero(before != after)
    left = moved[before[moved] >= 0]
    picks, labels = np.concatenate([moved, left]), np.concatenate([after[moved], before[left]])
    signed = np.ones(len(picks)) if weights is None else weights[picks]
    signed[len(moved) :] *= -1
    order = order_by(labels, k)
    picks, labels, signed = picks[order], labels[order], signed[order]
    high, low = np.zeros((2, k, rows.shape[1]))

    def add_up(part: slice) -> None:
        own = slice(*np.searchsorted(labels, (part.start, part.stop)))
        table = _new_table(1, rows.shape[1])
        _add_runs(rows, picks[own], labels[own], signed[own], weights is not None, table, high, low)

    each(add_up, k)
    return DenseSums(Totals(high, low), Totals.of(labels, signed, k))


@kernel()
def _add_runs(
    rows: np.ndarray,
    picks: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    rounds: bool,
    table: np.ndarray,
    high: np.ndarray,
    low: np.ndarray,
) -> None:
    for j in range(len(picks)):
        prefetch_row(rows, picks[min(j + 4, len(picks) - 1)])
        _add_row(rows, picks[j], weights[j], rounds, table, 0)
        if j + 1 == len(picks) or labels[j + 1] != labels[j]:
            for f in range(rows.shape[1]):
                high[labels[j], f], low[labels[j], f] = table[0, _HIGH, f], table[0, _LOW, f]
                table[0, _HIGH, f] = table[0, _LOW, f] = 0


class Ledger:
    """The moments of each cluster in one block, kept up to date as labels change."""

    def __init__(self, n_rows: int, n_features: int) -> None:
        self.counted = np.full(n_rows, -1, np.int32)
        self.table = _new_table(0, n_features)
        self.moments = np.zeros((0, 7))

    @staticmethod
    def nbytes(k: int, d: int) -> int:
        return 3 * 8 * k * d

    def update(
        self, rows: np.ndarray, weights: np.ndarray | None, labels: np.ndarray, centers: np.ndarray
    ) -> tuple[DenseSums, np.ndarray, np.ndarray]:
        """Each cluster's sums, number of rows and cost. Rows labelled -1 are left out."""
        k = len(centers)
        if (known := len(self.moments)) < k:
            table, moments = _new_table(k, rows.shape[1]), np.zeros((k, 7))
            table[:known], moments[:known] = self.table, self.moments
            self.table, self.moments = table, moments
        weights = NO_WEIGHTS if weights is None else weights
        state = self.table, self.moments
        costs, stale = np.empty(k), np.empty(k, np.bool_)
        high, low = np.empty(centers.shape), np.empty(centers.shape)
        _move_rows(rows, weights, labels, self.counted, *state)
        if _read_off(centers, *state, high, low, costs, stale):
            _restart(rows, weights, centers, stale, np.full(k, np.inf), self.counted, *state)
            _move_rows(rows, weights, labels, self.counted, *state)
            _read_off(centers, *state, high, low, costs, stale)
        moments = self.moments[:k].T.copy()
        sums = DenseSums(Totals(high, low), Totals(moments[_WEIGHT], moments[_LOW_WEIGHT]))
        return sums, moments[_COUNT].astype(np.int64), costs


def _new_table(k: int, d: int) -> np.ndarray:
    """For each cluster its anchor and both parts of its sum, padded to whole vectors."""
    return aligned_zeros((k, 3, d + -d % SIDE), np.float64)


@intrinsic
def _add_row(_: Any, rows: Any, i: Any, weight: Any, rounds: Any, table: Any, c: Any) -> Any:
    """Add `weight` times row `i` to the sum of cluster `c`, and return its gap to the anchor.

    `rounds` says whether that product can round, which it cannot for a weight of 1 or -1.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        source, target = (
            context.make_array(signature.args[a])(context, builder, args[a]) for a in (0, 4)
        )
        d, padded = builder.extract_value(source.shape, 1), builder.extract_value(target.shape, 2)
        factor, dtype = broadcast(builder, args[2], SIDE), np.dtype(signature.args[0].dtype.name)
        squares = cgutils.alloca_once_value(builder, DOUBLES(None))

        def place(part: int, feature: Any) -> Any:
            line = builder.add(builder.mul(args[5], d.type(3)), d.type(part))
            offset = builder.add(builder.mul(line, padded), feature)
            return builder.bitcast(builder.gep(target.data, [offset]), DOUBLES.as_pointer())

        def add_up(feature: Any, mask: Any, rounds: bool) -> None:
            at = builder.add(builder.mul(args[1], d), feature)
            row = read_values(builder, source.data, at, dtype, mask, DOUBLES)
            places = [place(part, feature) for part in (_ANCHOR, _HIGH, _LOW)]
            anchor, high, low = (builder.load(each, align=8) for each in places)
            if rounds:
                pair = emit_add_product(builder, high, low, factor, row)
            else:
                pair = emit_add(builder, high, low, builder.fmul(factor, row))
            for value, where in zip(pair, places[1:], strict=True):
                builder.store(value, where, align=8)
            offset = builder.fsub(row, anchor)
            builder.store(
                builder.fadd(builder.load(squares), builder.fmul(offset, offset)), squares
            )

        with builder.if_else(args[3]) as branches:
            for branch, rounds in zip(branches, (True, False), strict=True):
                with branch:
                    for_each_eight(builder, d, partial(add_up, rounds=rounds))
        return sum_of_eight(builder, builder.load(squares))

    return types.float64(rows, types.intp, types.float64, types.boolean, table, types.intp), emit


@kernel()
def _add_rows(rows: np.ndarray, weights: np.ndarray, labels: np.ndarray, table: np.ndarray) -> None:
    for i in range(len(rows)):
        if labels[i] >= 0:
            weight = weights[i] if len(weights) else 1.0
            _add_row(rows, i, weight, len(weights) > 0, table, labels[i])


@helper()
def _empty(c: int, table: np.ndarray, moments: np.ndarray, first: int) -> None:
    """Set the sums of cluster `c` to 0, and its moments from `first` on."""
    for f in range(table.shape[2]):
        table[c, _HIGH, f] = table[c, _LOW, f] = 0
    for m in range(first, moments.shape[1]):
        moments[c, m] = 0


@kernel()
def _move_rows(
    rows: np.ndarray,
    weights: np.ndarray,
    labels: np.ndarray,
    counted: np.ndarray,
    table: np.ndarray,
    moments: np.ndarray,
) -> None:
    n, d = rows.shape
    picks = np.empty(_BATCH + WIDTH, np.uint64)
    for first in range(0, n, _BATCH):
        last, count = min(first + _BATCH, n), 0
        for t in range(first // WIDTH, last // WIDTH):
            changed = differ(load(labels, t), load(counted, t))
            while changed:
                picks[count] = t * WIDTH + lowest_bit(changed)
                if count < _FETCHED:
                    prefetch_row(rows, np.int64(picks[count]))
                count, changed = count + 1, without_lowest_bit(changed)
        for i in range(last - last % WIDTH, last):
            picks[count] = i
            count += labels[i] != counted[i]

        # All out of their old clusters, then all into their new ones: two predictable loops.
        for leaving in range(1, -1, -1):
            sign = -1.0 if leaving else 1.0
            for j in range(count):
                i = picks[j]
                label = counted[i] if leaving else labels[i]
                if label < 0:
                    continue
                if leaving and j + _FETCHED < count:
                    prefetch_row(rows, np.int64(picks[j + _FETCHED]))
                c, weight = np.uint32(label), weights[i] if len(weights) else 1.0
                moments[c, _COUNT] += sign
                if weight == 0:
                    continue
                if moments[c, _PEAK_WEIGHT] == 0:
                    moments[c, _PEAK_WEIGHT] = weight
                    for f in range(d):
                        table[c, _ANCHOR, f] = rows[i, f]
                signed = sign * weight
                squares = _add_row(rows, i, signed, len(weights) > 0, table, c)
                if leaving:
                    moments[c, _PEAK_WEIGHT] = max(moments[c, _PEAK_WEIGHT], moments[c, _WEIGHT])
                    moments[c, _PEAK_SQUARES] = max(moments[c, _PEAK_SQUARES], moments[c, _SQUARES])
                moments[c, _MEMBERS] += sign
                moments[c, _WEIGHT], moments[c, _LOW_WEIGHT] = add(
                    moments[c, _WEIGHT], moments[c, _LOW_WEIGHT], signed
                )
                moments[c, _SQUARES] += signed * squares
                if leaving and moments[c, _MEMBERS] == 0:
                    _empty(c, table, moments, _WEIGHT)
        for j in range(count):
            counted[picks[j]] = labels[picks[j]]


@helper(reorder=True)
def _plus(total: float, term: float) -> float:
    """An addition that may be reordered, and so vectorised, in a kernel whose others may not."""
    return total + term


@kernel()
def _read_off(
    centers: np.ndarray,
    table: np.ndarray,
    moments: np.ndarray,
    highs: np.ndarray,
    lows: np.ndarray,
    costs: np.ndarray,
    stale: np.ndarray,
) -> bool:
    """Fill in the sums and costs. Flag the clusters in which too much has cancelled."""
    any_stale = False
    for c in range(len(centers)):
        weight, low_weight = moments[c, _WEIGHT], moments[c, _LOW_WEIGHT]
        cost = moments[c, _SQUARES]
        for f in range(centers.shape[1]):
            anchor, high, low = table[c, _ANCHOR, f], table[c, _HIGH, f], table[c, _LOW, f]
            offset, highs[c, f], lows[c, f] = centers[c, f] - anchor, high, low
            about = multiply_add(-weight, anchor, high) + (low - low_weight * anchor)
            cost = _plus(cost, offset * ((weight + low_weight) * offset - 2 * about))
        costs[c] = cost
        squares = max(moments[c, _PEAK_SQUARES], moments[c, _SQUARES])
        stale[c] = (squares > _MOST_CANCELLATION * cost) | (
            moments[c, _PEAK_WEIGHT] > _MOST_CANCELLATION * weight
        )
        any_stale |= stale[c]
    return any_stale


@kernel()
def _restart(
    rows: np.ndarray,
    weights: np.ndarray,
    centers: np.ndarray,
    stale: np.ndarray,
    least: np.ndarray,
    counted: np.ndarray,
    table: np.ndarray,
    moments: np.ndarray,
) -> None:
    """Empty the stale clusters, and anchor each at the row nearest its centre.

    About that row the squares are at most four times the cost.
    """
    for i in range(len(rows)):
        c = counted[i]
        if c < 0 or not stale[c]:
            continue
        counted[i] = -1
        weight = weights[i] if len(weights) else 1.0
        distance = gap(rows, i, centers, c, False)
        if weight > 0 and distance < least[c]:
            least[c] = distance
            _empty(c, table, moments, _COUNT)
            moments[c, _PEAK_WEIGHT] = weight  # tells `_move_rows` that the anchor is set
            for f in range(rows.shape[1]):
                table[c, _ANCHOR, f] = rows[i, f]


@kernel()
def _means(
    high: np.ndarray,
    low: np.ndarray,
    weights: np.ndarray,
    low_weights: np.ndarray,
    means: np.ndarray,
) -> None:
    for c in range(len(weights)):
        weight, low_weight = weights[c], low_weights[c]
        if weight > 0:
            for f in range(means.shape[1]):
                means[c, f] = quotient(high[c, f], low[c, f], weight, low_weight)
