"""From centres that ignore the limits on sizes to a start within them, on uniform samples."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from daskmeans.algorithms.descend import Descent, Progress, descend
from daskmeans.algorithms.kmeans import KMeansPlan, Start
from daskmeans.algorithms.randomness import Seed
from daskmeans.algorithms.seeding import SEEDINGS
from daskmeans.blocks.block import Block, Blocks
from daskmeans.kernels.exact import comparable

_ROWS_PER_CLUSTER, _GROWTH = 250, 12
_MOST_SAMPLE_BYTES = 2**27


def start_within_limits(blocks: Blocks, plan: KMeansPlan, free: Start, seed: Seed) -> Start:
    size = _ROWS_PER_CLUSTER * plan.k
    most = _MOST_SAMPLE_BYTES * blocks.n_rows / blocks.nbytes
    sizes = [
        size * _GROWTH**i for i in range(9) if size * _GROWTH**i <= min(most, blocks.n_rows / 4)
    ]
    if not sizes and not blocks.fits_one_process:
        return free
    share = sizes[-1] / blocks.n_rows if sizes else 1.0
    sample = blocks.sample(_draw, share, seed / "sample")
    return sample.run(_descend_on_samples, plan, free.points, blocks.n_rows, sizes[:-1], seed)


def _draw(block: Block, share: float, seed: Seed) -> Block:
    return block.take(np.flatnonzero(seed.uniforms(block) < share))


def _descend_on_samples(
    largest: Blocks, plan: KMeansPlan, free: np.ndarray, n_rows: int, smaller: list[int], seed: Seed
) -> Start:
    def on(sample: Blocks, start: np.ndarray | Progress) -> Descent:
        assert plan.metric.limits is not None
        least, most = (limit * sample.n_rows / n_rows for limit in plan.metric.limits)
        limits = (
            min(math.floor(least), sample.n_rows // plan.k),
            max(math.ceil(most), -(-sample.n_rows // plan.k)),
        )
        tol = min(0.3 * plan.k / sample.n_rows, 3e-4)
        rules = replace(plan.rules, max_iter=60, stop="gain", tol=tol, looks_ahead=False)
        return descend(sample, replace(plan.metric, limits=limits), start, rules)

    samples = [largest.sample(_draw, size / largest.n_rows, seed / size) for size in smaller]
    first, *others = *samples, largest
    best = on(first, free)
    if _hint_of(best)["prices"].any() and not isinstance(plan.init, np.ndarray):
        # Where limits bind hard, centres belong where the rows are dense, as random rows are.
        random = SEEDINGS["random"].seed(
            first, replace(plan.metric, limits=None), plan.k, seed / "random"
        )
        best = min(best, on(first, random), key=lambda descent: comparable(descent.cost))
    for sample in others:
        best = on(sample, Progress(best.points, _hint_of(best)))
    return Start(best.points, hint=_hint_of(best))


def _hint_of(descent: Descent) -> dict[str, np.ndarray]:
    return descent.metric.update(descent.points, descent.tally, {}).hint
