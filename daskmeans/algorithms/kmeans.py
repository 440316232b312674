"""k-means and k-medians, as the steps of a plan. The other algorithms change some of the steps."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from daskmeans.algorithms.descend import Descent, Rules, descend
from daskmeans.algorithms.incremental import sweep_borders
from daskmeans.algorithms.outliers import without_outliers
from daskmeans.algorithms.randomness import Seed
from daskmeans.algorithms.seeding import Seeding
from daskmeans.algorithms.seeding.base import topped_up
from daskmeans.algorithms.split_merge import SplitMerge
from daskmeans.algorithms.tree import Tree
from daskmeans.blocks.block import Blocks
from daskmeans.kernels.exact import ROUNDING, comparable
from daskmeans.metrics.base import Hint, Metric, Tally

MOMENTUM = 0.8
_MOST_SWEEPS = 8
_TRIES_TO_GROW = 8
_MOST_POLISHED = 2**32  # bytes of rows, times k


class Findings(NamedTuple):
    """What a model holds besides its centres."""

    tree: Tree | None = None
    medoid_indices: np.ndarray | None = None


@dataclass(frozen=True)
class Start:
    """Where the descent on all rows begins, and what an algorithm learnt on the way there."""

    points: np.ndarray
    tree: Tree | None = None
    middles: np.ndarray | None = None  # of the medoids' clusters in a sample
    hint: Hint = field(default_factory=dict)
    measured: tuple[Metric, Tally] | None = None  # on all rows, if that has been done


@dataclass(frozen=True)
class KMeansPlan:
    """One way to get good centres from a sample. Other algorithms override `search`."""

    k: int
    metric: Metric
    init: Seeding | np.ndarray
    refine: SplitMerge | None
    rules: Rules

    @property
    def uses_samples(self) -> bool:
        return self.refine is not None or self.grows

    @property
    def grows(self) -> bool:
        """Whether centres are added to those of a warm start."""
        return isinstance(self.init, np.ndarray) and len(self.init) < self.k

    def start(self, blocks: Blocks, seed: Seed) -> Start:
        """The start of a plan that uses no samples."""
        return Start(self.seeds(blocks, seed))

    def describe(
        self, blocks: Blocks, descent: Descent, start: Start, former: np.ndarray
    ) -> Findings:
        """Cluster c began as number `former[c]`."""
        return Findings()

    def seeds(self, blocks: Blocks, seed: Seed) -> np.ndarray:
        if isinstance(self.init, np.ndarray):
            return topped_up(blocks, self.metric, self.init, self.k, seed)
        plain = replace(self.metric, trim=0.0)
        if self.metric.trim:
            blocks = without_outliers(blocks, self.metric, self.k, seed / "outliers")
        return self.init.seed(blocks, plain, self.k, seed / "seeding")

    def search(self, coreset: Blocks, for_seeding: Blocks, seed: Seed) -> Start:
        if self.refine is None:
            rules = replace(self.rules, max_iter=30, stop="gain", tol=1e-4)
            starts = (self.seeds(coreset, seed / i) for i in range(_TRIES_TO_GROW))
            ends = (descend(coreset, self.metric, start, rules) for start in starts)
            return Start(min(ends, key=lambda end: comparable(end.cost)).points)
        points = self.seeds(for_seeding, seed)
        return Start(self.refine.search(coreset, self.metric, points, self.rules, seed).points)

    def arrive(self, blocks: Blocks, start: Start) -> Start:
        """From a start that was found on samples to one for all rows."""
        return start

    def polish(self, blocks: Blocks, start: Start) -> Start:
        """In small clusters, moving one row can gain where Lloyd's iteration sees nothing."""
        worthwhile = blocks.n_rows <= 500 * self.k and blocks.nbytes * self.k <= _MOST_POLISHED
        if self.refine is None or self.metric.geometry == "manhattan" or not worthwhile:
            return start
        rules = replace(self.rules, max_iter=100, stop="gain", tol=Rules.tol)
        descent = descend(blocks, self.metric, start.points, rules)
        for _ in range(_MOST_SWEEPS):
            points = sweep_borders(blocks, descent.metric, descent.points, descent.tally)
            if points is None:
                break
            cost, trial = descent.cost, descend(blocks, descent.metric, points, rules)
            descent = trial if trial.cost < cost * (1 - ROUNDING) else descent
            if descent.cost > cost * (1 - rules.tol):
                break
        return replace(start, points=descent.points)

    def settle(self, sample: Blocks, start: Start) -> Start:
        """Descend on a larger sample, as far as its own noise makes worthwhile."""
        tol = 0.1 * self.k / sample.n_rows
        rules = replace(self.rules, max_iter=100, stop="gain", tol=tol)
        return replace(start, points=descend(sample, self.metric, start.points, rules).points)
