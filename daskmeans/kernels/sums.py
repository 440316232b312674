"""Per-cluster sums of dense rows, which only the rows that changed cluster touch.

Sums are taken about an anchor, a row of the cluster. Differences between rows are exact for
integers and for identical rows, and lose nothing to a large common offset. The cost about any
centre c follows from the moments: sum w|x - c|^2 = Q - 2 (c - a).S + W |c - a|^2.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from daskmeans.kernels.direct import gap, prefetch_row
from daskmeans.kernels.jit import kernel
from daskmeans.kernels.lanes import WIDTH, differ, load, lowest_bit, without_lowest_bit
from daskmeans.kernels.rows import NO_WEIGHTS, read_only

_COUNT, _MEMBERS, _WEIGHT, _SQUARES, _PEAK_WEIGHT, _PEAK_SQUARES = range(6)
_BATCH = 1024
_MOST_CANCELLATION = 256.0  # beyond this a cluster's sums are taken again from its rows


@dataclass(frozen=True)
class AnchoredSums:
    anchors: np.ndarray
    sums: np.ndarray  # of weight * (row - anchor)
    weights: np.ndarray

    def __add__(self, other: AnchoredSums) -> AnchoredSums:
        adopts = other.weights[self.weights == 0].any() or not self.anchors.flags.writeable
        anchors, sums = self.anchors.copy() if adopts else self.anchors, np.empty(self.sums.shape)
        _merge(anchors, *self._arrays()[1:], *other._arrays(), sums)
        return AnchoredSums(anchors, sums, self.weights + other.weights)

    def means(self, otherwise: np.ndarray) -> np.ndarray:
        """Each cluster's mean, or its row of `otherwise` if it has no weight."""
        means = np.array(otherwise, order="C")
        _means(*self._arrays(), means)
        return means

    def _arrays(self) -> list[np.ndarray]:
        return [read_only(a) for a in (self.anchors, self.sums, self.weights)]


class Ledger:
    """The moments of each cluster in one block, kept up to date as labels change."""

    def __init__(self, n_rows: int, n_features: int) -> None:
        self.counted = np.full(n_rows, -1, np.int32)
        self.anchors, self.sums = np.zeros((2, 0, n_features))
        self.moments = np.zeros((0, 6))

    def update(
        self, rows: np.ndarray, weights: np.ndarray | None, labels: np.ndarray, centers: np.ndarray
    ) -> tuple[AnchoredSums, np.ndarray, np.ndarray]:
        """Each cluster's sums, number of rows and cost. Rows labelled -1 are left out."""
        k = len(centers)
        if (more := k - len(self.moments)) > 0:
            self.anchors, self.sums, self.moments = (
                np.concatenate([a, np.zeros((more, a.shape[1]))])
                for a in (self.anchors, self.sums, self.moments)
            )
        weights = NO_WEIGHTS if weights is None else weights
        state = self.counted, self.anchors, self.sums, self.moments
        costs, stale = np.empty(k), np.zeros(k, np.bool_)
        _move_rows(rows, weights, labels, *state)
        if _costs(centers, self.anchors, self.sums, self.moments, costs, stale):
            _restart(rows, weights, centers, stale, np.full(k, np.inf), *state)
            _move_rows(rows, weights, labels, *state)
            _costs(centers, self.anchors, self.sums, self.moments, costs, stale)
        totals = AnchoredSums(
            self.anchors[:k].copy(), self.sums[:k].copy(), self.moments[:k, _WEIGHT].copy()
        )
        return totals, self.moments[:k, _COUNT].astype(np.int64), costs


@kernel(reorder=True)
def _move_rows(
    rows: np.ndarray,
    weights: np.ndarray,
    labels: np.ndarray,
    counted: np.ndarray,
    anchors: np.ndarray,
    sums: np.ndarray,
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
                if leaving and j + 8 < count:
                    prefetch_row(rows, np.int64(picks[j + 8]))
                c, weight = np.uint32(label), weights[i] if len(weights) else 1.0
                moments[c, _COUNT] += sign
                if weight == 0:
                    continue
                if moments[c, _PEAK_WEIGHT] == 0:
                    moments[c, _PEAK_WEIGHT] = weight
                    for f in range(d):
                        anchors[c, f] = rows[i, f]
                signed, squares = sign * weight, 0.0
                for f in range(d):
                    difference = np.float64(rows[i, f]) - anchors[c, f]
                    sums[c, f] += signed * difference
                    squares += difference * difference
                if leaving:
                    moments[c, _PEAK_WEIGHT] = max(moments[c, _PEAK_WEIGHT], moments[c, _WEIGHT])
                    moments[c, _PEAK_SQUARES] = max(moments[c, _PEAK_SQUARES], moments[c, _SQUARES])
                moments[c, _MEMBERS] += sign
                moments[c, _WEIGHT] += signed
                moments[c, _SQUARES] += signed * squares
                if leaving and moments[c, _MEMBERS] == 0:
                    for f in range(d):
                        sums[c, f] = 0
                    for m in range(_WEIGHT, moments.shape[1]):
                        moments[c, m] = 0
        for j in range(count):
            counted[picks[j]] = labels[picks[j]]


@kernel(reorder=True)
def _costs(
    centers: np.ndarray,
    anchors: np.ndarray,
    sums: np.ndarray,
    moments: np.ndarray,
    costs: np.ndarray,
    stale: np.ndarray,
) -> bool:
    """Fill `costs`, and flag the clusters in which too much has cancelled to trust them."""
    any_stale = False
    for c in range(len(centers)):
        weight, cost = moments[c, _WEIGHT], moments[c, _SQUARES]
        for f in range(centers.shape[1]):
            offset = centers[c, f] - anchors[c, f]
            cost += offset * (weight * offset - 2 * sums[c, f])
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
    anchors: np.ndarray,
    sums: np.ndarray,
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
            for m in range(moments.shape[1]):
                moments[c, m] = 0
            moments[c, _PEAK_WEIGHT] = weight  # tells `_move_rows` that the anchor is set
            for f in range(rows.shape[1]):
                anchors[c, f], sums[c, f] = rows[i, f], 0


@kernel()
def _merge(
    anchors: np.ndarray,
    sums: np.ndarray,
    weights: np.ndarray,
    other_anchors: np.ndarray,
    other_sums: np.ndarray,
    other_weights: np.ndarray,
    out: np.ndarray,
) -> None:
    for c in range(len(weights)):
        weight = other_weights[c]
        if weights[c] == 0 and weight > 0:
            for f in range(sums.shape[1]):
                anchors[c, f] = other_anchors[c, f]
        for f in range(sums.shape[1]):
            out[c, f] = sums[c, f] + (
                other_sums[c, f] + weight * (other_anchors[c, f] - anchors[c, f])
            )


@kernel()
def _means(anchors: np.ndarray, sums: np.ndarray, weights: np.ndarray, means: np.ndarray) -> None:
    for c in range(len(weights)):
        if weights[c] > 0:
            for f in range(sums.shape[1]):
                # In this form the mean of integers does not depend on the anchor.
                mean = (anchors[c, f] * weights[c] + sums[c, f]) / weights[c]
                means[c, f] = anchors[c, f] if sums[c, f] == 0 else mean
