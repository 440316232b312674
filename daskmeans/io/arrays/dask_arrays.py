"""Dask arrays as sources, and sources as Dask arrays."""

from __future__ import annotations

import math
import operator
import uuid
from collections import defaultdict
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Alias, DataNode, Task, TaskRef

from daskmeans.blocks.graph import Annotations, Graph, Node
from daskmeans.blocks.loading import Chunk, Chunks
from daskmeans.errors import InputError
from daskmeans.io.arrays.values import (
    check_dtype,
    check_shape,
    check_weights_shape,
    checked_weights,
    is_instance,
    to_rows,
    to_weights,
)
from daskmeans.io.source import Part, PartsSource, ResultNames, RowFunction, Source
from daskmeans.kernels.rows import Rows, is_sparse

# Each with the type whose empty value asks for nothing.
_ANNOTATIONS: dict[str, Any] = {
    "retries": int,
    "priority": int,
    "workers": list,
    "allow_other_workers": bool,
    "resources": dict,
}


def _resolve(graph: Graph, key: Any) -> Any:
    while isinstance(graph.get(key), Alias) and graph[key].target != key:
        key = graph[key].target
    return key


def node_of(graph: Graph, key: Any, apart: Container[Any] = ()) -> Node:
    """A chunk's own task, to be nested in its consumer, so that reads never run ahead of use.

    A task that waits for others stays apart. It may be a shuffle's output, which only its own
    worker can read, and two of those in one task would never run. So do the keys `apart`.
    """
    key = _resolve(graph, key)
    if not isinstance(task := graph.get(key), Task) or key in apart:
        return TaskRef(key)
    waits = any(isinstance(graph.get(_resolve(graph, each)), Task) for each in task.dependencies)
    return TaskRef(key) if waits else task


def _is_held(graph: Graph, key: Any) -> bool:
    key = _resolve(graph, key)
    if key not in graph:  # `dask.optimize` drops the futures of a persisted array
        return True
    value = graph[key]
    return isinstance(value, DataNode | np.ndarray) or is_instance(value, "distributed", "Future")


def _annotations_of(arrays: Sequence[Any]) -> Annotations:
    found: Annotations = {}
    for array in arrays:
        for layer in getattr(array.__dask_graph__(), "layers", {}).values():
            for name, value in (layer.annotations or {}).items():
                if name in _ANNOTATIONS:
                    values = found.setdefault(name, defaultdict(_ANNOTATIONS[name]))
                    values.update({key: value(key) if callable(value) else value for key in layer})
    return found


def _with_known_lengths(array: da.Array) -> da.Array:
    return array.copy().compute_chunk_sizes() if np.isnan(array.shape).any() else array


@dataclass(frozen=True)
class OnChunk:
    """Calls a row function on one chunk. Its token spares Dask from hashing a whole model."""

    function: RowFunction
    dtype: Any
    names: ResultNames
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


@dataclass(kw_only=True, repr=False)
class ArraySource(Source):
    array: da.Array
    weights: da.Array | None = None  # that came with it

    @classmethod
    def of(cls, array: da.Array) -> ArraySource:
        check_shape(array.shape)
        check_dtype(array.dtype)
        array = _with_known_lengths(array) if np.isnan(array.shape[1]) else array
        return cls(name="the input", array=array, n_features=int(array.shape[1]), dtype=array.dtype)

    def numbered(self) -> Source:
        return replace(self, array=_with_known_lengths(self.array))

    def _chunks(self, weights: Any) -> Chunks:
        arrays = [self.array]
        if weights is not None:
            arrays[0] = _with_known_lengths(self.array)
            arrays.append(_aligned_weights(weights, arrays[0].chunks[0]))
        annotations = _annotations_of(arrays)  # which optimizing would lose
        if not (annotations or dask.config.get("array.query-planning", None)):
            arrays = dask.optimize(*arrays)  # together, so that they share what they have in common
        graph = {
            key: task for array in arrays for key, task in dict(array.__dask_graph__()).items()
        }
        array = arrays[0]
        keys: list[Any] = array.__dask_keys__()
        apart, weight_nodes = {key for values in annotations.values() for key in values}, None
        if weights is not None:  # a chunk that the weights are made from must be made only once
            used = (
                getattr(task, "dependencies", ())
                for task in graph.values()
                if not isinstance(task, Alias)
            )
            apart |= {_resolve(graph, key) for each in used for key in each}
            weight_nodes = [node_of(graph, key, apart) for key in arrays[1].__dask_keys__()]
        nodes = [
            Task(
                None,
                _array_chunk,
                self.n_features,
                weight_nodes and weight_nodes[i],
                *(node_of(graph, key, apart) for key in row),
            )
            for i, row in enumerate(keys)
        ]
        held = array.numblocks[1] == 1 and all(_is_held(graph, row[0]) for row in keys)
        # The size of sparse chunks cannot be told from their shape.
        if np.isnan(array.shape[0]) or not isinstance(da.utils.meta_from_array(array), np.ndarray):
            return Chunks(graph, nodes, self.n_features, persisted=held, annotations=annotations)
        return Chunks(
            graph,
            nodes,
            self.n_features,
            array.chunks[0],
            math.prod(array.shape) * array.dtype.itemsize,
            held,
            annotations=annotations,
        )

    def _map_rows(self, function: RowFunction, dtype: Any, names: ResultNames) -> da.Array:
        starts = np.cumsum([0, *self.array.chunks[0][:-1]])
        label = partial(_label_chunk, OnChunk(function, dtype, names), self.n_features)
        widths = () if isinstance(names, str) else ((len(names),),)
        meta = np.empty((0,) * (1 + len(widths)), dtype)
        places = [(start, number) for number, start in enumerate(starts.tolist())]
        return _array_of(label, places, (self.array.chunks[0], *widths), meta, self.array)


