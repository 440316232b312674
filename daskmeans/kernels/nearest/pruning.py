"""Skips the rows whose nearest centre cannot have changed.

Each row keeps an upper bound on the distance to its centre and a lower bound on the distance to
every other; both loosen by the centres' drift (Hamerly, "Making k-means even faster", 2010). A few
centres usually drift far more than the rest and would spoil every bound. Those are scanned
instead, so that the lower bounds pay only for the slow ones. New centres count as the fastest.
"""

import numpy as np

from daskmeans.kernels.direct import gap, prefetch_row
from daskmeans.kernels.jit import kernel
from daskmeans.kernels.nearest.ranking import DOWN, UP, Found, upper_bound
from daskmeans.kernels.nearest.scan import scan
from daskmeans.kernels.nearest.scoring import GROUP
from daskmeans.kernels.nearest.screen import MANHATTAN, Screen
from daskmeans.kernels.simd.lanes import (
    WIDTH,
    add,
    load,
    look_up,
    lowest_bit,
    multiply,
    not_above,
    prefetch_tile_row,
    splat,
    store,
    subtract,
    where_less,
    without_lowest_bit,
)

BATCH = 1024  # rows that go through all three stages together, while they are in cache
# Reading a row into a tile costs as much as scoring this many centres.
LOADING = 60.0 if WIDTH == 64 else 30.0
ONE_GAP = 24  # centres, for one float64 gap
_FEW_CENTERS = 30
_MOST_PICKED = 0.3  # of a batch
_PROBES = 128  # rows whose bounds stand for the block's when a pass is planned
_NET_SHARE = 0.7  # of a full scan's cost; the fresh bounds that it leaves repay the rest


@kernel()
def measure_drift(
    old: np.ndarray, new: np.ndarray, manhattan: bool, scale: float, drift: np.ndarray
) -> None:
    for c in range(len(drift)):
        drift[c] = np.inf  # stands for a centre that was added or removed
        if c < len(old) and c < len(new):
            drift[c] = upper_bound(gap(old, c, new, c, manhattan), manhattan, scale)


