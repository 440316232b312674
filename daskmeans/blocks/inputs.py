"""One face for every kind of input: its chunks for a fit, and results in its own kind."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from dask import is_dask_collection
from dask.task_spec import Task

from daskmeans.blocks.block import Block, block_bytes
from daskmeans.blocks.execution import local_threads, stream_here
from daskmeans.blocks.loading import Chunk, Chunks, no_rows, open_blocks
from daskmeans.blocks.values import (
    check_dtype,
    check_shape,
    check_weights_shape,
    column_names,
    frame_dtype,
    is_instance,
    to_rows,
    to_weights,
)
from daskmeans.errors import InputError
from daskmeans.kernels.hashing import uniforms
from daskmeans.kernels.rows import Rows, is_sparse, nbytes_of

RowFunction = Callable[[Rows, int], np.ndarray]  # of some rows and the first one's number

_MOST_HELD_TEXT_BYTES = 2**29  # the system caches the parsed copy, so more would be held twice


class Input(ABC):
    n_features: int
    dtype: np.dtype
    columns: tuple[str, ...] | None = None
    schema: Mapping[str, Any] = {}  # how the features were read from files
    lazy = True

    @abstractmethod
    def chunks(self, weights: Any = None) -> Chunks: ...

    def map_rows(self, function: RowFunction, dtype: Any, names: str | Sequence[str]) -> Any:
        """For each row a value, or one for each of several `names`. Lazy if the input is."""
        raise InputError("this input can be fitted but not labelled in place")

    def select(self, columns: Sequence[str]) -> Input:
        """The same input with just these columns, in this order."""
        raise InputError(f"the input's columns must be {list(columns)}, got {self.columns}")

    def sample(self, n: int, seed: int) -> Rows:
        """About `n` rows, drawn uniformly."""
        with open_blocks(self.chunks(), persist=False) as blocks:
            return blocks.sample(_draw, n / blocks.n_rows, seed).collect().rows


def _draw(block: Block, share: float, seed: int) -> Block:
    return block.take(np.flatnonzero(uniforms(seed, block.row_numbers()) < share))


def as_input(data: Any) -> Input:
    if isinstance(data, Input):
        return data
    if is_instance(data, "xarray", "DataArray"):
        from daskmeans.blocks.lazy_inputs import GridInput

        return GridInput(data)
    if is_dask_collection(data):
        from daskmeans.blocks.lazy_inputs import ArrayInput, FrameInput

        if is_instance(data, "dask.dataframe", "Series"):
            check_shape((np.nan,))
        if is_instance(data, "dask.dataframe", "DataFrame"):
            return FrameInput(data)
        if is_instance(data, "dask.array", "Array"):
            return ArrayInput(data)
        raise InputError(
            f"cannot cluster a Dask {type(data).__name__}; give an array or a DataFrame"
        )
    return MemoryInput(data)


class MemoryInput(Input):
    """An array, memory map, table or sparse matrix of this process. It is never sent anywhere."""

    lazy = False

    def __init__(self, data: Any) -> None:
        self._is_frame = is_instance(data, "pandas", "DataFrame")
        if isinstance(data, str) or hasattr(data, "__fspath__"):
            raise InputError("the input must be data, not a path; read it with open_data(path)")
        if not (self._is_frame or is_sparse(data) or isinstance(data, np.ndarray)):
            try:
                data = data.tocsr() if hasattr(data, "tocsr") else np.asarray(data)
            except ValueError as error:
                raise InputError(f"the input is not a table of numbers: {error}") from None
        check_shape(data.shape)
        self.n_rows, self.n_features = data.shape
        if self._is_frame:
            self.columns = column_names(data)
        else:
            check_dtype(data.dtype)
        self._data = to_rows(data) if is_sparse(data) else data

    @cached_property
    def dtype(self) -> np.dtype:  # type: ignore[override]
        # Not before it is needed: `select` may drop text columns.
        return frame_dtype(self._data) if self._is_frame else self._data.dtype

    @property
    def _nbytes(self) -> int:
        if is_sparse(self._data):
            return nbytes_of(self._data)
        return self.n_rows * self.n_features * self.dtype.itemsize

    def chunks(self, weights: Any = None) -> Chunks:
        if weights is not None:
            weights = to_weights(weights)
            weights = np.full(self.n_rows, weights) if weights.ndim == 0 else weights
            check_weights_shape(weights.shape, self.n_rows)
        parts = self._parts(self._nbytes)
        nodes = [
            Task(None, self._chunk, part, None if weights is None else weights[part])
            for part in parts
        ]
        lengths = [part.stop - part.start for part in parts]
        usable_as_is = isinstance(self._data, np.ndarray) and self._data.flags.c_contiguous
        return Chunks({}, nodes, self.n_features, lengths, self._nbytes, usable_as_is, here=True)

    def map_rows(self, function: RowFunction, dtype: Any, names: str | Sequence[str]) -> np.ndarray:
        if self.n_rows == 0:
            raise no_rows(self.n_features)
        out = np.empty(self.n_rows if isinstance(names, str) else (self.n_rows, len(names)), dtype)

        def fill(part: slice) -> None:
            out[part] = function(self._chunk(part, None).rows, part.start)

        parts = self._parts(self._nbytes + out.nbytes)
        for _ in stream_here(local_threads(), fill, parts):
            pass
        return out

    def select(self, columns: Sequence[str]) -> Input:
        return MemoryInput(self._data[list(columns)])

    def _parts(self, nbytes: int) -> list[slice]:
        step = max(1, -(-self.n_rows // max(1, round(nbytes / block_bytes(nbytes)))))
        return [slice(i, min(i + step, self.n_rows)) for i in range(0, self.n_rows, step)]

    def _chunk(self, part: slice, weights: np.ndarray | None) -> Chunk:
        return Chunk(
            to_rows(self._data.iloc[part] if self._is_frame else self._data[part]), weights
        )


class PartsInput(Input):
    """Files, as a reader describes them: parts that know their length and can read themselves."""

    def __init__(self, source: Any) -> None:
        self._source = source
        self.n_features, self.dtype = source.n_features, source.dtype
        self.columns, self.schema = source.columns, source.schema

    def chunks(self, weights: Any = None) -> Chunks:
        if weights is not None:
            raise InputError(
                "the weights of a file come from one of its columns; name it in weights"
            )
        source = self._source
        nbytes = source.sparse_nbytes or source.n_rows * self.n_features * self.dtype.itemsize
        nodes = [Task(None, _read, part) for part in source.parts]
        lengths, too_large = [part.n_rows for part in source.parts], nbytes > _MOST_HELD_TEXT_BYTES
        return Chunks(
            {}, nodes, self.n_features, lengths, nbytes, streams=source.parsed and too_large
        )


def _read(part: Any) -> Chunk:
    batch = part.read()
    return Chunk(to_rows(batch.rows), batch.weights)


def relabelled(labels: Any, table: np.ndarray) -> Any:
    """`table[labels]`, for labels of any kind that `Input.map_rows` gives."""
    if is_instance(labels, "xarray", "DataArray"):
        return labels.copy(data=relabelled(labels.data, table))
    if is_instance(labels, "dask.array", "Array"):
        return labels.map_blocks(table.take, dtype=table.dtype)
    if is_dask_collection(labels):
        return labels.map_partitions(_relabelled_series, table, meta=(labels.name, table.dtype))
    return table[labels]


def _relabelled_series(labels: Any, table: np.ndarray) -> Any:
    return type(labels)(table[labels.to_numpy()], labels.index, name=labels.name)
