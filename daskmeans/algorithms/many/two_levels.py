"""Seeds from two levels: some coarse clusters, and rows of each in proportion to its error."""

from __future__ import annotations

import math

import numpy as np

from daskmeans.algorithms.descend import Rules, descend
from daskmeans.algorithms.many.rounds import Round, key_of, nearest_labels
from daskmeans.algorithms.picking import distinct_points, thinned
from daskmeans.algorithms.placing import cuts, rows_are_poor_centers
from daskmeans.algorithms.randomness import Seed
from daskmeans.algorithms.seeding.plus_plus import plus_plus
from daskmeans.blocks.block import Block, Packed
from daskmeans.blocks.local import LocalBlocks
from daskmeans.blocks.threads import in_slices, local_threads
from daskmeans.kernels.centers import Centers
from daskmeans.kernels.nearest.listed import Lists
from daskmeans.metrics import Metric
from daskmeans.metrics.picks import Picks

_ROWS_PER_COARSE = 64
_SHRINKAGE = 0.5


def two_level_seeds(
    packed: Packed, metric: Metric, k: int, seed: Seed
) -> tuple[np.ndarray, Round, Lists] | None:
    """The seeds, each row's coarse cluster, and the seeds of each. None if rows are too few."""
    n_coarse = math.isqrt(k)
    sample = thinned(packed.blocks, _ROWS_PER_COARSE * n_coarse, seed / "sample")
    sample = sample.take(np.argsort(sample.row_numbers()))
    few = sample.take(np.arange(0, len(sample), 8))
    points = plus_plus(Block(few.rows, few.weights), metric, n_coarse, seed / "coarse", trials=1)
    blocks = LocalBlocks.gather([sample], local_threads())
    coarse = descend(blocks, metric, points, Rules(max_iter=5, tol=1e-2)).points

    shared = metric.centers(coarse), k, seed / "rows", packed.threads
    labelled, drawn = packed.blocks.reduce(_label_and_draw, *shared).parts
    order = np.lexsort((drawn.block.row_numbers(), drawn.keys))
    points = distinct_points(drawn.block.take(order).rows)[:k]
    if len(points) < k:
        return None
    groups = metric.centers(coarse).nearest(Block(points).rows)
    order = np.argsort(groups, kind="stable")
    points, groups = points[order], groups[order]
    if rows_are_poor_centers(points.shape[1], metric):
        points = cuts(metric, coarse[groups], points, _SHRINKAGE)
    # A coarse cluster that drew no row borrows the seed nearest to it.
    lacking = np.setdiff1d(np.arange(len(coarse)), groups)
    borrowed = metric.centers(points).nearest(Block(coarse[lacking]).rows)
    owners, listed = np.concatenate([groups, lacking]), np.concatenate([np.arange(k), borrowed])
    order = np.argsort(owners, kind="stable")
    return (
        points,
        labelled,
        Lists(listed[order], np.searchsorted(owners[order], range(len(coarse) + 1))),
    )


class _Both:
    def __init__(self, labelled: Round, drawn: Picks) -> None:
        self.parts = labelled, drawn

    def __add__(self, other: _Both) -> _Both:
        return _Both(self.parts[0] + other.parts[0], self.parts[1] + other.parts[1])


def _label_and_draw(block: Block, centers: Centers, k: int, seed: Seed, threads: int) -> _Both:
    """Rows are drawn in proportion to their cost, so far and rare ones get seeds too."""
    if not len(block):
        return _Both(Round(), Picks.of(block, np.empty(0), 2 * k))
    labels = nearest_labels(block, centers, threads)
    parts = in_slices(
        threads, lambda part: centers.own_gaps(block.rows[part], labels[part]), len(block)
    )
    keys = seed.race(block, block.weighted(np.concatenate(parts)))
    return _Both(Round({key_of(block): labels}), Picks.of(block, keys, 2 * k))
