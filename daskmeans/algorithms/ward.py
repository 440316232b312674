"""Which two weighted points are cheapest to join (Ward, 1963), with no k-by-k array."""

import numpy as np

from daskmeans.kernels.centers import Centers
from daskmeans.kernels.rows import read_only

_SLAB = 2**20  # gaps held at once


def best_partners(
    points: np.ndarray, weights: np.ndarray | None, which: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each of `points[which]`, its best partner and the price of joining them.

    The price is the squared error that joining adds or, without weights, the squared distance.
    """
    centers = Centers(points, "squared")
    partners, prices = np.empty(len(which), int), np.empty(len(which))
    step = max(1, _SLAB // len(points))
    for first in range(0, len(which), step):
        some = which[first : first + step]
        table, own = centers.all_gaps(read_only(points[some])), np.arange(len(some))
        if weights is not None:
            mine = weights[some, None]
            table *= mine * (weights / np.maximum(mine + weights, 1e-300))
        table[own, some] = np.inf
        partners[first : first + step] = best = table.argmin(axis=1)
        prices[first : first + step] = table[own, best]
    return partners, prices


def joined(points: np.ndarray, weights: np.ndarray, a: int, b: int) -> np.ndarray:
    share = weights[b] / (weights[a] + weights[b]) if weights[b] else 0.0
    return points[a] + share * (points[b] - points[a])


def join_cheapest(points: np.ndarray, weights: np.ndarray, k: int) -> np.ndarray:
    """The means of the groups that are left when the cheapest pair is joined until there are k."""
    points, weights = points.copy(), weights.copy()
    partners, prices = best_partners(points, weights, np.arange(len(points)))
    for last in range(len(points) - 1, 0, -1):
        a = int(prices[: last + 1].argmin())
        if last < k and prices[a] > 0:
            return points[: last + 1]
        a, b = sorted((a, int(partners[a])))
        points[a], weights[a] = joined(points, weights, a, b), weights[a] + weights[b]
        # A joined group is never cheaper to a third than its cheaper half was, so only the
        # points that wanted one of the two need a new partner.
        stale = (partners == a) | (partners == b)
        stale[a] = True
        for column in (points, weights, partners, prices, stale):
            column[b] = column[last]
        partners[partners == last] = b
        which = np.flatnonzero(stale[:last])
        partners[which], prices[which] = best_partners(points[:last], weights[:last], which)
    return points[:1]
