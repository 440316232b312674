"""Skips the rows whose nearest centre cannot have changed.

Each row keeps an upper bound on the distance to its centre and a lower bound on the distance to
every other; both loosen by the centres' drift (Hamerly, "Making k-means even faster", 2010). A few
centres usually drift far more than the rest and would spoil every bound. Those are scanned
instead, so that the lower bounds pay only for the slow ones. New centres count as the fastest.
"""

import math
from functools import lru_cache

import numpy as np

from daskmeans.kernels.direct import gap
from daskmeans.kernels.jit import kernel
from daskmeans.kernels.lanes import WIDTH
from daskmeans.kernels.screen import DOWN, GROUP, MANHATTAN, UP, Screen, new_tile, scan

_BATCH = 1024  # rows that go through all three stages together, while they are in cache
_PROBES = 128  # rows whose bounds stand for the block's when a pass is planned
_NO_BOUNDS = np.empty(0, np.float32)
_NO_CENTERS = np.empty(0, np.uint32)


class Bounds:
    """The labels of a block's rows, and what is known of their distances, for some centres."""

    def __init__(self, n_rows: int, *, keep: bool = True) -> None:
        self.labels = np.empty(n_rows, np.int32)
        self.upper, self.lower = np.empty((2, n_rows if keep else 0), np.float32)
        self.centers: np.ndarray | None = None
        self.scale = math.nan
        self.n_scanned = 0  # rows that the last update compared with every centre
        self.n_tied = 0  # rows that are equally near to two centres
        self._scratch: tuple[np.ndarray, ...] = ()

    def update(self, rows: np.ndarray, centers: np.ndarray, screen: Screen) -> None:
        k = len(centers)
        drift, fast, slow = _NO_BOUNDS, _NO_CENTERS, 0.0
        if self.centers is not None and self.scale == screen.scale:
            drift = np.empty(max(k, len(self.centers)), np.float32)
            _measure_drift(self.centers, centers, screen, drift)
            fast = np.empty(k + GROUP, np.uint32)
            order = drift[:k].argsort()
            n_fast, slow = _plan(self.upper, self.lower, drift, order, rows.shape[1], fast)
            fast = fast[:n_fast]
        self.centers = None  # the bounds are for no centres until the kernel is through
        work = len(screen.origin) + 2 + k + GROUP
        if not self._scratch or len(self._scratch[0]) < work:
            found = new_tile(3 * _BATCH // WIDTH).reshape(3, _BATCH)
            self._scratch = new_tile(work), np.empty((2, WIDTH)), found, np.empty(_BATCH, np.intp)
        self.n_scanned, self.n_tied = _assign(
            rows, centers, screen, _every_center(k), drift, fast, slow,
            self.labels, self.upper, self.lower, *self._scratch,
        )  # fmt: skip
        self.centers, self.scale = centers, screen.scale


@lru_cache(maxsize=64)
def _every_center(k: int) -> np.ndarray:
    return np.minimum(np.arange(k + -k % GROUP), k).astype(np.uint32)


@kernel()
def _measure_drift(old: np.ndarray, new: np.ndarray, screen: Screen, drift: np.ndarray) -> None:
    manhattan = screen.mode == MANHATTAN
    for c in range(len(drift)):
        drift[c] = np.inf  # stands for a centre that was added or removed
        if c < len(old) and c < len(new):
            moved = gap(old, c, new, c, manhattan)
            drift[c] = (moved if manhattan else math.sqrt(moved)) * screen.scale * UP + 1e-30


@kernel()
def _plan(
    upper: np.ndarray,
    lower: np.ndarray,
    drift: np.ndarray,
    order: np.ndarray,
    d: int,
    fast: np.ndarray,
) -> tuple[int, float]:
    """List in `fast` the centres that are cheaper to scan than to loosen the bounds by.

    Returns the padded length of that list, and the largest drift among the other centres.
    """
    k, stride = len(order), len(upper) // _PROBES + 1
    loading = 6.0 + 100.0 / d  # reading a row and its bounds, in units of scoring one centre
    best_cost, best_count, at_risk, count = np.inf, 0, 0, 0
    while count < k:
        failing = 0
        for i in range(0, len(upper), stride):
            failing += not lower[i] - upper[i] > drift[order[k - 1 - count]]
        at_risk = max(at_risk, failing)
        cost = failing * (loading + k) + (at_risk * (loading + count) if count else 0.0)
        if cost < best_cost:
            best_cost, best_count = cost, count
        count += max(GROUP, count // (2 * GROUP) * GROUP)
    for j in range(best_count):
        fast[j] = order[k - 1 - j]
    return best_count, np.float64(drift[order[k - 1 - best_count]])


@kernel()
def _assign(
    rows: np.ndarray,
    centers: np.ndarray,
    screen: Screen,
    every: np.ndarray,
    drift: np.ndarray,
    fast: np.ndarray,
    slow: float,
    labels: np.ndarray,
    upper: np.ndarray,
    lower: np.ndarray,
    work: np.ndarray,
    exact: np.ndarray,
    found: np.ndarray,
    picks: np.ndarray,
) -> tuple[int, int]:
    k, manhattan = len(centers), screen.mode == MANHATTAN
    up, down, slow_drift = np.float32(UP), np.float32(DOWN), np.float32(slow)
    most_drift = slow_drift if len(fast) == 0 else drift[fast[0]]
    tighten = k >= 32 and k * rows.shape[1] >= 1024  # one exact gap is then far below a scan
    n_scanned = n_tied = 0
    for first in range(0, len(rows), _BATCH):
        count = np.int64(0)
        # Unsigned indices spare each access Numba's check for negative ones.
        for i in range(np.uint64(first), np.uint64(min(first + _BATCH, len(rows)))):
            picks[np.uint64(count)] = i
            if len(drift):
                near = (upper[i] + drift[np.uint32(labels[i])]) * up
                safe = near < (lower[i] - most_drift) * down
                upper[i] = near
                lower[i] = (lower[i] - (most_drift if safe else slow_drift)) * down
                count += not safe
            else:
                count += 1

        if len(fast) and count:
            scan(rows, picks, count, centers, fast, screen, len(fast) < 0, work, exact, found)
        if len(fast) or (tighten and len(drift)):
            suspects, count = count, 0
            for j in range(np.uint64(suspects)):
                i = np.uint64(picks[j])
                if len(fast):
                    others = found[2, j] if found[0, j] == labels[i] else found[1, j]
                    if not lower[i] < others:
                        lower[i] = others if others <= lower[i] else 0  # 0 if either is NaN
                if tighten and not upper[i] < lower[i] and labels[i] < k:
                    own = gap(rows, i, centers, labels[i], manhattan)
                    upper[i] = (own if manhattan else math.sqrt(own)) * screen.scale * UP + 1e-30
                picks[np.uint64(count)] = i
                count += not upper[i] < lower[i]

        if count:
            settle = len(every) > 0  # a literal True or False would compile `scan` twice
            n_tied += scan(rows, picks, count, centers, every, screen, settle, work, exact, found)
        n_scanned += count
        for j in range(np.uint64(count)):
            i = np.uint64(picks[j])
            labels[i] = found[0, j]
            if len(upper):
                upper[i], lower[i] = found[1, j], found[2, j]
    return n_scanned, n_tied
