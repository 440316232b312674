"""What all seedings share."""

from __future__ import annotations

from abc import ABC, abstractmethod

import numpy as np

from daskmeans.algorithms.descend import measure
from daskmeans.algorithms.picking import ByCost, costly_rows
from daskmeans.algorithms.placing import centers_for
from daskmeans.algorithms.randomness import Seed
from daskmeans.blocks.block import Blocks
from daskmeans.metrics import Metric


class Seeding(ABC):
    def seed(self, blocks: Blocks, metric: Metric, k: int, seed: Seed) -> np.ndarray:
        """Exactly `k` centres, which repeat only if there are not that many distinct rows."""
        return topped_up(blocks, metric, self._choose(blocks, metric, k, seed), k, seed)

    @abstractmethod
    def _choose(self, blocks: Blocks, metric: Metric, k: int, seed: Seed) -> np.ndarray:
        """From 1 to `k` distinct centres."""


def topped_up(blocks: Blocks, metric: Metric, points: np.ndarray, k: int, seed: Seed) -> np.ndarray:
    """`points` and new centres for costly rows, k in all. They cost no more than `points` alone."""
    while (lacking := k - len(points)) > 0:
        rule = ByCost(4 * lacking, seed=seed / "top up" / len(points))
        rows = costly_rows(blocks, metric, points, rule).block
        if not len(rows):
            return points[np.arange(k) % len(points)]
        more = centers_for(rows, metric, points, measure(blocks, metric, points)[1], points)
        points = np.concatenate([points, more[:lacking]])
    return points
