"""Steps towards each cluster's medians, from histograms that add up across blocks.

For each cluster and feature, values are binned by their offset from the centre, half an octave to
a bin. A bin keeps its weight and its value nearest to the centre. Stepping to that value of the
median's bin never passes the median, so the cost never rises, and steps shrink geometrically until
they land on it exactly. `reach` is where the finite bins end; it follows the size of the steps.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from daskmeans.kernels.jit import kernel
from daskmeans.kernels.rows import NO_WEIGHTS, Rows, is_sparse, read_only

_SIDE = 12  # bins on each side: one from the centre, ten over five octaves, one from `reach` on
_ONE = 1023 * 2  # the exponent and first mantissa bit of 1.0
_SLAB = 1 << 20  # sparse rows are binned this many values at a time


@dataclass(frozen=True)
class Histograms:
    # Both are (k, d, 2 * _SIDE): the bins below the centre, then those above, each going outwards.
    weights: np.ndarray
    nearest: np.ndarray  # negated below the centre, so that the nearest is always the least

    @classmethod
    def of(
        cls,
        rows: Rows,
        weights: np.ndarray | None,
        labels: np.ndarray,
        centers: np.ndarray,
        reach: np.ndarray,
    ) -> Histograms:
        shape = (*centers.shape, 2 * _SIDE)
        result = cls(np.zeros(shape), np.full(shape, np.inf))
        step = max(1, _SLAB // rows.shape[1] if is_sparse(rows) else rows.shape[0])
        for first in range(0, rows.shape[0], step):
            part = slice(first, first + step)
            _bin_rows(
                read_only(rows[part].toarray()) if is_sparse(rows) else rows,
                NO_WEIGHTS if weights is None else weights[part],
                read_only(labels[part], np.int32),
                read_only(centers),
                read_only(1 / reach),
                result.weights,
                result.nearest,
            )
        return result

    def __add__(self, other: Histograms) -> Histograms:
        return Histograms(self.weights + other.weights, np.minimum(self.nearest, other.nearest))

    def step(
        self, centers: np.ndarray, totals: np.ndarray, reach: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, float]:
        """New centres, their reach, and a bound on what the exact medians would gain."""
        centers, reach = np.array(centers, order="C"), np.array(reach, order="C")
        tables = read_only(self.weights), read_only(self.nearest), read_only(totals)
        return centers, reach, _step(*tables, centers, reach)


@kernel()
def _bin_rows(
    rows: np.ndarray,
    weights: np.ndarray,
    labels: np.ndarray,
    centers: np.ndarray,
    inverse_reach: np.ndarray,
    binned: np.ndarray,
    nearest: np.ndarray,
) -> None:
    for i in range(len(rows)):
        weight = weights[i] if len(weights) else 1.0
        if labels[i] < 0 or weight == 0:
            continue
        c = np.uint32(labels[i])
        for f in range(rows.shape[1]):
            value = np.float64(rows[i, f])
            offset = value - centers[c, f]
            if offset != 0:
                half_octaves = (
                    np.float64(abs(offset) * inverse_reach[c, f]).view(np.int64) >> 51
                ) - _ONE
                b = np.uint64(
                    min(max(half_octaves + _SIDE - 1, 0), _SIDE - 1) + _SIDE * (offset > 0)
                )
                binned[c, f, b] += weight
                nearest[c, f, b] = min(nearest[c, f, b], value * np.copysign(1.0, offset))


@kernel()
def _step(
    binned: np.ndarray,
    nearest: np.ndarray,
    totals: np.ndarray,
    centers: np.ndarray,
    reach: np.ndarray,
) -> float:
    available = 0.0
    for c in range(len(centers)):
        half = totals[c] * (0.5 + 1e-12)
        for f in range(centers.shape[1]):
            for side in range(2):
                beyond, found = 0.0, -1
                for b in range(_SIDE - 1, -1, -1):
                    beyond += binned[c, f, side * _SIDE + b]
                    if found < 0 and beyond > half:
                        found = b
                if found < 0:
                    continue
                value = nearest[c, f, side * _SIDE + found] * (2 * side - 1)
                moved = abs(value - centers[c, f])
                farthest = (
                    np.inf if found == _SIDE - 1 else 1.5 * moved if found else reach[c, f] / 32
                )
                available += 2 * (beyond - half) * farthest
                # Quick to grow and slow to shrink, because only a finite bin bounds the gain.
                growth = 32 if found == _SIDE - 1 else 4
                reach[c, f] = max(growth * moved, reach[c, f] / (2 if found else 8), 1e-300)
                centers[c, f] = value
    return available
