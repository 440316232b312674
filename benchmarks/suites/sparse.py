"""CSR rows with few features and with many, beside the peers that take them."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import tables
from benchmarks.contenders import fit_estimator, intelex_kmeans, our_kmeans, sklearn_kmeans
from benchmarks.datasets import WORDNET, mix
from benchmarks.measure import timed
from benchmarks.model import OURS, Case, Result, Settings, Suite

ESTIMATORS = {OURS: our_kmeans, "scikit-learn": sklearn_kmeans, "intelex": intelex_kmeans}


def _read(path: Path) -> Any:
    from scipy import sparse

    if path.suffix == ".npz":
        return sparse.csr_matrix(sparse.load_npz(path))
    X = np.load(path)
    return sparse.csr_matrix(np.where(np.abs(X) < 2, 0, X))


def _cost(X: Any, centers: np.ndarray, labels: np.ndarray | None = None) -> float:
    """Of the labels or, without any, of each row's nearest centre."""
    X, centers = X.astype(np.float64), centers.astype(np.float64)
    table = (centers**2).sum(axis=1) - 2 * (X @ centers.T)
    labels = table.argmin(axis=1) if labels is None else labels
    return float((X.data**2).sum() + table[np.arange(len(table)), labels].sum())


def _fit(make: Callable[..., Any], k: int, settings: Settings, path: Path) -> Result:
    X = _read(path)
    warm_up = None if make is our_kmeans else partial(fit_estimator, make, X[:2000], 2, 0)
    result, fit = timed(settings, partial(fit_estimator, make, X, k, settings.seed), warm_up)
    return {**result, "cost": _cost(X, fit.centers)}


def _predict(make: Callable[..., Any], k: int, settings: Settings, path: Path) -> Result:
    X = _read(path)
    centers = np.vstack([np.asarray(X[c::k].mean(axis=0)) for c in range(k)]).astype(X.dtype)
    model = make(k, init=centers, max_iter=3, n_init=1).fit(X)
    result, labels = timed(settings, partial(model.predict, X))
    return {**result, "cost": _cost(X, model.cluster_centers_, labels)}


SUITES = [
    Suite(
        "sparse",
        "A default fit plus its labels, and labelling alone, on a SciPy matrix. A thinned mix "
        "keeps its values beyond ±2, about one in six.",
        [
            Case(
                f"{action}: {name}, k={k}",
                data,
                {who: partial(job, make, k) for who, make in ESTIMATORS.items()},
            )
            for action, job in [("Fit", _fit), ("Labelling", _predict)]
            for name, data, k in [
                ("thinned mix 500,000×16", mix(500_000, 16, 16), 16),
                ("thinned mix 200,000×100", mix(200_000, 100, 20), 20),
                ("TF-IDF of the glosses", WORDNET, 45),
            ]
        ],
        tables.against_fastest,
    )
]
