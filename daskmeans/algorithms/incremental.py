"""Moves rows one at a time: all of those in one process, or the few that are on a border."""

import numpy as np

from daskmeans.blocks.block import Block, Blocks
from daskmeans.blocks.local import LocalBlocks
from daskmeans.kernels.centers import Centers
from daskmeans.kernels.incremental import sweep
from daskmeans.kernels.rows import read_only, values_of
from daskmeans.metrics.base import Metric, Tally
from daskmeans.metrics.picks import Picks

_MOST_BORDER_WORK = 10**8  # rows on a border, times k, times d
_NEIGHBOURS, _WORK_OF_SWEEPS = 16, 2e9


def sweep_rows(
    blocks: LocalBlocks, metric: Metric, points: np.ndarray, targets: np.ndarray
) -> np.ndarray:
    """The centres after one sweep that starts from the clusters of `points`.

    `targets`, the centres of those clusters, are returned as they are if no row moves.
    """
    centers = metric.centers(points)
    tally = blocks.reduce(metric.summarize, centers, {})
    means, totals, moved = tally.evidence.means(points), tally.weights.copy(), False
    for block in blocks.blocks:
        labels, costs = metric.assign(block, centers)
        labels[costs > metric.cap] = -1
        unit = metric.geometry == "unit"
        if (
            swept := sweep(block.rows, block.row_weights(), labels, unit, totals, means)
        ) is not None:
            means, moved = swept, True
    return metric.project(means, targets) if moved else targets


def sweep_neighbours(blocks: LocalBlocks, metric: Metric, points: np.ndarray) -> np.ndarray:
    """The centres after some sweeps in which a row may move only to a neighbour of its cluster."""
    centers = metric.centers(points)
    tally = blocks.reduce(metric.summarize, centers, {})
    labels = [metric.label(block, centers) for block in blocks.blocks]
    means, totals = tally.evidence.means(points), tally.weights.copy()
    neighbours = centers.several_nearest(read_only(points), _NEIGHBOURS)[0]
    work = blocks.n_rows * _NEIGHBOURS * (blocks.n_features + 30)
    for _ in range(int(np.clip(_WORK_OF_SWEEPS / work, 2, 10))):
        for block, own in zip(blocks.blocks, labels, strict=True):
            unit = metric.geometry == "unit"
            swept = sweep(block.rows, block.row_weights(), own, unit, totals, means, neighbours)
            means = means if swept is None else swept
    return metric.project(means, points)


def sweep_borders(
    blocks: Blocks, metric: Metric, points: np.ndarray, tally: Tally
) -> np.ndarray | None:
    """The means after a sweep over the rows that might gain by moving; None if none does."""
    row_work = blocks.reduce(_count_values) / blocks.n_rows * len(points)
    limit = int(_MOST_BORDER_WORK / max(row_work, 1)) + 1
    centers, unit = metric.centers(points), metric.geometry == "unit"
    means, totals = tally.evidence.means(points), tally.weights.copy()
    masses = totals * np.linalg.norm(means, axis=1) if unit else totals
    border = blocks.reduce(_border_rows, metric, centers, masses, limit).block
    swept = sweep(
        border.rows, border.row_weights(), centers.nearest(border.rows), unit, totals, means
    )
    return None if swept is None else metric.project(swept, points)


def _count_values(block: Block) -> int:
    return len(values_of(block.rows))


def _border_rows(
    block: Block, metric: Metric, centers: Centers, totals: np.ndarray, limit: int
) -> Picks:
    with block.memo() as memo:
        labels, gaps, seconds = centers.two_nearest(block.rows, memo)
    own, weights = totals[labels], block.row_weights()
    with np.errstate(all="ignore"):
        # Supposing that the second cluster is half as heavy as the row's own, or as a usual one.
        other = np.minimum(own, np.median(totals)) / 2
        ratios = seconds * other / (other + weights) * (own - weights) / (gaps * own)
    return Picks.of(
        block, np.where((ratios < 1) & (metric.costs(gaps) <= metric.cap), ratios, np.inf), limit
    )
