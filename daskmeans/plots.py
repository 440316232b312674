"""Pictures of a fitted estimator. They need the "plot" extra.

Each function draws on `ax`, or on a new pyplot figure, and returns the axes.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from daskmeans.algorithms.randomness import Seed
from daskmeans.algorithms.survey import draw_uniformly
from daskmeans.blocks.loading import open_blocks
from daskmeans.errors import InputError, import_extra
from daskmeans.fitting.label import source_for
from daskmeans.report import charts, model_charts

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from daskmeans.models.model import Model

__all__ = ["clusters", "convergence", "elbow", "profiles", "sizes", "tree"]


def clusters(
    estimator: Any,
    X: Any,
    *,
    features: Sequence[str | int] | None = None,
    sample_size: int | None = None,
    random_state: int = 0,
    ax: Axes | None = None,
) -> Axes:
    """A sample of `X` with the centres, on two `features` or on a projection."""
    model = _model(estimator)
    if sample_size is None:
        sample_size = model_charts.sample_size(model.centers.shape[1])
    elif sample_size < 1:
        raise InputError(f"sample_size must be at least 1, got {sample_size}")
    with open_blocks(source_for(model, X).chunks(), persist=False) as blocks:
        share, seed = sample_size / blocks.n_rows, Seed(0) / random_state
        rows = blocks.sample(draw_uniformly, share, seed).collect().rows
    model_charts.clusters(ax := _axes(ax), model, rows, features)
    return ax


def profiles(
    estimator: Any, *, features: Sequence[str | int] | None = None, ax: Axes | None = None
) -> Axes:
    """A heat map of how far each centre is from the mean, feature by feature."""
    model = _model(estimator)
    model_charts.profiles(ax := _axes(ax), model, features)
    return ax


def sizes(estimator: Any, *, ax: Axes | None = None) -> Axes:
    """The number of rows in each cluster."""
    model = _model(estimator)
    charts.sizes(ax := _axes(ax), model.sizes)
    return ax


def convergence(estimator: Any, *, ax: Axes | None = None) -> Axes:
    """The cost at each pass over all rows."""
    model = _model(estimator)
    model_charts.convergence(ax := _axes(ax), model)
    return ax


def tree(estimator: Any, *, ax: Axes | None = None) -> Axes:
    """The splits of a `BisectingKMeans`."""
    model = _model(estimator)
    model_charts.tree(ax := _axes(ax), model)
    return ax


def elbow(
    ks: Sequence[int], costs: Sequence[float], *, best_k: int | None = None, ax: Axes | None = None
) -> Axes:
    """Cost against the number of clusters."""
    charts.elbow(ax := _axes(ax), ks, costs, best_k)
    return ax


def _model(estimator: Any) -> Model:
    if not hasattr(estimator, "model_"):
        raise InputError(f"this {type(estimator).__name__} is not a fitted daskmeans estimator")
    return estimator.model_


def _axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    return import_extra("matplotlib.pyplot", "plot").subplots(layout="constrained")[1]
