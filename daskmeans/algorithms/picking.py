"""Picks a few rows out of all blocks: the farthest, or at random by weight or by cost."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from daskmeans.algorithms.randomness import Seed
from daskmeans.blocks.block import Block, Blocks
from daskmeans.kernels.centers import Centers
from daskmeans.kernels.exact import Totals
from daskmeans.kernels.rows import Rows, as_points
from daskmeans.metrics import Metric
from daskmeans.metrics.picks import Picks


def random_rows(blocks: Blocks, count: int, seed: Seed) -> Block:
    """Up to `count` rows, drawn in proportion to their weight, in the order drawn."""
    return blocks.reduce(_pick_by_weight, count, seed).block


def _pick_by_weight(block: Block, count: int, seed: Seed) -> Picks:
    return Picks.of(block, seed.race(block, block.row_weights()), count)


def thinned(blocks: Blocks, size: int, seed: Seed) -> Block:
    """About `size` rows, drawn by weight and reweighted to stand for all. All, if they are few."""
    total = blocks.reduce(_total_weight).values[0]
    unit = total / size if blocks.n_rows > size else 0.0
    return blocks.sample(_draw_by_weight, unit, seed).collect()


def _total_weight(block: Block) -> Totals:
    return Totals.overall(block.row_weights())


def _draw_by_weight(block: Block, unit: float, seed: Seed) -> Block:
    kept = block.take(np.flatnonzero(seed.uniforms(block) * unit < block.row_weights()))
    return kept.reweighted(np.maximum(kept.row_weights(), unit))


@dataclass(frozen=True)
class ByCost:
    """Which of the rows that cost anything to pick."""

    count: int
    per_cluster: bool = False
    seed: Seed | None = None  # draws in proportion to weighted cost; without, takes the farthest
    growing: bool = False  # the centres are those of the last pick, and some more


def costly_rows(blocks: Blocks, metric: Metric, points: Rows, rule: ByCost) -> Picks:
    return blocks.reduce(_pick_by_cost, metric, metric.centers(points), rule)


def _pick_by_cost(block: Block, metric: Metric, centers: Centers, rule: ByCost) -> Picks:
    labels, costs = (metric.assign_growing if rule.growing else metric.assign)(block, centers)
    if rule.seed is None:
        keys = np.where((block.weighted(costs) > 0) & (costs <= metric.cap), -costs, np.inf)
    else:
        keys = rule.seed.race(block, block.weighted(np.minimum(costs, metric.cap)))
    return Picks.of(block, keys, rule.count, labels if rule.per_cluster else None)


def distinct_points(rows: Rows) -> np.ndarray:
    """The rows as centres, in order, without repeats."""
    points = as_points(rows) + 0.0  # turns -0.0 into 0.0
    first = {point.tobytes(): i for i, point in reversed(list(enumerate(points)))}
    return points[sorted(first.values())]
