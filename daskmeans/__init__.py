"""Fast, exact k-means for data too big for memory, on Dask."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from daskmeans._version import __version__

if TYPE_CHECKING:
    from daskmeans import plots, scores
    from daskmeans.algorithms.seeding import FarthestSeeding, ParallelSeeding
    from daskmeans.algorithms.split_merge import SplitMerge
    from daskmeans.errors import InputError, RunError
    from daskmeans.estimators.bisecting import BisectingKMeans
    from daskmeans.estimators.choose_k import KChoice, choose_k
    from daskmeans.estimators.kmeans import KMeans
    from daskmeans.estimators.kmedoids import KMedoids
    from daskmeans.estimators.loading import load_model
    from daskmeans.fitting.restarts import Snapshot
    from daskmeans.io.open_data import open_data

# Imported on first use: scikit-learn, Numba and Dask take seconds, and `--help` needs none of them.
_HOMES = {
    "BisectingKMeans": "estimators.bisecting",
    "FarthestSeeding": "algorithms.seeding",
    "InputError": "errors",
    "KChoice": "estimators.choose_k",
    "KMeans": "estimators.kmeans",
    "KMedoids": "estimators.kmedoids",
    "ParallelSeeding": "algorithms.seeding",
    "RunError": "errors",
    "Snapshot": "fitting.restarts",
    "SplitMerge": "algorithms.split_merge",
    "choose_k": "estimators.choose_k",
    "load_model": "estimators.loading",
    "open_data": "io.open_data",
}
_MODULES = ("plots", "scores")

__all__ = [
    "BisectingKMeans",
    "FarthestSeeding",
    "InputError",
    "KChoice",
    "KMeans",
    "KMedoids",
    "ParallelSeeding",
    "RunError",
    "Snapshot",
    "SplitMerge",
    "__version__",
    "choose_k",
    "load_model",
    "open_data",
    "plots",
    "scores",
]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"daskmeans.{name}")
    if name in _HOMES:
        return getattr(import_module(f"daskmeans.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'daskmeans' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
