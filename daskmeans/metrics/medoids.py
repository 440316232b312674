"""Centres that are rows, under unsquared distances or any function of two rows.

A pass cannot try every member of a large cluster as its medoid. It judges, on all of the cluster's
rows, the members that the pass before nominated, and nominates those nearest to a guide point,
which Weiszfeld's iteration takes from the cluster's mean towards its geometric median.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from daskmeans.blocks.block import Block
from daskmeans.errors import InputError
from daskmeans.kernels.centers import Centers, Geometry, Memo, sum_by_label
from daskmeans.kernels.exact import ROUNDING, ranking
from daskmeans.kernels.rows import Rows, as_points, read_only, take_rows
from daskmeans.metrics.base import Hint, Metric, Step, Tally, tally_rows
from daskmeans.metrics.picks import Picks

Distance = Callable[[np.ndarray, np.ndarray], float]

_GEOMETRIES: dict[object, Geometry] = {"euclidean": "squared", "cosine": "unit"}
_SLAB = 2**18  # distances held at once


class FunctionCenters(Centers):
    """Centres under a user's distance function, which is called for every pair."""

    _by_function = True

    def __init__(self, points: np.ndarray, function: Distance) -> None:
        self.points, self._function = points, function

    def __reduce__(self) -> tuple:
        return FunctionCenters, (self.points, self._function)

    def all_gaps(self, rows: Rows) -> np.ndarray:
        gaps = np.empty((rows.shape[0], len(self)))
        for i in range(len(gaps)):
            row = as_points(rows[i : i + 1])[0]
            gaps[i] = [self._function(row, point) for point in self.points]
        if (bad := ~((gaps >= -1e-9) & (gaps < np.inf))).any():
            raise InputError(
                f"metric must return a finite distance of at least 0, got {gaps[bad][0]}"
            )
        return np.maximum(gaps, 0)

    def two_nearest(self, rows: Rows, memo: Memo) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        labels, _, gaps, seconds = two_least(self, rows)
        return labels, gaps, seconds

    def assign(self, rows: Rows, memo: Memo | None = None) -> tuple[np.ndarray, np.ndarray]:
        return self.two_nearest(rows, {})[:2]

    def own_gaps(self, rows: Rows, labels: np.ndarray) -> np.ndarray:
        gaps = np.empty(len(labels))
        for c in np.unique(labels):
            members = np.flatnonzero(labels == c)
            center = FunctionCenters(self.points[c : c + 1], self._function)
            gaps[members] = center.all_gaps(take_rows(rows, members))[:, 0]
        return gaps

    def nearest(self, rows: Rows, memo: Memo | None = None) -> np.ndarray:
        return self.assign(rows)[0]


def two_least(centers: Centers, rows: Rows) -> tuple[np.ndarray, ...]:
    """Each row's nearest and second nearest centre, then its gaps to them."""
    labels, gaps = centers.several_nearest(rows, min(len(centers), 2), most=2)
    return *np.maximum(labels, 0).T.copy(), *gaps.T.copy()


@dataclass(frozen=True)
class _Verdicts:
    costs: np.ndarray  # of each nominee, over its cluster's rows
    pull: Any  # sums, whose means are the next guides
    nominated: Picks

    def __add__(self, other: _Verdicts) -> _Verdicts:
        return _Verdicts(
            self.costs + other.costs, self.pull + other.pull, self.nominated + other.nominated
        )


