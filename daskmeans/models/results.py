"""From where a descent ended to a model and its labels."""

from __future__ import annotations

import warnings
from dataclasses import replace

import numpy as np

from daskmeans.algorithms.descend import Descent
from daskmeans.algorithms.fit import KMeansPlan, Start, numbered_by_size
from daskmeans.algorithms.preparation import column_statistics, prepare
from daskmeans.blocks.block import Block
from daskmeans.blocks.loading import open_blocks
from daskmeans.kernels.centers import Centers
from daskmeans.kernels.rows import as_points
from daskmeans.metrics import Metric
from daskmeans.models.dataset import Dataset
from daskmeans.models.model import Model
from daskmeans.models.settings import Settings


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


def known_labels(data: Dataset, descent: Descent, model: Model) -> np.ndarray | None:
    """What `model.predict` would give, if the last pass has left it in the blocks' memos."""
    if descent.tally.tied or model.n_rows_skipped or model.settings.trim:
        return None
    # The memos are of the centres as they were before they got their final numbers.
    numbers = {point.tobytes(): number for number, point in enumerate(model.points)}
    renumbered = np.array([numbers[point.tobytes()] for point in descent.points], np.int32)
    metric = descent.metric
    return np.concatenate(
        data.blocks.reduce(_block_labels, metric, metric.centers(descent.points), renumbered)
    )


def _block_labels(
    block: Block, metric: Metric, centers: Centers, renumbered: np.ndarray
) -> tuple[np.ndarray, ...]:
    return (renumbered.take(metric.label(block, centers)),)
