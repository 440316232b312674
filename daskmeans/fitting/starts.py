"""The centres from which the descent on all rows begins."""

from __future__ import annotations

from dataclasses import replace

from daskmeans.algorithms.coreset import sample_sizes
from daskmeans.algorithms.descend import Observer, descend, measure
from daskmeans.algorithms.kmeans import KMeansPlan, Start
from daskmeans.algorithms.limited_start import start_within_limits
from daskmeans.algorithms.randomness import Seed
from daskmeans.algorithms.samples import Samples, on_samples, on_uniform_sample
from daskmeans.blocks.local import LocalBlocks
from daskmeans.blocks.threads import local_threads
from daskmeans.fitting.dataset import Dataset

_SURPRISE = 1.02  # the cost of all rows over the sample's estimate of it


def find_start(data: Dataset, plan: KMeansPlan, seed: Seed, observer: Observer | None) -> Start:
    blocks, n_usable = data.blocks, data.facts.n_usable
    if plan.metric.limits:
        free = find_start(data, replace(plan, metric=replace(plan.metric, limits=None)), seed, None)
        free = Start(free.points)
        return start_within_limits(blocks, plan, free, seed / "limits") if plan.refine else free
    if not plan.uses_samples:
        return plan.start(blocks, seed)
    if data.is_sampled_at_once and (start := _from_uniform_sample(data, plan, seed, observer)):
        return start
    sizes = sample_sizes(blocks, n_usable, plan.k)
    if plan.rules.max_iter == 0 or not plan.metric.extrapolates:
        sizes = sizes[:1]  # larger samples only save passes over all rows, and not for medoids
    start = on_samples(
        blocks, plan, n_usable, data.pilot_sample(plan.k), sizes, _search_and_grow, seed
    )
    return plan.arrive(blocks, start)


def _search_and_grow(samples: Samples, plan: KMeansPlan, seed: Seed) -> Start:
    plan = samples.adapted(plan)
    start = plan.search(samples.coreset, samples.for_seeding, seed)
    if samples.whole:
        if not samples.coreset.fits_one_process:  # finish while they are held, if they are streamed
            start = replace(
                start, points=descend(samples.coreset, plan.metric, start.points, plan.rules).points
            )
        return plan.polish(samples.coreset, start)
    for sample in samples.larger if plan.metric.extrapolates else ():
        start = plan.settle(sample, start)
    return start


def _from_uniform_sample(
    data: Dataset, plan: KMeansPlan, seed: Seed, observer: Observer | None
) -> Start | None:
    """None if the first pass shows that the sample has missed something, such as rare far rows."""
    if data.uniform is None or len(data.uniform) < 16 * plan.k:  # most rows are skipped
        return None
    sample = LocalBlocks.gather([data.uniform], local_threads())
    start = plan.arrive(sample, on_uniform_sample(sample, plan, _search_and_grow, seed))
    # This also gives the first pass the cap and the hints that it would need passes to find.
    rules = replace(
        plan.rules,
        max_iter=100 * (plan.rules.max_iter > 0),
        stop="gain",
        tol=1e-5,
        looks_ahead=False,
    )
    end = descend(sample, plan.metric, start.points, rules)
    metric, tally = measure(data.blocks, end.metric, end.points, end.progress.hint, None, observer)
    if tally.cost / tally.weights.sum() > _SURPRISE * end.cost / end.tally.weights.sum():
        return None
    return replace(start, points=end.points, hint=end.progress.hint, measured=(metric, tally))