@dataclass(frozen=True)
class Medoid(Metric):
    distance: str | Distance = "euclidean"
    n_nominees: int = 8  # for each cluster; a cluster with no more members gets its exact medoid

    extrapolates = False

    @property
    def geometry(self) -> Geometry:  # type: ignore[override]
        return (
            "manhattan" if callable(self.distance) else _GEOMETRIES.get(self.distance, "manhattan")
        )

    def centers(self, points: Rows) -> Centers:
        if callable(self.distance):
            return FunctionCenters(as_points(points), self.distance)
        return Centers(points, self.geometry)

    def costs(self, gaps: np.ndarray) -> np.ndarray:
        if self.geometry == "squared":
            return np.sqrt(gaps)
        return gaps / 2 if self.geometry == "unit" else gaps

    def summarize(self, block: Block, centers: Centers, hint: Hint) -> Tally:
        k = len(centers)
        with block.memo() as memo:
            labels, costs = self._assign_kept(block, centers, memo)
            tied = centers.may_tie(memo)
            if not hint and not callable(self.distance):  # nobody is worth nominating yet
                sums = sum_by_label(block.rows, block.weights, labels, k)
                return tally_rows(block, labels, costs, k, sums, tied)
        guides, nominees, bounds = _unpack(hint, centers.points)
        verdicts = np.zeros(len(nominees))
        keys, all_weights = np.full(len(block), np.inf), block.row_weights()
        voting = np.where(all_weights > 0, labels, -1).astype(np.int16 if k < 2**15 else np.int32)
        order = np.argsort(voting, kind="stable")
        edges = np.cumsum(np.bincount(voting + 1, minlength=k + 1))
        for c in np.flatnonzero(np.diff(edges)):
            own = slice(bounds[c], bounds[c + 1])
            judged = self.centers(np.concatenate([guides[c : c + 1], nominees[own]]))
            step = max(1, _SLAB // len(judged))
            for first in range(edges[c], edges[c + 1], step):
                members = order[first : min(first + step, edges[c + 1])]
                rows, weights = take_rows(block.rows, members), all_weights[members]
                table = self.costs(judged.all_gaps(rows))
                keys[members] = table[:, 0]
                verdicts[own] += np.einsum("i,ij->j", weights, table)[1:]
        pulls = all_weights
        if self.geometry != "unit":
            pulls = read_only(np.divide(pulls, keys, np.zeros(len(block)), where=keys > 0))
        pull = sum_by_label(block.rows, pulls, voting, k)
        evidence = _Verdicts(verdicts, pull, Picks.of(block, keys, self.n_nominees, labels))
        return tally_rows(block, labels, costs, k, evidence, tied)

    def update(self, points: np.ndarray, tally: Tally, hint: Hint) -> Step:
        evidence = tally.evidence
        guides, nominees, bounds = _unpack(hint, points)
        if not isinstance(evidence, _Verdicts):
            means = evidence.means(points)
            return Step(points, {"guides": means, "nominees": nominees, "bounds": bounds}, np.inf)
        points, gain = points.copy(), 0.0
        for c in np.flatnonzero(np.diff(bounds)):
            best = bounds[c] + ranking(evidence.costs[bounds[c] : bounds[c + 1]])[0]
            if evidence.costs[best] < tally.costs[c] * (1 - ROUNDING):
                points[c], gain = nominees[best], gain + tally.costs[c] - evidence.costs[best]
        guides = evidence.pull.means(guides)
        picks = evidence.nominated
        following = {
            "guides": points if callable(self.distance) else guides,  # a function may know no means
            "nominees": as_points(picks.block.rows),
            "bounds": np.searchsorted(picks.groups, np.arange(len(points) + 1)),
            "numbers": picks.block.row_numbers() * len(points) + picks.groups,
            "passes": hint.get("passes", np.array(0)) + 1,
        }
        # The guides take a few passes to arrive. After that, only exact medoids are waited for.
        waits = following["passes"] <= 2 or tally.counts.max() <= self.n_nominees
        untried = not np.isin(following["numbers"], hint.get("numbers", ())).all()
        return Step(points, following, np.inf if waits and untried else gain)


def _unpack(hint: Hint, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The guides, the nominees by cluster, and where each cluster's nominees begin."""
    if hint:
        return hint["guides"], hint["nominees"], hint["bounds"]
    return points, points[:0], np.zeros(len(points) + 1, int)
