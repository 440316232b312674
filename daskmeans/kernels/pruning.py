"""Skips the rows whose nearest centre cannot have changed.

Each row keeps an upper bound on the distance to its centre and a lower bound on the distance to
every other; both loosen by the centres' drift (Hamerly, "Making k-means even faster", 2010). A few
centres usually drift far more than the rest and would spoil every bound. Those are scanned
instead, so that the lower bounds pay only for the slow ones. New centres count as the fastest.
"""

from __future__ import annotations

import math
from functools import lru_cache
from typing import Any

import numpy as np

from daskmeans.kernels.direct import gap, prefetch_row
from daskmeans.kernels.jit import kernel
from daskmeans.kernels.lanes import (
    WIDTH,
    add,
    load,
    look_up,
    multiply,
    not_above,
    splat,
    store,
    subtract,
    where_less,
)
from daskmeans.kernels.rows import read_only
from daskmeans.kernels.scan import DOWN, GROUP, UP, new_tile, scan
from daskmeans.kernels.screen import MANHATTAN, Screen, make_screen
from daskmeans.kernels.sketch import make_sketch, sketch_cost

_BATCH = 1024  # rows that go through all three stages together, while they are in cache
_PROBES = 128  # rows whose bounds stand for the block's when a pass is planned
_LOADING = 30.0  # reading a row into a tile costs as much as scoring this many centres
_ONE_GAP = 24  # and so does one float64 gap
_NET_SHARE = 0.7  # of a full scan's cost; the fresh bounds that it leaves repay the rest
_SKETCHING = 1000  # making and trying a sketch costs as much as scanning this many rows
_NO_BOUNDS = np.empty(0, np.float32)
_NO_CENTERS = np.empty(0, np.uint32)


