"""The other metrics and estimators, choosing k, and the scores."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import tables
from benchmarks.contenders import (
    Contender,
    Fit,
    computed,
    dask_array,
    estimator,
    fit_estimator,
    ours,
    sklearn_kmeans,
)
from benchmarks.datasets import WORDNET, given, mix
from benchmarks.measure import cost, cost_of_labels, nearest, timed
from benchmarks.model import OURS, Case, Result, Settings, Suite
from benchmarks.suites.fits import fit_job


def _read_sparse(path: Path) -> Any:
    from scipy import sparse

    return sparse.load_npz(path)


def _read_pendigits(path: Path) -> np.ndarray:
    return np.load(path)["X"]


def _unchanged(X: Any) -> Any:
    return X


def _cosine(X: Any, centers: np.ndarray) -> Result:
    from sklearn.preprocessing import normalize

    rows, centers = normalize(X.astype(np.float64)), normalize(centers.astype(np.float64))
    cosines = (rows @ centers.T).max(axis=1)
    return {"cost": float((1 - cosines).sum()), "text": f"mean cosine {cosines.mean():.4f}"}


def _against_exact_medians(X: np.ndarray, centers: np.ndarray) -> Result:
    labels, reached = nearest(X, centers, "cityblock")
    groups = (X[labels == label].astype(np.float64) for label in np.unique(labels))
    exact = sum(np.abs(rows - np.median(rows, axis=0)).sum() for rows in groups)
    return {"text": f"cost {reached / exact - 1:+.3%} on exact medians"}


def _distances(X: np.ndarray, medoids: np.ndarray) -> Result:
    return {"cost": cost(X, medoids, "euclidean")}


def fasterpam(X: np.ndarray, k: int, seed: int) -> Fit:
    import kmedoids
    from sklearn.metrics import pairwise_distances

    return Fit(X[kmedoids.fasterpam(pairwise_distances(X), k, random_state=seed).medoids], None)


def clara(X: np.ndarray, k: int, seed: int) -> Fit:
    """Kaufman and Rousseeuw's CLARA, with Schubert and Rousseeuw's doubled sample size."""
    from sklearn.metrics import pairwise_distances_argmin_min

    rng, best, lowest = np.random.default_rng(seed), X[:0], np.inf
    for _ in range(5):
        sample = np.vstack([best, X[rng.choice(len(X), 80 + 4 * k - len(best), replace=False)]])
        medoids = fasterpam(sample, k, seed).centers
        total = pairwise_distances_argmin_min(X, medoids)[1].sum(dtype=np.float64)
        if total < lowest:
            best, lowest = medoids, total
    return Fit(best, None)


def _bisecting(module: str, settings: Settings, path: Path) -> Result:
    X = np.load(path)
    make = estimator(module, "BisectingKMeans")

    def labels_of(rows: Any) -> np.ndarray:
        return computed(make(64, random_state=settings.seed).fit(rows).labels_)

    rows, warm_up = (dask_array(X), None) if module == OURS else (X, partial(labels_of, X[:2000]))
    result, labels = timed(settings, partial(labels_of, rows), warm_up)
    # A row's cluster comes from the tree and need not be its nearest centre.
    return {**result, "cost": cost_of_labels(X, labels)}


def _sweep(rows: Any, k: int, seed: int) -> Fit:
    from daskmeans import choose_k

    model = choose_k(rows, range(2, k + 1), random_state=seed).model
    computed(model.labels_)
    return Fit(model.cluster_centers_, None)


def _score(name: str, is_ours: bool, settings: Settings, path: Path) -> Result:
    X = np.load(path)
    labels = nearest(X, X[:8])[0]
    if is_ours:
        import dask.array as da

        rows = dask_array(X)
        lazy_labels = da.from_array(labels, chunks=rows.chunks[:1], name=False)
        run = partial(estimator("daskmeans.scores", name), rows, lazy_labels)
    else:
        run = partial(estimator("sklearn.metrics", f"{name}_score"), X, labels)
    result, value = timed(settings, run)
    return {**result, "text": f"score {float(value):.5g}"}


CASES = [
    Case(
        "Cosine: TF-IDF of the WordNet glosses, k=45",
        WORDNET,
        {
            name: fit_job(contender, 45, _cosine, read=_read_sparse)
            for name, contender in {
                OURS: ours(load=_unchanged, metric="cosine"),
                "scikit-learn": Contender(partial(fit_estimator, sklearn_kmeans), _unchanged),
            }.items()
        },
    ),
    Case(
        "Manhattan: 2M×16, k=8",
        mix(2_000_000, 16, 8),
        {
            OURS: fit_job(ours(metric="manhattan"), 8, _against_exact_medians),
            "own KMeans": fit_job(ours(), 8, None),
        },
    ),
    *(
        Case(
            f"KMedoids: pendigits, k={k}",
            given("pendigits.npz"),
            {
                OURS: fit_job(ours("KMedoids", np.asarray), k, _distances, read=_read_pendigits),
                "FasterPAM": fit_job(Contender(fasterpam), k, _distances, read=_read_pendigits),
            },
        )
        for k in (10, 100)
    ),
    Case(
        "KMedoids: 5M×16, k=32",
        mix(5_000_000, 16, 32),
        {
            OURS: fit_job(ours("KMedoids"), 32, _distances),
            "CLARA": fit_job(Contender(clara), 32, _distances),
            "own KMeans": fit_job(ours(), 32, None),
        },
    ),
    Case(
        "Bisecting: 2M×32, k=64",
        mix(2_000_000, 32, 64),
        {OURS: partial(_bisecting, OURS), "scikit-learn": partial(_bisecting, "sklearn.cluster")},
    ),
    Case(
        "`choose_k` from 2 to 20, against one fit at 20: 4M×16",
        mix(4_000_000, 16, 32),
        {
            OURS: fit_job(Contender(_sweep, dask_array, compiles=True), 20, None),
            "own KMeans": fit_job(ours(), 20, None),
        },
    ),
    *(
        Case(
            f"`scores.{name}`: {n_rows:,}×16",
            mix(n_rows, 16, 8),
            {OURS: partial(_score, name, True), "scikit-learn": partial(_score, name, False)},
        )
        for name, n_rows in [
            ("davies_bouldin", 2_000_000),
            ("calinski_harabasz", 2_000_000),
            ("silhouette", 5_000),
        ]
    ),
]
SUITES = [
    Suite(
        "family",
        "Fits include their labels. FasterPAM is the `kmedoids` package, timed with its distance "
        "matrix; CLARA runs it on five samples of 80 + 4k rows. The cost is the case's own: "
        "1 − cosine, distance, or squared distance.",
        CASES,
        tables.against_each,
    )
]
