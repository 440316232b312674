"""AnnData's Zarr stores: a row for each cell, from a dense array or a group that holds CSR."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import zarr

from daskmeans.errors import InputError
from daskmeans.io.arrays.selection import Selection, matrix_shape
from daskmeans.io.arrays.sparse import csr_source
from daskmeans.io.arrays.stored_array import StoredArray, open_node, zarr_matrix
from daskmeans.io.files import File
from daskmeans.io.source import PartsSource, ReadOptions

KINDS = ("anndata", "csr_matrix", "csc_matrix")  # of a group, by its "encoding-type"


@dataclass(frozen=True)
class _ZarrRun:
    stored: StoredArray
    box: tuple[slice]
    stamps: np.ndarray

    def __call__(self) -> np.ndarray:
        return self.stored.read(self.box, self.stamps)


def open_anndata(store: File, root: zarr.Group, options: ReadOptions) -> PartsSource:
    if root.attrs["encoding-type"] != "anndata":  # the path names the matrix itself
        if options.variables:
            raise InputError(f"variables= does not apply to {store.name}, which is one matrix")
        return _open_matrix(store, options, None)
    wanted = options.variables or (options.schema and options.schema.variables) or ["X"]
    if len(wanted) != 1 or wanted[0] not in root:
        raise InputError(
            f'{store.name} is AnnData; choose one matrix of it, as in variables=["X"] or '
            f'variables=["obsm/X_pca"], got {list(wanted)}'
        )
    has_genes = wanted[0] == "X" or wanted[0].startswith("layers/")
    source = _open_matrix(store / wanted[0], options, _gene_names(store) if has_genes else None)
    return replace(source, schema=replace(source.schema, variables=tuple(wanted)))


def _gene_names(store: File) -> list[str] | None:
    """None if they repeat, for then they cannot tell columns apart."""
    index = open_node(store / "var" / str(open_node(store / "var").attrs["_index"]))
    with store.reading():
        names = [str(name) for name in (index["values"] if hasattr(index, "keys") else index)[:]]
    return names if len(set(names)) == len(names) else None


def _open_matrix(place: File, options: ReadOptions, names: list[str] | None) -> PartsSource:
    node = open_node(place)
    if isinstance(node, zarr.Array):
        return zarr_matrix(StoredArray(node, place), options, names)
    if (kind := node.attrs.get("encoding-type")) != "csr_matrix":
        raise InputError(
            f"{place.name} is a {kind}, and only arrays and CSR matrices can be read by rows; "
            "convert it with tocsr(), and write it again"
        )
    _, width = matrix_shape(node.attrs["shape"], place.name)
    indptr, *members = (StoredArray.at(place / key) for key in ("indptr", "indices", "data"))
    whole = (slice(0, indptr.shape[0]),)

    def runs(spans: list[tuple[int, int]]) -> list[list[_ZarrRun]]:
        boxes = [(slice(*span),) for span in spans]
        stamped = (zip(boxes, each.stamp(boxes), strict=True) for each in members)
        return [
            [_ZarrRun(each, *pair) for pair in pairs]
            for each, pairs in zip(members, stamped, strict=True)
        ]

    starts = indptr.read(whole, indptr.stamp([whole])[0])
    selection = Selection.of(options, width, place.name, names)
    return csr_source(place.name, starts, runs, members[1].dtype, selection, names)
