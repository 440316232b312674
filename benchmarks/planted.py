"""Rows with known clusters, in many shapes, and the costs to judge a fit by."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from scipy import sparse

WIDTHS = (2, 8, 32, 128, 512, 2_000, 20_000)
SEPARATIONS = ("apart", "near", "faint")
_KS = (3, 200, 10, 30, 5, 60, 20, 100)
_METRICS = ("euclidean", "cosine", "euclidean", "manhattan", "euclidean")
_MOST_VALUES, _MOST_WORK = 8e6, 2e8  # stored values, and those times k: a cell takes seconds
_LEAST_ROWS_PER_CLUSTER = 25
_WORDS = 60  # in a sparse row of the median length

# The distance between neighbouring centres, in deviations of the noise. Wide rows need more: below
# a threshold that grows as sqrt(features / rows), no method can see the clusters.
_LEAST_DISTANCE = {"apart": 12.0, "near": 5.0, "faint": 2.0}
_TIMES_THE_THRESHOLD = {"apart": 16.0, "near": 5.0, "faint": 1.0}
_OWN_WORDS = {"apart": 0.6, "near": 0.35, "faint": 0.1}  # the share that a row takes from its topic


@dataclass(frozen=True)
class Shape:
    n_rows: int
    n_features: int
    k: int
    separation: str
    metric: str = "euclidean"
    is_sparse: bool = False
    uneven_lengths: bool = False
    uneven_sizes: bool = False

    def __str__(self) -> str:
        traits = {
            self.metric: self.metric != "euclidean",
            "uneven lengths": self.uneven_lengths,
            "uneven sizes": self.uneven_sizes,
        }
        words = [f"{self.n_rows:,}×{self.n_features:,}", f"k={self.k}"]
        return ", ".join(words + [trait for trait, holds in traits.items() if holds])

    def rows(self, seed: int) -> tuple[Any, np.ndarray]:
        """The rows, and each one's true cluster."""
        rng = np.random.default_rng(seed)
        shares = np.geomspace(1, 8 if self.uneven_sizes else 1, self.k)
        edges = np.cumsum(shares) / shares.sum() * self.n_rows
        labels = rng.permutation(np.searchsorted(edges, np.arange(self.n_rows) + 0.5))
        return (self._texts if self.is_sparse else self._gaussians)(labels, rng), labels

    def _gaussians(self, labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        from scipy.spatial.distance import cdist

        n, d, k = self.n_rows, self.n_features, self.k
        centers = rng.standard_normal((k, d))
        if self.metric == "cosine":
            centers /= np.linalg.norm(centers, axis=1, keepdims=True)
        neighbours = np.sort(cdist(centers, centers), axis=1)[:, 1]
        threshold = 2 * n / np.bincount(labels).min() * np.sqrt(d / n)
        distance = max(
            _LEAST_DISTANCE[self.separation],
            np.sqrt(_TIMES_THE_THRESHOLD[self.separation] * threshold),
        )
        centers *= distance / (
            neighbours.min() if self.separation == "apart" else neighbours.mean()
        )
        rows = rng.standard_normal((n, d), np.float32)
        if self.uneven_lengths:  # of the noise, or narrow clusters would become overlapping rays
            rows *= rng.lognormal(0, 0.15, (n, 1)).astype(np.float32)
        return rows + centers.astype(np.float32)[labels]

    def _texts(self, labels: np.ndarray, rng: np.random.Generator) -> Any:
        """Log counts of words, which come from Zipf's law or from the row's topic."""
        n, d = self.n_rows, self.n_features
        lengths = 5 + rng.lognormal(np.log(_WORDS), 0.5 * self.uneven_lengths, n).astype(int)
        at = np.repeat(np.arange(n), lengths)
        zipf = 1 / np.arange(10, d + 10)
        topics = rng.integers(d, size=(self.k, min(d // 8, 100)))
        words = np.where(
            rng.random(len(at)) < _OWN_WORDS[self.separation],
            topics[labels[at], rng.integers(topics.shape[1], size=len(at))],
            rng.choice(d, len(at), p=zipf / zipf.sum()),
        )
        places = at.astype(np.int32), words.astype(np.int32)
        return sparse.csr_array((np.ones(len(at)), places), (n, d)).log1p()


def grid(seed: int) -> dict[str, Shape]:
    """A cell for each width, separation and storage. `seed` deals out all other traits."""
    rng = np.random.default_rng([seed, 11])
    cells = [
        (d, is_sparse, separation, copy)
        for d, is_sparse, separation, copy in product(WIDTHS, (False, True), SEPARATIONS, "ab")
        if not is_sparse or (d >= 512 and (copy == "a" or d == WIDTHS[-1]))
    ]

    def dealt(choices: tuple) -> list[Any]:
        return [choices[i % len(choices)] for i in rng.permutation(len(cells))]

    shapes = {}
    traits = zip(
        dealt(_KS), dealt(_METRICS), dealt((False, True)), dealt((False, True)), strict=True
    )
    for (d, is_sparse, separation, copy), (k, metric, *uneven) in zip(cells, traits, strict=True):
        stored = 8 * _WORDS if is_sparse else d  # scikit-learn's sparse passes are slow
        room = int(_MOST_VALUES / stored / _LEAST_ROWS_PER_CLUSTER)
        k = k if k <= room else int(rng.integers(room // 2, room))
        least = max(_LEAST_ROWS_PER_CLUSTER * k, 300)
        most = max(min(_MOST_VALUES / stored, _MOST_WORK / stored / k, 120_000), least)
        n = int(np.exp(rng.uniform(np.log(max(least, most / 30)), np.log(most) + 1e-9)))
        if metric == "manhattan" and (is_sparse or k * d > 2**17):
            metric = "cosine"  # the medians of text are all 0, and wide histograms are slow
        if metric == "cosine" and d == 2:
            metric = "euclidean"  # a circle has no room for clusters that are apart
        name = f"{d:,} {'sparse' if is_sparse else 'dense'} features, {separation} ({copy})"
        shapes[name] = Shape(n, d, k, separation, metric, is_sparse, *uneven)
    return shapes | {
        "Sampled dense rows, apart": Shape(60_000, 768, 10, "apart", uneven_lengths=True),
        "Sampled sparse rows, near": Shape(50_000, 20_000, 20, "near", "cosine", True, True, True),
    }


def in_space_of(metric: str, rows: Any) -> Any:
    """The rows in float64, with length 1 if the metric is the cosine."""
    from sklearn.preprocessing import normalize

    rows = rows.astype(np.float64)
    return normalize(rows) if metric == "cosine" else rows


def centers_of(rows: Any, labels: np.ndarray, metric: str) -> np.ndarray:
    """The best centre for each labelled group of `in_space_of(metric, rows)`."""
    groups = [rows[labels == label] for label in np.unique(labels)]
    if metric == "manhattan":
        return np.array([np.median(group, axis=0) for group in groups])
    return in_space_of(metric, np.array([np.ravel(group.mean(axis=0)) for group in groups]))


def nearest_and_cost(rows: Any, centers: np.ndarray, metric: str) -> tuple[np.ndarray, float]:
    """Each row's nearest centre and the metric's cost, for `in_space_of(metric, rows)`."""
    from sklearn.metrics import pairwise_distances

    table = pairwise_distances(rows, centers, metric="l1" if metric == "manhattan" else "l2")
    least = table.min(axis=1)
    costs = {"euclidean": least**2, "cosine": least**2 / 2, "manhattan": least}[metric]
    return table.argmin(axis=1), float(costs.sum())


def cost_of_groups(rows: Any, labels: np.ndarray, metric: str) -> float:
    """The cost of the centres that these labels give."""
    return nearest_and_cost(rows, centers_of(rows, labels, metric), metric)[1]


def n_missed(found: np.ndarray, true: np.ndarray) -> int:
    """The true clusters that are not the commonest one in any cluster that was found."""
    from sklearn.metrics.cluster import contingency_matrix

    table = contingency_matrix(true, found)
    return len(table) - len(set(table.argmax(axis=0)))
