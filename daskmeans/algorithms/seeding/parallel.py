"""Seedings that draw on every block."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from daskmeans.algorithms.descend import Rules, descend
from daskmeans.algorithms.picking import ByCost, costly_rows, distinct_points, random_rows
from daskmeans.algorithms.randomness import Seed
from daskmeans.algorithms.seeding.base import Seeding
from daskmeans.algorithms.seeding.plus_plus import plus_plus
from daskmeans.blocks.block import Block, Blocks, join_blocks
from daskmeans.blocks.local import LocalBlocks
from daskmeans.errors import check_integer, check_number
from daskmeans.kernels.centers import Centers
from daskmeans.metrics.base import Metric, totals


@dataclass(frozen=True)
class ParallelSeeding(Seeding):
    """k-means|| (Bahmani, Moseley, Vattani, Kumar and Vassilvitskii, 2012).

    Each of `rounds` passes draws `oversampling * k` candidates in proportion to their cost. The
    candidates, weighted by the rows nearest to them, are then clustered into k.
    """

    rounds: int = 5
    oversampling: float = 2.0

    def __post_init__(self) -> None:
        check_integer("rounds", self.rounds, 1)
        check_number("oversampling", self.oversampling, lambda x: 0 < x < math.inf, "above 0")

    def _choose(self, blocks: Blocks, metric: Metric, k: int, seed: Seed) -> np.ndarray:
        candidates = oversample(blocks, metric, self.rounds, math.ceil(self.oversampling * k), seed)
        points = plus_plus(candidates, metric, k, seed / "recluster")
        rules = Rules(max_iter=10, tol=1e-3)
        return descend(LocalBlocks([candidates]), metric, points, rules).points


def oversample(blocks: Blocks, metric: Metric, rounds: int, per_round: int, seed: Seed) -> Block:
    """Rows spread over the data, each with the weight of all the rows nearest to it."""
    candidates = random_rows(blocks, 1, seed / "first")
    for number in range(rounds):
        rule = ByCost(per_round, seed=seed / number)
        drawn = costly_rows(blocks, metric, candidates.rows, rule).block
        if not len(drawn):
            break
        candidates = join_blocks([candidates, drawn])
    weights = blocks.reduce(_weigh, metric, metric.centers(candidates.rows))
    return candidates.reweighted(weights).take(np.flatnonzero(weights))


def _weigh(block: Block, metric: Metric, centers: Centers) -> np.ndarray:
    return totals(metric.label(block, centers), block.row_weights(), len(centers))


@dataclass(frozen=True)
class RandomSeeding(Seeding):
    """Distinct rows, drawn in proportion to their weight."""

    def _choose(self, blocks: Blocks, metric: Metric, k: int, seed: Seed) -> np.ndarray:
        return distinct_points(random_rows(blocks, 2 * k, seed))[:k]
