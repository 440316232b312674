"""k-medoids: a swap search on the coreset, whose result the descent then tests on all rows.

Swaps follow FasterPAM (Schubert and Rousseeuw, 2021). Pricing them on a weighted sample, with no
distance matrix, follows OneBatchPAM (de Mathelin and others, 2025).
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from daskmeans.algorithms.descend import Descent, Rules, costs_of, descend
from daskmeans.algorithms.kmeans import MOMENTUM, Findings, KMeansPlan, Start
from daskmeans.algorithms.picking import thinned
from daskmeans.algorithms.randomness import Seed
from daskmeans.algorithms.seeding import Seeding
from daskmeans.blocks.block import Block, Blocks
from daskmeans.blocks.local import LocalBlocks
from daskmeans.kernels.centers import Centers
from daskmeans.kernels.rows import as_points, is_sparse, read_only, take_rows
from daskmeans.kernels.swaps import BATCH, price_swaps, rough_table
from daskmeans.metrics import METRICS, Metric
from daskmeans.metrics.medoids import Medoid, two_least
from daskmeans.metrics.picks import Picks

_WORK = 1.2e10  # for the whole swap search, in units of one feature of one pair
_FUNCTION_CALL = 4000  # in the same units
_MOST_TRIES = 12
_ENOUGH_PER_CLUSTER = 200  # rows
_NARROW = 128  # features, up to which sparse rows are priced faster as dense ones


def n_nominees(blocks: Blocks, k: int, metric: Medoid, method: str) -> int:
    """As many members of each cluster as a pass can afford to try."""
    pair = _FUNCTION_CALL if callable(metric.distance) else blocks.n_features + 16
    affordable = (1e9 if method == "alternate" else 1e7) / (blocks.n_rows * pair)
    room = 2**22 // (k * blocks.n_features)
    return int(max(2, min(max(affordable, 7), room)))


@dataclass(frozen=True)
class MedoidsPlan(KMeansPlan):
    metric: Medoid
    method: str = "swap"

    @property
    def uses_samples(self) -> bool:
        return isinstance(self.init, Seeding) or self.method == "swap"

    def start(self, blocks: Blocks, seed: Seed) -> Start:
        return Start(nearest_rows(blocks, self.metric, self.seeds(blocks, seed)))

    def search(self, coreset: Blocks, for_seeding: Blocks, seed: Seed) -> Start:
        pair = coreset.nbytes / coreset.n_rows / 8 + 24
        if callable(self.metric.distance):
            coreset = for_seeding = LocalBlocks([thinned(coreset, max(500, 20 * self.k), seed)])
            pair = _FUNCTION_CALL
        rows = (coreset if coreset.fits_one_process else for_seeding).collect()
        rows = rows.take(np.flatnonzero(rows.row_weights()))
        is_sample = rows.weights is not None and self.method == "swap"
        if is_sample and _ENOUGH_PER_CLUSTER * self.k <= for_seeding.n_rows < len(rows) / 2:
            # With few clusters, nearly all swaps are plain to see in the smaller sample.
            few = for_seeding.collect()
            affordable = min(_WORK / (len(few) * pair), 64 * self.k)
            points = self._best_start(few, for_seeding, affordable, seed)
            allowed = max(8 * self.k, BATCH)
            points = self._improve(rows, points, allowed, seed / "swap").points
        else:
            points = self._best_start(rows, for_seeding, _WORK / (len(rows) * pair), seed)
        if not is_sample or callable(self.metric.distance):
            return Start(points)
        # A sample's medoids are rough, because few of its rows lie near the middle of a cluster.
        free = METRICS[self.metric.distance](self.metric.trim)
        middles = descend(LocalBlocks([rows]), free, points, Rules(50, tol=1e-4, momentum=MOMENTUM))
        return Start(points, middles=middles.points)

    def _best_start(
        self, rows: Block, for_seeding: Blocks, affordable: float, seed: Seed
    ) -> np.ndarray:
        """Both methods can end in a local optimum. Where they are cheap, start a few times."""
        allowed = max(int(affordable), 8 * self.k, BATCH)  # candidates
        tries = min(max(allowed // (100 * len(rows)), 1), _MOST_TRIES)
        ends = [
            self._improve(
                rows, self.start(for_seeding, seed / i).points, allowed, seed / i / "swap"
            )
            for i in range(tries if isinstance(self.init, Seeding) else 1)
        ]
        return min(ends, key=lambda end: end.cost).points

    def arrive(self, blocks: Blocks, start: Start) -> Start:
        """The sample's medoids, or the rows nearest to the middles if those cost less."""
        if start.middles is None:
            return start
        picks = blocks.reduce(_most_central, self.metric.centers(start.middles))
        central = start.points.copy()
        central[picks.groups] = as_points(picks.block.rows)
        costs = costs_of(
            blocks, [(replace(self.metric, trim=0.0), p) for p in (start.points, central)]
        )
        return Start(central if costs[1] < costs[0] * (1 - 1e-9) else start.points)

    def _improve(self, rows: Block, points: np.ndarray, allowed: int, seed: Seed) -> Descent:
        blocks = LocalBlocks([rows])
        metric: Metric = self.metric
        if self.method == "alternate" or metric.trim:  # swaps need the cap of settled medoids
            descent = descend(blocks, metric, points, Rules(max_iter=30))
            if self.method == "alternate":
                return descent
            metric, points = descent.metric, descent.points
        swaps = _Swaps(rows, metric, points)
        swaps.search(allowed, seed)
        return descend(blocks, metric, swaps.points, Rules(max_iter=0))

    def describe(
        self, blocks: Blocks, descent: Descent, start: Start, former: np.ndarray
    ) -> Findings:
        return Findings(medoid_indices=row_numbers_of(blocks, descent.points))


