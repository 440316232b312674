"""`Source`: any input, with its features chosen, ready to be fitted or labelled."""

from __future__ import annotations

import warnings
from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import accumulate
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from dask.task_spec import Task

from daskmeans.blocks.block import block_bytes
from daskmeans.blocks.loading import Chunk, Chunks, no_rows
from daskmeans.blocks.threads import local_threads, stream_here
from daskmeans.errors import RowError
from daskmeans.io.arrays.values import check_same_order, checked_weights, to_rows
from daskmeans.io.schema import Schema
from daskmeans.kernels.rows import Rows, take_rows

if TYPE_CHECKING:
    import pyarrow as pa

    from daskmeans.io.grids.grid import Grid

RowFunction = Callable[[Rows, int], np.ndarray]  # of some rows and the first one's number
ResultNames = str | Sequence[str]  # of a row function's one value, or of its several

_MOST_HELD_TEXT_BYTES = 2**29  # the system caches the parsed copy, so more would be held twice
_MOST_RESULTS = 2**22  # that a row function makes at once


@dataclass(frozen=True)
class ReadOptions:
    """The reading options of `open_data` and of the command line."""

    columns: Sequence[str] | None = None
    exclude: Sequence[str] = ()
    keep: Sequence[str] = ()
    weights: str | None = None
    categorical: Sequence[str] = ()
    where: Sequence[str] = ()
    variables: Sequence[str] | None = None
    feature_dims: Sequence[str] = ()
    sep: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    no_header: bool = False
    skip_rows: int | None = None
    na_values: Sequence[str] = ()
    sheet: str | None = None
    storage_options: Mapping[str, Any] = field(default_factory=dict, repr=False)
    schema: Schema | None = None  # a model's: read the same features
    learns_levels: bool = False  # add the levels that the model lacks to its features
    as_given: bool = False  # an estimator's own input, in which every column but a key is a feature


@dataclass(kw_only=True, repr=False)
class Source(ABC):
    name: str  # for messages; never holds credentials
    n_features: int
    dtype: np.dtype
    schema: Schema = field(default_factory=Schema)
    kept: tuple[str, ...] = ()  # columns that are carried to the labels
    asked_for: tuple[str, ...] = ()  # those of them that the user named; the others are ids
    left_out: Mapping[str, str] = field(default_factory=dict)  # column -> why it is no feature
    guessed: tuple[str, ...] = ()  # those of them that hold numbers, and are left out on a guess
    grid: Grid | None = None
    feature_weights: np.ndarray | None = None  # multiply each feature's squared differences
    lazy: bool = True  # whether results for its rows are Dask collections
    index: Any = None  # of a pandas table that is in memory

    @property
    def columns(self) -> tuple[str, ...] | None:
        return self.schema.names

    def chunks(self, weights: Any = None) -> Chunks:
        """The rows for a fit. `weights` has a value for each."""
        return self._chunks(self.grid.for_rows(weights) if self.grid else weights)

    def chunks_to_fit(self, weights: Any = None) -> Chunks:
        """As `chunks`, but they may lack the index."""
        return self.chunks(weights)

    def map_rows(self, function: RowFunction, dtype: Any, names: ResultNames) -> Any:
        """The function's result for each row, in the input's own kind of container."""
        values = self._map_rows(function, dtype, names)
        return self.grid.as_map(values, names) if self.grid else values

    def numbered(self) -> Source:
        """The same rows, such that `map_rows` knows each one's number. This may read them."""
        return self

    def place(self, row: int) -> str:
        """Where a user finds this row."""
        return f"row {row:,}"

    @contextmanager
    def naming_rows(self) -> Iterator[None]:
        try:
            yield
        except RowError as error:
            raise error.at(self.place(error.row)) from None

    @abstractmethod
    def _chunks(self, weights: Any) -> Chunks: ...

    @abstractmethod
    def _map_rows(self, function: RowFunction, dtype: Any, names: ResultNames) -> Any: ...