@kernel()
def plan_pass(
    upper: np.ndarray,
    lower: np.ndarray,
    drift: np.ndarray,
    order: np.ndarray,
    scan_cost: float,
    fast: np.ndarray,
) -> tuple[int, float, float]:
    """List in `fast` the centres that are cheaper to scan than to loosen the bounds by.

    Returns the length of that list, the largest drift of the others, and the cost of a row.
    """
    k, stride = len(order), len(upper) // _PROBES + 1
    best_cost, best_count, at_risk, count = np.inf, 0, 0, 0
    while count < k:
        failing = 0
        for i in range(0, len(upper), stride):
            failing += not lower[i] - upper[i] > drift[order[k - 1 - count]]
        at_risk = max(at_risk, failing)
        cost = failing * scan_cost * _NET_SHARE + (at_risk * (LOADING + count) if count else 0.0)
        if cost < best_cost:
            best_cost, best_count = cost, count
        count += max(GROUP, count // (2 * GROUP) * GROUP)
    for j in range(best_count):
        fast[j] = order[k - 1 - j]
    return best_count, np.float64(drift[order[k - 1 - best_count]]), best_cost * stride / len(upper)


@kernel()
def assign(
    rows: np.ndarray,
    centers: np.ndarray,
    every: np.ndarray,
    screen: Screen,
    full: Screen,
    drift: np.ndarray,
    fast: np.ndarray,
    slow: float,
    labels: np.ndarray,
    upper: np.ndarray,
    lower: np.ndarray,
    work: np.ndarray,
    exact: np.ndarray,
    found: Found,
    picks: np.ndarray,
) -> tuple[int, int, int]:
    """`screen` scores the fast centres. `full`, which may be a rough one, scores all."""
    k, manhattan = len(centers), screen.mode == MANHATTAN
    most_drift = slow if len(fast) == 0 else drift[fast[0]]
    n_scanned = n_tied = n_gaps = n_tightened = n_spared = 0
    # Unsigned indices spare each access Numba's check for negative ones, and sums of comparisons
    # spare the CPU branches that it could not predict.
    for first in range(0, len(rows), BATCH):
        last, count = min(first + BATCH, len(rows)), np.int64(0)
        if len(drift):
            for t in range(first // WIDTH, (last + WIDTH - 1) // WIDTH):
                prefetch_tile_row(labels, t + BATCH // WIDTH)
                prefetch_tile_row(upper, t + BATCH // WIDTH)
                prefetch_tile_row(lower, t + BATCH // WIDTH)
                near = multiply(add(load(upper, t), look_up(drift, labels, t)), splat(UP))
                far = multiply(subtract(load(lower, t), splat(most_drift)), splat(DOWN))
                failing = not_above(far, near)
                far_slow = multiply(subtract(load(lower, t), splat(slow)), splat(DOWN))
                far = where_less(near, far, far, far_slow)
                store(upper, t, near)
                store(lower, t, where_less(splat(0), far, far, splat(0)))
                while failing:
                    picks[np.uint64(count)] = t * WIDTH + lowest_bit(failing)
                    count, failing = count + 1, without_lowest_bit(failing)
            while count and picks[count - 1] >= last:  # padding
                count -= 1
        # With few centres, picking out many rows costs as much as a scan of all, which also
        # leaves fresh bounds.
        whole = len(drift) == 0 or (k <= _FEW_CENTERS and count > _MOST_PICKED * (last - first))
        if whole:
            count = last - first
            for j in range(count):
                picks[j] = first + j

        if len(fast) and count and not whole:
            scan(rows, picks, count, centers, fast, screen, len(fast) < 0, work, exact, found)
            suspects, count = count, 0
            for j in range(np.uint64(suspects)):
                i = np.uint64(picks[j])
                to_nearest, to_others = found.nearest[j], found.others[j]
                is_own = fast[np.uint32(found.places[j])] == labels[i]
                lower[i] = min(lower[i], to_others if is_own else to_nearest)
                picks[np.uint64(count)] = i
                count += upper[i] >= lower[i]

        # The true distance to a row's own centre may save it a scan. Try, while that pays.
        if (
            not whole
            and k > 2 * ONE_GAP
            and n_spared * (k + LOADING) >= (n_tightened - 256) * ONE_GAP
        ):
            suspects, count = count, 0
            for j in range(np.uint64(suspects)):
                i = np.uint64(picks[j])
                if np.int64(j) + 8 < suspects:
                    prefetch_row(rows, picks[j + np.uint64(8)])
                if 0 <= labels[i] < k:
                    own = gap(rows, i, centers, np.uint32(labels[i]), manhattan)
                    upper[i] = upper_bound(own, manhattan, screen.scale)
                picks[np.uint64(count)] = i
                count += upper[i] >= lower[i]
            n_tightened, n_spared = n_tightened + suspects, n_spared + suspects - count

        if count:
            settle = len(every) > 0  # a literal True or False would compile `scan` twice
            tied, gaps = scan(rows, picks, count, centers, every, full, settle, work, exact, found)
            n_tied, n_gaps = n_tied + tied, n_gaps + gaps
        n_scanned += count
        whole_tiles = count // WIDTH if count == last - first else 0
        for t in range(whole_tiles):
            store(labels, first // WIDTH + t, load(found.places, t))
            if len(upper):
                store(upper, first // WIDTH + t, load(found.nearest, t))
                store(lower, first // WIDTH + t, load(found.others, t))
        for j in range(np.uint64(whole_tiles * WIDTH), np.uint64(count)):
            i = np.uint64(picks[j])
            labels[i] = found.places[j]
            if len(upper):
                upper[i], lower[i] = found.nearest[j], found.others[j]
    return n_scanned, n_tied, n_gaps
