"""Matrices saved by `scipy.sparse.save_npz`, as CSR parts that are never made dense."""

from __future__ import annotations

import itertools
import zipfile
from dataclasses import dataclass
from typing import IO

import numpy as np
import scipy.sparse as sp

from daskmeans.errors import InputError
from daskmeans.io.arrays import boxes
from daskmeans.io.arrays.files import Files
from daskmeans.io.arrays.selection import Selection, matrix_shape, refuse_other_options, row_dtype
from daskmeans.io.arrays.zip_members import Member
from daskmeans.io.source import Batch, Part, ReadOptions, Source

# Only CSR stores whole rows together; other formats have to be converted in memory.
MAX_CONVERTED_BYTES = 1 << 30


@dataclass(frozen=True)
class StoredCsrPart:
    files: Files
    stamps: np.ndarray
    indptr: Member
    indices: Member
    data: Member
    selection: Selection
    start: int
    n_rows: int

    def read(self, *, with_kept: bool = False) -> Batch:
        with self.files.unchanged([""], self.stamps), self.files.reading(), self.files.open() as f:
            indptr = self.indptr.read(f, self.start, self.start + self.n_rows + 1)
            first, last = int(indptr[0]), int(indptr[-1])
            data = self.data.read(f, first, last)
            rows = sp.csr_matrix(
                (
                    data.astype(row_dtype(data.dtype, self.files.name), copy=False),
                    self.indices.read(f, first, last),
                    indptr - first,
                ),
                shape=(self.n_rows, self.selection.width),
            )
            rows.check_format()  # the kernels trust the indices
        rows.sum_duplicates()
        return self.selection.apply(rows)


@dataclass(frozen=True)
class ConvertedPart:
    rows: sp.csr_matrix
    selection: Selection

    @property
    def n_rows(self) -> int:
        return self.rows.shape[0]

    def read(self, *, with_kept: bool = False) -> Batch:
        return self.selection.apply(self.rows.copy())


def open_sparse(files: Files, options: ReadOptions) -> Source:
    name = files.name
    refuse_other_options(options, name)
    stamps = files.stamps([""])
    with files.reading(), files.open() as file, np.lib.npyio.NpzFile(file) as archive:
        if not {"format", "shape", "data"} <= set(archive.files):
            raise InputError(
                f"{name} is not a sparse matrix from scipy.sparse.save_npz; "
                "save a dense array as .npy or Zarr"
            )
        shape = archive["shape"].tolist()
        n_rows, width = matrix_shape(shape, name)
        selection = Selection.of(options, width, name)
        zipped = zipfile.ZipFile(file)
        data = Member.of(zipped, file, "data")
        dtype = row_dtype(data.header.dtype, name)
        parts: list[Part]
        if archive["format"].astype(str).item() == "csr" and len(shape) == 2:
            indptr = archive["indptr"]
            # Reads by offset pass the archive's checksums by, so those are checked once, here.
            if zipped.testzip() or len(indptr) != n_rows + 1 or indptr[-1] != data.header.shape[0]:
                raise InputError(f"{name} is damaged")
            members = Member.of(zipped, file, "indptr"), Member.of(zipped, file, "indices"), data
            parts = [
                StoredCsrPart(files, stamps, *members, selection, start, stop - start)
                for start, stop in _row_ranges(indptr, dtype)
            ]
        else:
            matrix = _converted(file, zipped, name).reshape(n_rows, width).tocsr().astype(dtype)
            indptr = matrix.indptr
            ranges = _row_ranges(indptr, dtype)
            parts = [ConvertedPart(matrix[start:stop], selection) for start, stop in ranges]
    nbytes = int(indptr[-1]) * (dtype.itemsize + indptr.itemsize) + indptr.nbytes
    return selection.source(name, parts, dtype, sparse_nbytes=nbytes)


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
