"""Dask DataFrames as sources, and tables as Dask DataFrames of their features."""

from __future__ import annotations

import weakref
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, cast

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
from dask.base import tokenize
from dask.task_spec import Task

from daskmeans.blocks.loading import Chunk, Chunks
from daskmeans.errors import InputError
from daskmeans.io.arrays.dask_arrays import ArraySource, OnChunk, node_of, unique_name
from daskmeans.io.arrays.values import to_weights
from daskmeans.io.source import (
    Part,
    PartsSource,
    ReadOptions,
    ResultNames,
    RowFunction,
    Source,
    warn_of_unseen,
)
from daskmeans.io.tables.choice import Needs, choose_columns, is_encoded
from daskmeans.io.tables.conditions import Condition, conditions_on
from daskmeans.io.tables.frames import NAME, FramePart, PandasReader, columns_of, labels_of
from daskmeans.io.tables.part import Recipe, TablePart
from daskmeans.io.tables.table import Piece, Table, is_list, without_views
from daskmeans.kernels.rows import Rows

_WEIGHTS = "__daskmeans_weights__"
_PARTITION = "its partition"
_PARTITION_BYTES = 32 * 2**20

# For each result of `open_data`, by its id: its token, and the source that it was made from.
_origins: dict[int, tuple[str, Source]] = {}


@dataclass(frozen=True)
class _PartitionsReader:
    """Computes partitions in turn, for as long as the choice of columns needs to look at them."""

    frame: Any

    def batches(self, fields: Sequence[str]) -> Iterator[pa.RecordBatch]:
        labels = labels_of(self.frame)
        for partition in self.frame[[labels[name] for name in fields]].partitions:
            yield from PandasReader(partition.compute()).batches(fields)


@dataclass(frozen=True)
class _Reading:
    """What a task needs to read a partition. Its token spares Dask from hashing it."""

    recipe: Recipe
    conditions: Sequence[Condition]
    token: str = field(default_factory=unique_name)

    def __dask_tokenize__(self) -> str:
        return self.token

    def chunk(self, partition: pd.DataFrame) -> Chunk:
        return FramePart(partition, self.recipe, 0, len(partition), _PARTITION).read().as_chunk()

    def part(self, partition: pd.DataFrame) -> TablePart:
        piece = Piece(PandasReader(partition), len(partition), 0, _PARTITION, 0, self.conditions)
        piece = piece.counted() if self.conditions else piece
        return TablePart([piece], self.recipe, piece.n_rows, skips_rows=True)


