"""From where a descent ended to a model and its labels."""

from __future__ import annotations

import warnings
from dataclasses import replace

import numpy as np

from daskmeans.algorithms.descend import Descent, measure
from daskmeans.algorithms.kmeans import KMeansPlan, Start
from daskmeans.algorithms.preparation import column_statistics, prepare
from daskmeans.algorithms.profile import Profile
from daskmeans.algorithms.survey import column_name
from daskmeans.blocks.block import Block, Blocks
from daskmeans.blocks.loading import rows_at
from daskmeans.fitting.dataset import Dataset
from daskmeans.fitting.observing import Observer
from daskmeans.fitting.plans import given_points
from daskmeans.kernels.centers import Centers
from daskmeans.kernels.rows import as_points
from daskmeans.metrics import Metric
from daskmeans.metrics.base import Tally
from daskmeans.models.model import Model
from daskmeans.models.settings import Settings

_DOMINANT_SHARE = 0.9
_SAME_MEANING = 0.5  # the share of its rows that an id must have in common with its first self


def make_model(
    data: Dataset, settings: Settings, plan: KMeansPlan, descent: Descent, start: Start
) -> Model:
    cluster_means, overlaps = observer_for(data, settings, plan).results(data.blocks, descent)
    former = np.arange(plan.k)
    if settings.seeding is not None:
        descent, former = numbered_by_size(data.blocks, descent)
    tally, findings = descent.tally, plan.describe(data.blocks, descent, start, former)
    means, deviations = column_statistics(data.facts)
    cautions = [_empty_clusters(tally), _dominant_column(data, settings, deviations)]
    centers = centers_in_input_units(data, descent.points, findings.medoid_indices)
    schema, carried = replace(data.source.schema, sparse=data.facts.sparse), {}
    if isinstance(previous := settings.init, Model):
        cautions.append(_changed_meanings(previous, overlaps[-1], tally.counts))
        added = centers[len(previous.centers) :]
        names = previous.cluster_names and replace(previous, centers=centers).names
        carried = {
            "cluster_names": names,
            "origins": np.concatenate([_origins(previous), added]),
            "n_relabelled": int(tally.counts.sum() - overlaps[0, 1].sum()),
        }
        # As centres, or every model would hold all those before it.
        settings = replace(settings, init=np.concatenate([previous.centers, added]))
        if previous.schema.fields and previous.columns == schema.names:
            schema = replace(schema, fields=previous.schema.fields)
    categorical = [field.column for field in schema.fields if field.levels is not None]
    for caution in filter(None, cautions):
        warnings.warn(caution, stacklevel=5)
    return Model(
        settings=replace(settings, categorical=categorical),
        preparation=data.preparation,
        centers=centers,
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
        schema=schema,
        tree=findings.tree,
        medoid_indices=findings.medoid_indices,
        pricing=descent.metric.pricing,
        profile=Profile.of(data.facts.profiled),
        cluster_means=None if cluster_means is None else cluster_means[former],
        warnings=list(filter(None, cautions)),
        **carried,  # type: ignore[arg-type]
    )


def observer_for(data: Dataset, settings: Settings, plan: KMeansPlan) -> Observer:
    earlier, pricing = [], None
    if isinstance(previous := settings.init, Model):
        earlier.append(given_points(data, settings))
        pricing = previous.metric.pricing
        if previous.origins is not None:
            earlier.append(data.preparation.prepare_centers(previous.origins))
    return Observer.of(data.preparation, plan.metric, plan.k, earlier, pricing)


def _origins(model: Model) -> np.ndarray:
    return model.centers if model.origins is None else model.origins


