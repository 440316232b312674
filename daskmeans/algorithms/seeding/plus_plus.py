"""Greedy k-means++ (Arthur and Vassilvitskii, 2007) on rows in memory."""

import math

import numpy as np

from daskmeans.algorithms.randomness import Seed
from daskmeans.blocks.block import Block
from daskmeans.kernels.rows import as_points, take_rows
from daskmeans.metrics.base import Metric, totals

_MOST_STEPS = 256  # a step reads all rows, so for a larger k it takes several centres
_MOST_PER_STEP = 512


def plus_plus(
    block: Block, metric: Metric, k: int, seed: Seed, trials: int | None = None
) -> np.ndarray:
    """Up to `k` distinct rows; each is the best of `trials` drawn in proportion to their cost."""
    generator, weights = seed.generator(), block.row_weights()
    per_step = min(-(-k // _MOST_STEPS), _MOST_PER_STEP)
    trials = trials or (2 + int(math.log(k)) if per_step == 1 else 3)

    def draw(rates: np.ndarray, count: int) -> np.ndarray:
        edges = np.cumsum(rates)
        return np.searchsorted(edges[:-1], generator.random(count) * edges[-1], side="right")

    chosen = draw(weights, 1).tolist()
    costs = _costs_to(block, metric, np.array(chosen))
    while len(chosen) < k and (rates := weights * costs).any():
        drawn = draw(rates, trials * per_step)
        if per_step > 1:
            taken = _best_apart(block, metric, drawn, costs)[: min(per_step, k - len(chosen))]
            chosen += taken.tolist()
            costs = np.minimum(costs, _costs_to(block, metric, taken))
            continue
        table = metric.costs(metric.centers(take_rows(block.rows, drawn)).all_gaps(block.rows))
        np.minimum(table, costs[:, None], out=table)
        best = int(np.einsum("i,ic->c", weights, table).argmin())
        if (table[:, best] < costs).any():
            chosen.append(drawn[best])
            costs = table[:, best].copy()
    return as_points(take_rows(block.rows, np.array(chosen)))


def _costs_to(block: Block, metric: Metric, which: np.ndarray) -> np.ndarray:
    return metric.costs(metric.centers(take_rows(block.rows, which)).assign(block.rows)[1])


def _best_apart(block: Block, metric: Metric, drawn: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """The drawn rows by falling gain, less those that a better one would serve.

    A row's gain counts only for the nearest of them, so no table of rows by candidates is needed.
    """
    rows = take_rows(block.rows, drawn)
    centers = metric.centers(rows)
    labels, gaps = centers.assign(block.rows)
    gains = totals(labels, block.weighted(np.maximum(costs - metric.costs(gaps), 0)), len(drawn))
    order = np.argsort(-gains, kind="stable")
    serves = metric.costs(centers.all_gaps(rows)) < costs[drawn, None] / 2
    return drawn[order[~np.tril(serves[np.ix_(order, order)], -1).any(axis=1)]]
