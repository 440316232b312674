"""`choose_k`."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from typing import Any

import pandas as pd

from daskmeans.errors import InputError, import_extra
from daskmeans.estimators.loading import as_estimator
from daskmeans.estimators.verbosity import watching
from daskmeans.fitting.choose_k import choose, require_seeding
from daskmeans.io.opening import as_source
from daskmeans.models.settings import Settings
from daskmeans.report import charts


@dataclass(frozen=True)
class KChoice:
    """What `choose_k` found."""

    best_k: int
    stands_out: bool  # whether the cost has an elbow at `best_k`
    criterion: str
    table: pd.DataFrame = field(repr=False)  # a row for each k
    model: Any = field(repr=False)  # fitted with `best_k`

    def plot(self, ax: Any = None) -> Any:
        """Draw the cost against k. Returns the axes."""
        if ax is None:
            ax = import_extra("matplotlib.pyplot", "plot").subplots(layout="constrained")[1]
        charts.elbow(ax, self.table["k"].tolist(), self.table["inertia"].tolist(), self.best_k)
        return ax


def choose_k(
    X: Any,
    ks: Iterable[int] = range(2, 21),
    *,
    criterion: str = "calinski-harabasz",
    sample_weight: Any = None,
    verbose: bool = False,
    **parameters: Any,
) -> KChoice:
    """Fit each k in `ks` on one coreset of `X`, and the best by `criterion` on all rows.

    There is a warning if no k stands out.

    Parameters
    ----------
    X : array, table or grid
        Any input that the estimators take.
    ks : iterable of int, default=range(2, 21)
    criterion : str, default="calinski-harabasz"
        Or "elbow", "silhouette" or "davies-bouldin".
    sample_weight : array of shape (n_samples,), default=None
    verbose : bool, default=False
        Show the progress of each stage.
    **parameters
        Those of the estimators, and `algorithm="kmedoids"` or `"bisecting"`.

    Returns
    -------
    choice : KChoice
        Has `best_k`, a `table` with a row for each k, and the `model` of the best.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> X, _ = make_blobs(300, 5, centers=4, random_state=0)
    >>> choose_k(X, range(2, 8), random_state=0).best_k
    4
    """
    known = {each.name for each in fields(Settings)} - {"n_clusters"}
    if unknown := sorted(parameters.keys() - known):
        raise InputError(f"choose_k has no parameter {unknown[0]}")
    require_seeding(parameters)
    settings = Settings(**parameters)
    with watching(verbose) as watcher:
        watcher.stage("reading")
        source = as_source(X, categorical=settings.categorical)
        choice = choose(source, ks, criterion, settings, weights=sample_weight, watcher=watcher)
    table, model = pd.DataFrame(choice.table), as_estimator(choice.model, source)
    return KChoice(choice.best_k, choice.stands_out, criterion, table, model)
