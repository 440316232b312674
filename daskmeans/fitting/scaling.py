"""From the settings and the survey to the preparation of the rows."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from daskmeans.algorithms.preparation import Preparation, column_statistics
from daskmeans.algorithms.survey import Survey
from daskmeans.errors import InputError
from daskmeans.io.source import Source
from daskmeans.kernels.columns import signed_exp
from daskmeans.models.model import Model
from daskmeans.models.settings import Settings


def inherited(settings: Settings, previous: Model) -> Settings:
    """The settings of a warm start, which prepares its rows as the previous model does."""
    for name in ("log", "column_weights"):
        wanted, fitted = getattr(settings, name), getattr(previous.settings, name)
        if wanted is not None and _in_any_order(wanted) != _in_any_order(fitted or ()):
            raise InputError(
                f"{name}= differs from the model's, which is {fitted}; a warm start keeps the "
                "model's preparation, so leave it out, or fit afresh"
            )
    return replace(
        settings,
        standardize=settings.standardize or previous.settings.standardize,
        log=previous.settings.log,
        column_weights=previous.settings.column_weights,
    )


def _in_any_order(value: list | dict | tuple) -> object:
    return value if isinstance(value, dict) else set(value)


def logged_features(settings: Settings, source: Source) -> tuple[int, ...]:
    if not settings.log:
        return ()
    found = source.schema.features_of(settings.log, source.n_features, "log")
    logged = {f for features in found for f in features}
    for field, features in source.schema.columns(source.n_features):
        if field.levels is not None and features[0] in logged:
            raise InputError(f'log= names "{field.column}", which is categorical')
    return tuple(sorted(logged))


def with_column_weights(
    settings: Settings, source: Source, weights: np.ndarray | None
) -> np.ndarray | None:
    """The features' `weights`, which a grid may have, times those of their columns."""
    if weights is not None and not ((weights > 0) & (weights < np.inf)).all():
        raise InputError("weights that lie along the features must all be finite and above 0")
    if not (given := settings.column_weights):
        return weights
    weights = np.ones(source.n_features) if weights is None else weights.astype(np.float64)
    found = source.schema.features_of(given, source.n_features, "column_weights")
    for features, weight in zip(found, given.values(), strict=True):
        weights[features] *= weight
    return weights


def new_preparation(
    settings: Settings, source: Source, facts: Survey, logged: tuple[int, ...]
) -> Preparation:
    """All of it but the scaling. A gap is filled with the mean on the scale that is clustered."""
    fill = column_statistics(facts)[0]
    if logged:
        fill[list(logged)] = signed_exp(fill[list(logged)])
    return Preparation(
        settings.missing,
        fill,
        unit=settings.metric == "cosine",
        columns=source.columns,
        positions=source.schema.positions,
        logged=logged,
    )


def shift_and_scale(
    settings: Settings, facts: Survey, feature_weights: np.ndarray | None, *, as_format_1: bool
) -> tuple[np.ndarray, np.ndarray]:
    """`as_format_1` gives the space in which a checkpoint of that format holds its centres."""
    means, deviations = column_statistics(facts)
    shift, scale = np.zeros_like(means), np.ones_like(means)
    if settings.standardize:
        # Only angles depend on the shift. Else it just takes out a large offset: sparse rows
        # would become dense by it, and a mean that a wild row has made would swamp all others.
        offset = (abs(means) > deviations) | as_format_1
        shift = np.where((settings.metric == "cosine") | (offset & (not facts.sparse)), means, 0)
        # Scaled, a rare level would lie so far out that the clusters would just be the levels.
        kept = (deviations == 0) | (are_indicators(means, deviations) & (not as_format_1))
        scale = np.where(kept, 1, deviations)
    return shift, scale if feature_weights is None else scale / np.sqrt(feature_weights)


def are_indicators(means: np.ndarray, deviations: np.ndarray) -> np.ndarray:
    """Which features hold only 0 and 1: those equal their own squares."""
    with np.errstate(over="ignore"):
        return abs(deviations**2 - means * (1 - means)) <= 1e-9 * np.minimum(deviations, 1)
