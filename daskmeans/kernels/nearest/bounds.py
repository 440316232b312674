"""What a block remembers from pass to pass, and the choice of the cheapest way through the next."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from daskmeans.kernels.nearest.byte_screen import byte_cost, make_byte_screen
from daskmeans.kernels.nearest.pruning import (
    BATCH,
    LOADING,
    ONE_GAP,
    assign,
    measure_drift,
    plan_pass,
)
from daskmeans.kernels.nearest.ranking import Found
from daskmeans.kernels.nearest.scan import work_length
from daskmeans.kernels.nearest.scoring import GROUP
from daskmeans.kernels.nearest.screen import INTEGER, MANHATTAN, Screen, make_screen
from daskmeans.kernels.nearest.sketch import make_sketch, sketch_cost
from daskmeans.kernels.rows import read_only
from daskmeans.kernels.simd.lanes import HAS_PAIR_PRODUCTS, WIDTH, new_tile

_TRIAL_ROWS = 32
_MOST_COST = 0.9  # of a rough screen, relative to the plain one
_LOOSENESS = 0.005  # of a distance; a rough screen's bounds lose about as much as such a drift
_NO_BOUNDS = np.empty(0, np.float32)
_NO_CENTERS = np.empty(0, np.uint32)


class Rough(NamedTuple):
    """A kind of screen that is cheaper than the plain one, and leaves more to float64."""

    make: Callable[[np.ndarray, Screen], Screen | None]
    cost: Callable[[int, int], float]  # of scoring a row, for k and d
    setup: float  # making and trying it costs as much as scanning this many rows
    most_if_relied_on: float  # for _MOST_COST, where later passes pay for its loose bounds


_ROUGH = [Rough(make_sketch, sketch_cost, 1000, 0.8)]
if HAS_PAIR_PRODUCTS:
    _ROUGH.append(Rough(make_byte_screen, byte_cost, 800, 0.7))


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
        self._scratch: tuple[Any, ...] = ()

    def update(self, rows: np.ndarray, screens: Screens, *, tight: bool = False) -> None:
        """`tight` asks for lower bounds that are near the distance to the second centre."""
        centers, screen = screens.centers, screens.plain
        k, drift, order = len(centers), _NO_BOUNDS, None
        if self.centers is not None and self.scale == screen.scale:
            # The label -1 looks up the place before the first.
            drift = np.zeros(1 + max(k, len(self.centers)), np.float32)[1:]
            measure_drift(self.centers, centers, screen.mode == MANHATTAN, screen.scale, drift)
            order = drift[:k].argsort()

        def plan(scan_cost: float) -> tuple[np.ndarray, float, float]:
            if order is None:
                return _NO_CENTERS, 0.0, scan_cost
            fast = np.empty(k + GROUP, np.uint32)
            count, slow, cost = plan_pass(self.upper, self.lower, drift, order, scan_cost, fast)
            return fast[:count], slow, cost

        (fast, slow, cost), full = plan(LOADING + k), screen
        if screen.mode == INTEGER and not tight:
            relied_on = self._relied_on(drift, order)
            if rough := screens.cheapest(rows, cost * len(rows) / k, relied_on):
                full, (fast, slow, cost) = rough[1], plan(LOADING + rough[0])
        self.run(rows, centers, screen, full, drift, fast, slow)

    def _relied_on(self, drift: np.ndarray, order: np.ndarray | None) -> bool:
        """Whether loose bounds would cost the next pass anything. Not if the centres move fast."""
        if order is None:
            return len(self.upper) > 0
        some = self.upper[:: len(self.upper) // 8 + 1].tolist()
        return float(drift[order[len(order) // 2]]) * len(some) < _LOOSENESS * sum(some)

    def run(
        self,
        rows: np.ndarray,
        centers: np.ndarray,
        plain: Screen,
        full: Screen,
        drift: np.ndarray = _NO_BOUNDS,
        fast: np.ndarray = _NO_CENTERS,
        slow: float = 0.0,
    ) -> None:
        """One pass by this plan, whose parts `pruning.assign` explains."""
        self.centers = None  # the bounds are for no centres until the kernel is through
        if not self._scratch or len(self._scratch[0]) < work_length(full):
            places, nearest, others = new_tile(3 * BATCH // WIDTH).reshape(3, BATCH)
            self._scratch = (
                new_tile(work_length(full)),
                np.empty((2, WIDTH)),
                Found(places.view(np.int32), nearest, others),
                np.empty(BATCH + WIDTH, np.intp),
            )
        state = self._labels, self._upper, self._lower, *self._scratch
        self.n_scanned, self.n_tied, self.n_gaps = assign(
            rows, centers, every_center(len(centers)), plain, full, drift, fast, slow, *state
        )
        self.centers, self.scale = centers, plain.scale


class Screens:
    """The screens of some centres, for rows of one dtype."""

    def __init__(self, centers: np.ndarray, dtype: np.dtype, manhattan: bool) -> None:
        self.centers, self.plain = centers, make_screen(centers, dtype, manhattan)
        self._tried: dict[Rough, tuple[float, Screen] | None] = {}

    def cheapest(
        self, rows: np.ndarray, n_scans: float, relied_on: bool
    ) -> tuple[float, Screen] | None:
        """What a row costs with the best rough screen, and that screen; None if none pays."""
        (k, d), best, least = self.centers.shape, None, math.inf
        for kind in _ROUGH:
            most = min(least, (kind.most_if_relied_on if relied_on else _MOST_COST) * k)
            if n_scans > kind.setup and kind.cost(k, d) + _gap_cost(d) < most:
                if kind not in self._tried:
                    self._tried[kind] = self._try(kind, rows[:: len(rows) // _TRIAL_ROWS + 1])
                if (tried := self._tried[kind]) and tried[0] < most:
                    best, least = tried, tried[0]
        return best

    def _try(self, kind: Rough, rows: np.ndarray) -> tuple[float, Screen] | None:
        if (screen := kind.make(self.centers, self.plain)) is None:
            return None
        trial = Bounds(len(rows), keep=False)
        trial.run(read_only(rows), self.centers, self.plain, screen)
        k, d = self.centers.shape
        gaps_of_a_row = trial.n_gaps / (len(rows) + -len(rows) % WIDTH)
        return kind.cost(k, d) + _gap_cost(d) * gaps_of_a_row, screen


def _gap_cost(d: int) -> float:
    """In units of scoring one centre. A short gap is mostly overhead."""
    return min(12 + 900 / d, ONE_GAP)


@lru_cache(maxsize=64)
def every_center(k: int) -> np.ndarray:
    return np.minimum(np.arange(k + -k % GROUP), k).astype(np.uint32)
