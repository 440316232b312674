"""From a model, and a sample of its rows, to the arrays that the charts draw."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from daskmeans.algorithms.preparation import prepare
from daskmeans.blocks.block import Block
from daskmeans.errors import InputError
from daskmeans.fitting.label import Labeller
from daskmeans.report import charts
from daskmeans.report.description import standard_scores
from daskmeans.report.wording import feature_names

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from daskmeans.models.model import Model

MOST_PROFILED = 24


def sample_size(n_features: int) -> int:
    """Enough rows for a scatter to show the clusters' shapes, and few enough to hold."""
    return int(np.clip(10_000_000 // max(n_features, 1), 1000, 5000))


def clusters(
    ax: Axes, model: Model, rows: Any, features: Sequence[str | int] | None = None
) -> None:
    """Rows and centres on two features, or else projected. Rows with gaps are not drawn."""
    names = _names(model)
    labels = Labeller.of(model.with_missing("drop")).label(Block(rows))
    complete = np.flatnonzero(~np.isnan(labels.distance))
    rows, cluster = rows[complete], labels.cluster[complete]

    if features is None and len(names) == 1:
        points = np.column_stack([_dense(rows), cluster])
        centers = np.column_stack([model.centers, np.arange(len(model.centers))])
        titles = [names[0], "cluster"]
        ax.locator_params(axis="y", integer=True)
    elif features is None and (len(names) > 2 or model.settings.metric == "cosine"):
        points, centers = _project(model, rows)
        titles = ["first direction of the projection", "second direction"]
    else:
        if features is not None and (isinstance(features, str) or len(features) != 2):
            raise InputError(f"features must be two names or positions, got {features!r}")
        pair = [0, 1] if features is None else _positions(features, names)
        points, centers = _dense(rows[:, pair]), model.centers[:, pair]
        if model.settings.metric == "cosine":
            points, centers = _dense(_scaled(model, rows)[:, pair]), model.points[:, pair]
        titles = [names[feature] for feature in pair]
    charts.scatter(ax, points, cluster, centers, titles)


def profiles(ax: Axes, model: Model, features: Sequence[str | int] | None = None) -> None:
    """How each centre differs from the mean, by default on the features that differ most."""
    names = _names(model)
    scores = standard_scores(model)
    if features is None:
        shown = np.sort(np.argsort(-np.abs(scores).max(axis=0), kind="stable")[:MOST_PROFILED])
    else:
        shown = np.array(_positions([features] if isinstance(features, str) else features, names))
    charts.profiles(
        ax, scores[:, shown], [names[feature] for feature in shown], "standard deviations"
    )


def convergence(ax: Axes, model: Model) -> None:
    if not model.history:
        raise InputError("this model made no pass over the rows, so it has no history to draw")
    passes = [entry["iteration"] for entry in model.history]
    charts.convergence(ax, passes, [entry["cost"] for entry in model.history])


def tree(ax: Axes, model: Model) -> None:
    if model.tree is None:
        raise InputError(f"only a bisecting model has a tree; this is {model.settings.algorithm}")
    charts.tree(ax, *model.tree)


def _project(model: Model, rows: Any) -> tuple[np.ndarray, np.ndarray]:
    """Onto the plane in which the centres, weighted by their rows, are spread most."""
    centers, rows = model.points, _scaled(model, rows)
    shares = model.weights / model.weights.sum()
    mean = shares @ centers
    largest = np.argsort(-shares, kind="stable")[:200]
    spread = (centers[largest] - mean) * np.sqrt(shares[largest, None])
    # One or two centres span no plane. Some faint rows then supply the missing directions.
    some = _dense(rows[:: max(1, rows.shape[0] * len(mean) // 1_000_000)][:200]) - mean
    plane = np.linalg.svd(np.vstack([spread, 1e-6 * some]), full_matrices=False)[2][:2].T
    plane = np.pad(plane, [(0, 0), (0, 2 - plane.shape[1])])
    return rows @ plane - mean @ plane, (centers - mean) @ plane


def _scaled(model: Model, rows: Any) -> Any:
    """Rows in the space in which distances are measured."""
    return prepare(Block(rows), model.preparation).rows


def _dense(rows: Any) -> np.ndarray:
    return np.asarray(rows.toarray() if hasattr(rows, "toarray") else rows, dtype=np.float64)


def _names(model: Model) -> list[str]:
    return feature_names(model.preparation.names, model.centers.shape[1])


def _positions(features: Sequence[str | int], names: list[str]) -> list[int]:
    for feature in features:
        if feature not in (names if isinstance(feature, str) else range(len(names))):
            raise InputError(f"the model has no feature {feature!r} among its {len(names):,}")
    return [names.index(f) if isinstance(f, str) else int(f) for f in features]
