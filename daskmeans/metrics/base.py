"""What the descent needs of a metric."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from daskmeans.blocks.block import Block
from daskmeans.kernels.centers import Centers, Geometry, Memo
from daskmeans.kernels.exact import Totals
from daskmeans.kernels.rows import Rows
from daskmeans.metrics.pricing import Pricing

Hint = dict[str, np.ndarray]  # what a metric carries from one pass to the next


@dataclass(frozen=True)
class Tally:
    """One pass over some rows: for each cluster, its rows' number, weight and cost."""

    n_rows: int  # trimmed ones too
    counts: np.ndarray
    total_weights: Totals
    costs: np.ndarray
    evidence: Any  # what the metric adds up to move the centres
    tied: bool  # whether a label might depend on the order of the centres
    moved: int = 0  # rows that changed cluster, where that was asked for
    observed: Any = None  # what the descent's observer added up

    def __add__(self, other: Tally) -> Tally:
        return Tally(
            self.n_rows + other.n_rows,
            self.counts + other.counts,
            self.total_weights + other.total_weights,
            self.costs + other.costs,
            self.evidence + other.evidence,
            self.tied or other.tied,
            self.moved + other.moved,
            self.observed and self.observed + other.observed,
        )

    @property
    def weights(self) -> np.ndarray:
        return self.total_weights.values

    @property
    def has_empty_cluster(self) -> bool:
        return int(np.count_nonzero(self.total_weights.high)) < len(self.costs)

    @property
    def cost(self) -> float:
        return sum(self.costs.tolist())  # for a few clusters, far sooner than NumPy


@dataclass(frozen=True)
class Step:
    """Where a tally says that the centres should go."""

    points: np.ndarray
    hint: Hint = field(default_factory=dict)
    unfinished: float = 0.0  # what is left to gain, even though the last pass gained little


@dataclass(frozen=True)
class Metric(ABC):
    trim: float = 0.0  # the share of the weight, the farthest rows, that is left out
    cap: float = math.inf  # the cost above which a row is left out

    limits: tuple[int, int] | None = field(default=None, kw_only=True)  # on a cluster's rows
    pricing: Pricing | None = field(default=None, kw_only=True)  # that meets them

    geometry: ClassVar[Geometry]
    extrapolates: ClassVar[bool] = True  # whether a centre may lie anywhere
    adds_rows: ClassVar[bool] = False  # whether a tally's evidence is each cluster's sums
    summing_work: ClassVar[int] = 8  # adding up a row takes as long as scoring this many centres

    def centers(self, points: Rows) -> Centers:
        return Centers(points, self.geometry)

    def costs(self, gaps: np.ndarray) -> np.ndarray:
        return gaps

    def distances(self, costs: np.ndarray) -> np.ndarray:
        return costs

    def project(self, points: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
        """Moves `points`, in place, to where centres can be; to `otherwise` if there is no way."""
        return points

    def assign(self, block: Block, centers: Centers) -> tuple[np.ndarray, np.ndarray]:
        """Each row's nearest centre and its cost there, whatever the cap."""
        if self.pricing:
            labels = self.pricing.label(block, centers)
            return labels, self.costs(centers.own_gaps(block.rows, labels))
        with block.memo() as memo:
            labels, gaps = centers.assign(block.rows, memo)
        return labels, self.costs(gaps)

    def assign_growing(self, block: Block, centers: Centers) -> tuple[np.ndarray, np.ndarray]:
        """As `assign`, for a seeding that adds candidates from pass to pass."""
        with block.memo() as memo:
            labels, gaps = centers.assign_growing(block.rows, memo)
        return labels, self.costs(gaps)

    def label(self, block: Block, centers: Centers) -> np.ndarray:
        """Each row's nearest centre, whatever the cap."""
        if self.pricing:
            return self.pricing.label(block, centers)
        with block.memo() as memo:
            return centers.nearest(block.rows, memo).copy()

    def cost(self, block: Block, centers: Centers) -> float:
        """The block's share of the cost. To first order, it does not matter if the cap is off."""
        costs = self.assign(block, centers)[1]
        if not self.trim:
            return float(block.weighted(costs).sum())
        return float(block.weighted(np.minimum(costs, self.cap) - self.trim * self.cap).sum())

    @abstractmethod
    def summarize(self, block: Block, centers: Centers, hint: Hint) -> Tally: ...

    @abstractmethod
    def update(self, points: np.ndarray, tally: Tally, hint: Hint) -> Step: ...

    def sure_gain(self, points: np.ndarray, tally: Tally, step: Step) -> float:
        """What `step` would gain even if no row changed cluster."""
        return step.unfinished

    def _assign_kept(
        self, block: Block, centers: Centers, memo: Memo
    ) -> tuple[np.ndarray, np.ndarray]:
        """Labels and costs, with the label -1 for rows above the cap."""
        labels, gaps = centers.assign(block.rows, memo)
        costs = self.costs(gaps)
        if self.cap < math.inf:
            labels[costs > self.cap] = -1
        return labels, costs


def totals(labels: np.ndarray, values: np.ndarray | None, k: int) -> np.ndarray:
    """The sum of `values`, or the number of rows, in each cluster. Label -1 is in none."""
    return np.bincount(labels + 1, values, k + 1)[1:]


def tally_rows(
    block: Block, labels: np.ndarray, costs: np.ndarray, k: int, evidence: Any, tied: bool
) -> Tally:
    counts, weights = totals(labels, None, k), Totals.of(labels, block.weights, k)
    return Tally(
        len(block), counts, weights, totals(labels, block.weighted(costs), k), evidence, tied
    )