def nearest_rows(blocks: Blocks, metric: Metric, points: np.ndarray) -> np.ndarray:
    """For each point, the row nearest to it."""
    return as_points(blocks.reduce(_nearest_to_each, metric.centers(points)).block.rows)


def _nearest_to_each(block: Block, centers: Centers) -> Picks:
    k = len(centers)
    least, where, everyone = np.full(k, np.inf), np.zeros(k, int), np.arange(k)
    for first in range(0, len(block), step := max(1, 2**18 // k)):
        some = block.take(slice(first, first + step))
        table = np.where(some.row_weights()[:, None] > 0, centers.all_gaps(some.rows), np.inf)
        best = table.argmin(axis=0)
        better = table[best, everyone] < least
        least[better], where[better] = table[best, everyone][better], first + best[better]
    found = np.flatnonzero(least < np.inf)
    return Picks(block.take(where[found]), least[found], found, 1)


def row_numbers_of(blocks: Blocks, points: np.ndarray) -> np.ndarray:
    """The number of the first row that equals each point."""
    centers = Centers(points, "squared")
    picks = blocks.reduce(_most_central, centers)
    # Of two equal points, only the first has any rows.
    firsts = centers.nearest(read_only(points))
    return picks.block.row_numbers()[np.searchsorted(picks.groups, firsts)]


def _most_central(block: Block, centers: Centers) -> Picks:
    labels, gaps = centers.assign(block.rows)
    return Picks.of(block, np.where(block.row_weights() > 0, gaps, np.inf), 1, labels)


class _Swaps:
    """Medoids on rows in memory, with each row's two nearest kept up to date."""

    def __init__(self, block: Block, metric: Metric, points: np.ndarray) -> None:
        self.points, self._rows, self._metric = points, block.rows, metric
        self._weights = block.row_weights()
        self._first, self._second, self._near, self._far = self._two_nearest(block.rows, points)
        self._cost = float((self._weights * self._near).sum())
        self._light = (self._weights / self._weights.max()).astype(np.float32)
        self._table = np.empty((len(block), BATCH), np.float32)
        self._unit = self._cost / self._weights.sum() or 1.0  # keeps costs in float32's range
        self._scaled = None
        dense = not is_sparse(block.rows) or block.rows.shape[1] <= _NARROW
        if dense and type(metric.centers(points)) is Centers:
            per_length = {
                "squared": self._unit,
                "manhattan": self._unit,
                "unit": np.sqrt(2 * self._unit),
            }
            scaled = as_points(block.rows)
            scaled -= np.median(points, axis=0)
            scaled /= per_length[metric.geometry]
            self._scaled = np.clip(scaled, -1e15, 1e15).astype(np.float32, order="C")

    def search(self, allowed: int, seed: Seed) -> None:
        """Try rows as medoids, round and round, until none helps or `allowed` have been tried."""
        n = len(self._weights)
        order, idle = seed.generator().permutation(n), 0
        for first in range(0, allowed, BATCH):
            if idle >= n or self._cost == 0:
                break
            candidates = order[np.arange(first, first + BATCH) % n]
            self._fill_table(candidates)
            idle += BATCH
            while self._swap_best(candidates):
                idle = 0

    def _fill_table(self, candidates: np.ndarray) -> None:
        if self._scaled is None:
            gaps = self._metric.centers(take_rows(self._rows, candidates)).all_gaps(self._rows)
            self._table[:] = np.minimum(self._metric.costs(gaps) / self._unit, 1e30)
        else:
            geometry, columns = self._metric.geometry, self._scaled[candidates].T.copy()
            rough_table(
                self._scaled, columns, geometry == "manhattan", geometry == "squared", self._table
            )

    def _swap_best(self, candidates: np.ndarray) -> bool:
        prices = np.zeros((len(self.points), BATCH), np.float32)
        near, far = (
            np.minimum(c / self._unit, 1e30).astype(np.float32) for c in (self._near, self._far)
        )
        price_swaps(self._table, self._light, self._first, near, far, prices)
        medoid, best = divmod(int(prices.argmin()), BATCH)
        if prices[medoid, best] >= 0:
            return False
        points = self.points.copy()
        points[medoid] = as_points(take_rows(self._rows, candidates[best : best + 1]))[0]
        new = self._metric.costs(self._metric.centers(points[[medoid]]).all_gaps(self._rows)[:, 0])
        others = np.where(self._first == medoid, self._far, self._near)
        cost = float((self._weights * np.minimum(others, new)).sum())
        if not cost < self._cost * (1 - 1e-9):
            return False
        stale = np.flatnonzero(
            (self._first == medoid) | (self._second == medoid) | (new < self._far)
        )
        self._first[stale], self._second[stale], self._near[stale], self._far[stale] = (
            self._two_nearest(take_rows(self._rows, stale), points)
        )
        self.points, self._cost = points, cost
        return True

    def _two_nearest(self, rows: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, ...]:
        first, second, *gaps = two_least(self._metric.centers(points), rows)
        return (
            first,
            second,
            *(np.minimum(self._metric.costs(each), self._metric.cap) for each in gaps),
        )
