"""A whole fit: survey the rows, search on a small sample, and descend on all rows."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from daskmeans.algorithms.coreset import sample_sizes
from daskmeans.algorithms.descend import descend
from daskmeans.algorithms.kmeans import KMeansPlan, Start
from daskmeans.algorithms.limited_start import start_within_limits
from daskmeans.algorithms.randomness import Seed
from daskmeans.algorithms.samples import Samples, on_samples
from daskmeans.fitting.dataset import Dataset, open_dataset
from daskmeans.fitting.plans import make_plan, refinement
from daskmeans.fitting.restarts import Callback, Restarts
from daskmeans.fitting.results import known_labels, make_model, observer_for
from daskmeans.fitting.scaling import inherited
from daskmeans.fitting.watcher import UNWATCHED, Watcher
from daskmeans.io.source import Source
from daskmeans.models.model import Model
from daskmeans.models.settings import Settings


class Fitted(NamedTuple):
    model: Model
    labels: np.ndarray | None  # if the rows are in memory, and the last pass left them at hand


def fit(
    source: Source,
    settings: Settings,
    *,
    weights: Any = None,
    callback: Callback | None = None,
    checkpoint: Any = None,
    storage_options: Mapping[str, Any] | None = None,  # of the checkpoint
    watcher: Watcher = UNWATCHED,
) -> Fitted:
    settings, previous = settings.for_columns(source.columns), None
    if isinstance(settings.init, Model):
        previous = settings.init.with_levels_of(source.schema)
        settings = replace(inherited(settings, previous), init=previous)
    restarts = Restarts(settings, callback, checkpoint, storage_options, watcher)
    watcher.stage("surveying")
    with open_dataset(
        source,
        weights,
        settings,
        previous=previous,
        draw_sample=refinement(settings) is not None,
        with_checksum=checkpoint is not None,
        as_format_1=restarts.as_format_1,
    ) as data:
        plan = make_plan(data, settings)
        rules = plan.rules
        if data.blocks.is_streamed and (observer := observer_for(data, settings, plan)).needs_rows:
            rules = replace(rules, observer=observer)
        for number in restarts.remaining(data, plan):
            if restarts.current is None:  # else a checkpoint holds it
                watcher.stage("searching" if plan.uses_samples else "seeding")
                restarts.begin(find_start(data, plan, data.seed / number))
            watcher.stage("descending")
            progress = restarts.progress
            restarts.end(descend(data.blocks, plan.metric, progress, rules, restarts.on_pass))
        start, descent = restarts.winner(data, plan)
        model = make_model(data, settings, plan, descent, start)
        return Fitted(model, None if source.lazy else known_labels(data, descent, model))


def find_start(data: Dataset, plan: KMeansPlan, seed: Seed) -> Start:
    """The centres from which the descent on all rows begins."""
    blocks, n_usable = data.blocks, data.facts.n_usable
    if plan.metric.limits:
        free = find_start(data, replace(plan, metric=replace(plan.metric, limits=None)), seed)
        return start_within_limits(blocks, plan, free, seed / "limits") if plan.refine else free
    if not plan.uses_samples:
        return plan.start(blocks, seed)
    sizes = sample_sizes(blocks, n_usable, plan.k)
    if plan.rules.max_iter == 0 or not plan.metric.extrapolates:
        sizes = sizes[:1]  # larger samples only save passes over all rows, and not for medoids
    start = on_samples(blocks, plan, n_usable, data.uniform, sizes, _search_and_grow, seed)
    return plan.arrive(blocks, start)


def _search_and_grow(samples: Samples, plan: KMeansPlan, seed: Seed) -> Start:
    plan = samples.adapted(plan)
    start = plan.search(samples.coreset, samples.for_seeding, seed)
    if samples.whole:
        return plan.polish(samples.coreset, start)
    for sample in samples.larger:
        start = plan.settle(sample, start)
    return start
