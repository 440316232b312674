"""Chooses the number of clusters."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np

from daskmeans.algorithms.coreset import sample_sizes
from daskmeans.algorithms.descend import costs_of, descend
from daskmeans.algorithms.samples import on_samples
from daskmeans.algorithms.scores import calinski_harabasz
from daskmeans.algorithms.seeding import Seeding
from daskmeans.algorithms.seeding.base import topped_up
from daskmeans.algorithms.sweep import Sweep, sharpness
from daskmeans.errors import InputError, check_choice, check_integer
from daskmeans.fitting.dataset import open_dataset
from daskmeans.fitting.plans import make_plan
from daskmeans.fitting.results import make_model
from daskmeans.fitting.watcher import UNWATCHED, Watcher
from daskmeans.io.source import Source
from daskmeans.models.model import Model
from daskmeans.models.settings import MOST_CLUSTERS, Settings, refuse_limits

# Each criterion's column in the table, and the sign that makes more better.
CRITERIA = {
    "calinski-harabasz": ("calinski_harabasz", 1),
    "elbow": ("elbow", 1),
    "silhouette": ("silhouette", 1),
    "davies-bouldin": ("davies_bouldin", -1),
}
MOST_VALUES = 1000
_SHARP = 2.0  # the least `elbow` of a k that stands out


@dataclass(frozen=True)
class Choice:
    best_k: int
    stands_out: bool
    table: dict[str, np.ndarray]
    model: Model


def require_seeding(parameters: Mapping[str, Any]) -> None:
    """Before they become settings, which would compare given centres with a k that is not meant."""
    if not isinstance(parameters.get("init", ""), str | Seeding):
        raise InputError("choosing k needs a seeding in init, because given centres fix k")


def choose(
    source: Source,
    ks: Iterable[int],
    criterion: str,
    settings: Settings,
    *,
    weights: Any = None,
    watcher: Watcher = UNWATCHED,
) -> Choice:
    check_choice("criterion", criterion, CRITERIA)
    refuse_limits(settings, "choose_k")
    asked = _checked(ks)
    settings = replace(settings, n_clusters=asked[-1])
    watcher.stage("surveying")
    with open_dataset(source, weights, settings, draw_sample=True) as dataset:
        blocks, n_usable, plan = (
            dataset.blocks,
            dataset.facts.n_usable,
            make_plan(dataset, settings, for_many=False),
        )
        # The cost at 1 is the total, and an elbow needs a neighbour on each side.
        tried = np.unique([1, asked[0] - 1, *asked, min(asked[-1] + 1, n_usable)])
        watcher.stage("searching")
        sweep, sizes = (
            Sweep(tried.tolist(), criterion, settings.n_restarts),
            sample_sizes(blocks, n_usable, plan.k)[:1],
        )
        found = on_samples(
            blocks, plan, n_usable, dataset.pilot_sample(plan.k), sizes, sweep, dataset.seed
        )
        watcher.stage("measuring")
        costs = costs_of(blocks, [(each.metric, each.start.points) for each in found])
        shown = np.isin(tried, asked)

        def descend_from(i: int, points: np.ndarray) -> Any:
            descent = descend(blocks, plan.metric, points, plan.rules)
            found[i] = replace(found[i], start=replace(found[i].start, points=descent.points))
            costs[i] = descent.cost
            return descent

        def table() -> dict[str, np.ndarray]:
            for i in range(1, len(tried)):
                if costs[i] > costs[i - 1] * (1 + 1e-12):  # the search for this k fell short
                    fewer = found[i - 1]
                    descend_from(
                        i,
                        topped_up(blocks, fewer.metric, fewer.start.points, tried[i], dataset.seed),
                    )
            costs[:] = np.minimum.accumulate(costs)  # what is left is rounding
            with np.errstate(divide="ignore", invalid="ignore"):
                ratios = calinski_harabasz(costs[0] - costs, costs, n_usable, tried)
            columns: dict[str, np.ndarray] = {
                "k": tried,
                "inertia": costs,
                "calinski_harabasz": ratios,
                "elbow": sharpness(tried, costs),
            }
            columns.setdefault(CRITERIA[criterion][0], np.array([each.score for each in found]))
            return {name: values[shown] for name, values in columns.items()}

        column, sign = CRITERIA[criterion]
        columns = table()
        place = int(np.nan_to_num(sign * columns[column], nan=-np.inf).argmax())
        best, best_k = int(np.flatnonzero(shown)[place]), asked[place]
        watcher.stage("descending")
        descent = descend_from(best, found[best].start.points)
        chosen = replace(settings, n_clusters=best_k)
        model = make_model(dataset, chosen, replace(plan, k=best_k), descent, found[best].start)
        columns = table()

    stands_out = bool(columns["elbow"][place] >= _SHARP)
    if not stands_out:
        warnings.warn(
            f"no k from {asked[0]} to {asked[-1]} stands out: {criterion} prefers {best_k}, but "
            "the cost has no sharp elbow there; try a wider range, or choose k by its use",
            stacklevel=3,
        )
    return Choice(best_k, stands_out, columns, model)


def _checked(ks: Iterable[int]) -> list[int]:
    if not isinstance(ks, Iterable):
        raise InputError(f"give the values of k to try, such as range(2, 21), got {ks!r}")
    values = list(islice(ks, MOST_VALUES + 1))
    for k in values:
        check_integer("each k", k, 2, MOST_CLUSTERS)
    if not 2 <= len(set(values)) <= len(values) <= MOST_VALUES:
        raise InputError(f"give from 2 to {MOST_VALUES:,} different values of k")
    return sorted({int(k) for k in values})