def numbered_by_size(blocks: Blocks, descent: Descent) -> tuple[Descent, np.ndarray]:
    """The same clusters by falling size, and for each its former number."""
    former = np.arange(len(descent.points))
    for _ in range(5):
        tally = descent.tally
        order = np.argsort(-tally.counts, kind="stable")
        if np.array_equal(order, np.arange(len(order))):
            break
        former, points, metric = former[order], descent.points[order], descent.metric
        if metric.pricing:
            metric = replace(metric, pricing=metric.pricing.renumbered(order))
        if tally.tied:  # a row that is equally near to two centres goes to the one now first
            metric, tally = measure(blocks, metric, points)
        else:
            per_cluster = {
                name: getattr(tally, name)[order] for name in ("counts", "total_weights", "costs")
            }
            tally = replace(tally, evidence=None, **per_cluster)
        descent = Descent(replace(descent.progress, points=points, hint={}), tally, metric)
    return descent, former


def _empty_clusters(tally: Tally) -> str | None:
    if (filled := np.count_nonzero(tally.weights)) == (k := len(tally.weights)):
        return None
    cause = f"only {filled:,} clusters have rows"
    if tally.cost == 0:
        cause = f"the input has only {filled:,} distinct rows"
    return f"{cause}, but n_clusters={k}; the other clusters are empty"


def _dominant_column(data: Dataset, settings: Settings, deviations: np.ndarray) -> str | None:
    # Sparse rows under the cosine cannot be standardized.
    excused = settings.standardize or (data.facts.sparse and data.preparation.unit)
    if excused or settings.column_weights or np.count_nonzero(deviations) < 2:
        return None
    widest = int(deviations.argmax())
    if (share := 1 / np.square(deviations / deviations[widest]).sum()) <= _DOMINANT_SHARE:
        return None
    return (
        f"{column_name(widest, data.preparation.names)} holds {share:.1%} of the variance, so "
        "the clusters follow it almost alone; standardize=True gives every column the same "
        "weight, and exclude= leaves one out"
    )


def _changed_meanings(previous: Model, overlap: np.ndarray, sizes: np.ndarray) -> str | None:
    """Against the centres that gave the ids their meaning, because small steps add up."""
    k, (before, kept) = len(previous.centers), overlap
    changed = np.flatnonzero(kept[:k] < _SAME_MEANING * np.maximum(before, sizes)[:k])
    if not len(changed):
        return None
    c, more = changed[0], f", as have {len(changed) - 1} more" * (len(changed) > 1)
    name = f' ("{previous.cluster_names[c]}")' if previous.cluster_names else ""
    return (
        f"cluster {c}{name} has changed its meaning{more}: its first centre would have "
        f"{before[c]:,} of these rows, it has {sizes[c]:,}, and {kept[c]:,} are the same; "
        "look at the clusters, and name them again to accept that"
    )


def centers_in_input_units(
    data: Dataset, points: np.ndarray, numbers: np.ndarray | None
) -> np.ndarray:
    """`numbers` are those of the rows that are medoids, if the centres are."""
    if numbers is None or not data.preparation.changes_values:
        return data.preparation.unscale_centers(points)
    # Undoing the scaling would give nearly the rows, and a medoid is the row itself.
    found = Block(rows_at(data.chunks, numbers))
    found = prepare(found, replace(data.preparation, shift=None, scale=None, unit=False, logged=()))
    return as_points(found.rows)


def known_labels(data: Dataset, descent: Descent, model: Model) -> np.ndarray | None:
    """What `model.predict` would give, if the last pass has left it in the blocks' memos."""
    if descent.tally.tied or model.n_rows_skipped or model.settings.trim:
        return None
    # The memos are of the centres as they were before they got their final numbers.
    numbers = {point.tobytes(): number for number, point in enumerate(model.points)}
    if len(numbers) < len(model.points):  # which only limits on sizes leave untied
        return None
    renumbered = np.array([numbers[point.tobytes()] for point in descent.points], np.int32)
    metric = descent.metric
    return np.concatenate(
        data.blocks.reduce(_block_labels, metric, metric.centers(descent.points), renumbered)
    )


def _block_labels(
    block: Block, metric: Metric, centers: Centers, renumbered: np.ndarray
) -> tuple[np.ndarray, ...]:
    return (renumbered.take(metric.label(block, centers)),)
