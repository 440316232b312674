"""From settings to the plan that an algorithm follows, and from its result to a model."""

from __future__ import annotations

import warnings
from dataclasses import replace

import numpy as np

from daskmeans.algorithms.bisect import BisectingPlan
from daskmeans.algorithms.descend import Descent, Rules
from daskmeans.algorithms.fit import MOMENTUM, KMeansPlan, Start, numbered_by_size
from daskmeans.algorithms.medoids import MedoidsPlan, n_nominees
from daskmeans.algorithms.preparation import column_statistics, prepare
from daskmeans.algorithms.split_merge import SplitMerge
from daskmeans.blocks.block import Block
from daskmeans.blocks.loading import open_blocks
from daskmeans.errors import InputError
from daskmeans.kernels.rows import as_points
from daskmeans.metrics.medoids import Medoid
from daskmeans.models.dataset import Dataset
from daskmeans.models.model import Model, metric_for
from daskmeans.models.settings import Settings


def refinement(settings: Settings) -> SplitMerge | None:
    if isinstance(settings.refine, SplitMerge):
        return settings.refine
    wanted = settings.seeding is not None if settings.refine == "auto" else settings.refine
    return SplitMerge() if wanted else None


def make_plan(data: Dataset, settings: Settings) -> KMeansPlan:
    k, metric, refine = settings.n_clusters, metric_for(settings), refinement(settings)
    if k > data.facts.n_usable:
        others = (
            "" if data.facts.n_usable == data.n_rows else " that have weight and are not skipped"
        )
        raise InputError(
            f"n_clusters={k} is more than the input's {data.facts.n_usable:,} rows{others} "
            f"(n_samples={data.facts.n_usable}); ask for fewer clusters"
        )
    rules = Rules(
        settings.max_iter,
        settings.stop,
        settings.tol * (data.mean_variance if settings.stop == "shift" else 1),
        settings.on_empty,
        incremental=settings.update == "incremental",
        momentum=MOMENTUM if refine is not None and settings.update == "batch" else 0.0,
    )
    init = settings.seeding or _given_points(data, settings)
    previous = settings.init if isinstance(settings.init, Model) else None
    if isinstance(metric, Medoid):
        # Swaps would hand a model's ids to other clusters.
        method = settings.method if previous is None else "alternate"
        metric = replace(metric, n_nominees=n_nominees(data.blocks, k, metric, method))
        return MedoidsPlan(k, metric, init, None, rules, method)
    if settings.algorithm == "bisecting":
        if settings.seeding is None and (previous is None or "tree_parent" not in previous.extras):
            raise InputError(
                "bisecting starts from a seeding or a bisecting model, which has a tree"
            )
        return BisectingPlan(
            k, metric, init, None, rules, settings.split, previous.extras if previous else None
        )
    return KMeansPlan(k, metric, init, refine, rules)


def _given_points(data: Dataset, settings: Settings) -> np.ndarray:
    init, preparation = settings.init, data.preparation
    if (
        isinstance(init, Model)
        and init.preparation.scale is preparation.scale
        and init.preparation.unit == preparation.unit
    ):
        return init.points.copy()  # to the last bit, which scaling back and forth would not be
    centers = settings.given_centers
    kept = prepare(Block(centers), preparation)
    if len(kept) < len(centers):
        raise InputError(
            'a centre of the start is all zeros, so it has no direction for metric="cosine"'
        )
    return as_points(kept.rows)


def make_model(
    data: Dataset, settings: Settings, plan: KMeansPlan, descent: Descent, start: Start
) -> Model:
    former = np.arange(plan.k)
    if settings.seeding is not None:
        descent, former = numbered_by_size(data.blocks, descent)
    tally, extras = descent.tally, plan.describe(data.blocks, descent, start, former)
    if (filled := np.count_nonzero(tally.weights)) < plan.k:
        cause = (
            f"the input has only {filled:,} distinct rows"
            if tally.cost == 0
            else f"only {filled:,} clusters have rows"
        )
        warnings.warn(
            f"{cause}, but n_clusters={plan.k}; the other clusters are empty", stacklevel=5
        )
    if isinstance(settings.init, Model):  # or every model would hold all those before it
        scaled = data.preparation.scale is not None
        settings = replace(settings, init=settings.given_centers, standardize=scaled)
    means, deviations = column_statistics(data.facts)
    return Model(
        settings=settings,
        preparation=data.preparation,
        centers=centers_in_input_units(data, descent.points, extras),
        points=descent.points,
        cap=descent.metric.cap,
        sizes=tally.counts,
        weights=tally.weights,
        costs=tally.costs,
        n_rows=data.n_rows,
        n_rows_skipped=data.n_rows - tally.n_rows,
        converged=descent.progress.converged,
        history=descent.progress.history,
        column_means=means,
        column_deviations=deviations,
        schema=data.source.schema,
        extras=extras,
    )


def centers_in_input_units(
    data: Dataset, points: np.ndarray, extras: dict[str, np.ndarray]
) -> np.ndarray:
    if "medoid_indices" not in extras or not data.preparation.changes_values:
        return data.preparation.unscale_centers(points)
    # Undoing the scaling would give nearly the rows, and a medoid is the row itself.
    numbers = extras["medoid_indices"]
    with open_blocks(data.chunks, persist=False) as blocks:
        found = blocks.sample(_with_numbers, numbers).collect()
    found = prepare(found, replace(data.preparation, shift=None, scale=None, unit=False))
    return as_points(found.rows)[np.searchsorted(found.row_numbers(), numbers)]


def _with_numbers(block: Block, numbers: np.ndarray) -> Block:
    return block.take(np.flatnonzero(np.isin(block.row_numbers(), numbers)))
