"""Gaps between dense rows and centres, from direct float64 differences.

A gap is the squared Euclidean distance or, with `manhattan`, the sum of absolute differences.
These are the answers that every faster path must agree with.
"""

import numpy as np

from daskmeans.kernels.jit import helper, kernel
from daskmeans.kernels.lanes import prefetch


@helper(reorder=True)
def gap(rows: np.ndarray, i: int, centers: np.ndarray, c: int, manhattan: bool) -> float:
    total = 0.0
    if manhattan:
        for f in range(rows.shape[1]):
            total += abs(np.float64(rows[i, f]) - centers[c, f])
    else:
        for f in range(rows.shape[1]):
            difference = np.float64(rows[i, f]) - centers[c, f]
            total += difference * difference
    return total


@helper()
def prefetch_row(rows: np.ndarray, i: int) -> None:
    """For rows that are picked here and there. The hardware follows a long one by itself."""
    d, per_line = rows.shape[1], 64 // rows.itemsize
    for f in range(0, min(d, 8 * per_line), per_line):
        prefetch(rows, i * d + f)
    prefetch(rows, i * d + d - 1)


@kernel(reorder=True)
def own_gaps(
    rows: np.ndarray, centers: np.ndarray, labels: np.ndarray, manhattan: bool, out: np.ndarray
) -> None:
    for i in range(len(rows)):
        out[i] = gap(rows, i, centers, labels[i], manhattan)


@kernel(reorder=True)
def all_gaps(rows: np.ndarray, centers: np.ndarray, manhattan: bool, out: np.ndarray) -> None:
    n, d = rows.shape
    k = len(centers)
    in_fours = 0 if manhattan else k - k % 4
    for first in range(0, n, 32):  # a few rows at a time, so that each centre is read from cache
        last = min(first + 32, n)
        for c in range(0, in_fours, 4):
            for i in range(first, last):
                t0 = t1 = t2 = t3 = 0.0
                for f in range(d):
                    x = np.float64(rows[i, f])
                    d0, d1 = x - centers[c, f], x - centers[c + 1, f]
                    d2, d3 = x - centers[c + 2, f], x - centers[c + 3, f]
                    t0, t1, t2, t3 = t0 + d0 * d0, t1 + d1 * d1, t2 + d2 * d2, t3 + d3 * d3
                out[i, c], out[i, c + 1], out[i, c + 2], out[i, c + 3] = t0, t1, t2, t3
        for c in range(in_fours, k):
            for i in range(first, last):
                out[i, c] = gap(rows, i, centers, c, manhattan)
