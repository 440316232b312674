"""One sweep in which both centres move as soon as a row changes cluster.

For means, a row moves if that lowers the cost once both centres have followed it (Hartigan and
Wong, 1979). For unit centres, it moves to the nearest (MacQueen, 1967).
"""

import numpy as np

from daskmeans.kernels.direct import gap
from daskmeans.kernels.jit import kernel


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
    centers = means.copy() if unit else means
    if unit:
        for c in range(k):
            centers[c] /= max(np.sqrt((means[c] ** 2).sum()), 1e-300)
    moved = 0
    for i in range(len(rows)):
        old, weight = np.int64(labels[i]), weights[i] if len(weights) else 1.0
        # A row that all but is its cluster stays: nothing accurate would be left behind.
        if old < 0 or weight == 0 or totals[old] - weight <= 1e-6 * totals[old]:
            continue
        new, least = old, gap(rows, i, centers, old, False) * (1 - 1e-12)
        if not unit:
            least *= totals[old] / (totals[old] - weight)
        for c in range(k):
            value = gap(rows, i, centers, c, False)
            if not unit:
                value *= totals[c] / (totals[c] + weight)
            if value < least and c != old:
                new, least = c, value
        if new == old:
            continue
        moved += 1
        for c, change in ((old, -weight), (new, weight)):
            totals[c] += change
            squares = 0.0
            for f in range(d):
                means[c, f] += change / totals[c] * (rows[i, f] - means[c, f])
                squares += means[c, f] ** 2
            if unit:
                for f in range(d):
                    centers[c, f] = means[c, f] / max(np.sqrt(squares), 1e-300)
    return moved
