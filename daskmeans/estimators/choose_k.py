"""`choose_k`."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from typing import Any

import pandas as pd

from daskmeans.errors import InputError, import_extra
from daskmeans.estimators.loading import as_estimator
from daskmeans.models.choosing import choose, require_seeding
from daskmeans.models.dataset import to_input
from daskmeans.models.settings import Settings
from daskmeans.report import charts


@dataclass(frozen=True)
class KChoice:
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
    **parameters: Any,
) -> KChoice:
    """Fit each k in `ks` on one summary of `X`, and the best by `criterion` on all rows.

    `criterion` is "calinski-harabasz", "elbow", "silhouette" or "davies-bouldin". `parameters` are
    those of the estimators, with `algorithm` for "kmedoids" or "bisecting". There is a warning if
    no k stands out.
    """
    known = {each.name for each in fields(Settings)} - {"n_clusters"}
    if unknown := sorted(parameters.keys() - known):
        raise InputError(f"choose_k has no parameter {unknown[0]}")
    require_seeding(parameters)
    source = to_input(X)
    choice = choose(source, ks, criterion, Settings(**parameters), weights=sample_weight)
    table, model = pd.DataFrame(choice.table), as_estimator(choice.model, source)
    return KChoice(choice.best_k, choice.stands_out, criterion, table, model)
