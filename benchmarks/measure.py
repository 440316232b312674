"""Clocks, peak memory, and costs that trust no contender's own figure."""

import os
import resource
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from statistics import median
from time import perf_counter
from typing import Any

import numpy as np

from benchmarks.model import Result, Settings

REPEAT_WITHIN_SECONDS = 4.0
_MAXRSS_UNIT = 1 if sys.platform == "darwin" else 1024


def timed(
    settings: Settings,
    run: Callable[[], Any],
    warm_up: Callable[[], Any] | None = None,
    within: float = REPEAT_WITHIN_SECONDS,
) -> tuple[Result, Any]:
    """Time `run` after `warm_up` (by default, itself), and return its last value too.

    Slow contenders run once, so the figure is the median: the best run would favour the fast.
    """
    (warm_up or run)()
    runs: list[float] = []
    may_discard = True
    while len(runs) < settings.repeats and sum(runs) < within:
        settings.on_clock(True)
        with _compile_times() as compiled:
            start = perf_counter()
            value = run()
            seconds = perf_counter() - start
        settings.on_clock(False)
        if compiled and may_discard:  # it reached a kernel that the warm-up did not
            may_discard = False
        else:
            runs.append(seconds)
    return {"seconds": median(runs), "runs": runs}, value


@contextmanager
def _compile_times() -> Iterator[list[float]]:
    times: list[float] = []
    if "numba" not in sys.modules:
        yield times
        return
    from numba.core.event import install_timer

    with install_timer("numba:compile", times.append):
        yield times


def peak_memory() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * _MAXRSS_UNIT


def run_command(*words: object, environment: Mapping[str, str] | None = None) -> int:
    """Run a program, and return the peak memory of the largest of its processes."""
    command = [str(word) for word in words]
    process = subprocess.Popen(command, env={**os.environ, **(environment or {})})
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return usage.ru_maxrss * _MAXRSS_UNIT


def nearest(X: np.ndarray, centers: Any, metric: str = "sqeuclidean") -> tuple[np.ndarray, float]:
    """Each row's nearest centre and the summed cost, in float64.

    `metric` is "sqeuclidean", "euclidean" or "cityblock".
    """
    from scipy.spatial.distance import cdist

    centers = np.asarray(centers, np.float64)
    # Products rank the centres well only near the origin; the cost comes from differences.
    origin = np.median(centers, axis=0)
    centers = centers - origin
    half_norms = (centers**2).sum(axis=1) / 2
    step = max(256, 2**19 // max(centers.shape))
    labels, total = np.empty(len(X), np.int64), 0.0
    for start in range(0, len(X), step):
        rows = X[start : start + step] - origin
        if metric == "cityblock":
            found = cdist(rows, centers, metric).argmin(axis=1)
            costs = np.abs(rows - centers[found])
        else:
            scores = rows @ centers.T
            scores -= half_norms
            found = scores.argmax(axis=1)
            rows -= centers[found]
            costs = np.einsum("ij,ij->i", rows, rows)
        labels[start : start + step] = found
        total += float((np.sqrt(costs) if metric == "euclidean" else costs).sum())
    return labels, total


def cost(X: np.ndarray, centers: Any, metric: str = "sqeuclidean") -> float:
    return nearest(X, centers, metric)[1]


def column_cost(column: np.ndarray, labels: np.ndarray) -> float:
    """One column's squared distances to the means of the labelled groups."""
    means = np.bincount(labels, column) / np.maximum(np.bincount(labels), 1)
    return float(((column - means[labels]) ** 2).sum())


def cost_of_labels(X: np.ndarray, labels: np.ndarray) -> float:
    return sum(column_cost(column, labels) for column in X.T)
