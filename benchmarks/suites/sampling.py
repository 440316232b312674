"""Data on which a fit that starts from a sample could miss what matters."""

from functools import partial
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks import tables
from benchmarks.contenders import dask_array, our_kmeans, sklearn_kmeans
from benchmarks.datasets import array
from benchmarks.measure import cost
from benchmarks.model import OURS, Case, Result, Results, Settings, Suite

PEER = "scikit-learn-10"


def _blobs(n: int, seed: int, k: int = 20, shares: np.ndarray | None = None) -> np.ndarray:
    """Sorted by blob."""
    rng = np.random.default_rng(seed)
    centers = rng.uniform(-50, 50, (k, 4))
    return centers[np.sort(rng.choice(k, n, p=shares))] + rng.standard_normal((n, 4))


def _shuffled(X: np.ndarray, seed: int) -> np.ndarray:
    return X[np.random.default_rng([seed, 1]).permutation(len(X))]


def _far_groups(n_groups: int, distance: float, n: int, seed: int) -> np.ndarray:
    directions = np.vstack([np.ones(4), -np.eye(4)])[:n_groups]
    noise = np.random.default_rng([seed, 2]).standard_normal((20 * n_groups, 4))
    far = np.repeat(distance * directions, 20, axis=0) + noise
    return _shuffled(np.vstack([_blobs(n, seed, 10), far]), seed)


def _lognormal(n: int, seed: int) -> np.ndarray:
    return np.random.default_rng(seed).lognormal(0, 2, (n, 4))


def _pareto(n: int, seed: int) -> np.ndarray:
    return np.random.default_rng(seed).pareto(1.5, (n, 4))


def _halving(n: int, seed: int) -> np.ndarray:
    shares = 0.5 ** np.arange(16)
    return _shuffled(_blobs(n, seed, 16, shares / shares.sum()), seed)


def _mostly_zero(n: int, seed: int) -> np.ndarray:
    X = _shuffled(_blobs(n, seed), seed)
    X[max(n // 1000, 50) :] = 0
    return _shuffled(X, seed)


def _few_distinct(n: int, seed: int) -> np.ndarray:
    shares = 1 / np.arange(1, 51) ** 3
    counts = np.ceil(n * shares / shares.sum()).astype(int)
    rows = np.random.default_rng(seed).uniform(-50, 50, (50, 4))
    return _shuffled(np.repeat(rows, counts, axis=0), seed)


FEW_DISTINCT = array("few-distinct", 500_000, _few_distinct)
CASES = {
    "Ten blobs and 20 rows at 1e4": (array("far", 2_000_000, partial(_far_groups, 1, 1e4)), 11),
    "Ten blobs and five groups of 20 rows at 1e3": (
        array("five-far", 2_000_000, partial(_far_groups, 5, 1e3)),
        15,
    ),
    "lognormal(0, 2)": (array("lognormal", 500_000, _lognormal), 20),
    "Pareto(1.5)": (array("pareto", 500_000, _pareto), 20),
    "16 blobs whose sizes halve": (array("halving", 500_000, _halving), 16),
    "Rows sorted by blob, about one blob to a chunk": (array("sorted", 500_000, _blobs), 20),
    "99.9% of rows zero": (array("mostly-zero", 500_000, _mostly_zero), 21),
    "50 distinct rows, most of them rare": (FEW_DISTINCT, 48),
    "50 distinct rows, a cluster for each": (FEW_DISTINCT, 50),
}


def _ours(k: int, settings: Settings, path: Path) -> Result:
    X = np.load(path)
    rows = dask_array(X).rechunk((-(-len(X) // 20), -1)).persist()
    fits = (our_kmeans(k, random_state=seed).fit(rows) for seed in settings.seeds)
    costs = [cost(X, fit.cluster_centers_) for fit in fits]
    return {"costs": costs, "text": f"median cost {median(costs):.7g}, worst {max(costs):.7g}"}


def _best_of_ten(k: int, settings: Settings, path: Path) -> Result:
    X = np.load(path)
    best = cost(X, sklearn_kmeans(k, n_init=10, random_state=settings.seed).fit(X).cluster_centers_)
    # Where the right cost is 0, what is left is rounding, and a ratio of that would mean nothing.
    return {"best": best, "rounding": 1e-15 * X.var(axis=0).sum() * len(X), "text": f"{best:.7g}"}


def _layout(results: Results) -> str:
    rows = []
    for case, row in results.items():
        ours, peer = row[OURS], row[PEER]
        cells = [tables.describe(ours), tables.NOTHING]
        if "costs" in ours and "best" in peer:
            ratios = (np.array(ours["costs"]) + peer["rounding"]) / (
                peer["best"] + peer["rounding"]
            )
            cells = [f"{np.median(ratios):.4f}", f"{ratios.max():.4f}"]
        rows.append([case, tables.describe(peer), *cells])
    return tables.markdown(["Case", "scikit-learn's cost", "Median seed", "Worst seed"], rows)


SUITES = [
    Suite(
        "sampling",
        "The cost of a default fit from each of ten seeds, divided by that of scikit-learn with "
        "`n_init=10`. Costs that are zero but for rounding count as equal.",
        [
            Case(f"{name}, k={k}", data, {OURS: partial(_ours, k), PEER: partial(_best_of_ten, k)})
            for name, (data, k) in CASES.items()
        ],
        _layout,
    )
]
