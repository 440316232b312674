"""How good the clusters are, on public data in the `--data` folder."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import mean, median
from typing import Any

import numpy as np

from benchmarks import tables
from benchmarks.contenders import our_kmeans, sklearn_kmeans
from benchmarks.datasets import given
from benchmarks.measure import cost, nearest
from benchmarks.model import OURS, Case, Data, Result, Settings, Suite

Make = Callable[..., Any]
ESTIMATORS: dict[str, Make] = {
    OURS: our_kmeans,
    "scikit-learn": sklearn_kmeans,
    "scikit-learn-10": partial(sklearn_kmeans, n_init=10),
}
CLEAR_K = ("s1", "s3", "a2", "d31", "unbalance", "dim064")


def centroid_index(found: np.ndarray, true: np.ndarray) -> int:
    """How many clusters are misplaced (Fränti, Rezaei and Zhao, 2014)."""
    return max(len(b) - len(set(nearest(a, b)[0])) for a, b in [(found, true), (true, found)])


def _centers(make: Make, X: np.ndarray, k: int, settings: Settings) -> list[np.ndarray]:
    return [make(k, random_state=seed).fit(X).cluster_centers_ for seed in settings.seeds]


def _clusters_found(make: Make, settings: Settings, path: Path) -> Result:
    X, true = np.load(path)["X"], np.load(path)["centres"]
    misplaced = [centroid_index(found, true) for found in _centers(make, X, len(true), settings)]
    return {"misplaced": misplaced, "text": f"{misplaced.count(0)} of {len(misplaced)}"}


def _median_cost(make: Make, settings: Settings, path: Path, *, k: int) -> Result:
    X = np.load(path)["X"]
    costs = [cost(X, centers) for centers in _centers(make, X, k, settings)]
    return {"costs": costs, "text": f"{median(costs) / 1e5:.2f}"}


def _as_in_the_paper(k: int, random_state: int) -> Any:
    from daskmeans import ParallelSeeding

    seeding = ParallelSeeding(rounds=5, oversampling=2)
    return our_kmeans(k, init=seeding, refine=False, random_state=random_state)


def _mean_gap(make: Make, settings: Settings, path: Path) -> Result:
    gaps = {}
    for name, best_by_k in json.loads(path.read_text()).items():
        X = np.load(given(f"{name}.npz")(settings))["X"]
        for k, best in best_by_k.items():
            costs = [cost(X, centers) for centers in _centers(make, X, int(k), settings)]
            gaps[f"{name}, k={k}"] = mean(costs) / best - 1
    return {"gaps": gaps, "text": f"{mean(gaps.values()):+.2%} over {len(gaps)} cases"}


def _chosen_k(settings: Settings, path: Path) -> Result:
    from daskmeans import choose_k

    X, true_k = np.load(path)["X"], len(np.load(path)["centres"])
    choice = choose_k(X, range(2, 41), random_state=settings.seed)
    return {"text": f"{choice.best_k} (true: {true_k})"}


def _for_all(name: str, data: Data, job: Callable[..., Result]) -> Case:
    return Case(name, data, {who: partial(job, make) for who, make in ESTIMATORS.items()})


SPAMBASE = given("spambase.npz")
SUITES = [
    Suite(
        "quality",
        "Default fits from ten seeds; scikit-learn-10 is `n_init=10`. A fit finds every cluster "
        "when its centroid index is 0. The gap is the mean cost above the best published one.",
        [
            *(
                _for_all(f"{name}: seeds that find all", given(f"{name}.npz"), _clusters_found)
                for name in (*CLEAR_K, "birch1")
            ),
            *(
                _for_all(
                    f"Spambase, k={k}: median cost ÷ 1e5", SPAMBASE, partial(_median_cost, k=k)
                )
                for k in (20, 50, 100)
            ),
            *(
                Case(
                    f"Spambase, k={k}, `refine=False`, 5 rounds of 2k: median cost ÷ 1e5",
                    SPAMBASE,
                    {OURS: partial(_median_cost, _as_in_the_paper, k=k)},
                )
                for k in (20, 50, 100)
            ),
            _for_all("Gap to the best known costs", given("best_known.json"), _mean_gap),
            *(
                Case(f"{name}: `choose_k` from 2 to 40", given(f"{name}.npz"), {OURS: _chosen_k})
                for name in CLEAR_K
            ),
        ],
        tables.side_by_side,
    )
]
