"""One sweep in which both centres move as soon as a row changes cluster.

A row moves if that lowers the cost once both centres have followed it (Hartigan and Wong, 1979;
for unit centres, Dhillon, Guan and Kogan, 2002).
"""

import numpy as np

from daskmeans.kernels.direct import gap
from daskmeans.kernels.jit import helper, kernel
from daskmeans.kernels.rows import Rows, is_sparse, read_only
from daskmeans.kernels.simd.borrowing import borrowed

_EVERY_CLUSTER = np.empty((0, 0), np.int32)


@helper()
def change_of_cost(weight: float, gap: float, mass: float, unit: bool) -> float:
    """How much a row changes the gaps of a cluster by joining it, or with -weight by leaving it.

    `mass` is the cluster's weight or, for unit centres, the length of its sum.
    """
    after = mass + weight
    if unit:
        after = (after + np.sqrt(max(after * after - mass * weight * gap, 0.0))) / 2
    return weight * gap * mass / after if after > 0 else -np.inf


@helper(reorder=True)
def _point_along(
    means: np.ndarray, totals: np.ndarray, c: int, centers: np.ndarray, masses: np.ndarray
) -> None:
    squares = 0.0
    for f in range(means.shape[1]):
        squares += means[c, f] ** 2
    length = max(np.sqrt(squares), 1e-300)
    masses[c] = totals[c] * length
    for f in range(means.shape[1]):
        centers[c, f] = means[c, f] / length


@helper()
def _best_cluster(gaps: np.ndarray, masses: np.ndarray, old: int, weight: float, unit: bool) -> int:
    new, least = old, -change_of_cost(-weight, gaps[old], masses[old], unit) * (1 - 1e-12)
    for c in range(len(gaps)):
        value = change_of_cost(weight, gaps[c], masses[c], unit)
        if value < least and c != old:
            new, least = c, value
    return new


@helper()
def _may_leave(old: int, weight: float, totals: np.ndarray) -> bool:
    """A row that all but is its cluster stays: nothing accurate would be left behind."""
    return old >= 0 and weight > 0 and totals[old] - weight > 1e-6 * totals[old]


def sweep(
    rows: Rows,
    weights: np.ndarray,
    labels: np.ndarray,
    unit: bool,
    totals: np.ndarray,
    means: np.ndarray,
    neighbours: np.ndarray = _EVERY_CLUSTER,
) -> np.ndarray | None:
    """The means after the rows have been visited in order, updating their weights `totals`.

    None if no row moves. Dense rows also update their `labels`, and if `neighbours` has a row for
    each cluster, they move only to the clusters in it.
    """
    if not is_sparse(rows):
        means = np.array(means, order="C")
        return (
            means if _sweep_dense(rows, weights, labels, unit, totals, means, neighbours) else None
        )
    sums = np.ascontiguousarray(means.T * totals)
    stored = read_only(rows.data), read_only(rows.indices), read_only(rows.indptr)
    squares = np.einsum("fc,fc->c", sums, sums)
    if not _sweep_sparse(*stored, weights, labels, unit, totals, sums, squares):
        return None
    return np.divide(sums, totals, np.array(means.T, order="C"), where=totals > 0).T


@kernel(reorder=True)
def _sweep_dense(
    rows: np.ndarray,
    weights: np.ndarray,
    labels: np.ndarray,
    unit: bool,
    totals: np.ndarray,
    means: np.ndarray,
    neighbours: np.ndarray,
) -> int:
    rows, totals, means = borrowed((rows, totals, means))
    k, d = means.shape
    centers, masses = (means.copy(), totals.copy()) if unit else (means, totals)
    for c in range(k if unit else 0):
        _point_along(means, totals, c, centers, masses)
    moved = 0
    for i in range(len(rows)):
        old, weight = np.int64(labels[i]), weights[i]
        if not _may_leave(old, weight, totals):
            continue
        own, new = gap(rows, i, centers, old, False), old
        least = -change_of_cost(-weight, own, masses[old], unit) * (1 - 1e-12)
        for j in range(neighbours.shape[1] if len(neighbours) else k):
            c = np.int64(neighbours[old, j]) if len(neighbours) else j
            value = change_of_cost(weight, gap(rows, i, centers, c, False), masses[c], unit)
            if value < least and c != old:
                new, least = c, value
        if new == old:
            continue
        labels[i], moved = new, moved + 1
        for c, change in ((old, -weight), (new, weight)):
            totals[c] += change
            for f in range(d):
                means[c, f] += change / totals[c] * (rows[i, f] - means[c, f])
            if unit:
                _point_along(means, totals, c, centers, masses)
    return moved


@kernel(reorder=True)
def _sweep_sparse(
    values: np.ndarray,
    indices: np.ndarray,
    indptr: np.ndarray,
    weights: np.ndarray,
    labels: np.ndarray,
    unit: bool,
    totals: np.ndarray,
    sums: np.ndarray,
    squares: np.ndarray,
) -> int:
    """`sums` has a column for each cluster, whose squared length is in `squares`."""
    k, moved = len(totals), 0
    products, gaps, masses = np.empty(k), np.empty(k), np.empty(k)
    for i in range(len(labels)):
        old, weight, size = np.int64(labels[i]), weights[i], 0.0
        if not _may_leave(old, weight, totals):
            continue
        products.fill(0.0)
        for p in range(indptr[i], indptr[i + 1]):
            size += values[p] * values[p]
            for c in range(k):
                products[c] += values[p] * sums[indices[p], c]
        for c in range(k):
            masses[c] = np.sqrt(squares[c]) if unit else totals[c]
            inverse = 1 / masses[c] if masses[c] > 0 else 0.0
            gaps[c] = max(size + inverse * (squares[c] * inverse - 2 * products[c]), 0.0)
        new = _best_cluster(gaps, masses, old, weight, unit)
        if new == old:
            continue
        moved += 1
        for c, change in ((old, -weight), (new, weight)):
            totals[c] += change
            squares[c] = max(squares[c] + change * (2 * products[c] + change * size), 0.0)
            for p in range(indptr[i], indptr[i + 1]):
                sums[indices[p], c] += change * values[p]
    return moved
