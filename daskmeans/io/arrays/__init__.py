"""Arrays on disk as sources: Zarr arrays and grids, .npy files and SciPy's sparse .npz files."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from daskmeans.errors import InputError
from daskmeans.io.arrays.files import Files
from daskmeans.io.source import Part, ReadOptions, Source

if TYPE_CHECKING:
    import dask.array as da
    import xarray as xr
    import zarr

__all__ = ["array_parts", "array_source", "grid_as_dataarray", "is_array_store", "open_array"]

_ZARR_METADATA = ("zarr.json", ".zarray", ".zgroup")


def is_array_store(
    path: str | os.PathLike[str], storage_options: Mapping[str, Any] | None = None
) -> bool:
    """Whether `open_array` is the reader for this path."""
    files = Files.at(path, storage_options)
    if files.suffix in (".npy", ".npz", ".zarr"):
        return True
    try:
        # A key added to a query string would find the file itself.
        return "?" not in files.url and bool(files.stamps(_ZARR_METADATA).any())
    except InputError:  # a bucket may forbid asking for keys that it lacks
        return False


def open_array(path: str | os.PathLike[str], options: ReadOptions) -> Source:
    files = Files.at(path, options.storage_options)
    if files.suffix not in (".npy", ".npz"):
        from daskmeans.io.arrays.zarr_stores import open_zarr

        return open_zarr(files, options)
    if not files.stamps([""]).any():
        raise InputError(f"{files.name} does not exist")
    if files.suffix == ".npy":
        from daskmeans.io.arrays.npy import open_npy

        return open_npy(files, options)
    from daskmeans.io.arrays.sparse import open_sparse

    return open_sparse(files, options)


def array_source(array: zarr.Array) -> Source:
    """An open Zarr array as a source. CF decoding may give it another dtype than the array's."""
    from daskmeans.io.arrays.stored_array import StoredArray
    from daskmeans.io.arrays.zarr_stores import matrix_source

    return matrix_source(StoredArray.of_open(array), ReadOptions())


def array_parts(array: zarr.Array) -> list[Part]:
    return list(array_source(array).parts)


def grid_as_dataarray(source: Source, rows: da.Array) -> xr.DataArray:
    """The rows of a grid, back on the grid and still lazy; the last dimension is "feature"."""
    import xarray as xr

    grid = source.grid
    if grid is None:
        raise ValueError(f"{source.name} is not a grid")
    return xr.DataArray(
        rows.reshape(*grid.shape, source.n_features),
        dims=(*grid.dims, "feature"),
        coords={**grid.coords, "feature": list(source.columns or ())},
    )
