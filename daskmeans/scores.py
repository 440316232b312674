"""Scores of a clustering, for any input that the estimators take, lazy or not.

Rows labelled -1 are left out.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
from dask import is_dask_collection

from daskmeans.algorithms import scores
from daskmeans.algorithms.randomness import Seed
from daskmeans.blocks.block import Blocks
from daskmeans.blocks.loading import open_blocks
from daskmeans.blocks.threads import local_threads
from daskmeans.errors import check_choice, check_integer
from daskmeans.io.arrays.values import check_same_order
from daskmeans.io.opening import as_source
from daskmeans.metrics import METRICS, Euclidean

__all__ = ["calinski_harabasz", "davies_bouldin", "silhouette"]


def calinski_harabasz(X: Any, labels: Any) -> float:
    """The variance between clusters over that within them. More is better."""
    with _labelled(X, labels) as (blocks, found):
        means = scores.means_of(blocks, found)
        within = scores.spreads_of(blocks, found, means)[0].sum()
    offsets = means - np.average(means, axis=0, weights=found.sizes)
    between = found.sizes @ np.square(offsets).sum(axis=1)
    if within == 0:
        return 1.0  # as scikit-learn does
    return float(scores.calinski_harabasz(between, within, found.sizes.sum(), len(means)))


def davies_bouldin(X: Any, labels: Any) -> float:
    """The mean likeness of each cluster to the one most like it. Less is better."""
    with _labelled(X, labels) as (blocks, found):
        means = scores.means_of(blocks, found)
        radii = scores.spreads_of(blocks, found, means)[1] / found.sizes
    return scores.davies_bouldin(Euclidean(), means, radii)


def silhouette(
    X: Any,
    labels: Any,
    *,
    metric: str = "euclidean",
    sample_size: int = 10_000,
    random_state: int = 0,
) -> float:
    """The mean silhouette width, from -1 to 1. More is better.

    It is exact for up to `sample_size` rows. For more, it is estimated from about that many, drawn
    cluster by cluster so that small clusters are not missed.
    """
    check_choice("metric", metric, METRICS)
    check_integer("sample_size", sample_size, 2)
    check_integer("random_state", random_state, 0)
    with _labelled(X, labels) as (blocks, found):
        seed = Seed(0) / random_state
        sample, positions = scores.silhouette_sample(
            blocks, found, sample_size, metric == "cosine", seed
        )
    return scores.silhouette(METRICS[metric](), sample, positions, local_threads())


@contextmanager
def _labelled(X: Any, labels: Any) -> Iterator[tuple[Blocks, scores.Census]]:
    source = as_source(X)
    if source.grid:
        labels = source.grid.for_rows(labels)
    if not is_dask_collection(labels):
        check_same_order(source.index, labels)
        labels = _as_numbers(np.asarray(labels))
    # Labels travel with their rows just as weights do.
    with open_blocks(source.chunks(labels), "auto") as blocks:
        yield blocks, scores.census(blocks, source.columns)


def _as_numbers(labels: np.ndarray) -> np.ndarray:
    """Small numbers for labels of any kind. -1 stays, and a missing label becomes NaN."""
    if labels.ndim != 1 or (labels.dtype.itemsize <= 4 and labels.dtype.kind in "biuf"):
        return labels
    codes, values = pd.factorize(labels)
    numbers = [-1 if value == -1 else code for code, value in enumerate(values.tolist())]
    return np.array([*numbers, np.nan])[codes]
