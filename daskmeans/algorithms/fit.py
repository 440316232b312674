"""From surveyed rows to centres: summarise, seed, search, grow the sample, descend on all rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np

from daskmeans.algorithms.descend import Descent, Rules, descend, measure
from daskmeans.algorithms.incremental import sweep_borders
from daskmeans.algorithms.outliers import without_outliers
from daskmeans.algorithms.randomness import Seed
from daskmeans.algorithms.seeding import Seeding
from daskmeans.algorithms.split_merge import SplitMerge
from daskmeans.algorithms.summary import Importance, draw, pilot_size, sample_sizes
from daskmeans.algorithms.survey import draw_uniformly
from daskmeans.blocks.block import Block, Blocks
from daskmeans.metrics import Metric

MOMENTUM = 0.8
_SEEDING_ROWS_PER_CLUSTER = 16
_MOST_SWEEPS = 8
_MOST_POLISHED = 2**32  # bytes of rows, times k

Extras = dict[str, np.ndarray]
R = TypeVar("R")


@dataclass(frozen=True)
class Start:
    """Where the descent on all rows begins, and what an algorithm learnt on the way there."""

    points: np.ndarray
    extras: Extras = field(default_factory=dict)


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
        return self.refine is not None

    def start(self, blocks: Blocks, seed: Seed) -> Start:
        """The start of a plan that uses no samples."""
        return Start(self.seeds(blocks, seed))

    def describe(
        self, blocks: Blocks, descent: Descent, start: Start, former: np.ndarray
    ) -> Extras:
        """What the model holds besides its centres. Cluster c began as number `former[c]`."""
        return {}

    def seeds(self, blocks: Blocks, seed: Seed) -> np.ndarray:
        if isinstance(self.init, np.ndarray):
            return self.init
        plain = replace(self.metric, trim=0.0)
        if self.metric.trim:
            blocks = without_outliers(blocks, self.metric, self.k, seed / "outliers")
        return self.init.seed(blocks, plain, self.k, seed / "seeding")

    def search(self, summary: Blocks, for_seeding: Blocks, seed: Seed) -> Start:
        assert self.refine is not None
        points = self.seeds(for_seeding, seed)
        return Start(self.refine.search(summary, self.metric, points, self.rules, seed).points)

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
            cost, descent = descent.cost, descend(blocks, descent.metric, points, rules)
            if descent.cost > cost * (1 - rules.tol):
                break
        return replace(start, points=descent.points)

    def settle(self, sample: Blocks, start: Start) -> Start:
        """Descend on a larger sample, as far as its own noise makes worthwhile."""
        tol = 0.1 * self.k / sample.n_rows
        rules = replace(self.rules, max_iter=100, stop="gain", tol=tol)
        return replace(start, points=descend(sample, self.metric, start.points, rules).points)


def find_start(
    blocks: Blocks, plan: KMeansPlan, n_usable: int, uniform: Block | None, seed: Seed
) -> Start:
    """`uniform` is the survey's sample, if it drew one."""
    if not plan.uses_samples:
        return plan.start(blocks, seed)
    sizes = sample_sizes(blocks, n_usable, plan.k)
    if plan.rules.max_iter == 0 or not plan.metric.extrapolates:
        sizes = sizes[:1]  # larger samples only save passes over all rows, and not for medoids
    start = on_samples(blocks, plan, n_usable, uniform, sizes, _search_and_grow, seed)
    return plan.arrive(blocks, start)


def _search_and_grow(samples: Samples, plan: KMeansPlan, seed: Seed) -> Start:
    plan = samples.adapted(plan)
    start = plan.search(samples.summary, samples.for_seeding, seed)
    if samples.whole:
        return plan.polish(samples.summary, start)
    for sample in samples.larger:
        start = plan.settle(sample, start)
    return start


@dataclass(frozen=True)
class Samples:
    for_seeding: Blocks
    summary: Blocks
    larger: Sequence[Blocks] = ()
    whole: bool = False  # the summary is all rows

    def adapted(self, plan: KMeansPlan) -> KMeansPlan:
        """A sample may hold more than its share of outliers, and those would draw a centre."""
        if self.whole:
            return plan
        trim = min(1.2 * plan.metric.trim, (1 + plan.metric.trim) / 2)
        return replace(plan, metric=replace(plan.metric, trim=trim))


def on_samples(
    blocks: Blocks,
    plan: KMeansPlan,
    n_usable: int,
    uniform: Block | None,
    sizes: Sequence[int],
    work: Callable[[Samples, KMeansPlan, Seed], R],
    seed: Seed,
) -> R:
    """Draw samples of these sizes in one pass, and do `work` beside them."""
    if not sizes:
        return blocks.run(_work_on_rows, work, plan, seed)
    importance = estimate_importance(blocks, plan.metric, plan.k, n_usable, uniform, seed)
    largest = blocks.sample(draw, importance, sizes[-1], seed / "sample")
    return largest.run(_work_on_samples, work, plan, importance, sizes, seed)


def estimate_importance(
    blocks: Blocks, metric: Metric, k: int, n_usable: int, uniform: Block | None, seed: Seed
) -> Importance:
    if uniform is None or len(uniform) < min(pilot_size(k), n_usable) / 2:
        share = pilot_size(k) / n_usable
        uniform = blocks.sample(draw_uniformly, share, seed / "uniform").collect()
    return Importance.estimate(uniform, metric, k, seed / "pilot")


def _work_on_rows(blocks: Blocks, work: Callable[..., R], plan: KMeansPlan, seed: Seed) -> R:
    """Rows that are few are their own summary."""
    for_seeding, size = blocks, _seeding_size(plan.k)
    if blocks.n_rows > 4 * size and blocks.nbytes * plan.k > 2**26:
        importance = estimate_importance(blocks, plan.metric, plan.k, blocks.n_rows, None, seed)
        for_seeding = blocks.sample(draw, importance, size, seed / "for seeding")
    return work(Samples(for_seeding, blocks, whole=True), plan, seed)


def _work_on_samples(
    largest: Blocks,
    work: Callable[..., R],
    plan: KMeansPlan,
    importance: Importance,
    sizes: Sequence[int],
    seed: Seed,
) -> R:
    samples = [largest]
    for size in [*reversed(sizes[:-1]), _seeding_size(plan.k)]:
        samples.append(samples[-1].sample(draw, importance, size, seed / size))
    for_seeding, summary, *larger = reversed(samples)
    return work(Samples(for_seeding, summary, larger), plan, seed)


def _seeding_size(k: int) -> int:
    return max(_SEEDING_ROWS_PER_CLUSTER * k, 4096)


def numbered_by_size(blocks: Blocks, descent: Descent) -> tuple[Descent, np.ndarray]:
    """The same clusters by falling size, and for each its former number."""
    former = np.arange(len(descent.points))
    for _ in range(5):
        tally = descent.tally
        order = np.argsort(-tally.counts, kind="stable")
        if np.array_equal(order, np.arange(len(order))):
            break
        former, points, metric = former[order], descent.points[order], descent.metric
        if tally.tied:  # a row that is equally near to two centres goes to the one now first
            metric, tally = measure(blocks, metric, points)
        else:
            per_cluster = {
                name: getattr(tally, name)[order] for name in ("counts", "total_weights", "costs")
            }
            tally = replace(tally, evidence=None, **per_cluster)
        descent = Descent(replace(descent.progress, points=points, hint={}), tally, metric)
    return descent, former
