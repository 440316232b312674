"""Escapes local optima: add centres where the error is, descend, remove the least useful, descend.

First every cluster is cut in two and the cheapest pairs are joined, for as long as that gains much.
The tries after that follow Fritzke, "Breathing k-means" (2020). Work is bounded by arithmetic,
never by seconds, so that results repeat.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from daskmeans.algorithms.descend import Descent, Rules, descend
from daskmeans.algorithms.picking import ByCost, costly_rows
from daskmeans.algorithms.placing import cuts, with_added
from daskmeans.algorithms.randomness import Seed
from daskmeans.algorithms.ward import MOST_JOINED, best_partners, join_cheapest, joined
from daskmeans.blocks.block import Block, Blocks
from daskmeans.errors import check_choice, check_integer
from daskmeans.kernels.centers import Centers
from daskmeans.kernels.exact import ROUNDING, ranking
from daskmeans.kernels.rows import as_points
from daskmeans.metrics.base import Metric, totals

SPLITS = ("sse", "spread", "farthest", "random")
MERGES = ("disperse", "closest", "least-sse")

_LEAST_GAIN = 1e-4
_GROWING_TOL, _SETTLING_TOL = 1e-3, 3e-4
_MISPLACED = 0.03  # of one cluster's cost; a round that gains so much has put a centre right
_SMALL_ROWS = 20_000
# The search's share of arithmetic, in multiply-adds, as if no row were ever pruned.
_WORK, _WORK_IF_SMALL, _MOST_WORK = 2e9, 1.2e10, 2e12
_RANKING_WORK = 20  # of a row and a centre, which with few features is most of a large pass
_PASSES_FOR_NOISE = 70  # more, where finer tolerances make each try take longer
_PASSES_OF_A_TRY = 10  # about


@dataclass(frozen=True)
class SplitMerge:
    """The strategies of the search.

    Parameters
    ----------
    split : {"sse", "spread", "farthest", "random"}, default="sse"
        Where centres are added: in the clusters with most error, in those with most error for
        their weight, towards the farthest rows, or towards rows drawn in proportion to their error.
    merge : {"disperse", "closest", "least-sse"}, default="disperse"
        Which are removed: those whose rows lose least by going to their second nearest centre, one
        of the closest two, or one of the two whose union adds least squared error.
    patience : int, default=None
        The number of failed tries that ends the search. By default it is chosen from the size of
        the problem, and the search also ends when its share of arithmetic is spent.

    Examples
    --------
    >>> from daskmeans import KMeans
    >>> quick = KMeans(32, refine=SplitMerge(patience=0), max_iter=0)
    """

    split: str = "sse"
    merge: str = "disperse"
    patience: int | None = None

    def __post_init__(self) -> None:
        check_choice("split", self.split, SPLITS)
        check_choice("merge", self.merge, MERGES)
        if self.patience is not None:
            check_integer("patience", self.patience, 0)

    def search(
        self, blocks: Blocks, metric: Metric, points: np.ndarray, rules: Rules, seed: Seed
    ) -> Descent:
        k, generator = len(points), seed.generator()
        patience, wanted, most = self._allowance(blocks, metric, k)
        settle = replace(rules, max_iter=50, stop="gain", tol=_SETTLING_TOL)
        if patience == 0 or most <= _PASSES_OF_A_TRY:
            return descend(blocks, metric, points, settle)
        best = descend(blocks, metric, points, settle)
        # In wide rows nearly all of the cost is noise, beside which every real gain looks small.
        # Tolerances then follow the part of the cost that the centres explain.
        share = min(max(4 * _explained(blocks, best) / (best.cost or 1), 0.01), 1)
        settle = replace(settle, tol=_SETTLING_TOL * share)
        # A cut shows its worth in a few passes, unless noise hides the direction that it needs.
        grow = replace(settle, max_iter=4 if share == 1 else 10, tol=_GROWING_TOL * share)
        wanted = min(wanted + _PASSES_FOR_NOISE * (1 - share), most)

        passes, gained = 0, 2 * k <= MOST_JOINED
        while gained and passes < most and best.cost > 0:
            trial, used = _halve_and_join(blocks, best, settle, seed / "halves" / passes)
            passes, gained = passes + used, trial.cost < best.cost * (1 - _MISPLACED * share / k)
            best = _better(best, trial)

        count, failures, attempt = min(k, max(5, k // 8)), 0, 0
        while failures < patience and passes + _PASSES_OF_A_TRY < wanted and best.cost > 0:
            attempt += 1
            added = self.add_centers(blocks, best, count, seed / attempt, at_random=failures > 0)
            grown = descend(blocks, best.metric, with_added(best.points, added), grow)
            trial = descend(blocks, grown.metric, self._remove_centers(blocks, grown, k), settle)
            passes += grown.n_passes + trial.n_passes + 4
            if trial.cost >= best.cost * (1 - _LEAST_GAIN * share):
                failures += 1
                count = int(generator.integers(1, min(k, 5), endpoint=True))
            best = _better(best, trial)
        return best

    def _allowance(self, blocks: Blocks, metric: Metric, k: int) -> tuple[int, float, float]:
        """The failures that end the search, and its passes: for tries, and while it gains much."""
        if self.patience is not None:
            return self.patience, np.inf, np.inf
        small = blocks.n_rows <= _SMALL_ROWS
        values = min(blocks.n_rows * blocks.n_features, blocks.nbytes)  # fewer, if they are sparse
        pass_work = values * (k + metric.summing_work)
        pass_work += 100 * (blocks.n_rows + 4 * k * blocks.n_features)
        # More clusters have more to put right, however much a pass costs.
        wanted = max((_WORK_IF_SMALL if small else _WORK) / pass_work, 20 + 0.6 * k)
        most = _MOST_WORK / (pass_work + _RANKING_WORK * blocks.n_rows * k)
        return min(30 if small else 10, 2 * (k - 1), k + 1), min(wanted, most), most

    def add_centers(
        self, blocks: Blocks, now: Descent, count: int, seed: Seed, *, at_random: bool
    ) -> np.ndarray:
        """Up to `count` cuts of different clusters. `at_random` tries others than the worst."""
        rule = ByCost(1, per_cluster=True, seed=None if self.split == "farthest" else seed)
        picks = costly_rows(blocks, now.metric, now.points, rule)
        if self.split == "random":
            urgency = -picks.keys
        else:
            urgency = -picks.keys if self.split == "farthest" else now.tally.costs[picks.groups]
            if self.split == "spread":
                urgency = urgency / np.maximum(now.tally.weights[picks.groups], 1e-300)
            if at_random:
                urgency = urgency / (seed / "clusters").generator().exponential(size=len(urgency))
        chosen = ranking(-urgency)[:count]
        rows, centers = as_points(picks.block.take(chosen).rows), now.points[picks.groups[chosen]]
        return cuts(now.metric, centers, rows)

    def _remove_centers(self, blocks: Blocks, now: Descent, k: int) -> np.ndarray:
        metric, points, weights = now.metric, now.points.copy(order="K"), now.tally.weights
        everyone = np.arange(len(points))
        if self.merge == "disperse":
            prices = blocks.reduce(_dispersal_costs, metric, metric.centers(now.points))
            cheapest = ranking(prices)[: 2 * (len(points) - k)]
            partners = best_partners(points, None, cheapest)[0]
        else:
            partners, prices = best_partners(
                points, weights if self.merge == "least-sse" else None, everyone
            )
            cheapest = ranking(prices)
            partners = partners[cheapest]

        # Two neighbours are each cheap to lose only while the other stays.
        removed: set[int] = set()
        needed: set[int] = set()
        for c, partner in zip(cheapest.tolist(), partners.tolist(), strict=True):
            if len(removed) == len(points) - k:
                break
            if c in needed or (self.merge != "disperse" and partner in removed | needed):
                continue
            if self.merge != "disperse":
                partner, c = sorted((c, partner))
                both = joined(points, weights, partner, c)
                points[partner] = metric.project(both[None], points[[partner]])[0]
            removed.add(c)
            needed.update((c, partner))

        # The last centres fill the holes, so that all others keep their place and their bounds.
        holes, left = sorted(removed), len(points) - len(removed)
        holes = [c for c in holes if c < left]
        points[holes] = points[[c for c in range(left, len(points)) if c not in removed]]
        if left == k:
            return points[:k].copy(order="K")
        return self._remove_centers(
            blocks, descend(blocks, metric, points[:left], Rules(max_iter=0)), k
        )


def _explained(blocks: Blocks, now: Descent) -> float:
    """How much more a single cluster would cost."""
    metric, points, weights = now.metric, now.points, now.tally.weights
    if metric.trim or not metric.adds_rows:
        return descend(blocks, metric, points[:1], Rules(max_iter=1)).cost - now.cost
    # About any centre, a cluster costs what it does about its mean, plus what the mean does.
    means = now.tally.evidence.means(points)
    overall = metric.project(np.average(means, 0, weights)[None], points[:1])
    far, near = (np.einsum("cf,cf->c", each, each) for each in (means - overall, means - points))
    return float((metric.costs(far - near) * weights).sum())


def _better(best: Descent, trial: Descent) -> Descent:
    return trial if trial.cost < best.cost * (1 - ROUNDING) else best


def _halve_and_join(blocks: Blocks, now: Descent, rules: Rules, seed: Seed) -> tuple[Descent, int]:
    """Cut every cluster in two, and join the cheapest pairs again. Also counts the passes.

    This finds a centre that serves two clusters even where its error does not stand out.
    """
    picks = costly_rows(blocks, now.metric, now.points, ByCost(1, per_cluster=True, seed=seed))
    added = cuts(now.metric, now.points[picks.groups], as_points(picks.block.rows))
    points = with_added(now.points, added)
    halves = descend(blocks, now.metric, points, replace(rules, max_iter=3))
    points = join_cheapest(halves.points, halves.tally.weights, now.metric, len(now.points))
    if len(points) < len(now.points):
        return now, 0
    points = np.asarray(points, order="F" if np.isfortran(now.points) else "C")  # see `with_added`
    trial = descend(blocks, halves.metric, points, rules)
    return trial, 2 * halves.n_passes + trial.n_passes + 1


def _dispersal_costs(block: Block, metric: Metric, centers: Centers) -> np.ndarray:
    with block.memo() as memo:
        labels, *gaps = centers.two_nearest(block.rows, memo)
    nearest, second = (np.minimum(metric.costs(each), metric.cap) for each in gaps)
    return totals(labels, block.weighted(second - nearest), len(centers))
