"""Whole fits with their labels, each library left to its defaults."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import tables
from benchmarks.contenders import (
    DASK_ML,
    FAISS,
    QUICK,
    SPARK,
    Contender,
    on_cluster,
    ours,
    sklearn,
)
from benchmarks.datasets import FASHION_MNIST, FLIGHTS, HUBBLE, given, mix
from benchmarks.measure import cost, timed
from benchmarks.model import OURS, Case, Job, Result, Settings, Suite

WORKLOADS = {
    "flights, k=20": (FLIGHTS, 20),
    "Hubble photo, k=64": (HUBBLE, 64),
    "Fashion-MNIST, k=100": (FASHION_MNIST, 100),
    "mix 4M×16, k=32": (mix(4_000_000, 16, 32), 32),
    "mix 1M×128, k=256": (mix(1_000_000, 128, 256), 256),
}
_WIDE = {
    "gloss embeddings, k=100": (given("glosses.npy"), 100),
    "mix 30,000×2,000, k=30": (mix(30_000, 2000, 30), 30),
}
_SMALL = {
    f"mix {n:,}×{d}, k={k}": (mix(n, d, k), k)
    for n, d, k in [(100, 4, 3), (2000, 8, 6), (5000, 16, 16), (20_000, 10, 8)]
}
Judge = Callable[[np.ndarray, np.ndarray], Result]  # rows, centres


def squared_cost(X: np.ndarray, centers: np.ndarray) -> Result:
    return {"cost": cost(X, centers)}


def fit_job(
    contender: Contender,
    k: int,
    judge: Judge | None = squared_cost,
    *,
    read: Callable[[Path], np.ndarray] = np.load,
    warm_rows: int | None = None,
) -> Job:
    def job(settings: Settings, path: Path) -> Result:
        X = read(path)
        if contender.compiles and warm_rows is None:
            warm_up = None
        else:
            few = X[:: max(1, X.shape[0] // (warm_rows or 2_000))].copy()
            warm_k = k if contender.compiles else 2
            warm_up = partial(contender.fit, contender.load(few), warm_k, settings.seed)
        run = partial(contender.fit, contender.load(X), k, settings.seed)
        result, fit = timed(settings, run, warm_up)
        if fit.passes is not None:
            result["passes"] = int(fit.passes)
        return result | (judge(X, fit.centers) if judge else {})

    return job


def _workloads(contenders: Mapping[str, Contender], workloads: Mapping = WORKLOADS) -> list[Case]:
    return [
        Case(case, data, {name: fit_job(contender, k) for name, contender in contenders.items()})
        for case, (data, k) in workloads.items()
    ]


def _tenth(path: Path) -> np.ndarray:
    return np.load(path)[::10].copy()


def _compute_bound(k: int, iterations: int, chunk_mb: int, n_workers: int) -> Job:
    load = partial(on_cluster, n_workers=n_workers, chunk_rows=chunk_mb * 10**6 // (128 * 4))
    contender = ours(load=load, init="random", refine=False, max_iter=iterations, tol=0)
    return fit_job(contender, k, None)


SUITES = [
    Suite(
        "default",
        "A default fit plus its labels, on threads. daskmeans gets a Dask array and scikit-learn "
        "a NumPy array. Passes are `n_iter_`.",
        _workloads({OURS: ours(), "scikit-learn": sklearn()}, WORKLOADS | _WIDE),
        tables.against_each_with_means,
    ),
    Suite(
        "small",
        "A default fit plus its labels, from NumPy, against scikit-learn with `n_init=10`.",
        _workloads({OURS: ours(load=np.asarray), "scikit-learn": sklearn(n_init=10)}, _SMALL),
        tables.against_each,
    ),
    Suite(
        "cluster",
        "A default fit plus its labels. daskmeans and dask-ml run on two single-threaded workers, "
        "and Spark as `local[2]`. Each holds the rows in memory before the clock starts.",
        _workloads({OURS: ours(load=on_cluster), "Spark": SPARK, "dask-ml": DASK_ML}),
        tables.against_each_with_means,
    ),
    Suite(
        "quick",
        "The quick setting plus its labels, from NumPy, against FAISS's default `train` (which "
        "fits a sample) plus `assign`.",
        _workloads({OURS: QUICK, "FAISS": FAISS}),
        tables.against_each_with_means,
    ),
    Suite(
        "scaling",
        "daskmeans against itself, with more rows, more workers and more chunks.",
        [
            Case(
                "Default fit of 10M×16, k=32",
                mix(10_000_000, 16, 32),
                {
                    OURS: fit_job(ours(), 32, None),
                    "a tenth of the rows": fit_job(ours(), 32, None, read=_tenth),
                },
            ),
            *(
                Case(
                    f"{iterations} iterations of 1M×128, k={k}, {chunk_mb} MB chunks, two workers",
                    mix(1_000_000, 128, 256),
                    {
                        OURS: _compute_bound(k, iterations, chunk_mb, 2),
                        "one worker": _compute_bound(k, iterations, chunk_mb, 1),
                    },
                )
                for k, iterations, chunk_mb in [(1024, 10, 32), (1024, 10, 128), (4096, 4, 32)]
            ),
            Case(
                "Default fit of 4M×16, k=32, in 10,000 chunks on two workers",
                mix(4_000_000, 16, 32),
                {
                    OURS: fit_job(
                        ours(load=partial(on_cluster, chunk_rows=400)), 32, warm_rows=100_000
                    ),
                    "32 MB chunks": fit_job(ours(load=on_cluster), 32),
                },
            ),
        ],
        tables.against_each,
        process_per_cell=True,  # or the cluster of one case would serve the next
    ),
]
