"""What a model says of its clusters besides their centres: their means, and who changed cluster."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from daskmeans.algorithms.descend import Descent
from daskmeans.algorithms.preparation import Preparation
from daskmeans.blocks.block import Block, Blocks
from daskmeans.kernels.centers import Centers, Sums, sum_by_label
from daskmeans.kernels.columns import signed_exp
from daskmeans.kernels.rows import as_points, read_only
from daskmeans.metrics.base import Metric, totals
from daskmeans.metrics.pricing import Pricing

_MOST_MEANS = 2**18  # values; a larger model is described by its centres


@dataclass(frozen=True)
class Observed:
    sums: Sums | None  # of the prepared rows
    unlogged: np.ndarray  # sums of the logged features in the input's units, and their weights
    # For each set of earlier centres: the rows that each had, and how many of those it still has.
    overlaps: np.ndarray

    def __add__(self, other: Observed) -> Observed:
        return Observed(
            self.sums and self.sums + other.sums,  # type: ignore[operator]
            self.unlogged + other.unlogged,
            self.overlaps + other.overlaps,
        )


@dataclass(frozen=True)
class Observer:
    preparation: Preparation
    wants_means: bool
    wants_sums: bool  # the metric does not add the rows up itself
    earlier: Sequence[Centers]
    earlier_pricing: Pricing | None

    @classmethod
    def of(
        cls,
        preparation: Preparation,
        metric: Metric,
        k: int,
        earlier: Sequence[np.ndarray] = (),
        earlier_pricing: Pricing | None = None,
    ) -> Observer:
        wants_means = k * len(preparation.means) <= _MOST_MEANS and not preparation.unit
        wants_sums = wants_means and not metric.adds_rows
        centers = list(map(metric.centers, earlier))
        return cls(preparation, wants_means, wants_sums, centers, earlier_pricing)

    @property
    def needs_rows(self) -> bool:
        return bool(self.wants_sums or self._logged or self.earlier)

    @property
    def _logged(self) -> list[int]:
        return list(self.preparation.logged) if self.wants_means else []

    def __call__(self, block: Block, metric: Metric, centers: Centers) -> Observed:
        k, logged = len(centers), self._logged
        nearest = labels = metric.label(block, centers)
        if metric.trim:
            labels = np.where(metric.assign(block, centers)[1] > metric.cap, np.int32(-1), nearest)
        unlogged = np.zeros((2, k, len(logged)))
        for i, f in enumerate(logged):
            assert self.preparation.scale is not None and self.preparation.shift is not None
            logs = as_points(block.rows[:, f : f + 1])[:, 0] * self.preparation.scale[f]
            values = signed_exp(logs + self.preparation.shift[f])
            own = labels
            if self.preparation.missing == "mean":  # a mean of logs is far below the mean
                is_filled = np.isclose(values, self.preparation.means[f], rtol=1e-6, atol=0)
                own = np.where(is_filled, -1, labels)
            unlogged[:, :, i] = (
                totals(own, block.weighted(values), k),
                totals(own, block.weights, k),
            )
        overlaps = np.zeros((len(self.earlier), 2, k), np.int64)
        for overlap, earlier in zip(overlaps, self.earlier, strict=True):
            pricing = self.earlier_pricing
            before = pricing.label(block, earlier) if pricing else earlier.nearest(block.rows)
            before = np.where(labels < 0, -1, before)
            overlap[:] = totals(before, None, k), totals(before[before == labels], None, k)
        sums = None
        if self.wants_sums:
            sums = sum_by_label(block.rows, block.weights, read_only(labels), k)
        return Observed(sums, unlogged, overlaps)

    def results(self, blocks: Blocks, descent: Descent) -> tuple[np.ndarray | None, np.ndarray]:
        """Each cluster's mean in the input's units, if it is wanted, and the overlaps."""
        points, tally, metric = descent.points, descent.tally, descent.metric
        observed = tally.observed or Observed(None, np.empty(0), np.empty((0, 2, len(points))))
        if self.needs_rows and tally.observed is None:
            observed = blocks.reduce(_observe, self, metric, metric.centers(points))
        if not self.wants_means:
            return None, observed.overlaps
        means = self.preparation.unscale_centers((observed.sums or tally.evidence).means(points))
        if self._logged:
            sums, weights = observed.unlogged
            means[:, self._logged] = np.divide(
                sums, weights, means[:, self._logged], where=weights > 0
            )
        return means, observed.overlaps


def _observe(block: Block, observer: Observer, metric: Metric, centers: Centers) -> Observed:
    return observer(block, metric, centers)
