"""A grid in a Zarr store or a NetCDF file, read box by box."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from daskmeans.errors import import_extra
from daskmeans.io.arrays.boxes import Box, box_shape, part_boxes
from daskmeans.io.arrays.cf import Decoder
from daskmeans.io.files import File
from daskmeans.io.grids.features import Features, choose_features
from daskmeans.io.options import refuse_other_options
from daskmeans.io.source import Batch, Part, PartsSource, ReadOptions

# "all" makes a coordinate of the variable that holds the reference system.
_DECODING: dict[str, Any] = {"chunks": None, "decode_timedelta": False, "decode_coords": "all"}


class NetcdfVariable:
    """Has the methods of `StoredArray` that a grid needs."""

    def __init__(self, file: File, name: str, na_values: Sequence[str]) -> None:
        self._file, self._name = file, name
        with _opened(file, decode_cf=False) as dataset:
            raw = dataset[name]
        self._decoder = Decoder.of(raw.attrs, na_values)
        self.shape, self.dtype = raw.shape, self._decoder.dtype(raw.dtype.newbyteorder("="))
        self.chunks = self.shards = raw.encoding.get("chunksizes") or (1,) * raw.ndim
        self.chunk_bytes = math.prod(self.chunks) * self.dtype.itemsize

    def stamp(self, boxes: Sequence[Box]) -> list[None]:
        return [None] * len(boxes)  # the file has one stamp for all

    def read(self, box: Box, stamps: None) -> np.ndarray:
        with _opened(self._file, decode_cf=False) as dataset:
            raw = dataset.variables[self._name][box].to_numpy()
        return self._decoder(raw.astype(raw.dtype.newbyteorder("="), copy=False))


@contextmanager
def _opened(file: File, **decoding: Any) -> Iterator[xr.Dataset]:
    with file.open() as stream:
        # Left to itself xarray might choose netCDF4, which threads cannot share.
        engine = "scipy" if stream.read(3) == b"CDF" else "h5netcdf"
        if engine == "h5netcdf":
            import_extra("h5netcdf", "netcdf")
        stream.seek(0)
        given: Any = file.path if file.is_local else stream
        with xr.open_dataset(given, engine=engine, **decoding) as dataset:
            yield dataset


@dataclass(frozen=True)
class _Reading:
    """One box of one variable."""

    stored: Any
    dims: tuple[str, ...]
    box: Box
    stamps: Any

    def __call__(self) -> xr.Variable:
        return xr.Variable(self.dims, self.stored.read(self.box, self.stamps))


@dataclass(frozen=True)
class GridPart(Part):
    n_rows: int
    sizes: dict[str, int]  # of its box of cells
    variables: Sequence[_Reading]
    weights: _Reading | None
    rows_of: Callable[[Sequence[xr.Variable]], np.ndarray]

    def read(self, *, with_kept: bool = False) -> Batch:
        rows = self.rows_of([read() for read in self.variables])
        if self.weights is None:
            return Batch(rows)
        weights = self.weights().set_dims(self.sizes).transpose(*self.sizes)
        return Batch(rows, weights.to_numpy().ravel().astype(np.float64))


def open_zarr_grid(store: File, options: ReadOptions) -> PartsSource:
    from daskmeans.io.arrays.stored_array import StoredArray

    with store.reading():
        # Consolidated metadata may be out of date, but HTTP has no other way to list a group.
        consolidated = store.path.startswith(("http://", "https://"))
        dataset = xr.open_zarr(store.zarr_store(), consolidated=consolidated, **_DECODING)
    return _open(
        store, dataset, lambda name: StoredArray.at(store / name, options.na_values), options
    )


def open_netcdf(file: File, options: ReadOptions) -> PartsSource:
    with _opened(file, **_DECODING) as dataset:
        for coord in dataset.coords.values():
            coord.variable.load()
        return _open(
            file, dataset, lambda name: NetcdfVariable(file, name, options.na_values), options
        )


def _open(
    file: File, dataset: xr.Dataset, open_variable: Callable[[str], Any], options: ReadOptions
) -> PartsSource:
    """`dataset` gives the names and coordinates, and `open_variable` the values."""
    refuse_other_options(options, "grid", file.name)
    features = choose_features(dataset, options, file.name)
    dims, weights = features.row_dims, features.row_weights
    stored = {name: open_variable(name) for name in (*features.variables, *filter(None, [weights]))}
    dtype = np.result_type(*(stored[name].dtype for name in features.variables))
    largest = max(features.variables, key=lambda name: stored[name].chunk_bytes)
    axes = dataset[largest].get_axis_num(dims)
    boxes = part_boxes(
        [dataset.sizes[dim] for dim in dims],
        features.n_read * dtype.itemsize,
        [stored[largest].shards[axis] for axis in axes],
        [stored[largest].chunks[axis] for axis in axes],
        stored[largest].chunk_bytes,
    )

    def readings(name: str) -> list[_Reading]:
        own = tuple(map(str, dataset[name].dims))
        whole = {dim: slice(0, dataset.sizes[dim]) for dim in own}
        sides = (whole | dict(zip(dims, box, strict=True)) for box in boxes)
        located = [tuple(each[dim] for dim in own) for each in sides]
        pairs = zip(located, stored[name].stamp(located), strict=True)
        return [_Reading(stored[name], own, *pair) for pair in pairs]

    by_name = {name: readings(name) for name in stored}

    def parts(features: Features) -> list[GridPart]:
        light = replace(features, names=())  # a part travels with every task
        return [
            GridPart(
                math.prod(box_shape(box)),
                dict(zip(dims, box_shape(box), strict=True)),
                [by_name[name][index] for name in features.variables],
                by_name[weights][index] if weights else None,
                light.rows_of,
            )
            for index, box in enumerate(boxes)
        ]

    features = features.without_blanks(part.read().rows for part in parts(features))
    return PartsSource(parts=parts(features), dtype=dtype, **features.describe(dataset))
