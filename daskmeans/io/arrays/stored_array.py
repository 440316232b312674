"""One Zarr array, read box by box, with errors that name the chunk at fault."""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence
from pathlib import Path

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
    touched,
    touched_along,
    within,
)
from daskmeans.io.arrays.files import ABSENT, EMPTY, Files, reading
from daskmeans.io.arrays.packing import Packing
from daskmeans.io.arrays.plain_chunks import PlainChunks
from daskmeans.io.arrays.selection import row_dtype
from daskmeans.io.locations import redact

_SLAB_BYTES = 8 << 20
_MAX_QUIET_REREADS = 4


class StoredArray:
    """`files` is the array's folder, or None for a store that only Zarr knows how to reach."""

    def __init__(self, array: zarr.Array, files: Files | None) -> None:
        self.array = array
        self.files = files
        self.name = files.name if files else redact(str(array.store_path))
        self.shards = array.shards or array.chunks  # what one file holds
        self._raw_dtype = row_dtype(array.dtype, self.name)
        with reading(self.name):
            self._packing = Packing.of(array, self._raw_dtype)
        self._plain = PlainChunks.of(array, self._fill_value) if files and files.is_local else None
        self.dtype = self._packing.dtype
        self.chunk_bytes = math.prod(array.chunks) * self.dtype.itemsize

    @classmethod
    def of_open(cls, array: zarr.Array) -> StoredArray:
        if not isinstance(array.store, LocalStore):
            return cls(array, None)
        files = Files.at(array.store.root / array.path)
        with files.reading():
            reopened = zarr.open_array(files.url, mode="r", zarr_format=array.metadata.zarr_format)
        return cls(reopened, files)

    def stamp(self, boxes: Sequence[Box]) -> list[np.ndarray]:
        """What `read` needs to vouch for each box. Warns of what would surprise the user."""
        self._warn_of_rereads(boxes)
        if self.files is None:
            return [np.empty(0, np.uint32)] * len(boxes)
        keys = self._keys(tuple(slice(0, size) for size in self.array.shape))
        stamps = dict(zip(keys, self.files.stamps(keys).tolist(), strict=True))
        # A crash can leave a file of no bytes, and Zarr reads such a shard as the fill value.
        if empty := [key for key in keys if stamps[key] == EMPTY]:
            raise InputError(f"cannot read {self.name}/{empty[0]} (it is empty)")
        # Zarr leaves out chunks that hold only the fill value, so an absent one is no error.
        absent = [key for key in keys if stamps[key] == ABSENT]
        fill = self._packing.unpack(np.full(1, self._fill_value, self._raw_dtype))[0]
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
        if self.files is None:
            self._read_through_zarr(box, out)
            return self._packing.unpack(out)
        # A chunk that has gone would read as the fill value, with no error.
        with self.files.unchanged(self._keys(box), stamps):
            if self._plain:
                self._read_plain(self._plain, Path(self.files.url), box, stamps, out)
            else:
                self._read_through_zarr(box, out)
        return self._packing.unpack(out)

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
        if not (self.files and self.files.is_local):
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
