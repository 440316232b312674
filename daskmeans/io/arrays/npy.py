"""NumPy's .npy files, read by offset: a memory map would count every page it touched."""

from __future__ import annotations

import io
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import IO, NamedTuple

import numpy as np

from daskmeans.errors import InputError
from daskmeans.io.arrays.boxes import rows_per_part
from daskmeans.io.arrays.selection import Selection, matrix_shape, row_dtype
from daskmeans.io.files import File, read_into
from daskmeans.io.options import refuse_other_options
from daskmeans.io.source import Batch, Part, PartsSource, ReadOptions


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
class NpyPart(Part):
    file: File
    header: Header
    dtype: np.dtype  # that holds the values of all files
    selection: Selection
    start: int
    n_rows: int

    def read(self, *, with_kept: bool = False) -> Batch:
        shape, fortran_order, dtype, offset = self.header
        width = self.selection.width
        rows = np.empty((self.n_rows, width), dtype, order="F" if fortran_order else "C")
        with self.file.open(cache_type="none") as stream:
            if fortran_order:
                for column in range(width):
                    stream.seek(offset + (column * shape[0] + self.start) * dtype.itemsize)
                    read_into(stream, rows[:, column])
            else:
                stream.seek(offset + self.start * width * dtype.itemsize)
                read_into(stream, rows)
        return self.selection.apply(rows.astype(self.dtype, copy=False))

    def place(self, index: int) -> str:
        return f"row {self.start + index:,} of {self.file.name}"


def open_npy(name: str, files: Sequence[File], options: ReadOptions) -> PartsSource:
    """The rows of one file, or of several in turn."""
    refuse_other_options(options, "array", name)
    headers = {file: _checked_header(file) for file in files}
    headers = {file: h for file, h in headers.items() if h.shape[:1] != (0,)} or headers
    shapes = {file: matrix_shape(header.shape, file.name) for file, header in headers.items()}
    dtype = np.result_type(*{row_dtype(h.dtype, file.name) for file, h in headers.items()})
    first, (_, width) = next(iter(shapes.items()))
    selection, step = Selection.of(options, width, name), rows_per_part(width * dtype.itemsize)
    parts = []
    for file, (n_rows, own_width) in shapes.items():
        if own_width != width:
            raise InputError(f"{file.name} has {own_width:,} columns, but {first.name} {width:,}")
        parts += [
            NpyPart(file, headers[file], dtype, selection, start, min(step, n_rows - start))
            for start in range(0, n_rows, step)
        ]
    return selection.source(name, parts, dtype)


def _checked_header(file: File) -> Header:
    with file.open(cache_type="none") as stream:
        header = read_header(stream)
        size = stream.seek(0, io.SEEK_END)
    row_dtype(header.dtype, file.name)
    expected = header.offset + math.prod(header.shape) * header.dtype.itemsize
    if size != expected:
        cause = "is truncated" if size < expected else "holds more than one array"
        raise InputError(f"{file.name} {cause}: it has {size:,} bytes, not {expected:,}")
    return header
