"""Steps towards each cluster's medians, from histograms that add up across blocks.

For each cluster and feature, values are binned by their offset from the centre, half an octave to
a bin. A bin keeps its weight and its value nearest to the centre. Stepping to that value of the
median's bin never passes the median, so the cost never rises, and steps shrink geometrically until
they land on it exactly. `reach` is where the narrow bins end; it follows the size of the steps.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from daskmeans.kernels.jit import kernel
from daskmeans.kernels.rows import NO_WEIGHTS, Rows, is_sparse, read_only

# Where the bins of one side meet, in units of `reach`. The last few are wide. They catch a median
# that changing labels have pushed past `reach`, and so still bound what is left to gain.
_EDGES = np.array(
    [*(step * 2.0**octave for octave in range(-5, 0) for step in (1, 1.5)), 1, 8, 128]
)
_SIDE = len(_EDGES) + 1
# The bin by the sign, exponent and first mantissa bit of an offset. A search would be branches.
_OUTWARDS = np.searchsorted(_EDGES, (np.arange(4096) << 51).view(np.float64), side="right")
_BINS = np.concatenate([_SIDE + _OUTWARDS, _OUTWARDS]).astype(np.int8)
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
                result.weights.reshape(-1),
                result.nearest.reshape(-1),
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
    d = rows.shape[1]
    for i in range(len(rows)):
        weight = weights[i] if len(weights) else 1.0
        if labels[i] < 0 or weight == 0:
            continue
        c = np.uint32(labels[i])
        for f in range(d):
            value = np.float64(rows[i, f])
            offset = value - centers[c, f]
            if offset != 0:
                bits = np.float64(offset * inverse_reach[c, f]).view(np.uint64) >> np.uint64(51)
                at = np.uint64((c * d + f) * 2 * _SIDE + _BINS[bits])
                binned[at] += weight
                outwards, least = value * np.copysign(1.0, offset), nearest[at]
                nearest[at] = outwards if outwards < least else least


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
                farthest = np.inf if found == _SIDE - 1 else _EDGES[found] * reach[c, f]
                available += 2 * (beyond - half) * farthest
                # Quick to grow and slow to shrink, because only a narrow bin bounds the gain well.
                growth = 32 if moved >= reach[c, f] else 4
                reach[c, f] = max(growth * moved, reach[c, f] / (2 if found else 8), 1e-300)
                centers[c, f] = value
    return available
