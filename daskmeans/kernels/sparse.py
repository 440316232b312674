"""Gaps for CSR rows, in time proportional to their stored values."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from daskmeans.kernels.direct import prefetch_row
from daskmeans.kernels.jit import helper, kernel
from daskmeans.kernels.rows import is_sparse, read_only

_SPARE_COLUMNS = 251  # stand for all features that no centre has; several, so that ties spread
_CACHED = 2**15  # values of the centres, up to which fetching them ahead gains nothing


@dataclass(frozen=True)
class Columns:
    """Centres as the kernels below read them, feature by feature."""

    values: np.ndarray
    sizes: np.ndarray  # each centre's gap to the origin
    places: np.ndarray | None  # each feature's row in `values`, if they do not all have their own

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
        return cls(values, sizes, places)

    def arguments(self, rows: Any) -> tuple[np.ndarray, ...]:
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
        size += _term(values[p], manhattan)
    if manhattan:
        for p in range(start, stop):
            x, f = values[p], np.uint64(indices[p])
            for c in range(len(out)):
                out[c] += abs(x - columns[f, c]) - abs(columns[f, c]) - abs(x)
        return size
    for p in range(start, stop, 4):  # four values at a time, or the loop's set-up would dominate
        p1, p2, p3 = min(p + 1, stop - 1), min(p + 2, stop - 1), min(p + 3, stop - 1)
        f0, f1, f2, f3 = (
            np.uint64(indices[p]),
            np.uint64(indices[p1]),
            np.uint64(indices[p2]),
            np.uint64(indices[p3]),
        )
        x0, x1, x2, x3 = (
            values[p],
            values[p1] * (p1 > p),
            values[p2] * (p2 > p1),
            values[p3] * (p3 > p2),
        )
        for c in range(len(out)):
            out[c] -= 2 * (
                x0 * columns[f0, c]
                + x1 * columns[f1, c]
                + x2 * columns[f2, c]
                + x3 * columns[f3, c]
            )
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
    k, largest = len(sizes), 0.0
    for c in range(k):
        largest = max(largest, sizes[c])
    scores = np.empty(k)
    for i in range(len(labels)):
        start, stop = indptr[i], indptr[i + 1]
        for p in range(stop, indptr[min(i + 2, len(labels))] if columns.size > _CACHED else 0):
            prefetch_row(columns, indices[p])
        size = _estimate_gaps(values, indices, start, stop, columns, manhattan, scores)
        least, second, best = np.inf, np.inf, 0
        for c in range(k):
            score = scores[c] + sizes[c]
            best = c if score < least else best
            loser = least if score < least else score
            second = loser if loser < second else second
            least = score if score < least else least
        seconds[i], labels[i], gaps[i] = second + size, -1, np.inf
        if unit and scores[best] == 0 and stop > start:
            # A row that shares no feature with any centre ties with all. Spread such rows by
            # their last feature, so that like ones stay together and cluster 0 is no dump.
            c = indices[stop - 1] % k
            while scores[c] != 0:
                c = (c + 1) % k
            labels[i], gaps[i] = c, size + sizes[c]
            continue
        limit = least + (stop - start + 8) * 2.0**-49 * (size + largest)
        for c in range(best, best + 1) if second > limit else range(k):
            if scores[c] + sizes[c] <= limit:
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
