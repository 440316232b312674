"""The same arithmetic for everyone: Lloyd's iteration and labelling, from given centres."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import tables
from benchmarks.contenders import (
    Fit,
    computed,
    dask_array,
    intelex_kmeans,
    our_kmeans,
    sklearn_kmeans,
)
from benchmarks.datasets import FASHION_MNIST, mix
from benchmarks.measure import cost, cost_of_labels, timed
from benchmarks.model import OURS, Case, Result, Settings, Suite

SHAPES = {  # data, k, iterations
    "4M×3, k=16": (mix(4_000_000, 3, 16), 16, 30),
    "2M×16, k=8": (mix(2_000_000, 16, 8), 8, 30),
    "2M×32, k=64": (mix(2_000_000, 32, 64), 64, 30),
    "500k×128, k=256": (mix(500_000, 128, 256), 256, 30),
    "100k×768, k=1024": (mix(100_000, 768, 1024), 1024, 10),
    "Fashion-MNIST, k=1000": (FASHION_MNIST, 1000, 10),
}


class _FaissKMeans:
    """FAISS on all rows, behind the few names of scikit-learn's that are used here."""

    def __init__(self, k: int, *, init: np.ndarray, max_iter: int, tol: float) -> None:
        import faiss

        assert tol == 0, "FAISS has no tolerance"
        self.init = init.astype(np.float32)
        self.model: Any = faiss.Kmeans(
            init.shape[1], k, niter=max_iter, max_points_per_centroid=2**20
        )

    def fit(self, X: np.ndarray) -> "_FaissKMeans":
        self.model.train(X, init_centroids=self.init)
        self.cluster_centers_, self.n_iter_ = self.model.centroids, len(self.model.obj)
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.model.assign(X)[1]


ESTIMATORS: dict[str, Callable[..., Any]] = {
    OURS: our_kmeans,
    "scikit-learn": sklearn_kmeans,
    "intelex": intelex_kmeans,
    "FAISS": _FaissKMeans,
}


def _start(path: Path, dtype: str, k: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    X = np.load(path).astype(dtype, copy=False)
    return X, X[np.random.default_rng(seed).choice(len(X), k, replace=False)]


def _lloyd(name: str, dtype: str, k: int, passes: int, settings: Settings, path: Path) -> Result:
    X, init = _start(path, dtype, k, settings.seed)

    def fit(rows: Any, max_iter: int) -> Fit:
        model = ESTIMATORS[name](k, init=init, max_iter=max_iter, tol=0).fit(rows)
        return Fit(model.cluster_centers_, int(model.n_iter_))

    rows = dask_array(X) if name == OURS else X
    warm_up = partial(fit, rows if name == OURS else X[: 4 * k], 3)
    result, done = timed(settings, partial(fit, rows, passes), warm_up)
    per_pass = result["seconds"] / done.passes
    return {**result, "seconds": per_pass, "passes": done.passes, "cost": cost(X, done.centers)}


def _predict(
    name: str, load: Callable[[np.ndarray], Any], k: int, settings: Settings, path: Path
) -> Result:
    X, init = _start(path, "float32", k, settings.seed)
    # Each centre is the mean of two copies of itself, so that every library keeps the same ones.
    model = ESTIMATORS[name](k, init=init, max_iter=1, tol=0).fit(np.tile(init, (2, 1)))
    rows = load(X)
    warm_up = None if name == OURS else partial(model.predict, init)
    result, labels = timed(settings, lambda: computed(model.predict(rows)), warm_up)
    return {**result, "cost": cost_of_labels(X, labels)}


SUITES = [
    Suite(
        "lloyd",
        "Time per iteration from the same centres: a whole `fit` with `tol=0`, divided by the "
        "iterations it ran. daskmeans gets a Dask array and the peers a NumPy array. FAISS uses "
        "all rows, and converts float64 to float32.",
        [
            Case(
                f"{shape}, {dtype}",
                data,
                {name: partial(_lloyd, name, dtype, k, passes) for name in ESTIMATORS},
            )
            for dtype in ("float32", "float64")
            for shape, (data, k, passes) in SHAPES.items()
        ],
        tables.against_fastest,
    ),
    Suite(
        "predict",
        "Labelling a float32 NumPy array with the same centres, and for daskmeans also a Dask "
        "array. The cost is that of the returned labels.",
        [
            Case(
                shape,
                data,
                {
                    **{name: partial(_predict, name, np.asarray, k) for name in ESTIMATORS},
                    f"{OURS}, Dask array": partial(_predict, OURS, dask_array, k),
                },
            )
            for shape, (data, k, _) in SHAPES.items()
        ],
        tables.against_fastest,
    ),
]
