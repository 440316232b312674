"""Stored sparse matrices, as CSR parts that are never made dense."""

from __future__ import annotations

import itertools
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import IO

import numpy as np
import scipy.sparse as sp

from daskmeans.errors import InputError
from daskmeans.io.arrays import boxes
from daskmeans.io.arrays.selection import Selection, matrix_shape, row_dtype
from daskmeans.io.arrays.zip_members import Member
from daskmeans.io.files import File, reading
from daskmeans.io.options import refuse_other_options
from daskmeans.io.source import Batch, Part, PartsSource, ReadOptions

Run = Callable[[], np.ndarray]  # reads some consecutive indices or values
# For spans of the stored values: the runs of their indices, and those of the values themselves.
Runs = Callable[[list[tuple[int, int]]], Sequence[Sequence[Run]]]

# Only CSR stores whole rows together; other formats have to be converted in memory.
MAX_CONVERTED_BYTES = 1 << 30


@dataclass(frozen=True)
class CsrPart(Part):
    name: str
    n_rows: int
    indptr: np.ndarray
    indices: Run
    data: Run
    selection: Selection

    def read(self, *, with_kept: bool = False) -> Batch:
        data, indices = self.data(), self.indices()
        data = data.astype(row_dtype(data.dtype, self.name), copy=False)
        with reading(self.name):
            shape = self.n_rows, self.selection.width
            rows = sp.csr_matrix((data, indices, self.indptr - self.indptr[0]), shape)
            rows.check_format()  # the kernels trust the indices
        rows.sum_duplicates()
        return self.selection.apply(rows)


def csr_source(
    name: str,
    indptr: np.ndarray,
    runs: Runs,
    dtype: np.dtype,
    selection: Selection,
    names: Sequence[str] | None = None,
) -> PartsSource:
    cuts = [indptr[start : stop + 1] for start, stop in _row_ranges(indptr, dtype)]
    spans = [(int(cut[0]), int(cut[-1])) for cut in cuts]
    parts = [
        CsrPart(name, len(cut) - 1, cut, indices, data, selection)
        for cut, indices, data in zip(cuts, *runs(spans), strict=True)
    ]
    nbytes = int(indptr[-1]) * (dtype.itemsize + indptr.itemsize) + indptr.nbytes
    return selection.source(name, parts, dtype, names, nbytes)


def _read_run(file: File, member: Member, start: int, stop: int) -> np.ndarray:
    with file.open(cache_type="none") as stream:
        return member.read(stream, start, stop)


def open_sparse(file: File, options: ReadOptions) -> PartsSource:
    """A matrix that `scipy.sparse.save_npz` wrote."""
    name = file.name
    refuse_other_options(options, "array", name)
    with file.open(cache_type="none") as stream, np.lib.npyio.NpzFile(stream) as archive:
        if not {"format", "shape", "data"} <= set(archive.files):
            raise InputError(
                f"{name} is not a sparse matrix from scipy.sparse.save_npz; "
                "save a dense array as .npy or Zarr"
            )
        shape = archive["shape"].tolist()
        n_rows, width = matrix_shape(shape, name)
        selection, zipped = Selection.of(options, width, name), zipfile.ZipFile(stream)
        data = Member.of(zipped, stream, "data")
        dtype = row_dtype(data.header.dtype, name)
        if archive["format"].astype(str).item() != "csr" or len(shape) != 2:
            matrix = _converted(stream, zipped, name).reshape(n_rows, width).tocsr()

            def copies(spans: list[tuple[int, int]]) -> list[list[Run]]:
                arrays = matrix.indices, matrix.data
                return [[partial(np.copy, a[slice(*span)]) for span in spans] for a in arrays]

            return csr_source(name, matrix.indptr, copies, dtype, selection)
        indptr = archive["indptr"]
        # Reads by offset pass the archive's checksums by, so those are checked once, here.
        if zipped.testzip() or len(indptr) != n_rows + 1 or indptr[-1] != data.header.shape[0]:
            raise InputError(f"{name} is damaged")
        members = Member.of(zipped, stream, "indices"), data

    def reads(spans: list[tuple[int, int]]) -> list[list[Run]]:
        return [[partial(_read_run, file, each, *span) for span in spans] for each in members]

    return csr_source(name, indptr, reads, dtype, selection)


def _converted(file: IO[bytes], archive: zipfile.ZipFile, name: str) -> sp.csr_matrix:
    if sum(member.file_size for member in archive.infolist()) > MAX_CONVERTED_BYTES:
        raise InputError(
            f"{name} is over 1 GiB and not in CSR format, the only one that streams by rows; "
            "save it with save_npz(path, matrix.tocsr())"
        )
    file.seek(0)
    matrix = sp.load_npz(file)
    if hasattr(matrix, "check_format"):
        matrix.check_format()
    matrix = sp.csr_matrix(matrix)
    matrix.sum_duplicates()
    return matrix


def _row_ranges(indptr: np.ndarray, dtype: np.dtype) -> list[tuple[int, int]]:
    """Ranges of about equal size in bytes, however unevenly the rows are filled."""
    n_rows = len(indptr) - 1
    bytes_before = indptr.astype(np.int64) * (dtype.itemsize + indptr.itemsize)
    bytes_before += np.arange(n_rows + 1) * boxes.MIN_ROW_BYTES
    cuts = np.searchsorted(bytes_before, np.arange(0, bytes_before[-1], boxes.PART_BYTES))
    return list(itertools.pairwise(sorted({0, *cuts.tolist(), n_rows})))
