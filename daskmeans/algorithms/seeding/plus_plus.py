"""Greedy k-means++ (Arthur and Vassilvitskii, 2007) on rows in memory."""

import math

import numpy as np

from daskmeans.algorithms.randomness import Seed
from daskmeans.blocks.block import Block
from daskmeans.kernels.rows import as_points, take_rows
from daskmeans.kernels.selection import take_best_candidate
from daskmeans.metrics import Metric

_MOST_STEPS = 256  # a step reads all rows, so for a larger k it takes several centres


def plus_plus(
    block: Block, metric: Metric, k: int, seed: Seed, trials: int | None = None
) -> np.ndarray:
    """Up to `k` distinct rows; each is the best of `trials` drawn in proportion to their cost."""
    generator, weights = seed.generator(), block.row_weights()
    per_step = -(-k // _MOST_STEPS)
    trials = trials or (2 + int(math.log(k)) if per_step == 1 else 2)

    def draw(rates: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        totals = np.cumsum(rates)
        drawn = np.searchsorted(totals[:-1], generator.random(count) * totals[-1], side="right")
        points = take_rows(block.rows, drawn)
        return drawn, metric.costs(metric.centers(points).all_gaps(block.rows))

    drawn, table = draw(weights, 1)
    chosen, costs = [drawn[0]], table[:, 0].copy()
    while len(chosen) < k and (rates := weights * costs).any():
        drawn, table = draw(rates, trials * per_step)
        for _ in range(min(per_step, k - len(chosen))):
            if (best := take_best_candidate(table, weights, costs)) >= 0:
                chosen.append(drawn[best])
    return as_points(take_rows(block.rows, np.array(chosen)))
