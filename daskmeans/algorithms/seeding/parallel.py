"""Seedings that draw on every block."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from daskmeans.algorithms.picking import ByCost, costly_rows, distinct_points, random_rows
from daskmeans.algorithms.placing import shrunk
from daskmeans.algorithms.randomness import Seed
from daskmeans.algorithms.seeding.base import Seeding
from daskmeans.algorithms.seeding.plus_plus import plus_plus
from daskmeans.algorithms.ward import MOST_JOINED, join_cheapest
from daskmeans.blocks.block import Block, Blocks, join_blocks
from daskmeans.errors import check_integer, check_number
from daskmeans.kernels.centers import Centers, Sums, sum_by_label
from daskmeans.kernels.exact import Totals
from daskmeans.kernels.rows import Rows
from daskmeans.metrics.base import Metric


@dataclass(frozen=True)
class ParallelSeeding(Seeding):
    """k-means|| (Bahmani, Moseley, Vattani, Kumar and Vassilvitskii, 2012).

    Each of `rounds` passes draws `oversampling * k` candidates in proportion to their cost. The
    means of the rows nearest to each are then joined into k by Ward's method. For medoids, and
    from about 400 clusters up, k-means++ chooses among the candidates instead.

    Parameters
    ----------
    rounds : int, default=5
    oversampling : float, default=2.0
    """

    rounds: int = 5
    oversampling: float = 2.0

    def __post_init__(self) -> None:
        check_integer("rounds", self.rounds, 1)
        check_number("oversampling", self.oversampling, lambda x: 0 < x < math.inf, "above 0")

    def _choose(self, blocks: Blocks, metric: Metric, k: int, seed: Seed) -> np.ndarray:
        candidates = oversample(blocks, metric, self.rounds, math.ceil(self.oversampling * k), seed)
        if len(candidates) <= MOST_JOINED and metric.extrapolates:
            return join_cheapest(*cell_means(blocks, metric, candidates), metric, k)
        points = plus_plus(weighed(blocks, metric, candidates), metric, k, seed / "recluster")
        return shrunk(blocks, metric, points, seed)


def oversample(blocks: Blocks, metric: Metric, rounds: int, per_round: int, seed: Seed) -> Block:
    """Candidates: rows spread over the data. A candidate's cell is the rows nearest to it."""
    candidates = random_rows(blocks, 1, seed / "first")
    for number in range(rounds):
        rule = ByCost(per_round, seed=seed / number, growing=True)
        drawn = costly_rows(blocks, metric, candidates.rows, rule).block
        if not len(drawn):
            break
        candidates = join_blocks([candidates, drawn])
    return candidates


def weighed(blocks: Blocks, metric: Metric, candidates: Block) -> Block:
    """The candidates, each with the weight of its cell."""
    weights = blocks.reduce(_weigh, metric, metric.centers(candidates.rows)).values
    return candidates.reweighted(weights).take(np.flatnonzero(weights))


def _weigh(block: Block, metric: Metric, centers: Centers) -> Totals:
    return Totals.of(metric.assign_growing(block, centers)[0], block.weights, len(centers))


def cell_means(blocks: Blocks, metric: Metric, candidates: Block) -> tuple[Rows, np.ndarray]:
    """The mean and the weight of each cell. A mean is free of the noise that a single row has."""
    sums = blocks.reduce(_sum_cells, metric, metric.centers(candidates.rows))
    return sums.mean_rows(), sums.weights.values


def _sum_cells(block: Block, metric: Metric, centers: Centers) -> Sums:
    labels = metric.assign_growing(block, centers)[0]
    return sum_by_label(block.rows, block.weights, labels, len(centers))


@dataclass(frozen=True)
class RandomSeeding(Seeding):
    """Distinct rows, drawn in proportion to their weight."""

    def _choose(self, blocks: Blocks, metric: Metric, k: int, seed: Seed) -> np.ndarray:
        return shrunk(
            blocks, metric, distinct_points(random_rows(blocks, 2 * k, seed).rows)[:k], seed
        )
