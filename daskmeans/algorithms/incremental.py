"""Moves rows one at a time: all of those in one process, or the few that are on a border."""

import numpy as np

from daskmeans.blocks.block import Block, Blocks
from daskmeans.blocks.local import LocalBlocks
from daskmeans.kernels.centers import Centers
from daskmeans.kernels.incremental import sweep
from daskmeans.kernels.rows import NO_WEIGHTS, is_sparse, read_only
from daskmeans.metrics.base import Metric, Tally
from daskmeans.metrics.picks import Picks

_MOST_BORDER_WORK = 10**8  # rows on a border, times k, times d


def sweep_rows(
    blocks: LocalBlocks, metric: Metric, points: np.ndarray, targets: np.ndarray
) -> np.ndarray:
    """The centres after one sweep that starts from the clusters of `points`.

    `targets`, the centres of those clusters, are returned as they are if no row moves.
    """
    centers = metric.centers(points)
    tally = blocks.reduce(metric.summarize, centers, {})
    means, totals, moved = tally.evidence.means(points), tally.weights.copy(), 0
    for block in blocks.blocks:
        labels, costs = metric.assign(block, centers)
        labels[costs > metric.cap] = -1
        weights = NO_WEIGHTS if block.weights is None else block.weights
        moved += sweep(block.rows, weights, labels, metric.geometry == "unit", totals, means)
    return metric.project(means, targets) if moved else targets


def sweep_borders(
    blocks: Blocks, metric: Metric, points: np.ndarray, tally: Tally
) -> np.ndarray | None:
    """The means after a sweep over the rows that might gain by moving; None if none does."""
    centers, limit = metric.centers(points), _MOST_BORDER_WORK // points.size + 1
    means, totals = np.ascontiguousarray(tally.evidence.means(points)), tally.weights.copy()
    unit = metric.geometry == "unit"
    masses = totals * np.linalg.norm(means, axis=1) if unit else totals
    border = blocks.reduce(_border_rows, metric, centers, masses, limit).block
    rows = read_only(border.rows.toarray()) if is_sparse(border.rows) else border.rows
    weights = NO_WEIGHTS if border.weights is None else border.weights
    moved = sweep(rows, weights, centers.nearest(rows), unit, totals, means)
    return metric.project(means, points) if moved else None


def _border_rows(
    block: Block, metric: Metric, centers: Centers, totals: np.ndarray, limit: int
) -> Picks:
    with block.memo() as memo:
        labels, gaps, seconds = centers.two_nearest(block.rows, memo)
    own, weights = totals[labels], block.row_weights()
    with np.errstate(all="ignore"):
        # Supposing that the second cluster is half as heavy as the row's own.
        ratios = seconds * own / (own + 2 * weights) * (own - weights) / (gaps * own)
    return Picks.of(
        block, np.where((ratios < 1) & (metric.costs(gaps) <= metric.cap), ratios, np.inf), limit
    )
