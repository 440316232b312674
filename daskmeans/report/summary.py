"""A model as plain values: what `--json` prints, and what the tables are made from."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from daskmeans.models.model import Model

_TOP_FEATURES = 8


def summarize(model: Model) -> dict[str, Any]:
    settings = model.settings
    summary = {
        "n_rows": int(model.n_rows),
        "n_rows_skipped": int(model.n_rows_skipped),
        "n_rows_trimmed": int(model.n_rows - model.n_rows_skipped - model.sizes.sum()),
        "n_features": model.centers.shape[1],
        "columns": None if model.columns is None else list(model.columns),
        "n_clusters": len(model.centers),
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
    if model.preparation.positions:
        summary["positions"] = list(model.preparation.positions)
    if model.medoid_indices is not None:
        summary["medoid_indices"] = model.medoid_indices.tolist()
    if settings.metric == "cosine" or model.schema.sparse:
        summary["top_features"] = model.top_features(_TOP_FEATURES)
    return summary


def _plain(setting: Any) -> Any:
    if isinstance(setting, np.generic):
        return setting.item()
    if setting is None or isinstance(setting, str | int | float):
        return setting
    if isinstance(setting, np.ndarray) or hasattr(setting, "centers"):
        return "given centres"
    return getattr(setting, "__name__", None) or repr(setting)
