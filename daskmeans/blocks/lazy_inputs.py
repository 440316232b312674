"""Dask arrays, Dask DataFrames and xarray grids as input."""

from __future__ import annotations

import math
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Alias, DataNode, Task, TaskRef

from daskmeans.blocks.graph import Graph, Node
from daskmeans.blocks.inputs import Input, RowFunction, as_input
from daskmeans.blocks.loading import Chunk, Chunks
from daskmeans.blocks.values import (
    check_dtype,
    check_shape,
    check_weights_shape,
    column_names,
    frame_dtype,
    frame_rows,
    is_instance,
    to_rows,
    to_weights,
)
from daskmeans.errors import InputError
from daskmeans.kernels.rows import Rows, is_sparse

_WEIGHTS = "__daskmeans_weights__"


def _resolve(graph: Graph, key: Any) -> Any:
    while isinstance(graph.get(key), Alias) and graph[key].target != key:
        key = graph[key].target
    return key


def _node(graph: Graph, key: Any) -> Node:
    """A chunk's own task, to be nested in its consumer, so that reads never run ahead of use."""
    key = _resolve(graph, key)
    return graph[key] if isinstance(graph.get(key), Task) else TaskRef(key)


def _is_held(graph: Graph, key: Any) -> bool:
    key = _resolve(graph, key)
    if key not in graph:  # `dask.optimize` drops the futures of a persisted array
        return True
    value = graph[key]
    return isinstance(value, DataNode | np.ndarray) or is_instance(value, "distributed", "Future")


def _with_known_lengths(array: da.Array) -> da.Array:
    return array.copy().compute_chunk_sizes() if np.isnan(array.shape).any() else array


@dataclass(frozen=True)
class _OnChunk:
    """Calls a row function on one chunk. Its token spares Dask from hashing a whole model."""

    function: RowFunction
    dtype: Any
    names: str | Sequence[str]
    token: str = field(default_factory=lambda: uuid.uuid4().hex)

    def __dask_tokenize__(self) -> str:
        return self.token

    def __call__(self, rows: Rows, start: float, number: int) -> np.ndarray:
        if not math.isnan(start):
            return self.function(rows, int(start)).astype(self.dtype, copy=False)
        try:
            return self(rows, 0, number)
        except InputError as error:
            raise InputError(f"{error} (rows count from the start of chunk {number})") from None


class ArrayInput(Input):
    def __init__(self, array: da.Array) -> None:
        check_shape(array.shape)
        check_dtype(array.dtype)
        self._array = _with_known_lengths(array) if np.isnan(array.shape[1]) else array
        self.n_features, self.dtype = int(self._array.shape[1]), array.dtype

    def chunks(self, weights: Any = None) -> Chunks:
        arrays = [self._array]
        if weights is not None:
            arrays[0] = _with_known_lengths(self._array)
            arrays.append(_aligned_weights(weights, arrays[0].chunks[0]))
        arrays = dask.optimize(*arrays)  # together, so that they share what they have in common
        graph = {
            key: task for array in arrays for key, task in dict(array.__dask_graph__()).items()
        }
        array, keys = arrays[0], arrays[0].__dask_keys__()
        weight_nodes = (
            [_node(graph, key) for key in arrays[-1].__dask_keys__()] if arrays[1:] else None
        )
        nodes = [
            Task(
                None,
                _array_chunk,
                self.n_features,
                weight_nodes and weight_nodes[i],
                *(_node(graph, key) for key in row),
            )
            for i, row in enumerate(keys)
        ]
        held = array.numblocks[1] == 1 and all(_is_held(graph, row[0]) for row in keys)
        # The size of sparse chunks cannot be told from their shape.
        if np.isnan(array.shape[0]) or not isinstance(da.utils.meta_from_array(array), np.ndarray):
            return Chunks(graph, nodes, self.n_features, persisted=held)
        return Chunks(graph, nodes, self.n_features, array.chunks[0], array.nbytes, held)

    def map_rows(self, function: RowFunction, dtype: Any, names: str | Sequence[str]) -> da.Array:
        # Not `map_blocks`, which copies every chunk when it drops an axis.
        array: Any = self._array
        on_chunk = _OnChunk(function, dtype, names)
        name, widths = f"label-{on_chunk.token}", () if isinstance(names, str) else ((len(names),),)
        starts = np.cumsum([0, *array.chunks[0]])
        layer: Graph = {}
        for i, row in enumerate(array.__dask_keys__()):
            key = (name, i, *[0] * len(widths))
            chunk = Task(None, _array_chunk, self.n_features, None, *map(TaskRef, row))
            layer[key] = Task(key, _on_array_chunk, on_chunk, chunk, starts[i], i)
        graph = HighLevelGraph.from_collections(name, layer, dependencies=[array])
        meta = np.empty((0,) * (1 + len(widths)), dtype)
        return da.Array(graph, name, (array.chunks[0], *widths), meta=meta)


def _on_array_chunk(on_chunk: _OnChunk, chunk: Chunk, start: float, number: int) -> np.ndarray:
    return on_chunk(chunk.rows, start, number)


def _aligned_weights(weights: Any, lengths: Sequence[int]) -> da.Array:
    if is_instance(weights, "dask.dataframe", "Series"):
        weights = weights.to_dask_array()
    if not isinstance(weights, da.Array):
        weights = to_weights(weights)
        weights = (
            da.full(sum(lengths), weights)
            if weights.ndim == 0
            else da.from_array(weights, name=False)
        )
    weights = _with_known_lengths(weights)
    check_weights_shape(weights.shape, sum(lengths))
    return weights.rechunk((tuple(lengths),), method="tasks")


