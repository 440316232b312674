"""Where to put a new centre, given a row that should go to it.

With many noisy features a row is about √2 times as far from its fellows as their mean is. Among
centres that are means, a centre on a row then wins no row but its own, and never moves again.
"""

from __future__ import annotations

import numpy as np

from daskmeans.algorithms.picking import distinct_points, random_rows
from daskmeans.algorithms.randomness import Seed
from daskmeans.blocks.block import Block, Blocks
from daskmeans.kernels.centers import sum_by_label
from daskmeans.kernels.rows import as_points
from daskmeans.metrics.base import Metric, Tally

_WIDE = 32  # features; with fewer, a row has near neighbours and makes a good centre
_FAR = 4.0  # times its cluster's mean cost; such a row is worth a centre of its own
_CUT = 0.02
_SHRINKAGES = (1.0, 0.6, 0.3, 0.1, _CUT)


def cuts(metric: Metric, centers: np.ndarray, rows: np.ndarray, share: float = _CUT) -> np.ndarray:
    """A point just off each centre, towards its row. It takes that half of the cluster."""
    return metric.project(centers + share * (rows - centers), rows)


def with_added(points: np.ndarray, added: np.ndarray) -> np.ndarray:
    """In the layout of `points`, because centres of text take long to transpose."""
    both = np.empty_like(points, shape=(len(points) + len(added), points.shape[1]))
    return np.concatenate([points, added], out=both)


def centers_for(
    block: Block, metric: Metric, points: np.ndarray, tally: Tally, targets: np.ndarray
) -> np.ndarray:
    """Distinct new centres for these rows: the rows themselves, or cuts of their clusters.

    `tally` is that of `points`, which are about to move to `targets`.
    """
    rows = as_points(block.rows)
    if rows_are_poor_centers(block.rows.shape[1], metric):
        labels, costs = metric.assign(block, metric.centers(points))
        usual = np.flatnonzero(costs * tally.weights[labels] <= _FAR * tally.costs[labels])
        rows[usual] = cuts(metric, targets[labels[usual]], rows[usual])
    return distinct_points(rows)


def shrunk(blocks: Blocks, metric: Metric, seeds: np.ndarray, seed: Seed) -> np.ndarray:
    """Seeds that are rows, moved towards the mean of all rows as far as lowers a sample's cost.

    That takes out their own noise. Otherwise the seed with the least of it wins nearly every row.
    """
    if not rows_are_poor_centers(blocks.n_features, metric):
        return seeds
    sample = random_rows(blocks, max(4 * len(seeds), 1000), seed / "shrink")
    sums = sum_by_label(sample.rows, None, np.zeros(len(sample), np.int32), 1)
    mean = metric.project(sums.means(seeds[:1]), seeds[:1])
    # Costs are capped, or a few wild rows of the sample would decide.
    usual = np.median(metric.assign(sample, metric.centers(mean))[1])
    return min(
        (seeds if share == 1 else cuts(metric, mean, seeds, share) for share in _SHRINKAGES),
        key=lambda points: np.minimum(
            metric.assign(sample, metric.centers(points))[1], _FAR * usual
        ).sum(),
    )


def rows_are_poor_centers(n_features: int, metric: Metric) -> bool:
    return n_features >= _WIDE and metric.extrapolates
