"""Ward's agglomeration of weighted points (Ward, 1963), by chains of nearest neighbours.

Prices are updated by the formula of Lance and Williams (1967), so after the first table the work
does not grow with the features. Müllner, "Modern hierarchical, agglomerative clustering
algorithms" (2011), describes both.
"""

import numpy as np

from daskmeans.kernels.centers import Centers
from daskmeans.kernels.jit import helper, kernel
from daskmeans.kernels.rows import Rows

_SLAB = 64  # points whose distances to all earlier ones are taken at once


def ward_groups(points: Rows, weights: np.ndarray, k: int) -> np.ndarray:
    """Each point's group once the cheapest pairs are joined until there are `k` groups.

    Equal points are always joined, so there may be fewer. All weights must be above 0.
    """
    n = len(weights)
    shares = np.maximum(weights / weights.max(), 1e-100)
    prices = np.empty(n * (n - 1) // 2)
    for first in range(0, n, _SLAB):
        last = min(first + _SLAB, n)
        table = Centers(points[first:last], "squared").all_gaps(points[:last])
        own, earlier = shares[first:last, None], shares[:last]
        table = table.T * (own / (own + earlier)) * earlier
        below = np.tri(last - first, last, first - 1, bool)
        prices[first * (first - 1) // 2 : last * (last - 1) // 2] = table[below]
    into, heights = np.arange(n), np.full(n, np.inf)
    _join_all(prices, shares, np.arange(n), np.empty(n, np.int64), into, heights)

    undone = np.argsort(heights, kind="stable")[max(n - k, np.count_nonzero(heights == 0)) :]
    into[undone] = undone
    while not np.array_equal(further := into[into], into):
        into = further
    return np.unique(into, return_inverse=True)[1]


@helper()
def _place(a: int, b: int) -> int:
    """Where the pair's price is, in a table that holds each pair once."""
    later = max(a, b)
    return np.uint64(later * (later - 1) // 2 + min(a, b))  # type: ignore[return-value]


@kernel()
def _join_all(
    prices: np.ndarray,
    weights: np.ndarray,
    alive: np.ndarray,
    chain: np.ndarray,
    into: np.ndarray,
    heights: np.ndarray,
) -> None:
    """Join until one group is left. Group b is joined to `into[b]` at the price `heights[b]`."""
    length = 0
    for count in range(len(weights), 1, -1):
        if length == 0:
            chain[0], length = alive[0], 1
        while True:
            # On a tie the group before wins, or the chain could run in a circle.
            a, before = chain[length - 1], chain[length - 2] if length > 1 else -1
            b, least = before, prices[_place(a, before)] if length > 1 else np.inf
            for i in range(count):
                c = alive[i]
                if c != a and (prices[_place(a, c)] < least or b < 0):
                    b, least = c, prices[_place(a, c)]
            if b == before:
                break
            chain[length], length = b, length + 1
        a, b, length, kept = min(a, b), max(a, b), length - 2, 0
        for i in range(count):
            c = alive[kept] = alive[i]
            kept += c != b
            if c != a and c != b:
                total = weights[a] + weights[b] + weights[c]
                to_a, to_b = prices[_place(a, c)], prices[_place(b, c)]
                joint = (weights[a] + weights[c]) * to_a + (weights[b] + weights[c]) * to_b
                prices[_place(a, c)] = max((joint - weights[c] * least) / total, least)
        into[b], heights[b] = a, least
        weights[a] += weights[b]