def _array_chunk(n_features: int, weights: Any, *pieces: Any) -> Chunk:
    if len(pieces) == 1:
        rows = to_rows(pieces[0])
    elif is_sparse(to_rows(pieces[0][:0])):
        from scipy.sparse import hstack

        rows = to_rows(hstack([to_rows(piece) for piece in pieces], format="csr"))
    else:
        rows = to_rows(np.hstack([to_rows(piece) for piece in pieces]))
    if rows.shape[1:] != (n_features,):
        raise InputError(f"the array has {n_features} columns, but a chunk has shape {rows.shape}")
    return Chunk(rows, None if weights is None else to_weights(weights))


class FrameInput(Input):
    def __init__(self, frame: Any) -> None:
        check_shape((np.nan, len(frame.columns)))
        self._frame = frame
        self.n_features, self.columns = len(frame.columns), column_names(frame)

    @cached_property
    def dtype(self) -> np.dtype:  # type: ignore[override]
        return frame_dtype(self._frame)  # not before it is needed: `select` may drop text columns

    def chunks(self, weights: Any = None) -> Chunks:
        frame, order = self._frame, tuple(self._frame.columns)
        is_series = is_instance(weights, "dask.dataframe", "Series")
        if is_series and weights.npartitions == frame.npartitions:
            # In one task, rows and weights stay together even if a shuffle reorders them. `assign`
            # would join on the index, which often starts again in each partition.
            meta: Any = {**frame.dtypes.to_dict(), _WEIGHTS: np.float64}
            frame = frame.map_partitions(
                _beside, weights, meta=meta, align_dataframes=False, enforce_metadata=False
            )
        elif weights is not None:
            meta = np.empty((0, self.n_features), self.dtype)
            array = frame.map_partitions(_frame_rows, order, self.dtype, meta=meta)
            return ArrayInput(array).chunks(weights)
        frame = frame.optimize()
        graph = dict(frame.__dask_graph__())
        nodes = [
            Task(None, _frame_chunk, _node(graph, key), order, self.dtype)
            for key in frame.__dask_keys__()
        ]
        return Chunks(graph, nodes, self.n_features)

    def map_rows(self, function: RowFunction, dtype: Any, names: str | Sequence[str]) -> Any:
        on_chunk = _OnChunk(function, dtype, names)
        meta = (names, dtype) if isinstance(names, str) else dict.fromkeys(names, dtype)
        order = tuple(self._frame.columns)
        return self._frame.map_partitions(_on_partition, on_chunk, order, self.dtype, meta=meta)

    def select(self, columns: Sequence[str]) -> Input:
        return FrameInput(self._frame[list(columns)])


def _frame_rows(frame: Any, order: Sequence[Any], dtype: np.dtype) -> Rows:
    return frame_rows(frame if list(frame.columns) == list(order) else frame[list(order)], dtype)


def _beside(frame: Any, weights: Any) -> Any:
    if not frame.index.equals(weights.index):
        raise InputError(
            "sample_weight or labels are a Dask Series whose partitions have another index than "
            "the input's; take them from the same DataFrame, or pass an array to go by position"
        )
    return frame.assign(**{_WEIGHTS: to_weights(weights)})


def _frame_chunk(frame: Any, order: Sequence[Any], dtype: np.dtype) -> Chunk:
    weights = to_weights(frame[_WEIGHTS]) if _WEIGHTS in frame.columns else None
    return Chunk(_frame_rows(frame, order, dtype), weights)


def _on_partition(
    frame: Any,
    on_chunk: _OnChunk,
    order: Sequence[Any],
    dtype: np.dtype,
    partition_info: Any = None,
) -> Any:
    import pandas as pd

    values = on_chunk(_frame_rows(frame, order, dtype), np.nan, partition_info["number"])
    if isinstance(on_chunk.names, str):
        return pd.Series(values, frame.index, name=on_chunk.names, copy=False)
    return pd.DataFrame(values, frame.index, list(on_chunk.names), copy=False)


class GridInput(Input):
    """An xarray.DataArray. Its last dimension holds the features; results are maps of the rest."""

    def __init__(self, grid: Any) -> None:
        if grid.ndim < 2:
            check_shape(grid.shape)
        self._grid, self._feature_dim = grid, grid.dims[-1]
        self.lazy = grid.chunks is not None
        self._rows = as_input(self._flat(grid).reshape(-1, grid.shape[-1]))
        self.n_features, self.dtype = self._rows.n_features, self._rows.dtype
        names = grid[self._feature_dim].to_numpy().tolist()
        if all(isinstance(name, str) for name in names):
            self.columns = tuple(names)

    def chunks(self, weights: Any = None) -> Chunks:
        if is_instance(weights, "xarray", "DataArray"):
            cells = self._grid.isel({self._feature_dim: 0}, drop=True)
            weights = self._flat(weights.broadcast_like(cells).transpose(*cells.dims)).reshape(-1)
        return self._rows.chunks(weights)

    def map_rows(self, function: RowFunction, dtype: Any, names: str | Sequence[str]) -> Any:
        values = self._rows.map_rows(function, dtype, names)
        cells = self._grid.isel({self._feature_dim: 0}, drop=True)
        values, kind = values.reshape(*cells.shape, *values.shape[1:]), type(self._grid)
        if isinstance(names, str):
            return kind(values, cells.coords, cells.dims, name=names)
        return kind(values, cells.coords, (*cells.dims, "cluster"))

    def select(self, columns: Sequence[str]) -> Input:
        return GridInput(self._grid.sel({self._feature_dim: list(columns)}))

    @staticmethod
    def _flat(grid: Any) -> Any:
        """The grid's array, in chunks that are runs of cells in C order."""
        if grid.chunks is None:
            return grid.to_numpy()
        return grid.data.rechunk({0: "auto", **dict.fromkeys(range(1, grid.ndim), -1)})
