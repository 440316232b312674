"""The forms in which kernels take rows, and the few operations that differ between them."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from daskmeans.kernels import csr
from daskmeans.kernels.layout import copy_into_rows, is_by_columns

Rows = Any  # a read-only, C-contiguous 2-d array of a real dtype, or a float64 CSR array


def read_only(array: np.ndarray, dtype: Any = None) -> np.ndarray:
    """Numba compiles twice for an array that is writeable in one call and not in the next."""
    view = np.asarray(array, dtype, "C")
    view = view.view() if view.flags.aligned else view.copy()
    view.setflags(write=False)
    return view


NO_WEIGHTS = read_only(np.empty(0))


def is_sparse(rows: Any) -> bool:
    if isinstance(rows, np.ndarray):
        return False
    sparse = sys.modules.get("scipy.sparse")  # whoever made a sparse matrix has imported it
    return sparse is not None and sparse.issparse(rows)


def as_rows(values: Any) -> Rows:
    """`values` as kernels take them, copied only where layout or dtype demand it."""
    if is_sparse(values):
        return csr.canonical(values)
    dtype = values.dtype.newbyteorder("=")
    if dtype.kind == "b":
        return read_only(values.view(np.uint8))
    if dtype.kind == "f":  # Numba has neither float16 nor long double
        dtype = np.dtype(np.float32 if dtype.itemsize <= 4 else np.float64)
    if values.dtype == dtype and is_by_columns(values):  # as a table's values usually are
        rows = np.empty(values.shape, dtype)
        copy_into_rows(values, rows)
        values = rows
    return read_only(values, dtype)


def stack_rows(pieces: Sequence[Rows]) -> Rows:
    if len(pieces) == 1:
        return pieces[0]
    if is_sparse(pieces[0]):
        from scipy.sparse import vstack

        return vstack(pieces, format="csr")
    if not all(map(_adjoin, pieces, pieces[1:])):
        return np.concatenate(pieces)
    first, shape = pieces[0], (sum(map(len, pieces)), *pieces[0].shape[1:])
    return np.ndarray(shape, first.dtype, first.base, first.ctypes.data - first.base.ctypes.data)


def _adjoin(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether they are consecutive slices of one array, which need no copy to be joined."""
    return (
        isinstance(first.base, np.ndarray)
        and first.base.flags.c_contiguous
        and first.base is second.base
        and (first.dtype, first.strides, first.shape[1:])
        == (second.dtype, second.strides, second.shape[1:])
        and first.flags.c_contiguous
        and len(first) > 1
        and first.ctypes.data + first.nbytes == second.ctypes.data
    )


def take_rows(rows: Rows, which: np.ndarray | slice) -> Rows:
    if isinstance(which, slice):
        return csr.sliced(rows, which) if is_sparse(rows) else rows[which]
    if is_sparse(rows):
        return rows[which]
    return read_only(rows.take(which, axis=0))  # several times faster than indexing


def as_points(rows: Rows) -> np.ndarray:
    """A few rows as a new dense float64 array, which is what centres are."""
    return rows.toarray("F") if is_sparse(rows) else np.array(rows, np.float64)


def values_of(rows: Rows) -> np.ndarray:
    """The stored values, flat."""
    return rows.data if is_sparse(rows) else rows.reshape(-1)


def nbytes_of(rows: Rows) -> int:
    """Sizes steer a fit, so they must not depend on the chunks or on the type of the indices."""
    if is_sparse(rows):
        return 12 * rows.nnz + 4 * rows.shape[0]
    return rows.nbytes


def locate_values(rows: Rows, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The row and the column of these positions in `values_of(rows)`."""
    if is_sparse(rows):
        return np.searchsorted(rows.indptr, positions, side="right") - 1, rows.indices[positions]
    return np.divmod(positions, rows.shape[1])


def with_values(rows: Rows, values: np.ndarray) -> Rows:
    """Rows of the same shape and sparsity with other values."""
    if is_sparse(rows):
        return type(rows)((values, rows.indices, rows.indptr), shape=rows.shape)
    return values.reshape(rows.shape)
