"""An xarray store as rows: a row for each cell, a feature for each variable and feature index."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from daskmeans.errors import import_extra
from daskmeans.io.arrays.boxes import Box, box_shape, part_boxes
from daskmeans.io.arrays.files import Files
from daskmeans.io.arrays.grid_features import choose_features
from daskmeans.io.arrays.stored_array import StoredArray
from daskmeans.io.arrays.zarr_access import zarr_store
from daskmeans.io.source import Batch, Grid, ReadOptions, Source

if TYPE_CHECKING:
    import xarray as xr


@dataclass(frozen=True)
class Variable:
    stored: StoredArray
    dims: tuple[str, ...]
    row_dims: tuple[str, ...]  # the grid's; the weights may lack some
    feature_dims: tuple[str, ...]  # those among `dims`, in the order that numbers the features

    def locate(self, cells: Box) -> Box:
        """Where a box of the grid's cells lies in this variable."""
        sides = dict(zip(self.row_dims, cells, strict=True))
        sizes = zip(self.dims, self.stored.array.shape, strict=True)
        return tuple(sides.get(dim, slice(0, size)) for dim, size in sizes)

    def along_rows(self, lengths: Sequence[int]) -> list[int]:
        return [lengths[self.dims.index(dim)] for dim in self.row_dims]

    def read(self, cells: Box, stamps: np.ndarray) -> np.ndarray:
        """A row for each cell, and a column for each of this variable's features."""
        values = self.stored.read(self.locate(cells), stamps)
        order = [dim for dim in (*self.row_dims, *self.feature_dims) if dim in self.dims]
        values = values.transpose([self.dims.index(dim) for dim in order])
        if lacking := [axis for axis, dim in enumerate(self.row_dims) if dim not in self.dims]:
            values = np.broadcast_to(np.expand_dims(values, lacking), box_shape(cells))
        return values.reshape(math.prod(box_shape(cells)), -1)


@dataclass(frozen=True)
class GridPart:
    cells: Box
    variables: Sequence[tuple[Variable, np.ndarray]]  # each with its stamps
    weights: tuple[Variable, np.ndarray] | None
    positions: np.ndarray | None  # of the chosen features among all of the variables'

    @property
    def n_rows(self) -> int:
        return math.prod(box_shape(self.cells))

    def read(self, *, with_kept: bool = False) -> Batch:
        columns = [variable.read(self.cells, stamps) for variable, stamps in self.variables]
        rows = columns[0] if len(columns) == 1 else np.concatenate(columns, axis=1)
        if self.positions is not None:
            rows = rows.take(self.positions, axis=1)
        if self.weights is None:
            return Batch(rows)
        variable, stamps = self.weights
        return Batch(rows, variable.read(self.cells, stamps).ravel().astype(np.float64))


def open_grid(
    files: Files, open_member: Callable[[str], StoredArray], options: ReadOptions
) -> Source:
    dataset = _open_dataset(files)
    features = choose_features(dataset, options, files.name)
    dims = features.row_dims
    shape = tuple(dataset.sizes[dim] for dim in dims)

    def variable(name: str) -> Variable:
        own = tuple(map(str, dataset[name].dims))
        feature_dims = tuple(dim for dim in features.feature_dims if dim in own)
        return Variable(open_member(name), own, dims, feature_dims)

    variables = [variable(name) for name in features.variables]
    dtype = np.result_type(*(each.stored.dtype for each in variables))
    largest = max(variables, key=lambda each: each.stored.chunk_bytes)
    boxes = part_boxes(
        shape,
        features.n_read * dtype.itemsize,
        largest.along_rows(largest.stored.shards),
        largest.along_rows(largest.stored.array.chunks),
        largest.stored.chunk_bytes,
    )

    def stamped(each: Variable) -> list[tuple[Variable, np.ndarray]]:
        return [(each, stamps) for stamps in each.stored.stamp([*map(each.locate, boxes)])]

    by_part = zip(*map(stamped, variables), strict=True)
    weights = stamped(variable(options.weights)) if options.weights else [None] * len(boxes)
    parts = [
        GridPart(box, its_variables, its_weights, features.positions)
        for box, its_variables, its_weights in zip(boxes, by_part, weights, strict=True)
    ]
    coords = {
        str(name): coord.variable
        for name, coord in sorted(dataset.coords.items(), key=lambda item: str(item[0]))
        if set(coord.dims) <= set(dims)
    }
    return Source(
        files.name,
        parts,
        len(features.names),
        dtype,
        columns=features.names,
        left_out=features.left_out,
        schema=features.schema,
        grid=Grid(dims, shape, coords),
    )


def _open_dataset(files: Files) -> xr.Dataset:
    """The store's names and coordinates. Its values are read without xarray."""
    xarray = import_extra("xarray", "xarray")
    with files.reading():
        return xarray.open_zarr(
            zarr_store(files),
            chunks=None,
            # Consolidated metadata may be out of date, but HTTP has no other way to list a group.
            consolidated=files.url.startswith(("http://", "https://")),
            decode_timedelta=False,
        )