@dataclass(kw_only=True, repr=False)
class FrameSource(Source):
    frame: Any
    reading: _Reading
    starts: tuple[int, ...] | None = None  # of the partitions
    origin: Source | None = None  # which knows its length, and so saves a read that counts the rows

    def numbered(self) -> Source:
        frame = self.frame.optimize()  # or the optimizer might join the partitions afterwards
        lengths = dask.compute(*map(dask.delayed(len), frame.to_delayed(optimize_graph=False)))
        return replace(self, frame=frame, starts=tuple(np.cumsum([0, *lengths]).tolist()))

    @classmethod
    def of(cls, frame: Any, options: ReadOptions) -> FrameSource:
        if isinstance(frame, pd.DataFrame):
            count = int(frame.memory_usage().sum() // _PARTITION_BYTES) + 1
            with dask.config.set({"dataframe.convert-string": False}):  # lists would become text
                frame = dd.from_pandas(frame, npartitions=count, sort=False)
        needs, (token, origin) = Needs(options), _origins.get(id(frame), ("", None))
        origin = origin if token and token == tokenize(frame) else None  # or it was assigned to
        wanted = [label for name, label in labels_of(frame).items() if needs.numbers(name)]
        wanted += [label for name, label in labels_of(frame).items() if needs.text(name)]

        @cache
        def first_rows() -> pd.DataFrame:
            return next((p for p in (each.compute() for each in frame.partitions) if len(p)), empty)

        empty = dd.utils.make_meta(frame)
        columns = columns_of(
            frame, lambda label: (first_rows() if label in wanted else empty)[label]
        )
        table = Table(NAME, columns, [], tuple(options.na_values))
        conditions = conditions_on(table, options.where)
        table = replace(
            table, pieces=[Piece(_PartitionsReader(frame), 0, 0, conditions=conditions)]
        )
        for name in options.categorical if origin else ():
            if not (table.has(name) or is_encoded(table, name)):
                raise InputError(
                    f'open_data has not read column "{name}"; give categorical= to open_data'
                )
        choice = choose_columns(table, options)
        used = {*choice.recipe.fields(with_kept=True), *(each.field for each in conditions)}
        if len(used) < len(columns):  # so that a reader need not read the others
            frame = frame[[label for name, label in labels_of(frame).items() if name in used]]
        reading = _Reading(choice.recipe, conditions)
        source = cls(frame=frame, reading=reading, **choice.describe(table))
        if origin and origin.columns == source.columns and options.as_given:
            source.schema, source.origin = origin.schema, origin
        return source

    def chunks_to_fit(self, weights: Any = None) -> Chunks:
        origin = self.origin
        if (
            weights is None
            and isinstance(origin, PartsSource)
            and not cast(TablePart, origin.parts[0]).recipe.weights
        ):
            return replace(origin.chunks(), here=False)
        return self.chunks(weights)

    def _chunks(self, weights: Any) -> Chunks:
        frame = self.frame
        if isinstance(weights, dd.Series) and weights.npartitions == frame.npartitions:
            # In one task, rows and weights stay together even if a shuffle reorders them. `assign`
            # would join on the index, which often starts again in each partition.
            meta: Any = {**frame.dtypes.to_dict(), _WEIGHTS: np.float64}
            frame = frame.map_partitions(
                _beside, weights, meta=meta, align_dataframes=False, enforce_metadata=False
            )
        elif weights is not None:
            meta = np.empty((0, self.n_features), self.dtype)
            return ArraySource.of(frame.map_partitions(_rows, self.reading, meta=meta)).chunks(
                weights
            )
        frame = frame.optimize()
        graph = dict(frame.__dask_graph__())
        keys = frame.__dask_keys__()
        nodes = [Task(None, _chunk, node_of(graph, key), self.reading) for key in keys]
        return Chunks(graph, nodes, self.n_features)

    def _map_rows(self, function: RowFunction, dtype: Any, names: ResultNames) -> Any:
        meta = (names, dtype) if isinstance(names, str) else dict.fromkeys(names, dtype)
        # As a task of its own, so that a worker is sent the model only once.
        on_chunk = dask.delayed(OnChunk(function, dtype, names), traverse=False)
        return self.frame.map_partitions(
            _on_partition, on_chunk, self.reading, self.starts, meta=meta
        )


def _rows(partition: pd.DataFrame, reading: _Reading) -> Rows:
    return reading.chunk(partition).rows


def _beside(partition: pd.DataFrame, weights: pd.Series) -> pd.DataFrame:
    if not partition.index.equals(weights.index):
        raise InputError(
            "the weights or labels are a Dask Series whose partitions have another index than "
            "the input's; take them from the same DataFrame, or pass an array to go by position"
        )
    return partition.assign(**{_WEIGHTS: to_weights(weights)})


def _chunk(partition: pd.DataFrame, reading: _Reading) -> Chunk:
    weights = to_weights(partition[_WEIGHTS]) if _WEIGHTS in partition.columns else None
    return reading.chunk(partition)._replace(weights=weights)


def _on_partition(
    partition: pd.DataFrame,
    on_chunk: OnChunk,
    reading: _Reading,
    starts: Any,
    partition_info: Any = None,
) -> Any:
    number = partition_info["number"]
    values = on_chunk(reading.chunk(partition).rows, starts[number] if starts else np.nan, number)
    if isinstance(on_chunk.names, str):
        return pd.Series(values, partition.index, name=on_chunk.names, copy=False)
    return pd.DataFrame(values, partition.index, list(on_chunk.names), copy=False)


@dataclass(frozen=True)
class _Placed:
    part: Part
    first_row: int

    def __dask_tokenize__(self) -> int:
        # The maker's token is unique, and hashing a part takes a millisecond.
        return self.first_row


@dataclass(frozen=True)
class _FeaturesMaker:
    """Makes a partition of features, with the weights in a column named `token`."""

    columns: tuple[str, ...]
    index: tuple[str, ...]  # the kept columns that are the index
    needs_positions: bool
    token: str = field(default_factory=unique_name)

    def __dask_tokenize__(self) -> str:
        return self.token

    def __call__(self, placed: _Placed, own_index: pd.Index | None = None) -> pd.DataFrame:
        batch = placed.part.read(with_kept=bool(self.index) or self.needs_positions)
        warn_of_unseen(batch.unseen)
        index = pd.RangeIndex(placed.first_row, placed.first_row + placed.part.n_rows)
        if self.index and batch.kept is not None:
            index = _as_index(batch.kept.select(self.index))
        elif batch.positions is not None:
            index = pd.Index(batch.positions) if own_index is None else own_index[batch.positions]
        frame = pd.DataFrame(batch.rows, index, list(self.columns), copy=False)
        return frame if batch.weights is None else frame.assign(**{self.token: batch.weights})


def _as_index(kept: pa.Table) -> pd.Index:
    # Arrow's types, because NumPy's would turn integers with gaps into floats.
    frame = without_views(kept).to_pandas(types_mapper=pd.ArrowDtype, ignore_metadata=True)
    for name in (each.name for each in kept.schema if is_list(each.type)):  # cannot be hashed
        frame[name] = pd.Series([v if v is None else tuple(v) for v in kept[name].to_pylist()])
    return frame.set_index(kept.column_names).index


def _features_of(partition: pd.DataFrame, reading: _Reading, make: _FeaturesMaker) -> pd.DataFrame:
    return make(_Placed(reading.part(partition), 0), partition.index)


def features_frame(source: Source, weighted: bool) -> Any:
    """The features, indexed by the columns that were kept on request, and perhaps the weights."""
    columns, index = source.columns or (), source.asked_for
    if isinstance(source, FrameSource):
        make = _FeaturesMaker(columns, index, True)
        meta = _features_of(dd.utils.make_meta(source.frame), source.reading, make)
        arguments = _features_of, source.reading, make
        frame = source.frame.map_partitions(*arguments, meta=meta, clear_divisions=bool(index))
    else:
        assert isinstance(source, PartsSource)
        make, starts = _FeaturesMaker(columns, index, source.skips_rows), source.starts
        meta = make(_Placed(replace(source.parts[0], pieces=(), n_rows=0), 0))  # type: ignore[type-var]
        divisions = None if index or source.skips_rows else (*starts[:-1], starts[-1] - 1)
        parts = list(map(_Placed, source.parts, starts))
        with dask.config.set({"dataframe.convert-string": False}):  # or tuples would become text
            frame = dd.from_map(make, parts, meta=meta, divisions=divisions, label="open-data")
    features = frame[list(columns)] if weighted else frame
    _origins[id(features)] = tokenize(features), source
    weakref.finalize(features, _origins.pop, id(features))
    return (features, frame[make.token].rename("weight")) if weighted else features