class Bounds:
    """The labels of a block's rows, and what is known of their distances, for some centres."""

    def __init__(self, n_rows: int, *, keep: bool = True) -> None:
        padded = n_rows + -n_rows % WIDTH
        self._labels = np.empty(padded, np.int32)
        self._upper, self._lower = np.empty((2, padded if keep else 0), np.float32)
        self._labels[n_rows:] = self._upper[n_rows:] = self._lower[n_rows:] = 0
        self.labels, self.upper, self.lower = (
            a[:n_rows] for a in (self._labels, self._upper, self._lower)
        )
        self.centers: np.ndarray | None = None
        self.scale = math.nan
        self.n_scanned = 0  # rows that the last update compared with every centre
        self.n_tied = 0  # rows that are equally near to two centres
        self.n_gaps = 0  # taken in float64 to settle the scanned rows
        self._scratch: tuple[np.ndarray, ...] = ()

    def update(self, rows: np.ndarray, screens: Screens, *, tight: bool = False) -> None:
        """`tight` asks for lower bounds that are near the distance to the second centre."""
        centers, screen = screens.centers, screens.plain
        k, drift, order = len(centers), _NO_BOUNDS, None
        if self.centers is not None and self.scale == screen.scale:
            drift = np.empty(max(k, len(self.centers)), np.float32)
            _measure_drift(self.centers, centers, screen, drift)
            order = drift[:k].argsort()

        def plan(scan_cost: float) -> tuple[np.ndarray, float, float]:
            if order is None:
                return _NO_CENTERS, 0.0, scan_cost
            fast = np.empty(k + GROUP, np.uint32)
            count, slow, cost = _plan(self.upper, self.lower, drift, order, scan_cost, fast)
            return fast[:count], slow, cost

        (fast, slow, cost), full = plan(_LOADING + k), screen
        if not tight and cost * len(rows) > _SKETCHING * k and (sketch := screens.sketch(rows)):
            full, (fast, slow, cost) = sketch[0], plan(sketch[1])
        self._run(rows, centers, screen, full, drift, fast, slow)

    def _run(self, rows: np.ndarray, centers: np.ndarray, screen: Screen, *plan: Any) -> None:
        self.centers = None  # the bounds are for no centres until the kernel is through
        work = len(screen.origin) + 1 + len(centers) + GROUP
        if not self._scratch or len(self._scratch[0]) < work:
            found = new_tile(3 * _BATCH // WIDTH).reshape(3, _BATCH)
            picks = np.empty(_BATCH + WIDTH, np.intp)
            self._scratch = new_tile(work), np.empty((3, WIDTH)), found, picks
        state = self._labels, self._upper, self._lower, *self._scratch
        self.n_scanned, self.n_tied, self.n_gaps = _assign(
            rows, centers, _every_center(len(centers)), screen, *plan, *state
        )
        self.centers, self.scale = centers, screen.scale


class Screens:
    """The screens of some centres, for rows of one dtype."""

    def __init__(self, centers: np.ndarray, dtype: np.dtype, manhattan: bool) -> None:
        self.centers, self.plain = centers, make_screen(centers, dtype, manhattan)
        self._sketch: list[tuple[Screen, float] | None] = []

    def sketch(self, rows: np.ndarray) -> tuple[Screen, float] | None:
        """A sketch and what a row costs with it, if a trial on a few rows shows that it pays."""
        if not self._sketch:
            self._sketch.append(self._try_sketch(read_only(rows[:: len(rows) // 32 + 1])))
        return self._sketch[0]

    def _try_sketch(self, rows: np.ndarray) -> tuple[Screen, float] | None:
        cost, most = sketch_cost(*self.centers.shape), 0.8 * len(self.centers)
        if cost + 3 * _ONE_GAP > most or (sketch := make_sketch(self.centers, self.plain)) is None:
            return None
        trial = Bounds(len(rows), keep=False)
        trial._run(rows, self.centers, self.plain, sketch, _NO_BOUNDS, _NO_CENTERS, 0.0)
        cost += _ONE_GAP * trial.n_gaps / (len(rows) + -len(rows) % WIDTH)
        return (sketch, _LOADING + cost) if cost < most else None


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
        cost = failing * scan_cost * _NET_SHARE + (at_risk * (_LOADING + count) if count else 0.0)
        if cost < best_cost:
            best_cost, best_count = cost, count
        count += max(GROUP, count // (2 * GROUP) * GROUP)
    for j in range(best_count):
        fast[j] = order[k - 1 - j]
    return best_count, np.float64(drift[order[k - 1 - best_count]]), best_cost * stride / len(upper)


@kernel()
def _assign(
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
    found: np.ndarray,
    picks: np.ndarray,
) -> tuple[int, int, int]:
    """`screen` scores the fast centres. `full`, which may be a sketch, scores all."""
    k, manhattan = len(centers), screen.mode == MANHATTAN
    most_drift = slow if len(fast) == 0 else drift[fast[0]]
    n_scanned = n_tied = n_gaps = n_tightened = n_spared = 0
    # Unsigned indices spare each access Numba's check for negative ones, and sums of comparisons
    # spare the CPU branches that it could not predict.
    for first in range(0, len(rows), _BATCH):
        last, count = min(first + _BATCH, len(rows)), np.int64(0)
        if len(drift):
            for t in range(first // WIDTH, (last + WIDTH - 1) // WIDTH):
                near = multiply(add(load(upper, t), look_up(drift, labels, t)), splat(UP))
                far = multiply(subtract(load(lower, t), splat(most_drift)), splat(DOWN))
                failing = not_above(far, near)
                far_slow = multiply(subtract(load(lower, t), splat(slow)), splat(DOWN))
                far = where_less(near, far, far, far_slow)
                store(upper, t, near)
                store(lower, t, where_less(splat(0), far, far, splat(0)))
                if failing:
                    for lane in range(WIDTH):
                        picks[np.uint64(count)] = t * WIDTH + lane
                        count += (failing >> lane) & 1
            while count and picks[count - 1] >= last:  # padding
                count -= 1
        else:
            count = last - first
            for j in range(count):
                picks[j] = first + j

        if len(fast) and count:
            scan(rows, picks, count, centers, fast, screen, len(fast) < 0, work, exact, found)
            suspects, count = count, 0
            for j in range(np.uint64(suspects)):
                i = np.uint64(picks[j])
                others = found[np.uint64(1 + (fast[np.uint32(found[0, j])] == labels[i])), j]
                lower[i] = min(lower[i], others)
                picks[np.uint64(count)] = i
                count += upper[i] >= lower[i]

        # The true distance to a row's own centre may save it a scan. Try, while that pays.
        if (
            len(drift)
            and k > 2 * _ONE_GAP
            and n_spared * (k + _LOADING) >= (n_tightened - 256) * _ONE_GAP
        ):
            suspects, count = count, 0
            for j in range(np.uint64(suspects)):
                i = np.uint64(picks[j])
                if np.int64(j) + 8 < suspects:
                    prefetch_row(rows, picks[j + np.uint64(8)])
                if labels[i] < k:
                    own = gap(rows, i, centers, np.uint32(labels[i]), manhattan)
                    upper[i] = (own if manhattan else math.sqrt(own)) * screen.scale * UP + 1e-30
                picks[np.uint64(count)] = i
                count += upper[i] >= lower[i]
            n_tightened, n_spared = n_tightened + suspects, n_spared + suspects - count

        if count:
            settle = len(every) > 0  # a literal True or False would compile `scan` twice
            tied, gaps = scan(rows, picks, count, centers, every, full, settle, work, exact, found)
            n_tied, n_gaps = n_tied + tied, n_gaps + gaps
        n_scanned += count
        for j in range(np.uint64(count)):
            i = np.uint64(picks[j])
            labels[i] = found[0, j]
            if len(upper):
                upper[i], lower[i] = found[1, j], found[2, j]
    return n_scanned, n_tied, n_gaps
