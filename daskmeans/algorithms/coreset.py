"""A small weighted sample that stands for all rows.

A uniform sample misses rare far clusters. Here a row's chance grows with its distance from some
pilot centres, and with the smallness of its pilot cluster, and its weight makes up for the chance.
This is the sensitivity sampling of Bachem, Lucic and Krause, "Practical coreset constructions for
machine learning" (2017).
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from daskmeans.algorithms.randomness import Seed
from daskmeans.algorithms.seeding.plus_plus import plus_plus
from daskmeans.blocks.block import Block, Blocks
from daskmeans.kernels.centers import Centers
from daskmeans.metrics.base import Metric, totals

GROWTH = 8
_LARGEST_SAMPLE_BYTES = 128 * 2**20
_MOST_EXTREME = 3  # rows of the pilot sample that count only as much as the next one


def coreset_size(k: int) -> int:
    return max(256 * k, 30_000)


def pilot_size(k: int) -> int:
    return max(16 * k, 4096)


def largest_sample_size(row_bytes: float, k: int) -> int:
    """Beyond some thousands of rows for each cluster, more would not improve the centres."""
    return int(
        max(min(_LARGEST_SAMPLE_BYTES / (row_bytes + 16), 16 * coreset_size(k)), coreset_size(k))
    )


def sample_sizes(blocks: Blocks, n_usable: int, k: int) -> list[int]:
    """The sizes of the samples to descend on, smallest first. None, if the rows are few."""
    smallest = coreset_size(k)
    if n_usable <= 1.5 * smallest:
        return []
    row_bytes = blocks.nbytes / blocks.n_rows + 16  # with its weight and its number
    size = int(min(n_usable / GROWTH, _LARGEST_SAMPLE_BYTES / row_bytes))
    larger = []
    while size > 2.5 * smallest:
        larger.append(size)
        size //= GROWTH
    return [smallest, *reversed(larger)]


@dataclass(frozen=True)
class Importance:
    """Each row's share of a sample, from estimates that a uniform sample gives."""

    metric: Metric
    centers: Centers
    total_cost: float
    cluster_shares: np.ndarray  # for a unit of weight in each pilot cluster

    @classmethod
    def estimate(cls, uniform: Block, metric: Metric, k: int, seed: Seed) -> Importance:
        metric = replace(metric, trim=0.0, cap=np.inf)
        # Rows that chose the centres would understate the cost of the rest.
        chooses = (seed / "halves").uniforms(uniform) < 0.5
        chooses[0] = True
        training = uniform.take(np.flatnonzero(chooses))
        centers = metric.centers(plus_plus(training, metric, k, seed, trials=1))
        labels, costs = metric.assign(uniform, centers)
        weights = totals(labels, uniform.weights, len(centers))
        others = np.sort(uniform.weighted(costs)[~chooses])
        if len(others) > _MOST_EXTREME:  # or one wild row would take the chances of all others
            others[-_MOST_EXTREME:] = others[-_MOST_EXTREME - 1]
        total_cost = float(others.sum()) * len(uniform) / max(len(others), 1)
        least = uniform.row_weights().min()
        return cls(metric, centers, total_cost, 1 / (len(centers) * np.maximum(weights, least)))


def draw(block: Block, importance: Importance, size: int, seed: Seed) -> Block:
    """This block's part of a sample of about `size` rows. It may itself be such a sample."""
    labels, gaps = importance.centers.assign(block.rows)
    costs = importance.metric.costs(gaps)
    chances = costs / importance.total_cost if importance.total_cost > 0 else 2.0 * (costs > 0)
    chances += importance.cluster_shares.take(labels)
    chances = block.weighted(chances)
    chances *= size / 2
    kept = np.flatnonzero(seed.uniforms(block) < chances)
    sample = block.take(kept)
    return sample.reweighted(sample.row_weights() / np.minimum(chances[kept], 1))
