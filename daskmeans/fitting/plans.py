"""From settings to the plan that an algorithm follows."""

from __future__ import annotations

import warnings
from dataclasses import replace

import numpy as np

from daskmeans.algorithms.bisecting import BisectingPlan
from daskmeans.algorithms.descend import Rules
from daskmeans.algorithms.kmeans import MOMENTUM, KMeansPlan
from daskmeans.algorithms.many.search import ManyPlan, suits
from daskmeans.algorithms.medoids import MedoidsPlan, n_nominees
from daskmeans.algorithms.split_merge import SplitMerge
from daskmeans.errors import InputError
from daskmeans.fitting.dataset import LARGE_INPUT_BYTES, Dataset
from daskmeans.metrics.medoids import Medoid
from daskmeans.models.model import Model, metric_for
from daskmeans.models.settings import Settings

_COARSE_TOL, _LIMITED_TOL = 1e-3, 1e-4
_WIDE = 64  # features


def refinement(settings: Settings) -> SplitMerge | None:
    if isinstance(settings.refine, SplitMerge):
        return settings.refine
    wanted = settings.seeding is not None if settings.refine == "auto" else settings.refine
    return SplitMerge() if wanted else None


def make_plan(data: Dataset, settings: Settings, *, for_many: bool = True) -> KMeansPlan:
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
        (Rules.tol if settings.tol == "auto" else settings.tol)
        * (data.mean_variance if settings.stop == "shift" else 1),
        settings.on_empty,
        incremental=settings.update == "incremental",
        momentum=MOMENTUM if refine is not None and settings.update == "batch" else 0.0,
    )
    # Where a pass is dear, the last tenth of a percent is not worth one.
    coarse = rules
    if settings.tol == "auto" and settings.stop == "gain":
        coarse = replace(rules, tol=_COARSE_TOL, looks_ahead=True)
    if data.n_bytes > LARGE_INPUT_BYTES:
        rules = coarse
    if settings.is_limited:
        metric = replace(metric, limits=settings.size_limits(data.facts.n_kept))
        if rules is not coarse and coarse.looks_ahead and data.n_rows > 10_000 * k:
            rules = replace(coarse, tol=_LIMITED_TOL)
    init = settings.seeding or given_points(data, settings)
    previous = settings.init if isinstance(settings.init, Model) else None
    if isinstance(metric, Medoid):
        # Swaps would hand a model's ids to other clusters.
        method = settings.method if previous is None else "alternate"
        metric = replace(metric, n_nominees=n_nominees(data.blocks, k, metric, method))
        return MedoidsPlan(k, metric, init, None, rules, method)
    if settings.algorithm == "bisecting":
        if settings.seeding is None and (previous is None or previous.tree is None):
            raise InputError(
                "bisecting starts from a seeding or a bisecting model, which has a tree"
            )
        if previous is not None and settings.split not in (Settings.split, previous.settings.split):
            message = f'split="{settings.split}" is not used: a warm start keeps the old tree'
            warnings.warn(message, stacklevel=4)
        return BisectingPlan(
            k, metric, init, None, rules, settings.split, previous.tree if previous else None
        )
    plan = KMeansPlan(k, metric, init, refine, rules)
    if (
        for_many
        and not data.facts.sparse
        and suits(plan, data.facts.n_usable, data.blocks.n_features)
    ):
        # Bounds spare most of a pass over narrow rows.
        rules = coarse if data.blocks.n_features >= _WIDE else rules
        return ManyPlan(k, metric, init, refine, rules, data.facts.n_usable)
    return plan


def given_points(data: Dataset, settings: Settings) -> np.ndarray:
    init, preparation = settings.init, data.preparation
    if (
        isinstance(init, Model)
        and init.preparation.scale is preparation.scale
        and init.preparation.unit == preparation.unit
    ):
        return init.points.copy()  # to the last bit, which scaling back and forth would not be
    return preparation.prepare_centers(settings.given_centers)
