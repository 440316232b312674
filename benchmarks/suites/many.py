"""Thousands of clusters, each row's nearest few, and limits on the clusters' sizes."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import tables
from benchmarks.contenders import (
    FAISS,
    QUICK,
    Contender,
    Fit,
    estimator,
    on_cluster,
    our_kmeans,
    ours,
)
from benchmarks.datasets import FASHION_MNIST, PATCHES, given, mix
from benchmarks.measure import cost, cost_of_labels, timed
from benchmarks.model import OURS, Case, Job, Result, Settings, Suite
from benchmarks.suites.fits import fit_job

TOKENS = given("tokens.npy")
SETS = {
    "tokens, k=4096": (TOKENS, 4096),
    "glosses, k=1024": (given("glosses.npy"), 1024),
    "Fashion-MNIST, k=1000": (FASHION_MNIST, 1000),
    "patches, k=2048": (PATCHES, 2048),
}
_JUDGED_ROWS, _QUERIES, _SCANNED = 100_000, 2000, 0.01
_WARM_ROWS = 60_000


def _super_kmeans(rows: np.ndarray, k: int, seed: int, **options: Any) -> Fit:
    from superkmeans import SuperKMeans

    model = SuperKMeans(k, rows.shape[1], seed=seed, **options)
    centers = model.train(rows)
    model.assign_training_points(rows, centers)
    return Fit(centers, None)


def _cost(X: np.ndarray, centers: np.ndarray) -> Result:
    return {"cost": cost(X[:: max(len(X) // _JUDGED_ROWS, 1)], centers)}


def _cost_and_recall(X: np.ndarray, centers: np.ndarray) -> Result:
    """The recall of FAISS's inverted file on these centres, for queries that are not in it."""
    import faiss

    is_query = np.arange(len(X)) % (len(X) // _QUERIES) == 0
    queries, rows = X[is_query], X[~is_query]
    coarse = faiss.IndexFlatL2(X.shape[1])
    coarse.add(centers.astype(np.float32))
    index = faiss.IndexIVFFlat(coarse, X.shape[1], len(centers))
    index.add(rows)
    true, scanned, recalls = faiss.knn(queries, rows, 10)[1], [0.0], [0.0]
    while scanned[-1] < _SCANNED:
        faiss.cvar.indexIVF_stats.reset()
        found = index.search(queries, 10)[1]
        scanned.append(faiss.cvar.indexIVF_stats.ndis / len(queries) / len(rows))
        recalls.append((found[:, :, None] == true[:, None]).any(axis=2).mean())
        index.nprobe = -(-index.nprobe * 3 // 2)
    return _cost(X, centers) | {"text": f"recall {np.interp(_SCANNED, scanned, recalls):.1%}"}


def _ours(k: int, judge: Any = _cost, contender: Contender | None = None) -> Job:
    return fit_job(contender or ours(load=np.asarray), k, judge, warm_rows=max(_WARM_ROWS, 2 * k))


def _nearest(by_faiss: bool, settings: Settings, path: Path) -> Result:
    X = np.load(path)[:250_000]
    centers = X[:: len(X) // 4096][:4096].copy()
    if by_faiss:
        import faiss

        return timed(settings, lambda: faiss.knn(X, centers, 8))[0]
    model = our_kmeans(len(centers), init=centers, max_iter=0).fit(centers)
    return timed(settings, lambda: model.nearest(X, 8))[0]


def _limited(make: Any, k: int, settings: Settings, path: Path, **options: Any) -> Result:
    X, labels = np.load(path), []

    def run(rows: np.ndarray) -> None:
        share = len(rows) / k
        limits = {"size_min": int(np.ceil(0.95 * share)), "size_max": int(1.05 * share)}
        labels[:] = make(k, random_state=settings.seed, **limits, **options).fit_predict(rows)[None]

    result = timed(settings, partial(run, X), partial(run, X[: 20 * k if options else 10**6]))[0]
    sizes = np.bincount(labels[0]) * k / len(X)
    return result | {
        "cost": cost_of_labels(X, labels[0]),
        "text": f"sizes {sizes.min():.3f} to {sizes.max():.3f}",
    }


_FLAT = Contender(partial(_super_kmeans, hierarchical=False, sampling_fraction=1.0))
_CONSTRAINED = estimator("k_means_constrained", "KMeansConstrained")
SUITES = [
    Suite(
        "large-k",
        "A default fit plus its labels, from NumPy. Costs are those of about 100,000 rows. The "
        "recall is that at 10 of FAISS's inverted file on the centres, when 1% of the rows are "
        "scanned. Patches are 500,000 squares of 8×8 pixels.",
        [
            *(
                Case(
                    name,
                    data,
                    {
                        OURS: _ours(k, _cost_and_recall),
                        "FAISS": fit_job(FAISS, k, _cost_and_recall),
                        "flat SuperKMeans": fit_job(_FLAT, k, _cost),
                    },
                )
                for name, (data, k) in SETS.items()
            ),
            *(
                Case(
                    f"{name}, quick setting",
                    data,
                    {
                        OURS: _ours(k, _cost, QUICK),
                        "SuperKMeans": fit_job(Contender(_super_kmeans), k, _cost),
                    },
                )
                for name, (data, k) in SETS.items()
            ),
            Case(
                "tokens, k=16,384",
                TOKENS,
                {OURS: _ours(16_384, None), "own k=4096": _ours(4096, None)},
            ),
            Case(
                "tokens in a Dask array, k=4096, two workers",
                TOKENS,
                {
                    OURS: _ours(4096, _cost, ours(load=on_cluster)),
                    "own threads": _ours(4096, _cost, ours()),
                },
            ),
            Case(
                "`nearest`, 8 of 4,096, for 250,000 tokens",
                TOKENS,
                {OURS: partial(_nearest, False), "FAISS": partial(_nearest, True)},
            ),
        ],
        tables.against_each,
        process_per_cell=True,
    ),
    Suite(
        "limits",
        "Sizes within 5% of equal. The cost is that of the labels.",
        [
            *(
                Case(
                    f"mix 50,000×{d}, k=20",
                    mix(50_000, d, 20),
                    {
                        OURS: partial(_limited, our_kmeans, 20),
                        "k-means-constrained": partial(_limited, _CONSTRAINED, 20, n_init=1),
                    },
                )
                for d in (2, 16)
            ),
            Case(
                "mix 10M×16, k=64",
                mix(10_000_000, 16, 64),
                {
                    OURS: partial(_limited, our_kmeans, 64),
                    "own fit without limits": _ours(64, None),
                },
            ),
        ],
        tables.against_each,
    ),
]
