"""Gaps and sums for CSR rows, in time proportional to their stored values."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from daskmeans.kernels.jit import helper, kernel
from daskmeans.kernels.rows import read_only


def parts_of(rows: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return read_only(rows.data), read_only(rows.indices), read_only(rows.indptr)


@dataclass(frozen=True)
class SparseSums:
    sums: Any  # CSR, a row for each cluster
    weights: np.ndarray

    @classmethod
    def of(cls, rows: Any, weights: np.ndarray, labels: np.ndarray, k: int) -> SparseSums:
        """The weighted sum of each cluster's rows. Rows labelled -1 are left out."""
        kept = np.flatnonzero(labels >= 0).astype(rows.indices.dtype)
        members = type(rows)((weights[kept], (labels[kept], kept)), shape=(k, rows.shape[0]))
        return cls(members @ rows, np.bincount(labels[kept], weights[kept], k))

    def __add__(self, other: SparseSums) -> SparseSums:
        return SparseSums(self.sums + other.sums, self.weights + other.weights)

    def means(self, otherwise: np.ndarray) -> np.ndarray:
        """Each cluster's mean, or its row of `otherwise` if it has no weight."""
        means = self.sums.copy()
        means.data /= np.repeat(self.weights, np.diff(means.indptr))
        dense = means.toarray(order="F")  # the layout that the kernels below read
        dense[self.weights == 0] = otherwise[self.weights == 0]
        return dense


@helper()
def _term(difference: float, manhattan: bool) -> float:
    return abs(difference) if manhattan else difference * difference


@helper()
def _gap(
    values: np.ndarray,
    indices: np.ndarray,
    start: int,
    stop: int,
    columns: np.ndarray,
    sizes: np.ndarray,
    c: int,
    manhattan: bool,
) -> float:
    """The gap from one row to centre `c`, which is `columns[:, c]` and has the size `sizes[c]`."""
    stored, rest = 0.0, sizes[c]
    for p in range(start, stop):
        stored += _term(values[p] - columns[indices[p], c], manhattan)
        rest -= _term(columns[indices[p], c], manhattan)
    if stored + rest < 1e-4 * sizes[c]:  # too much has cancelled; add up the other features
        rest, p = 0.0, start
        for f in range(len(columns)):
            if p < stop and indices[p] == f:
                p += 1
            else:
                rest += _term(columns[f, c], manhattan)
    return stored + rest


@helper(reorder=True)
def _estimate_gaps(
    values: np.ndarray,
    indices: np.ndarray,
    start: int,
    stop: int,
    columns: np.ndarray,
    manhattan: bool,
    out: np.ndarray,
) -> float:
    """Fill `out` with each gap less the sizes of the row and the centre. Returns the row's size."""
    size = 0.0
    for c in range(len(out)):
        out[c] = 0.0
    for p in range(start, stop):
        x, f = values[p], np.uint64(indices[p])
        size += _term(x, manhattan)
        if manhattan:
            for c in range(len(out)):
                out[c] += abs(x - columns[f, c]) - abs(columns[f, c]) - abs(x)
        else:
            for c in range(len(out)):
                out[c] -= 2 * x * columns[f, c]
    return size


@kernel()
def nearest(
    values: np.ndarray,
    indices: np.ndarray,
    indptr: np.ndarray,
    columns: np.ndarray,
    sizes: np.ndarray,
    manhattan: bool,
    unit: bool,
    labels: np.ndarray,
    gaps: np.ndarray,
    seconds: np.ndarray,
) -> None:
    """Each row's label and gap, and an estimate of its second least gap."""
    k = len(sizes)
    scores = np.empty(k)
    for i in range(len(labels)):
        start, stop = indptr[i], indptr[i + 1]
        size = _estimate_gaps(values, indices, start, stop, columns, manhattan, scores)
        error = (stop - start + 8) * 2.0**-50
        limit, second, most_alike = np.inf, np.inf, np.inf
        for c in range(k):
            most_alike = min(most_alike, scores[c])
            above = scores[c] + sizes[c] + error * (size + sizes[c])
            limit, second = min(limit, above), min(second, max(limit, above))
        seconds[i], labels[i], gaps[i] = second + size, -1, np.inf
        if unit and most_alike == 0 and stop > start:
            # A row that shares no feature with any centre ties with all. Spread such rows by
            # their last feature, so that like ones stay together and cluster 0 is no dump.
            c = indices[stop - 1] % k
            while scores[c] != 0:
                c = (c + 1) % k
            labels[i], gaps[i] = c, size + sizes[c]
            continue
        for c in range(k):
            if scores[c] + sizes[c] - error * (size + sizes[c]) <= limit:
                value = _gap(values, indices, start, stop, columns, sizes, c, manhattan)
                if value < gaps[i]:
                    labels[i], gaps[i] = c, value


@kernel()
def own_gaps(
    values: np.ndarray,
    indices: np.ndarray,
    indptr: np.ndarray,
    columns: np.ndarray,
    sizes: np.ndarray,
    labels: np.ndarray,
    manhattan: bool,
    out: np.ndarray,
) -> None:
    for i in range(len(out)):
        out[i] = _gap(
            values, indices, indptr[i], indptr[i + 1], columns, sizes, labels[i], manhattan
        )


@kernel()
def all_gaps(
    values: np.ndarray,
    indices: np.ndarray,
    indptr: np.ndarray,
    columns: np.ndarray,
    sizes: np.ndarray,
    manhattan: bool,
    out: np.ndarray,
) -> None:
    for i in range(len(out)):
        start, stop = indptr[i], indptr[i + 1]
        size = _estimate_gaps(values, indices, start, stop, columns, manhattan, out[i])
        for c in range(len(sizes)):
            out[i, c] += size + sizes[c]
            if out[i, c] < 1e-4 * (size + sizes[c]):  # too much has cancelled
                out[i, c] = _gap(values, indices, start, stop, columns, sizes, c, manhattan)
