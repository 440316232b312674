"""One Zarr array, read box by box, with errors that name the chunk at fault."""

from __future__ import annotations

import base64
import math
import struct
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.buffer.cpu import NDBuffer
from zarr.storage import LocalStore

from daskmeans.errors import InputError
from daskmeans.io.arrays.boxes import (
    Box,
    Index,
    box_shape,
    extent_of,
    overlap,
    part_boxes,
    touched,
    touched_along,
    within,
)
from daskmeans.io.arrays.cf import Decoder
from daskmeans.io.arrays.plain_chunks import PlainChunks
from daskmeans.io.arrays.selection import Selection, matrix_shape, row_dtype
from daskmeans.io.files import ABSENT, EMPTY, File, reading
from daskmeans.io.locations import redact
from daskmeans.io.source import Batch, Part, PartsSource, ReadOptions

_SLAB_BYTES = 8 << 20
_MAX_QUIET_REREADS = 4


class StoredArray:
    """`folder` is the array's folder, or None for a store that only Zarr knows how to reach."""

    def __init__(
        self, array: zarr.Array, folder: File | None, na_values: Sequence[str] = ()
    ) -> None:
        self.array, self.shape, self.chunks = array, array.shape, array.chunks
        self.folder = folder
        self.name = folder.name if folder else redact(str(array.store_path))
        self.shards = array.shards or array.chunks  # what one file holds
        self._raw_dtype = row_dtype(array.dtype, self.name)
        with reading(self.name):
            self._decoder = Decoder.of(_cf_attributes(array), na_values)
            self.dtype = self._decoder.dtype(self._raw_dtype)
        self._plain = (
            PlainChunks.of(array, self._fill_value) if folder and folder.is_local else None
        )
        self.chunk_bytes = math.prod(array.chunks) * self.dtype.itemsize

    @classmethod
    def at(cls, place: File, na_values: Sequence[str] = ()) -> StoredArray:
        """Opened by itself, because its group's consolidated metadata may be out of date."""
        if not isinstance(array := open_node(place), zarr.Array):
            raise InputError(f"{place.name} is a group, not an array")
        return cls(array, place, na_values)

    @classmethod
    def of_open(cls, array: zarr.Array) -> StoredArray:
        if not isinstance(array.store, LocalStore):
            return cls(array, None)
        folder = File.at(array.store.root / array.path)
        with folder.reading():
            reopened = zarr.open_array(
                folder.path, mode="r", zarr_format=array.metadata.zarr_format
            )
        return cls(reopened, folder)

    def stamp(self, boxes: Sequence[Box]) -> list[np.ndarray]:
        """What `read` needs to vouch for each box. Warns of what would surprise the user."""
        self._warn_of_rereads(boxes)
        if self.folder is None:
            return [np.empty(0, np.uint32)] * len(boxes)
        keys = self._keys(tuple(slice(0, size) for size in self.array.shape))
        stamps = dict(zip(keys, self.folder.stamps(keys).tolist(), strict=True))
        # A crash can leave a file of no bytes, and Zarr reads such a shard as the fill value.
        if empty := [key for key in keys if stamps[key] == EMPTY]:
            raise InputError(f"cannot read {self.name}/{empty[0]} (it is empty)")
        # Zarr leaves out chunks that hold only the fill value, so an absent one is no error.
        absent = [key for key in keys if stamps[key] == ABSENT]
        fill = self._decoder(np.full(1, self._fill_value, self._raw_dtype))[0]
        if absent and not np.isnan(fill):
            warnings.warn(
                f"{len(absent):,} of the {len(keys) - 1:,} chunks of {self.name} are not stored "
                f"(the first is {absent[0]}) and read as {fill}; if the store is incomplete, "
                "so is the result",
                stacklevel=2,
            )
        return [np.array([stamps[key] for key in self._keys(box)], np.uint32) for box in boxes]

    def read(self, box: Box, stamps: np.ndarray) -> np.ndarray:
        out = np.empty(box_shape(box), self._raw_dtype)
        if self.folder is None:
            self._read_through_zarr(box, out)
            return self._decoder(out)
        # A chunk that has gone would read as the fill value, with no error.
        with self.folder.unchanged(self._keys(box), stamps):
            if self._plain:
                self._read_plain(self._plain, Path(self.folder.path), box, stamps, out)
            else:
                self._read_through_zarr(box, out)
        return self._decoder(out)

    @property
    def _fill_value(self) -> object:
        return 0 if self.array.fill_value is None else self.array.fill_value

    def _key(self, index: Index) -> str:
        return self.array.metadata.encode_chunk_key(index)

    def _keys(self, box: Box) -> list[str]:
        metadata = ".zarray" if self.array.metadata.zarr_format == 2 else "zarr.json"
        return [metadata, *map(self._key, touched(box, self.shards))]

    def _read_plain(
        self, plain: PlainChunks, folder: Path, box: Box, stamps: np.ndarray, out: np.ndarray
    ) -> None:
        for index, stamp in zip(touched(box, self.shards), stamps[1:], strict=True):
            extent, key = extent_of(index, self.shards), self._key(index)
            common = overlap(extent, box)
            if stamp == ABSENT:
                out[within(common, box)] = self._fill_value
            else:
                with reading(f"{self.name}/{key}"):
                    plain.read(folder / key, within(common, extent), out[within(common, box)])

    def _read_through_zarr(self, box: Box, out: np.ndarray) -> None:
        for slab in self._slabs(box, out.nbytes):
            try:
                with reading(self.name):
                    target = NDBuffer.from_numpy_array(out[within(slab, box)])
                    self.array.get_basic_selection(slab, out=target)
            except InputError:
                # Zarr does not say which chunk failed, so try them one by one.
                for index in touched(slab, self.shards):
                    with reading(f"{self.name}/{self._key(index)}"):
                        self.array[overlap(extent_of(index, self.shards), slab)]
                raise

    def _slabs(self, box: Box, nbytes: int) -> list[Box]:
        """Zarr holds a selection three times over. Remote stores gain more from concurrency."""
        if not (self.folder and self.folder.is_local):
            return [box]
        rows, chunk = box[0], self.array.chunks[0]
        step = chunk * math.ceil(_SLAB_BYTES * (rows.stop - rows.start) / (nbytes * chunk))
        slabs = (slice(i * step, (i + 1) * step) for i in touched_along(rows, step))
        return [overlap((slab, *box[1:]), box) for slab in slabs]

    def _warn_of_rereads(self, boxes: Sequence[Box]) -> None:
        chunks = self.array.chunks
        decoded = sum(math.prod(map(len, map(touched_along, box, chunks))) for box in boxes)
        stored = math.prod(
            -(-n // chunk) for n, chunk in zip(self.array.shape, chunks, strict=True)
        )
        if decoded > _MAX_QUIET_REREADS * stored and decoded * self.chunk_bytes > 1 << 30:
            warnings.warn(
                f"the chunks {chunks} of {self.name} lie across its rows, so that a pass decodes "
                f"each {decoded // stored} times; chunks that hold whole rows read faster",
                stacklevel=3,
            )


def _cf_attributes(array: zarr.Array) -> dict[str, Any]:
    """The attributes, with `_FillValue` taken from where xarray keeps it in each format."""
    attrs: dict[str, Any] = array.attrs.asdict()
    if array.metadata.zarr_format == 2 and "_ARRAY_DIMENSIONS" in attrs:
        return {"_FillValue": array.metadata.fill_value, **attrs}
    if isinstance(fill := attrs.get("_FillValue"), str) and fill.endswith("="):
        return {**attrs, "_FillValue": struct.unpack("<d", base64.standard_b64decode(fill))[0]}
    return attrs


def open_node(place: File) -> Any:
    """The array or group at this place."""
    with place.reading():
        try:
            # Without mode="r", Zarr would create a group at a mistyped path.
            return zarr.open(place.zarr_store(), mode="r")
        except FileNotFoundError:
            raise InputError(f"{place.name} does not exist, or is not a Zarr store") from None


@dataclass(frozen=True)
class ZarrPart(Part):
    n_rows: int
    stored: StoredArray
    box: Box
    stamps: np.ndarray
    selection: Selection

    def read(self, *, with_kept: bool = False) -> Batch:
        values = self.stored.read(self.box, self.stamps)
        return self.selection.apply(values.reshape(self.n_rows, -1))


def zarr_matrix(
    stored: StoredArray, options: ReadOptions, names: Sequence[str] | None = None
) -> PartsSource:
    n_rows, width = matrix_shape(stored.shape, stored.name)
    selection = Selection.of(options, width, stored.name, names)
    row_bytes = width * stored.dtype.itemsize
    bands = part_boxes([n_rows], row_bytes, stored.shards, stored.chunks, stored.chunk_bytes)
    boxes = [(*band, slice(0, width))[: len(stored.shape)] for band in bands]
    parts = [
        ZarrPart(box_shape(box)[0], stored, box, stamps, selection)
        for box, stamps in zip(boxes, stored.stamp(boxes), strict=True)
    ]
    return selection.source(stored.name, parts, stored.dtype, names)
