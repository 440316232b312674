"""Opening a Zarr store: as one matrix, or as a grid if xarray has named its dimensions."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import zarr

from daskmeans.errors import InputError
from daskmeans.io.arrays.boxes import Box, box_shape, part_boxes
from daskmeans.io.arrays.files import Files
from daskmeans.io.arrays.grids import open_grid
from daskmeans.io.arrays.selection import Selection, matrix_shape, refuse_other_options
from daskmeans.io.arrays.stored_array import StoredArray
from daskmeans.io.arrays.zarr_access import zarr_store
from daskmeans.io.source import Batch, ReadOptions, Source


@dataclass(frozen=True)
class ZarrPart:
    stored: StoredArray
    box: Box
    stamps: np.ndarray
    selection: Selection

    @property
    def n_rows(self) -> int:
        return box_shape(self.box)[0]

    def read(self, *, with_kept: bool = False) -> Batch:
        values = self.stored.read(self.box, self.stamps)
        return self.selection.apply(values.reshape(self.n_rows, -1))


def open_zarr(files: Files, options: ReadOptions) -> Source:
    node = _open_node(files)
    if isinstance(node, zarr.Array):
        refuse_other_options(options, files.name)
        return matrix_source(StoredArray(node, files), options)

    with files.reading():
        arrays = dict(sorted(node.arrays()))
    if not arrays:
        raise InputError(f"the Zarr group {files.name} holds no array; give the path of one")

    def open_member(name: str) -> StoredArray:
        # Opened by itself, because the group's consolidated metadata may be out of date.
        member = _open_node(files / name)
        assert isinstance(member, zarr.Array)
        return StoredArray(member, files / name)

    if all(_has_named_dims(array) for array in arrays.values()):
        refuse_other_options(options, files.name, allowed=("variables", "feature_dims"))
        return open_grid(files, open_member, options)

    refuse_other_options(options, files.name, allowed=("variables",))
    wanted = options.variables or (options.schema or {}).get("variables") or list(arrays)
    if len(wanted) != 1 or wanted[0] not in arrays:
        raise InputError(
            f"the Zarr group {files.name} holds {', '.join(arrays)}, without xarray's dimension "
            f'names; choose one array, as in variables=["{next(iter(arrays))}"]'
        )
    source = matrix_source(open_member(wanted[0]), options)
    if len(arrays) == 1:
        return source
    return replace(source, schema={**source.schema, "variables": list(wanted)})


def matrix_source(stored: StoredArray, options: ReadOptions) -> Source:
    array = stored.array
    n_rows, width = matrix_shape(array.shape, stored.name)
    selection = Selection.of(options, width, stored.name)
    row_bytes = width * stored.dtype.itemsize
    bands = part_boxes([n_rows], row_bytes, stored.shards, array.chunks, stored.chunk_bytes)
    boxes = [(*band, slice(0, width))[: array.ndim] for band in bands]
    parts = [
        ZarrPart(stored, box, stamps, selection)
        for box, stamps in zip(boxes, stored.stamp(boxes), strict=True)
    ]
    return selection.source(stored.name, parts, stored.dtype)


def _open_node(files: Files) -> zarr.Array | zarr.Group:
    with files.reading():
        try:
            # Without mode="r", Zarr would create a group at a mistyped path.
            return zarr.open(zarr_store(files), mode="r")
        except FileNotFoundError:
            raise InputError(f"{files.name} does not exist, or is not a Zarr store") from None


def _has_named_dims(array: zarr.Array) -> bool:
    names = getattr(array.metadata, "dimension_names", None)
    return array.ndim == 0 or "_ARRAY_DIMENSIONS" in array.attrs or bool(names and all(names))
