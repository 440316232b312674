"""Labels as a Zarr group that xarray opens: arrays along "row", or maps of the input's grid."""

from __future__ import annotations

import math
import warnings
from collections import deque
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import zarr
from zarr.abc.store import Store
from zarr.codecs import BloscCodec

from daskmeans.io.arrays.boxes import box_shape, outermost_axis, tile
from daskmeans.io.arrays.files import Files
from daskmeans.io.arrays.zarr_access import zarr_store
from daskmeans.io.outputs.target import OUR_ARRAYS
from daskmeans.io.source import Grid, Source

if TYPE_CHECKING:
    from daskmeans.io.outputs.labels import LabelBatch

CHUNK_ROWS = 1 << 20


class ZarrWriter:
    """Gathers rows into whole chunks, so that no chunk is read back or written twice."""

    def __init__(self, url: str, source: Source, storage_options: Mapping[str, Any] | None) -> None:
        self._files = Files.at(url, storage_options)
        self._grid = source.grid or Grid(("row",), (source.n_rows,), {})
        axis, span = outermost_axis(self._grid.shape, CHUNK_ROWS)
        self._boxes = deque(tile(self._grid.shape, axis, CHUNK_ROWS // span))
        self._chunks = box_shape(self._boxes[0])
        self._arrays: dict[str, zarr.Array] = {}
        self._pending: dict[str, np.ndarray] = {}
        self._n_pending = 0

    def write(self, batch: LabelBatch, first_row: int) -> None:
        if not self._arrays:
            for name, values in batch.columns.items():
                self._arrays[name] = self._create(name, values.dtype)
                self._pending[name] = np.empty(math.prod(self._chunks), values.dtype)
        done, n_rows = 0, len(batch.columns["cluster"])
        while done < n_rows:
            shape = box_shape(self._boxes[0])
            size = math.prod(shape)
            count = min(n_rows - done, size - self._n_pending)
            for name, pending in self._pending.items():
                pending[self._n_pending :][:count] = batch.columns[name][done : done + count]
            done += count
            self._n_pending += count
            if self._n_pending == size:
                box, self._n_pending = self._boxes.popleft(), 0
                for name, pending in self._pending.items():
                    self._arrays[name][box] = pending[:size].reshape(shape)

    def _create(self, name: str, dtype: np.dtype) -> zarr.Array:
        is_label = dtype.kind == "i"
        others = [coord for coord in self._grid.coords if coord not in self._grid.dims]
        # Opened at its own path: the group above it is not to exist until all is written.
        return zarr.create_array(
            zarr_store(self._files / name, read_only=False),
            shape=self._grid.shape,
            chunks=self._chunks,
            dtype=dtype,
            fill_value=-1 if is_label else np.nan,
            compressors=BloscCodec(cname="lz4", shuffle="shuffle") if is_label else None,
            dimension_names=self._grid.dims,
            attributes={"coordinates": " ".join(others)} if others else None,
            zarr_format=3,
            config={"write_empty_chunks": True},  # so that an absent chunk always means damage
        )

    def finish(self) -> None:
        store = zarr_store(self._files, read_only=False)
        if self._grid.coords:
            self._write_coords(store)
        group = zarr.open_group(store, mode="a", zarr_format=3)
        group.attrs[OUR_ARRAYS] = [*self._arrays, *self._grid.coords]
        with warnings.catch_warnings():
            # Zarr warns that this is an extension of format 3; xarray warns if it is absent.
            warnings.filterwarnings("ignore", "Consolidated metadata")
            zarr.consolidate_metadata(store)

    def _write_coords(self, store: Store) -> None:
        import xarray as xr

        coords = {}
        for name, coord in self._grid.coords.items():
            # The input's chunks and codecs may belong to another Zarr format.
            coords[name] = (
                coord.astype(object) if coord.dtype.kind == "U" else coord.drop_encoding()
            )
        xr.Dataset(coords=coords).to_zarr(store, mode="a", zarr_format=3, consolidated=False)

    def close(self) -> None:
        """No file stays open between writes."""