class Batch(NamedTuple):
    """The rows of one part. Missing values are NaN."""

    rows: Any  # 2-d, a NumPy array or a SciPy CSR matrix
    weights: np.ndarray | None = None
    kept: pa.Table | None = None
    positions: np.ndarray | None = None  # of the rows in the input, if some others were skipped
    unseen: Mapping[str, str] = {}  # column -> one of its levels that the model lacks
    index: Any = None  # of a pandas table

    def as_chunk(self, weights: np.ndarray | None = None) -> Chunk:
        warn_of_unseen(self.unseen)
        return Chunk(to_rows(self.rows), self.weights if weights is None else weights, self.index)


def warn_of_unseen(levels: Mapping[str, str]) -> None:
    for column, level in levels.items():
        warnings.warn(
            f'column "{column}" has levels that the model has not seen, such as {level!r}; their '
            "rows are 0 for every known level until a warm start learns them",
            stacklevel=2,
        )


class Part(ABC):
    """A small, picklable recipe for some tens of MB of consecutive rows."""

    n_rows: int

    @abstractmethod
    def read(self, *, with_kept: bool = False) -> Batch: ...

    def place(self, index: int) -> str | None:
        """Where a user finds this part's row `index`, if its number in the source does not say."""
        return None


@dataclass(kw_only=True, repr=False)
class PartsSource(Source):
    """Parts that know their length, and can be read anywhere and in any order.

    Unless the source is lazy, its rows are in this process's memory, and are never sent away.
    """

    parts: Sequence[Part]
    sparse_nbytes: int | None = None  # the size in memory, if the rows are sparse
    parsed: bool = False  # the parts read a binary copy of text, which is cheap to read again
    borrowed: bool = False  # reading a part copies nothing
    skips_rows: bool = False  # batches have positions
    local_path: str | None = None  # one that workers must see

    @property
    def starts(self) -> list[int]:
        """The number of each part's first row, and then the number of rows."""
        return list(accumulate((part.n_rows for part in self.parts), initial=0))

    @property
    def n_rows(self) -> int:
        return self.starts[-1]

    def place(self, row: int) -> str:
        index = bisect_right(self.starts, row) - 1
        return self.parts[index].place(row - self.starts[index]) or super().place(row)

    def _chunks(self, weights: Any) -> Chunks:
        starts = self.starts
        check_same_order(self.index, weights)
        weights = None if weights is None else checked_weights(weights, starts[-1])
        nodes = [
            Task(None, _read, part, None if weights is None else weights[start:][: part.n_rows])
            for part, start in zip(self.parts, starts, strict=False)
        ]
        nbytes = self.sparse_nbytes or starts[-1] * self.n_features * self.dtype.itemsize
        lengths = [part.n_rows for part in self.parts]
        streams = self.parsed and nbytes > _MOST_HELD_TEXT_BYTES
        flags = self.borrowed, not self.lazy, streams
        return Chunks({}, nodes, self.n_features, lengths, nbytes, *flags)

    def _map_rows(self, function: RowFunction, dtype: Any, names: ResultNames) -> Any:
        assert not self.lazy, "files are labelled part by part, or as the result of `open_data`"
        starts = self.starts
        if starts[-1] == 0:
            raise no_rows(self.n_features)
        out = np.empty(starts[-1] if isinstance(names, str) else (starts[-1], len(names)), dtype)
        step = max(_MOST_RESULTS // out[0].size, 1)

        def fill(index: int) -> None:
            rows, start = _read(self.parts[index], None).rows, starts[index]
            for first in range(0, n := rows.shape[0], step):
                some = rows if n <= step else take_rows(rows, slice(first, first + step))
                out[start + first :][: some.shape[0]] = function(some, start + first)

        for _ in stream_here(local_threads(), fill, range(len(self.parts))):
            pass
        return out


def _read(part: Part, weights: np.ndarray | None) -> Chunk:
    return part.read().as_chunk(weights)


def slices_in_memory(n_rows: int, nbytes: int) -> list[slice]:
    """Equal runs of rows, each of which makes a good block."""
    step = max(1, -(-n_rows // max(1, round(nbytes / block_bytes(nbytes)))))
    return [slice(i, min(i + step, n_rows)) for i in range(0, n_rows, step)]
