"""Fast, exact k-means for data too big for memory, on Dask."""

from importlib import import_module
from typing import Any

from daskmeans._version import __version__

# Imported on first use: scikit-learn, Numba and Dask take seconds, and `--help` needs none of them.
_HOMES = {
    "BisectingKMeans": "estimators.bisecting",
    "FarthestSeeding": "algorithms.seeding",
    "InputError": "errors",
    "KMeans": "estimators.kmeans",
    "KMedoids": "estimators.kmedoids",
    "ParallelSeeding": "algorithms.seeding",
    "SplitMerge": "algorithms.split_merge",
    "choose_k": "estimators.choose_k",
    "load_model": "estimators.loading",
    "open_data": "io.open_data",
}
_MODULES = ("plots", "scores")

__all__ = ["__version__", *_HOMES, *_MODULES]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"daskmeans.{name}")
    if name in _HOMES:
        return getattr(import_module(f"daskmeans.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'daskmeans' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
