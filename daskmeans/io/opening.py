"""The one road in: from a path, a table, an array or a grid to a `Source`."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from dask import is_dask_collection

from daskmeans.errors import InputError
from daskmeans.io.arrays.memory import open_matrix
from daskmeans.io.arrays.values import check_shape, is_instance
from daskmeans.io.files import File
from daskmeans.io.listing import TABLE_FORMATS, find_files, is_zarr_store
from daskmeans.io.locations import redact
from daskmeans.io.options import refuse_other_options, with_lists
from daskmeans.io.schema import Schema
from daskmeans.io.source import PartsSource, ReadOptions, Source

PathLike = str | os.PathLike[str]

# The objects that are not read, by module and class, with the way to one that is.
_NOT_READ = {
    ("polars", "LazyFrame"): "a Polars LazyFrame; call its collect(), or sink_parquet() for a file",
    ("anndata", "AnnData"): 'AnnData; give its X or obsm["X_pca"], or the path of its Zarr store',
    ("pyarrow.dataset", "Dataset"): "an Arrow data set; give open_data the path of its files",
    ("dask.bag", "Bag"): "a Dask Bag; give an array or a DataFrame",
    ("dask.delayed", "Delayed"): "a Dask Delayed; give an array or a DataFrame",
}


def as_source(
    data: Any,
    schema: Schema | None = None,
    *,
    categorical: Sequence[str] | None = None,
    learns_levels: bool = False,
) -> Source:
    """An estimator's input. With a model's `schema`, it has the model's features, in order."""
    if isinstance(data, Source):
        return data
    if isinstance(data, str | os.PathLike):
        raise InputError("the input must be data, not a path; read it with open_data(path)")
    options = ReadOptions(
        categorical=categorical or (), schema=schema, learns_levels=learns_levels, as_given=True
    )
    if source := open_object(data, options):
        return source
    if categorical:
        raise InputError("categorical= needs a table, but the input is an array")
    if is_instance(data, "zarr", "Array"):
        from daskmeans.io.arrays.dask_arrays import stacked_rows
        from daskmeans.io.arrays.stored_array import StoredArray, zarr_matrix

        data = stacked_rows(zarr_matrix(StoredArray.of_open(data), ReadOptions()))
    if is_dask_collection(data):
        from daskmeans.io.arrays.dask_arrays import ArraySource

        return ArraySource.of(data)
    return open_matrix(data)


def open_object(data: Any, options: ReadOptions) -> Source | None:
    """A table or a grid that Python holds. None for anything else."""
    for (module, kind), advice in _NOT_READ.items():
        if is_instance(data, module, kind):
            raise InputError(f"the input is {advice}")
    if is_instance(data, "xarray", "DataArray") or is_instance(data, "xarray", "Dataset"):
        from daskmeans.io.grids import objects

        return objects.open_object(data, options)
    if any(is_instance(data, each, "Series") for each in ("pandas", "dask.dataframe", "polars")):
        check_shape((float("nan"),))
    is_dask, is_pandas = (is_instance(data, m, "DataFrame") for m in ("dask.dataframe", "pandas"))
    if not (is_dask or is_pandas or hasattr(type(data), "__arrow_c_stream__")):
        return None
    from daskmeans.io.tables.frames import open_arrow, open_pandas

    refuse_other_options(options, "table", "the input")
    if is_dask or (is_pandas and not options.as_given):  # `open_data` keeps a table's own index
        from daskmeans.io.tables.dask_frames import FrameSource

        return FrameSource.of(data, options)
    return (open_pandas if is_pandas else open_arrow)(data, options)


def open_source(
    path: PathLike | Sequence[PathLike], options: ReadOptions, *, scratch: str | None = None
) -> PartsSource:
    """Open a file, a folder, a glob or a list of them, local or by URL.

    Text is parsed now, into files under `scratch`, which the caller removes. Without `scratch`
    they go to a temporary folder that lasts as long as the source's parts do.
    """
    given = [path] if isinstance(path, str | os.PathLike) else path
    paths = [os.fspath(each) for each in given]
    if not paths or not all(paths):
        raise InputError("the input path is empty")
    name = redact(paths[0]) + (f" and {len(paths) - 1} more" if len(paths) > 1 else "")
    options = with_lists(options)

    # Each reader is imported only for its format: they need libraries that are slow to import.
    first, kind, count = File.at(paths[0], options.storage_options), "Zarr", len(paths)
    if not is_zarr_store(first):
        listed = find_files(paths, options.storage_options)
        (first, kind, _), count = listed[0], len(listed)
    if kind in TABLE_FORMATS:
        from daskmeans.io.tables.reader import open_table

        refuse_other_options(options, kind, name)
        source = open_table(name, listed, options, scratch)
    elif kind == ".npy":
        from daskmeans.io.arrays.npy import open_npy

        source = open_npy(name, [each.file for each in listed], options)
    elif count > 1:
        raise InputError(f"{kind} stores are read one at a time, but {name} has {count:,}")
    elif kind == ".npz":
        from daskmeans.io.arrays.sparse import open_sparse

        source = open_sparse(first, options)
    elif kind == "NetCDF":
        from daskmeans.io.grids.stores import open_netcdf

        source = open_netcdf(first, options)
    else:
        from daskmeans.io.arrays.zarr_stores import open_zarr

        source = open_zarr(first, options)
    # Workers read the files themselves, except for text, which reaches them parsed.
    local_path = first.path if first.is_local and not source.parsed else None
    schema = replace(
        source.schema, weights=options.weights if source.feature_weights is None else None
    )
    return replace(source, schema=schema, local_path=local_path)
