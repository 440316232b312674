"""Draws the samples that a search works on, all in one pass, and runs the search beside them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from daskmeans.algorithms.coreset import Importance, draw, pilot_size, sample_sizes
from daskmeans.algorithms.kmeans import KMeansPlan
from daskmeans.algorithms.randomness import Seed
from daskmeans.algorithms.survey import draw_uniformly
from daskmeans.blocks.block import Block, Blocks
from daskmeans.metrics import Metric

_SEEDING_ROWS_PER_CLUSTER = 16

R = TypeVar("R")


@dataclass(frozen=True)
class Samples:
    for_seeding: Blocks
    coreset: Blocks
    larger: Sequence[Blocks] = ()
    whole: bool = False  # the coreset is all rows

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
        if blocks.is_streamed and not blocks.fits_one_process:
            blocks = blocks.sample(_whole)  # no larger than a sample, and read far too often
        return blocks.run(_work_on_rows, work, plan, seed)
    importance = estimate_importance(blocks, plan.metric, plan.k, n_usable, uniform, seed)
    largest = blocks.sample(draw, importance, sizes[-1], seed / "sample")
    return largest.run(_work_on_samples, work, plan, importance, sizes, seed)


def _whole(block: Block) -> Block:
    return block


def on_uniform_sample(
    sample: Blocks, plan: KMeansPlan, work: Callable[[Samples, KMeansPlan, Seed], R], seed: Seed
) -> R:
    """As `on_samples`, where the largest sample has been drawn already."""
    sizes = [*(sample_sizes(sample, sample.n_rows, plan.k)), sample.n_rows]
    importance = estimate_importance(sample, plan.metric, plan.k, sample.n_rows, None, seed)
    return _work_on_samples(sample, work, plan, importance, sizes, seed)


def estimate_importance(
    blocks: Blocks, metric: Metric, k: int, n_usable: int, uniform: Block | None, seed: Seed
) -> Importance:
    if uniform is None or len(uniform) < min(pilot_size(k), n_usable) / 2:
        share = pilot_size(k) / n_usable
        uniform = blocks.sample(draw_uniformly, share, seed / "uniform").collect()
    return Importance.estimate(uniform, metric, k, seed / "pilot")


def _work_on_rows(blocks: Blocks, work: Callable[..., R], plan: KMeansPlan, seed: Seed) -> R:
    """Rows that are few are their own coreset."""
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
    for_seeding, coreset, *larger = reversed(samples)
    return work(Samples(for_seeding, coreset, larger), plan, seed)


def _seeding_size(k: int) -> int:
    return max(_SEEDING_ROWS_PER_CLUSTER * k, 4096)
