"""Labels as a Zarr group that xarray opens: arrays along "row", or maps of the input's grid."""

from __future__ import annotations

import math
import warnings
from collections import deque
from collections.abc import Mapping
from typing import Any

import numpy as np
import zarr
from zarr.codecs import BloscCodec

from daskmeans.io.arrays.boxes import box_shape, outermost_axis, tile
from daskmeans.io.files import File
from daskmeans.io.outputs.labels import MODEL_ID, LabelBatch, Origin
from daskmeans.io.outputs.target import OUR_ARRAYS
from daskmeans.io.source import PartsSource

CHUNK_ROWS = 1 << 20


class ZarrWriter:
    """Gathers rows into whole chunks, so that no chunk is read back or written twice."""

    def __init__(
        self,
        url: str,
        source: PartsSource,
        origin: Origin,
        storage_options: Mapping[str, Any] | None,
    ) -> None:
        self._store, self._grid, self._origin = File.at(url, storage_options), source.grid, origin
        self._dims = source.grid.dims if source.grid else ("row",)
        self._shape = source.grid.shape if source.grid else (source.n_rows,)
        axis, span = outermost_axis(self._shape, CHUNK_ROWS)
        self._boxes = deque(tile(self._shape, axis, CHUNK_ROWS // span) if source.n_rows else ())
        self._chunks = box_shape(self._boxes[0]) if self._boxes else (1,)
        self._arrays: dict[str, zarr.Array] = {}
        self._pending: dict[str, np.ndarray] = {}
        self._n_pending = 0

    def write(self, batch: LabelBatch, first_row: int) -> None:
        if batch.positions is not None:
            batch = batch._replace(columns={"row": batch.positions, **batch.columns})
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
        attrs: dict[str, Any] = dict(self._grid.attrs) if self._grid else {}
        if others := [
            str(c) for c in (self._grid.coords if self._grid else ()) if c not in self._dims
        ]:
            attrs["coordinates"] = " ".join(others)
        # Opened at its own path: the group above it is not to exist until all is written.
        return zarr.create_array(
            (self._store / name).zarr_store(read_only=False),
            shape=self._shape,
            chunks=self._chunks,
            dtype=dtype,
            fill_value=-1 if is_label else np.nan,
            compressors=BloscCodec(cname="lz4", shuffle="shuffle") if is_label else None,
            dimension_names=self._dims,
            attributes=attrs,
            zarr_format=3,
            config={"write_empty_chunks": True},  # so that an absent chunk always means damage
        )

    def finish(self) -> None:
        store, beside = self._store.zarr_store(read_only=False), []
        if self._grid:
            dataset = self._grid.beside_labels(self._origin.centers)
            dataset.to_zarr(store, mode="a", zarr_format=3, consolidated=False)
            beside = list(map(str, dataset.variables))
        group = zarr.open_group(store, mode="a", zarr_format=3)
        names = {"cluster_names": list(self._origin.names)} if self._origin.names else {}
        group.attrs.update(
            {OUR_ARRAYS: [*self._arrays, *beside], MODEL_ID: self._origin.model_id, **names}
        )
        with warnings.catch_warnings():
            # Zarr warns that this is an extension of format 3; xarray warns if it is absent.
            warnings.filterwarnings("ignore", "Consolidated metadata")
            zarr.consolidate_metadata(store)

    def close(self) -> None:
        """No file stays open between writes."""
