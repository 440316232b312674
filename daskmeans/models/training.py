"""A whole fit, from any input to a model."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from daskmeans.algorithms.descend import Descent, Progress, descend, measure
from daskmeans.algorithms.fit import KMeansPlan, find_start
from daskmeans.errors import InputError
from daskmeans.io.checkpoint import Checkpoint, check_folder
from daskmeans.kernels.exact import ROUNDING
from daskmeans.models.dataset import Dataset, open_dataset, to_input
from daskmeans.models.model import Model
from daskmeans.models.plans import make_plan, refinement
from daskmeans.models.results import known_labels, make_model
from daskmeans.models.resuming import Run, State, open_checkpoint
from daskmeans.models.settings import Settings


@dataclass(frozen=True)
class Snapshot:
    """What a callback gets after each pass over all rows."""

    iteration: int  # from 1, anew for each restart
    centers: np.ndarray
    cost: float  # of these centres
    restart: int


class Trained(NamedTuple):
    model: Model
    labels: np.ndarray | None  # if they were asked for, and the fit had them at hand


def train(
    data: Any,
    settings: Settings,
    *,
    weights: Any = None,
    callback: Callable[[Snapshot], bool | None] | None = None,
    checkpoint: Any = None,
    storage_options: Mapping[str, Any] | None = None,  # of the checkpoint
    on_stage: Callable[[str], None] = lambda name: None,
    with_labels: bool = False,
) -> Trained:
    if callback is not None and not callable(callback):
        raise InputError(f"callback must be a function of one snapshot, got {callback!r}")
    if checkpoint is not None:
        check_folder(checkpoint, storage_options)
    source, previous = to_input(data), settings.init if isinstance(settings.init, Model) else None
    if previous is not None:
        source = previous.match(source)
    settings = settings.for_columns(source.columns)
    on_stage("surveying")
    with open_dataset(
        source,
        weights,
        settings,
        previous=previous,
        draw_sample=refinement(settings) is not None,
        with_checksum=checkpoint is not None,
    ) as dataset:
        plan = make_plan(dataset, settings)
        store = None
        if checkpoint is not None:
            store = open_checkpoint(checkpoint, storage_options, dataset, settings)
        n_init = settings.n_init if settings.seeding or plan.uses_samples else 1
        if n_init < settings.n_init:
            message = f"n_init={settings.n_init} runs once: nothing is random in a given start"
            warnings.warn(message, stacklevel=3)
        best, descent = _best_run(dataset, plan, n_init, store, callback, on_stage)
        model = make_model(dataset, settings, plan, descent, best.start)
        return Trained(model, known_labels(dataset, descent, model) if with_labels else None)


def _best_run(
    data: Dataset,
    plan: KMeansPlan,
    n_init: int,
    store: Checkpoint | None,
    callback: Callable[[Snapshot], bool | None] | None,
    on_stage: Callable[[str], None],
) -> tuple[Run, Descent]:
    saved = None if store is None else store.load()
    state = State() if saved is None else State.from_record(saved)
    best_descent, stopped = None, False

    def save() -> None:
        if store is not None:
            store.save(state.to_record())

    def on_pass(progress: Progress) -> bool:
        nonlocal stopped
        save()
        if callback is not None:
            centers = np.array(data.preparation.unscale_centers(progress.points))
            last = progress.history[-1]
            answer = callback(Snapshot(last["iteration"], centers, last["cost"], state.n_finished))
            stopped = isinstance(answer, bool | np.bool_) and bool(answer)
        return stopped

    while state.n_finished < n_init and not stopped:
        if state.current is None:
            on_stage("seeding")
            seed = data.seed / state.n_finished
            start = find_start(data.blocks, plan, data.facts.n_usable, data.uniform, seed)
            state.current = Run(start, Progress(start.points))
            save()
        on_stage("descending")
        run = state.current
        descent = descend(data.blocks, plan.metric, run.progress, plan.rules, on_pass)
        run.cost = descent.cost
        # Restarts that found the same clusters differ by rounding, which must not pick the winner.
        if state.best is None or run.cost < state.best.cost * (1 - ROUNDING):
            state.best, best_descent = run, descent
        state.n_finished, state.current = state.n_finished + 1, None

    assert state.best is not None
    if best_descent is None:  # it ended before the checkpoint was written
        metric, tally = measure(data.blocks, plan.metric, state.best.progress.points)
        best_descent = Descent(state.best.progress, tally, metric)
    return state.best, best_descent
