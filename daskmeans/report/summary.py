"""A model as plain values: what `--json` prints, and what the tables are made from."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING, Any

import numpy as np

from daskmeans.report.description import means_of, traits_of

if TYPE_CHECKING:
    from daskmeans.fitting.inspection import Costs, Inspection
    from daskmeans.models.model import Model

_TOP_FEATURES = 8
_MOST_DESCRIBED = 1000  # clusters


def summarize(model: Model) -> dict[str, Any]:
    settings = model.settings
    summary = {
        "n_rows": int(model.n_rows),
        "n_rows_skipped": int(model.n_rows_skipped),
        "n_rows_trimmed": int(model.n_rows - model.n_rows_skipped - model.sizes.sum()),
        "n_features": model.centers.shape[1],
        "columns": None if model.columns is None else list(model.columns),
        "n_clusters": len(model.centers),
        "model_id": model.id,
        "inertia": float(model.inertia),
        "cluster_sizes": model.sizes.tolist(),
        "centers": model.centers,  # as a list, a large model would take four times the memory
        "n_iter": int(model.n_iter),
        "converged": bool(model.converged),
        "settings": {
            field.name: _plain(getattr(settings, field.name))
            for field in dataclasses.fields(settings)
        },
    }
    if len(model.centers) <= _MOST_DESCRIBED:
        summary["traits"] = traits_of(model)
    if model.preparation.logged:
        summary["means"] = means_of(model)[:-1]
    if model.cluster_names:
        summary["cluster_names"] = list(model.cluster_names)
    if model.n_relabelled is not None:
        summary["n_rows_relabelled"] = model.n_relabelled
        summary["share_relabelled"] = model.n_relabelled / max(int(model.sizes.sum()), 1)
    if model.preparation.positions:
        summary["positions"] = list(model.preparation.positions)
    if model.medoid_indices is not None:
        summary["medoid_indices"] = model.medoid_indices.tolist()
    if settings.metric == "cosine" or model.schema.sparse:
        summary["top_features"] = model.top_features(_TOP_FEATURES)
    return summary


def of_new_rows(costs: Costs | None, model: Model) -> dict[str, Any]:
    """The counts and costs of rows that were labelled, in the place of the training rows'."""
    return {
        "n_rows": costs.n_rows if costs else 0,
        "n_rows_skipped": costs.n_skipped if costs else 0,
        "n_rows_trimmed": costs.n_trimmed if costs else 0,
        "inertia": costs.inertia if costs else 0.0,
        "cluster_sizes": (costs.sizes if costs else 0 * model.sizes).tolist(),
    }


def examples_in(found: Inspection, model: Model) -> dict[str, Any]:
    """For each cluster its typical rows, by their kept columns or else by their numbers."""
    assert found.examples is not None
    rows = found.examples.rows
    examples: list[list[dict[str, Any]]] = [[] for _ in model.centers]
    for index, record in zip(rows.index.tolist(), rows.to_dict("records"), strict=True):
        cluster, distance = record.pop("cluster"), record.pop("distance")
        key = record or {rows.index.name or "row": index}
        key = {name: None if value != value else value for name, value in key.items()}
        examples[cluster].append({**key, "distance": distance})
    return {"examples": examples}


def _plain(setting: Any) -> Any:
    if isinstance(setting, np.generic):
        return setting.item()
    if setting is None or isinstance(setting, str | int | float | list | dict):
        return setting
    if isinstance(setting, np.ndarray) or hasattr(setting, "centers"):
        return "given centres"
    return getattr(setting, "__name__", None) or repr(setting)
