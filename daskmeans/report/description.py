"""What each cluster is like, in figures and in words."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, Any

import numpy as np

from daskmeans.fitting.scaling import are_indicators
from daskmeans.kernels.columns import with_logs

if TYPE_CHECKING:
    import pandas as pd

    from daskmeans.io.schema import Field
    from daskmeans.models.model import Model

MOST_COLUMNS = 1000
_MOST_TRAITS = 3
_NOTABLE, _EXTREME = 0.4, 2.0  # standard deviations from the mean of all rows


def means_of(model: Model) -> np.ndarray:
    """Each cluster's means, or its centre if the model has none, and last those of all rows."""
    means = model.centers if model.cluster_means is None else model.cluster_means
    return np.vstack([means, np.average(means, axis=0, weights=model.weights)])


def standard_scores(model: Model) -> np.ndarray:
    """How far each cluster is from all rows in each feature, in standard deviations."""
    if model.preparation.unit:  # only directions count, which the columns' own means do not show
        return (model.points - np.average(model.points, 0, model.weights)) * np.sqrt(
            len(model.points.T)
        )
    means, logged = means_of(model)[:-1], list(model.preparation.logged)
    means[:, logged] = with_logs(model.centers[:, logged], tuple(range(len(logged))))
    deviations = np.where(model.column_deviations > 0, model.column_deviations, np.inf)
    # A rare level has a tiny deviation, by which a few rows would seem to set a cluster apart.
    deviations[are_indicators(model.column_means, model.column_deviations)] = 0.5
    return (means - model.column_means) / deviations


def plain_columns(model: Model) -> list[tuple[Field, range]]:
    """The columns that a reader can take in one by one: not lists, nor words."""
    if model.schema.sparse and len(model.column_means) > MOST_COLUMNS:
        return []
    columns = [each for each in model.schema.columns(len(model.column_means)) if not each[0].length]
    if model.columns is None:
        columns = [(field._replace(column=f"feature {field.column}"), at) for field, at in columns]
    return columns if len(columns) <= MOST_COLUMNS else []


def traits_of(model: Model, most: int | None = None) -> list[list[str]]:
    """For each of the first `most` clusters, what sets it apart, the most striking first."""
    columns = plain_columns(model)
    if not columns:
        words = model.schema.sparse or not model.schema.fields
        return model.top_features(5)[:most] if words else [[] for _ in model.centers[:most]]
    means, scores = means_of(model), standard_scores(model)[:most]
    flags = are_indicators(model.column_means, model.column_deviations) & (
        not model.preparation.unit
    )
    spellings = Counter(level for field, _ in columns for level in field.levels or ())

    def words_for(c: int, field: Field, f: int, first: int) -> str:
        if field.levels is None and flags[f]:
            return f"{means[c, f]:z.0%} {field.column}"
        if field.levels is None:
            very = "very " * bool(abs(scores[c, f]) >= _EXTREME)
            return f"{very}{'high' if scores[c, f] > 0 else 'low'} {field.column}"
        level = field.levels[f - first]
        if (
            spellings[level] > 1
            or level in ("true", "false", "yes", "no")
            or not level[:1].isalpha()
        ):
            level = f"{field.column} {level}"
        return f"{'mostly' if model.preparation.unit else format(means[c, f], 'z.0%')} {level}"

    # A categorical column is told by the level that the cluster has most in excess.
    chosen = np.array([at[0] + scores[:, at].argmax(axis=1) for _, at in columns]).T
    strengths = abs(np.take_along_axis(scores, chosen, 1))
    order = np.argsort(-strengths, axis=1, kind="stable")[:, :_MOST_TRAITS]
    return [
        [
            words_for(c, columns[i][0], chosen[c, i], columns[i][1][0])
            for i in order[c]
            if strengths[c, i] >= _NOTABLE
        ]
        or ["close to the average"]
        for c in range(len(scores))
    ]


def column_values(model: Model) -> dict[str, Any]:
    """Each column's mean or commonest level, for each cluster and then for all rows."""
    means = means_of(model)
    return {
        field.column: means[:, at[0]]
        if field.levels is None
        else np.array(field.levels, object)[means[:, at].argmax(axis=1)]
        for field, at in plain_columns(model)
    }


def describe(model: Model) -> pd.DataFrame:
    import pandas as pd

    sizes = np.append(model.sizes, model.sizes.sum())
    table = {
        "name": [*model.names, "All rows"],
        "rows": sizes,
        "share": sizes / max(sizes[-1], 1),
        "traits": [*map(", ".join, traits_of(model)), ""],
    }
    for column, values in column_values(model).items():
        while column in table:
            column += " (column)"
        table[column] = values
    return pd.DataFrame(table, pd.Index([*range(len(model.sizes)), "all"], name="cluster"))
