"""One sweep in which both centres move as soon as a row changes cluster.

A row moves if that lowers the cost once both centres have followed it (Hartigan and Wong, 1979;
for unit centres, Dhillon, Guan and Kogan, 2002).
"""

import numpy as np

from daskmeans.kernels.direct import gap
from daskmeans.kernels.jit import helper, kernel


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


@kernel(reorder=True)
def sweep(
    rows: np.ndarray,
    weights: np.ndarray,
    labels: np.ndarray,
    unit: bool,
    totals: np.ndarray,
    means: np.ndarray,
) -> int:
    """Visit the rows in order, updating `means` and their weights `totals`. Counts the moves."""
    k, d = means.shape
    centers, masses = (means.copy(), totals.copy()) if unit else (means, totals)
    for c in range(k if unit else 0):
        _point_along(means, totals, c, centers, masses)
    moved = 0
    for i in range(len(rows)):
        old, weight = np.int64(labels[i]), weights[i] if len(weights) else 1.0
        # A row that all but is its cluster stays: nothing accurate would be left behind.
        if old < 0 or weight == 0 or totals[old] - weight <= 1e-6 * totals[old]:
            continue
        own = gap(rows, i, centers, old, False)
        new, least = old, -change_of_cost(-weight, own, masses[old], unit) * (1 - 1e-12)
        for c in range(k):
            value = change_of_cost(weight, gap(rows, i, centers, c, False), masses[c], unit)
            if value < least and c != old:
                new, least = c, value
        if new == old:
            continue
        moved += 1
        for c, change in ((old, -weight), (new, weight)):
            totals[c] += change
            for f in range(d):
                means[c, f] += change / totals[c] * (rows[i, f] - means[c, f])
            if unit:
                _point_along(means, totals, c, centers, masses)
    return moved
