"""Centres and costs for many values of k, from one coreset and one pass over all rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from daskmeans.algorithms import scores
from daskmeans.algorithms.descend import Descent, Rules, descend
from daskmeans.algorithms.kmeans import KMeansPlan, Start
from daskmeans.algorithms.picking import thinned
from daskmeans.algorithms.randomness import Seed
from daskmeans.algorithms.samples import Samples
from daskmeans.algorithms.seeding.base import topped_up
from daskmeans.blocks.block import Block, Blocks
from daskmeans.kernels.centers import Centers
from daskmeans.kernels.exact import comparable
from daskmeans.metrics.base import Metric, totals

_SILHOUETTE_ROWS = 3000
_PATIENCE = 8  # each k starts from the best of the k before, so little is left to search for


@dataclass(frozen=True)
class Candidate:
    start: Start
    metric: Metric  # with the cap that the coreset gave
    score: float  # by the criterion that was asked for, if it takes more than costs


@dataclass(frozen=True)
class Sweep:
    ks: Sequence[int]  # rising
    criterion: str
    n_init: int

    def __call__(self, samples: Samples, plan: KMeansPlan, seed: Seed) -> list[Candidate]:
        found: list[Candidate] = []
        last: Descent | None = None
        for k in self.ks:
            tries = [
                self._fit(samples, replace(plan, k=k), last if i == 0 else None, seed / k / i)
                for i in range(self.n_init)
            ]
            start, last = min(tries, key=lambda pair: comparable(pair[1].cost))
            found.append(Candidate(start, last.metric, self._score(samples.coreset, last, seed)))
        return found

    def _fit(
        self, samples: Samples, plan: KMeansPlan, last: Descent | None, seed: Seed
    ) -> tuple[Start, Descent]:
        coreset = samples.coreset
        if plan.refine is not None and last is not None and len(last.points) > 1:
            refine = plan.refine
            if refine.patience is None:
                refine = replace(refine, patience=_PATIENCE if samples.whole else 1)
            plan = replace(
                plan, init=topped_up(coreset, last.metric, last.points, plan.k, seed), refine=refine
            )
        start = (
            samples.adapted(plan).search(coreset, samples.for_seeding, seed)
            if plan.uses_samples
            else plan.start(coreset, seed)
        )
        rules = replace(
            plan.rules, max_iter=100, stop="gain", tol=Rules.tol if samples.whole else 1e-4
        )
        descent = descend(coreset, plan.metric, start.points, rules)
        return replace(start, points=descent.points), descent

    def _score(self, coreset: Blocks, descent: Descent, seed: Seed) -> float:
        metric, filled = descent.metric, descent.tally.weights > 0
        if len(descent.points) == 1 or self.criterion not in ("davies-bouldin", "silhouette"):
            return np.nan
        centers = metric.centers(descent.points)
        if self.criterion == "davies-bouldin":
            radii = (
                coreset.reduce(_distance_sums, metric, centers)[filled]
                / descent.tally.weights[filled]
            )
            return scores.davies_bouldin(metric, descent.points[filled], radii)
        sample = thinned(coreset, _SILHOUETTE_ROWS, seed / "silhouette")
        labels, costs = metric.assign(sample, centers)
        kept = np.flatnonzero(costs <= metric.cap)
        return scores.silhouette(metric, sample.take(kept), labels[kept])


def _distance_sums(block: Block, metric: Metric, centers: Centers) -> np.ndarray:
    labels, costs = metric.assign(block, centers)
    labels[costs > metric.cap] = -1
    return totals(labels, block.weighted(metric.distances(costs)), len(centers))


def sharpness(ks: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """How many times faster the cost falls up to each k than after it, on log-log axes.

    With no clusters in the data the cost follows a power of k, and this is near 1 everywhere.
    """
    logs = np.log(np.maximum(costs, costs.max() * 1e-12 + 1e-300))
    slopes = np.maximum(-np.diff(logs) / np.diff(np.log(ks)), 1e-9)
    return np.concatenate([[np.nan], slopes[:-1] / slopes[1:], [np.nan]])
