"""Folds a new batch of rows into a fitted model."""

from __future__ import annotations

import time
from dataclasses import replace
from typing import Any

import numpy as np

from daskmeans.algorithms.bisecting import BisectingPlan
from daskmeans.algorithms.descend import Descent, Progress, Rules, measure
from daskmeans.algorithms.kmeans import Start
from daskmeans.algorithms.medoids import row_numbers_of
from daskmeans.algorithms.trimming import with_joint_cap
from daskmeans.errors import InputError
from daskmeans.fitting.dataset import open_dataset
from daskmeans.fitting.observing import Observer
from daskmeans.fitting.results import centers_in_input_units
from daskmeans.fitting.scaling import inherited
from daskmeans.io.source import Source
from daskmeans.metrics import Euclidean
from daskmeans.metrics.base import Hint
from daskmeans.models.model import Model
from daskmeans.models.settings import Settings, refuse_limits

_STEPS = 8  # to a batch's medians or medoids; its means take one


def fold_in(model: Model, settings: Settings, source: Source, weights: Any) -> Model:
    """The model of all rows so far: each centre joins the batch's, by their weights."""
    refuse_limits(settings, "partial_fit")
    refuse_limits(model.settings, "partial_fit")
    for name in ("n_clusters", "metric", "trim", "standardize"):
        wanted, fitted = getattr(settings, name), getattr(model.settings, name)
        if wanted != fitted and (wanted or name != "standardize"):  # scaling may be inherited
            raise InputError(f"{name} was {fitted!r} in the batches so far; to change it, call fit")
    inherited(settings, model)  # refuses another preparation
    model, started = model.with_missing(settings.missing), time.perf_counter()
    with open_dataset(source, weights, model.settings, previous=model, continues=True) as data:
        # Without rows there is none to find a cap among.
        metric = model.metric if data.facts.n_usable else replace(model.metric, trim=0.0)
        targets = model.points
        if metric.trim:
            earlier = model.weights.sum() / (1 - metric.trim)
            metric = with_joint_cap(data.blocks, metric, metric.centers(targets), earlier)
            metric = replace(metric, trim=0.0)  # or each step would take the batch's own cap
        hint: Hint = {}
        for _ in range(1 if isinstance(metric, Euclidean) else _STEPS):
            metric, tally = measure(data.blocks, metric, targets, hint)
            step = metric.update(targets, tally, hint)
            measured, targets, hint = targets, step.points, step.hint

        share = tally.weights / np.maximum(model.weights + tally.weights, 1e-300)
        means = model.cluster_means
        if means is not None:
            observer = Observer.of(model.preparation, metric, len(means))
            own = observer.results(data.blocks, Descent(Progress(measured), tally, metric))[0]
            means = None if own is None else means + share[:, None] * (own - means)
        tree, medoids, costs = model.tree, model.medoid_indices, model.costs + tally.costs
        if medoids is not None:
            # The medoid of two weighted points is the heavier.
            points, centers = model.points.copy(), model.centers.copy()
            new = np.flatnonzero((share > 0.5) & (targets != model.points).any(axis=1))
            if len(new):
                found = row_numbers_of(data.blocks, targets[new])
                points[new], centers[new] = (
                    targets[new],
                    centers_in_input_units(data, targets[new], found),
                )
                medoids = medoids.copy()
                medoids[new] = model.n_rows + found
        else:
            points = metric.project(
                model.points + share[:, None] * (targets - model.points), model.points
            )
            centers = model.preparation.unscale_centers(points)
        squares = np.square(points - model.points).sum(axis=1)
        if isinstance(metric, Euclidean):  # what moving to the joint mean saves
            costs = np.maximum(costs - metric.costs(squares) * (model.weights + tally.weights), 0)
        if tree is not None:
            plan = BisectingPlan(len(points), metric, points, None, Rules())
            descent = Descent(Progress(model.points), tally, metric)
            batch = plan.describe(
                data.blocks, descent, Start(points, tree), np.arange(len(points))
            ).tree
            assert batch is not None
            tree = tree._replace(size=tree.size + batch.size, cost=tree.cost + batch.cost)

    row = {"iteration": model.n_iter + 1, "cost": float(costs.sum()), "shift": float(squares.sum())}
    return replace(
        model,
        centers=centers,
        points=points,
        cap=metric.cap,
        sizes=model.sizes + tally.counts,
        weights=model.weights + tally.weights,
        costs=costs,
        n_rows=model.n_rows + data.n_rows,
        n_rows_skipped=model.n_rows_skipped + data.n_rows - tally.n_rows,
        converged=False,
        history=[*model.history, {**row, "seconds": time.perf_counter() - started}],
        tree=tree,
        medoid_indices=medoids,
        cluster_means=means,
    )
