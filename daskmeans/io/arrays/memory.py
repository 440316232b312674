"""An array, memory map, list or sparse matrix of this process. It is never sent anywhere."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from daskmeans.errors import InputError
from daskmeans.io.arrays.values import check_dtype, check_shape
from daskmeans.io.schema import Schema
from daskmeans.io.source import Batch, Part, PartsSource, slices_in_memory
from daskmeans.kernels.rows import is_sparse, nbytes_of, take_rows


@dataclass(frozen=True)
class MatrixPart(Part):
    matrix: Any
    start: int
    n_rows: int

    def read(self, *, with_kept: bool = False) -> Batch:
        return Batch(take_rows(self.matrix, slice(self.start, self.start + self.n_rows)))


def open_matrix(data: Any) -> PartsSource:
    if not (is_sparse(data) or isinstance(data, np.ndarray)):
        try:
            data = data.tocsr() if hasattr(data, "tocsr") else np.asarray(data)
        except ValueError as error:
            raise InputError(f"the input is not a table of numbers: {error}") from None
    check_shape(data.shape)
    check_dtype(data.dtype)
    sparse = is_sparse(data)
    data = data.tocsr() if sparse else data
    slices = slices_in_memory(data.shape[0], nbytes_of(data))
    return PartsSource(
        name="the input",
        parts=[MatrixPart(data, each.start, each.stop - each.start) for each in slices],
        n_features=data.shape[1],
        dtype=np.dtype(np.float64) if sparse else data.dtype,
        schema=Schema(sparse=sparse),
        sparse_nbytes=nbytes_of(data) if sparse else None,
        borrowed=not sparse and data.flags.c_contiguous,
        lazy=False,
    )
