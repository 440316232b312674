"""The layout of CSR rows: checking it, slicing it, and spreading it out."""

from typing import Any

import numpy as np

from daskmeans.kernels.jit import kernel


def canonical(values: Any) -> Any:
    """A float64 CSR array whose rows have rising indices. `values` is never changed."""
    from scipy.sparse import csr_array

    rows = values.tocsr()
    has_spare_values = not len(rows.data) == len(rows.indices) == rows.indptr[-1]
    if has_spare_values or not (isinstance(rows, csr_array) and rows.dtype == np.float64):
        rows = csr_array(
            (rows.data.astype(np.float64, copy=False), rows.indices, rows.indptr), rows.shape
        )
    if _count_falls(rows.indices, rows.indptr):
        rows = csr_array((rows.data, rows.indices, rows.indptr), rows.shape, copy=True)
        rows.sum_duplicates()
    return rows


@kernel()
def _count_falls(indices: np.ndarray, indptr: np.ndarray) -> int:
    """How often an index within a row does not rise. SciPy's own check takes five times as long."""
    n_values, count = indptr[-1], 0
    for p in range(np.uint64(1), np.uint64(n_values)):
        count += indices[p] <= indices[p - np.uint64(1)]
    for i in range(1, len(indptr) - 1 if n_values > 1 else 0):
        at = np.uint64(min(max(indptr[i], 1), n_values - 1))
        starts_a_row = (indptr[i] > 0) & (indptr[i] < indptr[i + 1])
        count -= starts_a_row & (indices[at] <= indices[at - np.uint64(1)])
    return count


def sliced(rows: Any, which: slice) -> Any:
    """`rows[which]` for consecutive rows. SciPy would look at each value."""
    first, last, _ = which.indices(rows.shape[0])
    starts = rows.indptr[first : max(first, last) + 1]
    values = slice(starts[0], starts[-1])
    parts = rows.data[values], rows.indices[values], starts - starts[0]
    return type(rows)(parts, (len(starts) - 1, rows.shape[1]))


def spread_out(rows: Any, which: slice) -> np.ndarray:
    """`rows[which]` as a dense array."""
    starts = rows.indptr[which.start : which.stop + 1]
    out = np.zeros((len(starts) - 1, rows.shape[1]))
    marks = np.zeros(starts[-1] - starts[0] + 1, np.int32)
    _spread(rows.data, rows.indices, starts, marks, out)
    return out


@kernel()
def _spread(
    values: np.ndarray, indices: np.ndarray, starts: np.ndarray, marks: np.ndarray, out: np.ndarray
) -> None:
    """One loop over all values, because the CPU cannot foresee where a short row ends."""
    for i in range(len(out)):
        marks[np.uint64(starts[i] - starts[0])] = i
    row, first = np.int32(0), np.uint64(starts[0])
    for p in range(first, np.uint64(starts[-1])):
        row = max(row, marks[p - first])
        out[np.uint32(row), np.uint64(indices[p])] = values[p]
