"""Each method and seeding through each kind of input, so that no path stays slow unseen."""

import sys
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import tables
from benchmarks.contenders import (
    computed,
    dask_array,
    estimator,
    fit_estimator,
    our_kmeans,
    scratch_folder,
    sklearn_kmeans,
)
from benchmarks.datasets import mix
from benchmarks.measure import cost, run_command, timed
from benchmarks.model import OURS, Case, Result, Settings, Suite

K = 16
SIZES = {"small": mix(5_000, 16, K), "large": mix(500_000, 16, K)}
METHODS = ("fit", "predict", "transform", "score", "partial_fit")
SEEDINGS = ("k-means||", "k-means++", "farthest", "hierarchical", "random")
# What scikit-learn gets in place of each kind of input.
IN_MEMORY = {
    "NumPy": "NumPy",
    "pandas": "pandas",
    "Dask array": "NumPy",
    "Dask DataFrame": "pandas",
    "sparse": "sparse",
}


def _rows(path: Path, kind: str) -> tuple[np.ndarray, Any]:
    """The rows as a plain array, and as this kind of input."""
    import dask.dataframe as dd
    import pandas as pd
    from scipy import sparse

    X = np.load(path)
    if kind == "sparse":
        X[np.abs(X) < 2] = 0  # about one value in six stays
        return X, sparse.csr_matrix(X)
    if IN_MEMORY[kind] == "pandas":
        frame = pd.DataFrame(X).add_prefix("x")
        return X, frame if kind == "pandas" else dd.from_pandas(frame, npartitions=2).persist()
    return X, X if kind == "NumPy" else dask_array(X)


def _fit(
    make: Callable[..., Any], kind: str, settings: Settings, path: Path, **options: Any
) -> Result:
    X, rows = _rows(path, kind)
    fit = partial(fit_estimator, make, **options)
    warm_up = None if make is our_kmeans else partial(fit, rows[:1000], K, settings.seed)
    result, done = timed(settings, partial(fit, rows, K, settings.seed), warm_up)
    return {**result, "cost": cost(X, done.centers)}


@cache  # scikit-learn's figure for NumPy serves for the Dask array too
def _method(is_ours: bool, method: str, kind: str, settings: Settings, path: Path) -> Result:
    make = our_kmeans if is_ours else sklearn_kmeans
    if method == "fit":
        return _fit(make, kind, settings, path)
    if method == "partial_fit" and not is_ours:
        make = estimator("sklearn.cluster", "MiniBatchKMeans")
    model = make(K, random_state=settings.seed).fit(_rows(path, IN_MEMORY[kind])[1][:2000])
    rows = _rows(path, kind)[1]
    return timed(settings, lambda: computed(getattr(model, method)(rows)))[0]


@cache
def _seeding(is_ours: bool, init: str, kind: str, settings: Settings, path: Path) -> Result:
    if is_ours:
        return _fit(our_kmeans, kind, settings, path, init=init, max_iter=1, refine=False)
    return _fit(sklearn_kmeans, kind, settings, path, init=init, max_iter=1, n_init=1)


def _iris(make: Callable[..., Any], settings: Settings, _: None) -> Result:
    from sklearn.datasets import load_iris

    X = load_iris().data
    result, fit = timed(settings, partial(fit_estimator, make, X, 3, settings.seed))
    return {**result, "cost": cost(X, fit.centers)}


def _first_fit(settings: Settings, path: Path) -> Result:
    script = "import sys, numpy, daskmeans; daskmeans.KMeans(16).fit(numpy.load(sys.argv[1]))"
    empty_cache = {"NUMBA_CACHE_DIR": str(scratch_folder())}
    run = partial(run_command, sys.executable, "-c", script, path, environment=empty_cache)
    return timed(replace(settings, repeats=1), run, lambda: None)[0]


def _grid(job: Callable[..., Result], label: str, ours: str, theirs: str) -> list[Case]:
    return [
        Case(
            f"{label}, {kind}, {size}",
            data,
            {
                OURS: partial(job, True, ours, kind),
                "scikit-learn": partial(job, False, theirs, in_memory),
            },
        )
        for size, data in SIZES.items()
        for kind, in_memory in IN_MEMORY.items()
    ]


CASES = [
    Case(
        "Iris, k=3",
        None,
        {OURS: partial(_iris, our_kmeans), "scikit-learn": partial(_iris, sklearn_kmeans)},
    ),
    Case("First fit of a new process, compiling included", SIZES["large"], {OURS: _first_fit}),
    Case(
        "fit, Dask DataFrame against Dask array, large",
        SIZES["large"],
        {
            OURS: partial(_method, True, "fit", "Dask DataFrame"),
            "own Dask array": partial(_method, True, "fit", "Dask array"),
        },
    ),
    *(case for method in METHODS for case in _grid(_method, method, method, method)),
    *(
        case
        for init in SEEDINGS
        for case in _grid(
            _seeding, f"{init} seeding", init, "random" if init == "random" else "k-means++"
        )
    ),
]
SUITES = [
    Suite(
        "interfaces",
        "k=16 and d=16, on 5,000 rows (small) and 500,000 (large). scikit-learn gets NumPy or "
        "pandas in place of Dask, and `MiniBatchKMeans` for `partial_fit`. A seeding is timed "
        "with one iteration and the labels, against scikit-learn's random or else its k-means++.",
        CASES,
        tables.against_each,
    )
]
