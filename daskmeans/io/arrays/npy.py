"""NumPy's .npy files, read by offset: a memory map would count every page it touched."""

from __future__ import annotations

import io
import math
from dataclasses import dataclass
from typing import IO, NamedTuple

import numpy as np

from daskmeans.errors import InputError
from daskmeans.io.arrays.boxes import rows_per_part
from daskmeans.io.arrays.files import Files, read_into
from daskmeans.io.arrays.selection import Selection, matrix_shape, refuse_other_options, row_dtype
from daskmeans.io.source import Batch, ReadOptions, Source


class Header(NamedTuple):
    shape: tuple[int, ...]
    fortran_order: bool
    dtype: np.dtype
    offset: int  # of the first value


def read_header(file: IO[bytes]) -> Header:
    major, _ = np.lib.format.read_magic(file)
    if major == 1:
        return Header(*np.lib.format.read_array_header_1_0(file), file.tell())
    return Header(*np.lib.format.read_array_header_2_0(file), file.tell())


@dataclass(frozen=True)
class NpyPart:
    files: Files
    stamps: np.ndarray
    header: Header
    selection: Selection
    start: int
    n_rows: int

    def read(self, *, with_kept: bool = False) -> Batch:
        shape, fortran_order, dtype, offset = self.header
        width = self.selection.width
        rows = np.empty((self.n_rows, width), dtype, order="F" if fortran_order else "C")
        with self.files.unchanged([""], self.stamps), self.files.reading(), self.files.open() as f:
            if fortran_order:
                for column in range(width):
                    f.seek(offset + (column * shape[0] + self.start) * dtype.itemsize)
                    read_into(f, rows[:, column])
            else:
                f.seek(offset + self.start * width * dtype.itemsize)
                read_into(f, rows)
        return self.selection.apply(rows.astype(row_dtype(dtype, self.files.name), copy=False))


def open_npy(files: Files, options: ReadOptions) -> Source:
    refuse_other_options(options, files.name)
    stamps = files.stamps([""])
    with files.reading(), files.open() as file:
        header = read_header(file)
        size = file.seek(0, io.SEEK_END)
    dtype = row_dtype(header.dtype, files.name)
    n_rows, width = matrix_shape(header.shape, files.name)
    expected = header.offset + math.prod(header.shape) * header.dtype.itemsize
    if size != expected:
        cause = "is truncated" if size < expected else "holds more than one array"
        raise InputError(f"{files.name} {cause}: it has {size:,} bytes, not {expected:,}")

    selection = Selection.of(options, width, files.name)
    step = rows_per_part(width * dtype.itemsize)
    parts = [
        NpyPart(files, stamps, header, selection, start, min(step, n_rows - start))
        for start in range(0, n_rows, step)
    ]
    return selection.source(files.name, parts, dtype)