def _label_chunk(on_chunk: OnChunk, n_features: int, place: tuple[float, int], *pieces: Any) -> Any:
    return on_chunk(_array_chunk(n_features, None, *pieces).rows, *place)


def _array_of(
    function: Callable, items: Sequence[Any], chunks: tuple, meta: Any, rows: Any = None
) -> Any:
    """An array whose chunk i is `function(items[i], *pieces)`, given those of `rows`, if any."""
    name, index = unique_name(), "in"[: len(chunks)]
    if dask.config.get("array.query-planning", None):  # such an array cannot be made from a graph
        boxed = np.fromiter(items, object, len(items))
        arguments = [da.from_array(boxed, 1), "i", *(() if rows is None else (rows, "ij"))]
        sizes = {
            "adjust_chunks": {"i": chunks[0]},
            "new_axes": dict(zip("n", map(sum, chunks[1:]), strict=False)),
        }
        return da.blockwise(
            partial(_on_box, function),
            index,
            *arguments,
            align_arrays=False,
            meta=meta,
            token=name,
            **sizes,
        )
    # Not `map_blocks`, which copies every chunk when it drops an axis. A model is a task of its
    # own, so that a worker is sent it only once.
    model = f"model-{name}"
    layer: Graph = {} if rows is None else {model: DataNode(model, function)}
    needs = [()] * len(items) if rows is None else rows.__dask_keys__()
    for i, (item, pieces) in enumerate(zip(items, needs, strict=True)):
        key, own = (name, i, *[0] * len(chunks[1:])), function if rows is None else TaskRef(model)
        layer[key] = Task(key, operator.call, own, DataNode(None, item), *map(TaskRef, pieces))
    graph = HighLevelGraph.from_collections(
        name, layer, dependencies=[] if rows is None else [rows]
    )
    return da.Array(graph, name, chunks, meta=meta)


def _on_box(function: Callable, box: np.ndarray, pieces: Sequence[Any] = ()) -> Any:
    return function(box[0], *pieces)


def _aligned_weights(weights: Any, lengths: Sequence[int]) -> da.Array:
    if is_instance(weights, "dask.dataframe", "Series"):
        weights = weights.to_dask_array()
    if not isinstance(weights, da.Array):
        weights = da.from_array(checked_weights(weights, sum(lengths)), name=False)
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


def stacked_rows(source: PartsSource) -> da.Array:
    meta: Any = np.empty((0, 0), source.dtype)
    if source.sparse_nbytes is not None:
        from scipy.sparse import csr_matrix

        meta = csr_matrix(meta)
    return _stacked(source, "rows", (source.n_features,), meta)


def stacked_weights(source: PartsSource) -> da.Array:
    return _stacked(source, "weights", (), np.empty(0))


def _stacked(source: PartsSource, what: str, row_shape: tuple[int, ...], meta: Any) -> da.Array:
    chunks = (tuple(part.n_rows for part in source.parts), *((size,) for size in row_shape))
    return _array_of(partial(_read, what=what), source.parts, chunks, meta)


def _read(part: Part, what: str) -> Any:
    return getattr(part.read(), what)


def unique_name() -> str:
    # Under a name made from the path, a cluster would answer with rows since overwritten.
    return f"open-data-{uuid.uuid4().hex}"
