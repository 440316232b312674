"""From a model to the estimator of its kind."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

import pandas as pd

from daskmeans.estimators.base import Clusterer
from daskmeans.estimators.bisecting import BisectingKMeans
from daskmeans.estimators.kmeans import KMeans
from daskmeans.estimators.kmedoids import KMedoids
from daskmeans.io.source import Source
from daskmeans.models.model import Model

_KINDS = {kind.algorithm: kind for kind in (KMeans, KMedoids, BisectingKMeans)}


def load_model(
    path: str | os.PathLike[str],
    storage_options: Mapping[str, Any] | None = None,
    *,
    metric: Any = None,
) -> Any:
    """Open a saved model.

    Parameters
    ----------
    path : str or path
        A file or URL that `save` or the command line wrote.
    storage_options : dict, default=None
        Passed to fsspec.
    metric : callable, default=None
        The distance function of a `KMedoids` that had one, because a file holds no code.

    Returns
    -------
    estimator : KMeans, KMedoids or BisectingKMeans

    Examples
    --------
    >>> KMeans(2, init=[[0], [5]]).fit([[0], [1], [9]]).save("model.npz")
    >>> load_model("model.npz").predict([[8]]).tolist()
    [1]
    """
    return as_estimator(Model.load(path, storage_options, metric))


def as_estimator(model: Model, source: Source | None = None) -> Clusterer:
    estimator = _KINDS[model.settings.algorithm]()
    estimator.set_params(
        **{
            name: getattr(model.settings, name)
            for name in estimator.get_params().keys() - {"verbose"}
        }
    )
    if model.tree is not None and model.settings.seeding is None:
        estimator.init = model  # the centres of a warm start are no start without their tree
    elif model.settings.seeding is None and model.columns is not None:
        estimator.init = pd.DataFrame(model.settings.given_centers, columns=list(model.columns))
    return estimator._adopt(model, source)
