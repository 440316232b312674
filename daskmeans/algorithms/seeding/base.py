"""What all seedings share."""

from __future__ import annotations

from abc import ABC, abstractmethod

import numpy as np

from daskmeans.algorithms.picking import ByCost, costly_rows, distinct_points
from daskmeans.algorithms.randomness import Seed
from daskmeans.blocks.block import Blocks
from daskmeans.metrics import Metric


class Seeding(ABC):
    def seed(self, blocks: Blocks, metric: Metric, k: int, seed: Seed) -> np.ndarray:
        """Exactly `k` centres, which repeat only if there are not that many distinct rows."""
        points = self._choose(blocks, metric, k, seed)
        while len(points) < k:
            rule = ByCost(4 * k, seed=seed / "top up" / len(points))
            more = distinct_points(costly_rows(blocks, metric, points, rule).block)
            if not len(more):
                return points[np.arange(k) % len(points)]
            points = np.concatenate([points, more[: k - len(points)]])
        return points

    @abstractmethod
    def _choose(self, blocks: Blocks, metric: Metric, k: int, seed: Seed) -> np.ndarray:
        """From 1 to `k` distinct centres."""
