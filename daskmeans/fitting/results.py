"""From where a descent ended to a model and its labels."""

from __future__ import annotations

import warnings
from dataclasses import replace

import numpy as np

from daskmeans.algorithms.descend import Descent, measure
from daskmeans.algorithms.kmeans import KMeansPlan, Start
from daskmeans.algorithms.preparation import column_statistics, prepare
from daskmeans.algorithms.survey import column_name
from daskmeans.blocks.block import Block, Blocks
from daskmeans.blocks.loading import open_blocks
from daskmeans.fitting.dataset import Dataset
from daskmeans.kernels.centers import Centers
from daskmeans.kernels.rows import as_points
from daskmeans.metrics import Metric
from daskmeans.models.model import Model
from daskmeans.models.settings import Settings

_DOMINANT_SHARE = 0.9


def make_model(
    data: Dataset, settings: Settings, plan: KMeansPlan, descent: Descent, start: Start
) -> Model:
    former = np.arange(plan.k)
    if settings.seeding is not None:
        descent, former = numbered_by_size(data.blocks, descent)
    tally, findings = descent.tally, plan.describe(data.blocks, descent, start, former)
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
    _warn_of_dominant_column(data, deviations)
    return Model(
        settings=settings,
        preparation=data.preparation,
        centers=centers_in_input_units(data, descent.points, findings.medoid_indices),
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
        schema=replace(data.source.schema, sparse=data.facts.sparse),
        tree=findings.tree,
        medoid_indices=findings.medoid_indices,
    )


def numbered_by_size(blocks: Blocks, descent: Descent) -> tuple[Descent, np.ndarray]:
    """The same clusters by falling size, and for each its former number."""
    former = np.arange(len(descent.points))
    for _ in range(5):
        tally = descent.tally
        order = np.argsort(-tally.counts, kind="stable")
        if np.array_equal(order, np.arange(len(order))):
            break
        former, points, metric = former[order], descent.points[order], descent.metric
        if tally.tied:  # a row that is equally near to two centres goes to the one now first
            metric, tally = measure(blocks, metric, points)
        else:
            per_cluster = {
                name: getattr(tally, name)[order] for name in ("counts", "total_weights", "costs")
            }
            tally = replace(tally, evidence=None, **per_cluster)
        descent = Descent(replace(descent.progress, points=points, hint={}), tally, metric)
    return descent, former


def _warn_of_dominant_column(data: Dataset, deviations: np.ndarray) -> None:
    # Sparse rows under the cosine cannot be standardized.
    excused = data.preparation.scale is not None or (data.facts.sparse and data.preparation.unit)
    if excused or np.count_nonzero(deviations) < 2:
        return
    widest = int(deviations.argmax())
    if (share := 1 / np.square(deviations / deviations[widest]).sum()) > _DOMINANT_SHARE:
        warnings.warn(
            f"{column_name(widest, data.preparation.names)} holds {share:.1%} of the variance, so "
            "the clusters follow it almost alone; standardize=True gives every column the same "
            "weight, and exclude= leaves one out",
            stacklevel=5,
        )


def centers_in_input_units(
    data: Dataset, points: np.ndarray, numbers: np.ndarray | None
) -> np.ndarray:
    """`numbers` are those of the rows that are medoids, if the centres are."""
    if numbers is None or not data.preparation.changes_values:
        return data.preparation.unscale_centers(points)
    # Undoing the scaling would give nearly the rows, and a medoid is the row itself.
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
