"""The search among many clusters: cheap rounds, in every other of which many centres are moved.

Seeing only the centres near a row's own follows k²-means (Agustsson, Timofte and Van Gool, 2017).
The moves are those of `SplitMerge`, but all are made at once and none is taken back.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from daskmeans.algorithms.coreset import coreset_size, draw
from daskmeans.algorithms.incremental import sweep_neighbours
from daskmeans.algorithms.kmeans import KMeansPlan, Start
from daskmeans.algorithms.many.rounds import (
    Round,
    Survey,
    as_lists,
    key_of,
    nearest_labels,
    neighbours_of,
    next_round,
)
from daskmeans.algorithms.many.two_levels import two_level_seeds
from daskmeans.algorithms.placing import cuts
from daskmeans.algorithms.randomness import Seed
from daskmeans.algorithms.samples import estimate_importance
from daskmeans.algorithms.seeding import SEEDINGS
from daskmeans.algorithms.split_merge import SplitMerge
from daskmeans.blocks.block import Block, Blocks, Packed
from daskmeans.kernels.centers import Centers
from daskmeans.kernels.rows import as_points

LEAST_CLUSTERS, _LEAST_WORK = 400, 2e10  # of one pass, in multiply-adds
_MOST_SAMPLE_BYTES, _LEAST_ROWS_PER_CLUSTER = 2**32, 32
_PILOTS = 256
_NEIGHBOURS = 64
_RESCANNED = 256  # over k, the share of the rows, the farthest, that now and then see all centres
_MOVED_SHARES = (0.12, 0.12, 0.1, 0.1, 0.08, 0.06, 0.04, 0.02)  # of the centres, step by step
_MOST_STEPS = 40
_MOST_LISTED_EACH_STEP = 10_000  # centres
_PROMISING = 0.01  # of the cost; while a step gains so much, the share does not fall
_MOST_LOSS = 0.7  # of the cost of the cluster that a centre is moved to
_QUICK_ROUNDS, _LAST_ROUNDS = 4, 6
_MOMENTUM = 0.6
_SMALL_CLUSTERS = 80  # rows, below which moving them one at a time gains more than rounds do


def suits(plan: KMeansPlan, n_rows: int, n_features: int) -> bool:
    """Whether a plan for dense rows is worth, and allows, the search for many clusters."""
    return (
        plan.k >= LEAST_CLUSTERS
        and n_rows * plan.k * (n_features + 20) >= _LEAST_WORK
        and plan.refine in (SplitMerge(), SplitMerge(patience=0))
        and plan.metric.adds_rows
        and not (plan.metric.trim or plan.rules.incremental)
    )


@dataclass(frozen=True)
class ManyPlan(KMeansPlan):
    """Its own sample may be too large for one process, so it is searched where it lies."""

    n_usable: int = 0

    @property
    def uses_samples(self) -> bool:
        return False

    def start(self, blocks: Blocks, seed: Seed) -> Start:
        packed = self._sample(blocks, seed)
        seeded = None
        if self.init is SEEDINGS["k-means||"]:
            seeded = two_level_seeds(packed, self.metric, self.k, seed / "seeds")
        if seeded is None:
            points = self.seeds(blocks, seed)
            centers = self.metric.centers(points)
            labelled = packed.blocks.reduce(_label, centers, packed.threads)
            seeded = points, labelled, as_lists(np.arange(self.k)[:, None])
        points, last, lists = seeded
        search = _Search(
            self, packed, points, next_round(packed, last, self.metric.centers(points), lists, None)
        )
        if self.refine == SplitMerge(patience=0):
            search.settle(_QUICK_ROUNDS)
            return Start(search.means())
        search.move_centers(seed)
        if not (blocks.fits_one_process and self.n_usable <= _SMALL_CLUSTERS * self.k):
            search.settle(_LAST_ROUNDS)
            return Start(search.means())
        search.settle(1)
        return Start(blocks.run(sweep_neighbours, self.metric, search.means()))

    def _sample(self, blocks: Blocks, seed: Seed) -> Packed:
        row_bytes = blocks.nbytes / blocks.n_rows
        size = min(coreset_size(self.k), _MOST_SAMPLE_BYTES / row_bytes)
        size = int(max(size, _LEAST_ROWS_PER_CLUSTER * self.k))
        if self.n_usable <= 1.5 * size:
            return blocks.packed(blocks.nbytes, None)
        importance = estimate_importance(blocks, self.metric, _PILOTS, self.n_usable, None, seed)
        return blocks.packed(size * row_bytes, draw, importance, size, seed / "sample")


def _label(block: Block, centers: Centers, threads: int) -> Round:
    return Round({key_of(block): nearest_labels(block, centers, threads)} if len(block) else {})


def _with_moves(neighbours: np.ndarray, moved: list[int], hosts: np.ndarray) -> np.ndarray:
    """The lists, with each centre that was moved beside the one whose cluster it now cuts."""
    guests, has_left = np.full(len(neighbours), -1, np.int32), np.zeros(len(neighbours), bool)
    guests[hosts], has_left[moved] = moved, True
    both = np.stack([neighbours, guests[neighbours]], axis=2).reshape(len(neighbours), -1)
    rank = np.stack([has_left[neighbours], 2 * (guests[neighbours] < 0)], axis=2).astype(np.int8)
    order = np.argsort(rank.reshape(both.shape), axis=1, kind="stable")
    return np.take_along_axis(both, order[:, : neighbours.shape[1]], axis=1)


class _Search:
    def __init__(self, plan: KMeansPlan, packed: Packed, points: np.ndarray, first: Round) -> None:
        self._metric, self._packed, self._points, self._last = plan.metric, packed, points, first
        self._n_neighbours = min(_NEIGHBOURS, 8 + 4 * points.shape[1])
        self._doubtful = np.inf
        self._neighbours = np.empty((0, 0), np.int32)

    def means(self) -> np.ndarray:
        assert self._last.sums is not None
        return self._metric.project(self._last.sums.means(self._points), self._points)

    def settle(self, n_rounds: int) -> None:
        before = None
        for number in range(n_rounds):
            points = means = self.means()
            if before is not None:
                points = self._metric.project(means + _MOMENTUM * (means - before), means)
            self._round(points, points if number == 0 else None)
            before = means

    def move_centers(self, seed: Seed) -> None:
        means, cost, stage = self.means(), np.inf, 0
        promising = _PROMISING * min(means.shape[1] / 256, 1)  # rounds of narrow rows are cheap
        # New lists compare all pairs of centres, so very many centres get them less often.
        steps_per_list = 3 if len(means) > _MOST_LISTED_EACH_STEP else 1
        self._round(means, means)
        for step in range(_MOST_STEPS):
            self._round(self.means(), None, seed / step)
            survey = self._last.survey
            assert survey is not None
            if not len(survey.members.keys):  # no row costs anything
                return
            drawn = self._metric.centers(self._points).own_gaps(
                survey.members.block.rows, survey.members.groups
            )
            self._doubtful = float(np.quantile(drawn, max(1 - _RESCANNED / len(means), 0)))
            cost, before = float(survey.gaps.values.sum()), cost
            stage += step > 0 and before - cost < promising * cost
            if stage == len(_MOVED_SHARES):
                return
            means = self.means()
            points, moved, hosts = self._moved(means, survey, _MOVED_SHARES[stage])
            if (step + 1) % steps_per_list == 0:
                self._round(points, means)
            else:
                self._neighbours = _with_moves(self._neighbours, moved, hosts)
                self._round(points, None)
            self._neighbours[moved] = self._neighbours[hosts]

    def _round(
        self, points: np.ndarray, anchors: np.ndarray | None, seed: Seed | None = None
    ) -> None:
        """With `anchors`, each cluster's rows get a new list: the centres nearest to its anchor."""
        centers = self._metric.centers(points)
        if anchors is not None:
            self._neighbours = neighbours_of(anchors, centers, self._n_neighbours)
        self._last = next_round(
            self._packed, self._last, centers, as_lists(self._neighbours), seed, self._doubtful
        )
        self._points = points

    def _moved(
        self, means: np.ndarray, survey: Survey, share: float
    ) -> tuple[np.ndarray, list[int], np.ndarray]:
        """Move the centres that are cheapest to lose, to cut the costliest clusters.

        Returns all centres, those that were moved, and the clusters that they cut.
        """
        k, members = len(means), survey.members
        losses, gaps = survey.losses.values, survey.gaps.values[members.groups]
        costliest = np.argsort(-gaps, kind="stable")[: int(share * k)]
        needed = np.zeros(k, bool)
        needed[members.groups[costliest]] = True
        removed: list[int] = []
        for c in np.argsort(losses, kind="stable").tolist():
            if (
                len(removed) == len(costliest)
                or losses[c] > _MOST_LOSS * gaps[costliest[len(removed)]]
            ):
                break
            # Two neighbours are each cheap to lose only while the other stays.
            if not needed[c]:
                removed.append(c)
                needed[self._neighbours[c, :2]] = True
        costliest, points = costliest[: len(removed)], means.copy()
        hosts = members.groups[costliest]
        points[removed] = cuts(
            self._metric, means[hosts], as_points(members.block.take(costliest).rows)
        )
        return points, removed, hosts
