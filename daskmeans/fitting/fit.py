"""A whole fit: survey the rows, search on a small sample, and descend on all rows."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from daskmeans.algorithms.descend import descend
from daskmeans.fitting.dataset import open_dataset
from daskmeans.fitting.plans import make_plan, refinement
from daskmeans.fitting.restarts import Callback, Restarts
from daskmeans.fitting.results import known_labels, make_model, observer_for
from daskmeans.fitting.scaling import inherited
from daskmeans.fitting.starts import find_start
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
            measured = None
            if restarts.current is None:  # else a checkpoint holds it
                watcher.stage("searching" if plan.uses_samples or plan.refine else "seeding")
                start = find_start(data, plan, data.seed / number, rules.observer)
                measured = start.measured
                restarts.begin(start)
            watcher.stage("descending")
            progress, on_pass = restarts.progress, restarts.on_pass
            restarts.end(descend(data.blocks, plan.metric, progress, rules, on_pass, measured))
        start, descent = restarts.winner(data, plan)
        model = make_model(data, settings, plan, descent, start)
        return Fitted(model, None if source.lazy else known_labels(data, descent, model))
