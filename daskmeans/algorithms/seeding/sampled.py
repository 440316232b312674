"""Seedings that work on a sample drawn over all blocks."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from daskmeans.algorithms.descend import measure
from daskmeans.algorithms.picking import random_rows
from daskmeans.algorithms.placing import shrunk
from daskmeans.algorithms.randomness import Seed
from daskmeans.algorithms.seeding.base import Seeding
from daskmeans.algorithms.seeding.parallel import cell_means, oversample, weighed
from daskmeans.algorithms.seeding.plus_plus import plus_plus
from daskmeans.algorithms.ward import join_cheapest
from daskmeans.blocks.block import Block, Blocks
from daskmeans.errors import check_choice, check_integer
from daskmeans.kernels.rows import as_points
from daskmeans.metrics import Euclidean, Metric

_MOST_PER_ROUND = 2048  # Ward's method keeps a table of all pairs of four rounds' candidates


def _candidates(blocks: Blocks, metric: Metric, k: int, seed: Seed) -> Block:
    """All rows if they are few; else enough to stand for them, rare far ones included."""
    per_round = max(min(3 * k, _MOST_PER_ROUND), k, 64)
    if blocks.n_rows > max(4 * per_round, 1000):
        return oversample(blocks, metric, 4, per_round, seed)
    rows = blocks.collect()
    return rows.take(np.flatnonzero(rows.row_weights()))


@dataclass(frozen=True)
class PlusPlusSeeding(Seeding):
    """Greedy k-means++."""

    def _choose(self, blocks: Blocks, metric: Metric, k: int, seed: Seed) -> np.ndarray:
        candidates = weighed(blocks, metric, _candidates(blocks, metric, k, seed))
        return shrunk(blocks, metric, plus_plus(candidates, metric, k, seed / "choose"), seed)


@dataclass(frozen=True)
class WardSeeding(Seeding):
    """The means of the k clusters that Ward's agglomeration leaves."""

    def _choose(self, blocks: Blocks, metric: Metric, k: int, seed: Seed) -> np.ndarray:
        cells = cell_means(blocks, metric, _candidates(blocks, metric, k, seed))
        return join_cheapest(*cells, metric, k)


@dataclass(frozen=True)
class FarthestSeeding(Seeding):
    """Farthest-first traversal (Gonzalez, 1985) of a sample, which keeps most outliers out of it.

    Parameters
    ----------
    start : {"random", "mean"}, default="random"
        The first centre is a random row, or the mean of all rows.
    sample_size : int, default=None
        By default 20 rows for each cluster, and at least 1,000.
    """

    start: str = "random"
    sample_size: int | None = None

    def __post_init__(self) -> None:
        check_choice("start", self.start, ("random", "mean"))
        if self.sample_size is not None:
            check_integer("sample_size", self.sample_size, 1)

    def _choose(self, blocks: Blocks, metric: Metric, k: int, seed: Seed) -> np.ndarray:
        rows = random_rows(blocks, self.sample_size or max(20 * k, 1000), seed).rows
        points = [as_points(rows[:1])]
        if self.start == "mean":
            mean = measure(blocks, Euclidean(), points[0])[1].evidence.means(points[0])
            points = [metric.project(mean, points[0])]
        gaps = np.full(rows.shape[0], np.inf)
        while len(points) < k:
            gaps = np.minimum(gaps, metric.centers(points[-1]).all_gaps(rows)[:, 0])
            if gaps[farthest := int(gaps.argmax())] == 0:
                break
            points.append(as_points(rows[farthest : farthest + 1]))
        return shrunk(blocks, metric, np.concatenate(points), seed)
