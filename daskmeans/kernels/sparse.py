"""Gaps for CSR rows, in time proportional to their stored values."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from daskmeans.kernels.direct import prefetch_row
from daskmeans.kernels.jit import helper, kernel
from daskmeans.kernels.rows import is_sparse, read_only
from daskmeans.kernels.simd.borrowing import borrowed
from daskmeans.kernels.simd.lanes import aligned_zeros
from daskmeans.kernels.simd.row_loads import SIDE
from daskmeans.kernels.simd.sparse_scores import AT_ONCE, score_some, two_least

_SPARE_COLUMNS = 251  # stand for all features that no centre has; several, so that ties spread
_CACHED = 2**15  # values of the centres, up to which fetching them ahead gains nothing


@dataclass(frozen=True)
class Columns:
    """Centres as the kernels below read them, feature by feature."""

    values: np.ndarray  # padded to whole vectors, unless that takes a large copy
    sizes: np.ndarray  # each centre's gap to the origin
    places: np.ndarray | None  # each feature's row in `values`, if they do not all have their own
    manhattan: bool

    @classmethod
    def of(cls, points: Any, manhattan: bool) -> Columns:
        places = None
        if is_sparse(points):  # these are rows, with few of the features between them
            used = np.unique(points.indices)
            places = len(used) + np.arange(points.shape[1], dtype=np.int32) % _SPARE_COLUMNS
            places[used] = np.arange(len(used))
            shape = points.shape[0], len(used) + _SPARE_COLUMNS
            points = type(points)(
                (points.data, places[points.indices], points.indptr), shape
            ).toarray("F")
        values = read_only(points.T, np.float64)
        sizes = np.abs(values).sum(axis=0) if manhattan else np.einsum("fc,fc->c", values, values)
        if values.size <= _CACHED:
            padded = aligned_zeros((len(values), len(sizes) + -len(sizes) % SIDE), np.float64)
            padded[:, : len(sizes)] = values
            values = read_only(padded)
        return cls(values, sizes, places, manhattan)

    def nearest(self, rows: Any, unit: bool, *out: np.ndarray) -> None:
        """Fill the labels, gaps and estimates of the second least gaps. Those two may be empty."""
        sizes = self._padded_sizes
        _nearest(*self._arguments(rows), self.manhattan, unit, np.zeros(len(sizes)), sizes, *out)

    def own_gaps(self, rows: Any, labels: np.ndarray, out: np.ndarray) -> None:
        _own_gaps(*self._arguments(rows), labels, self.manhattan, out)

    def all_gaps(self, rows: Any, out: np.ndarray) -> None:
        _all_gaps(*self._arguments(rows), self.manhattan, np.empty(len(self._padded_sizes)), out)

    @cached_property
    def _padded_sizes(self) -> np.ndarray:
        return np.append(self.sizes, np.full(-len(self.sizes) % SIDE, np.inf))

    def _arguments(self, rows: Any) -> tuple[np.ndarray, ...]:
        indices = rows.indices if self.places is None else self.places[rows.indices]
        return (
            read_only(rows.data),
            read_only(indices),
            read_only(rows.indptr),
            self.values,
            self.sizes,
        )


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
        rest = 0.0
        for f in range(len(columns)):
            absent = columns[f, c] != 0
            for p in range(start, stop if absent else start):
                absent &= indices[p] != f
            if absent:
                rest += _term(columns[f, c], manhattan)
    return stored + rest


@helper()
def _score(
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
    for first in range(0, columns.shape[1], AT_ONCE):
        size = score_some(values, indices, start, stop, columns, first, manhattan, out)
    return size


@kernel()
def _nearest(
    values: np.ndarray,
    indices: np.ndarray,
    indptr: np.ndarray,
    columns: np.ndarray,
    sizes: np.ndarray,
    manhattan: bool,
    unit: bool,
    scores: np.ndarray,
    padded_sizes: np.ndarray,
    labels: np.ndarray,
    gaps: np.ndarray,
    seconds: np.ndarray,
) -> None:
    k, largest = len(sizes), 0.0
    values, indices, columns, sizes, scores = borrowed((values, indices, columns, sizes, scores))
    for c in range(k):
        largest = max(largest, sizes[c])
    for i in range(len(labels)):
        start, stop = indptr[i], indptr[i + 1]
        for p in range(stop, indptr[min(i + 2, len(labels))] if columns.size > _CACHED else 0):
            prefetch_row(columns, indices[p])
        size = _score(values, indices, start, stop, columns, manhattan, scores)
        least, second, place = two_least(scores, padded_sizes)
        best = int(place)
        limit = least + (stop - start + 8) * 2.0**-49 * (size + largest)
        label, gap = -1, np.inf
        if unit and scores[best] == 0 and stop > start:
            # A row that shares no feature with any centre ties with all. Spread such rows by
            # their last feature, so that like ones stay together and cluster 0 is no dump.
            label = indices[stop - 1] % k
            while scores[label] != 0:
                label = (label + 1) % k
            gap = size + sizes[label]
        elif second > limit and not len(gaps):
            label = best
        else:
            for c in range(best, best + 1) if second > limit else range(k):
                if scores[c] + sizes[c] <= limit:
                    value = _gap(values, indices, start, stop, columns, sizes, c, manhattan)
                    if value < gap:
                        label, gap = c, value
        labels[i] = label
        if len(gaps):
            gaps[i], seconds[i] = gap, second + size


@kernel()
def _own_gaps(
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
def _all_gaps(
    values: np.ndarray,
    indices: np.ndarray,
    indptr: np.ndarray,
    columns: np.ndarray,
    sizes: np.ndarray,
    manhattan: bool,
    scores: np.ndarray,
    out: np.ndarray,
) -> None:
    for i in range(len(out)):
        start, stop = indptr[i], indptr[i + 1]
        size = _score(values, indices, start, stop, columns, manhattan, scores)
        for c in range(len(sizes)):
            out[i, c] = scores[c] + (size + sizes[c])
            if out[i, c] < 1e-4 * (size + sizes[c]):  # too much has cancelled
                out[i, c] = _gap(values, indices, start, stop, columns, sizes, c, manhattan)
