"""Opening a Zarr store: as one matrix, as AnnData, or as a grid if its dimensions have names."""

from __future__ import annotations

from dataclasses import replace

import zarr

from daskmeans.errors import InputError
from daskmeans.io.arrays import anndata
from daskmeans.io.arrays.stored_array import StoredArray, open_node, zarr_matrix
from daskmeans.io.files import File
from daskmeans.io.options import refuse_other_options
from daskmeans.io.source import PartsSource, ReadOptions


def open_zarr(store: File, options: ReadOptions) -> PartsSource:
    node = open_node(store)
    if isinstance(node, zarr.Array):
        refuse_other_options(options, "array", store.name)
        return zarr_matrix(StoredArray(node, store), options)
    if node.attrs.get("encoding-type") in anndata.KINDS:
        refuse_other_options(options, "group", store.name)
        return anndata.open_anndata(store, node, options)

    with store.reading():
        arrays = dict(sorted(node.arrays()))
    if not arrays:
        raise InputError(f"the Zarr group {store.name} holds no array; give the path of one")
    if all(_has_named_dims(array) for array in arrays.values()):
        from daskmeans.io.grids.stores import open_zarr_grid

        return open_zarr_grid(store, options)

    refuse_other_options(options, "group", store.name)
    wanted = options.variables or (options.schema and options.schema.variables) or list(arrays)
    if len(wanted) != 1 or wanted[0] not in arrays:
        raise InputError(
            f"the Zarr group {store.name} holds {', '.join(arrays)}, without xarray's dimension "
            f'names; choose one array, as in variables=["{next(iter(arrays))}"]'
        )
    source = zarr_matrix(StoredArray.at(store / wanted[0]), options)
    if len(arrays) == 1:
        return source
    return replace(source, schema=replace(source.schema, variables=tuple(wanted)))


def _has_named_dims(array: zarr.Array) -> bool:
    names = getattr(array.metadata, "dimension_names", None)
    return array.ndim == 0 or "_ARRAY_DIMENSIONS" in array.attrs or bool(names and all(names))
