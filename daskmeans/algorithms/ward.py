"""Joins the weighted points that add least squared error by it (Ward, 1963)."""

import numpy as np

from daskmeans.kernels.agglomerate import ward_groups
from daskmeans.kernels.centers import Centers, sum_by_label
from daskmeans.kernels.rows import Rows, as_points, as_rows, read_only, take_rows
from daskmeans.metrics import Metric

MOST_JOINED = 4096  # points for `join_cheapest`, whose table of all pairs then has 64 MiB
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


def join_cheapest(points: Rows, weights: np.ndarray, metric: Metric, k: int) -> np.ndarray:
    """The centres of the groups that are left when the cheapest pair is joined until there are k.

    Equal points are always joined, so there may be fewer.
    """
    filled = np.flatnonzero(weights)
    points, weights = take_rows(as_rows(points), filled), read_only(weights[filled])
    groups = ward_groups(points, weights, k)
    members = as_points(take_rows(points, np.unique(groups, return_index=True)[1]))
    means = sum_by_label(points, weights, groups, len(members)).means(members)
    return metric.project(means, members)
