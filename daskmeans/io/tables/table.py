"""What each format hands over: its columns, and its rows in pieces that can be read again."""

from __future__ import annotations

import difflib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from daskmeans.errors import InputError
from daskmeans.io.schema import fold

MAX_COLUMNS = 20_000
POSITION = "\n"  # the field that holds each row's position in the input; no column has this name


class Reader(Protocol):
    """Consecutive rows, picklable."""

    def batches(self, fields: Sequence[str]) -> Iterator[pa.RecordBatch]: ...


@dataclass(frozen=True)
class Piece:
    """The rows of a reader that meet the conditions, and where they lie in the input."""

    reader: Reader
    n_rows: int
    first: int | None  # the position of the reader's first row; None if it holds `POSITION`
    origin: str = ""  # the file
    origin_start: int = 0  # the position of the file's first row
    conditions: Sequence[Any] = ()

    def batches(self, fields: Sequence[str]) -> Iterator[pa.RecordBatch]:
        counts = self.first is not None and POSITION in fields
        wanted = dict.fromkeys([*fields, *(condition.field for condition in self.conditions)])
        position = self.first or 0
        for batch in self.reader.batches([f for f in wanted if f != POSITION or not counts]):
            if counts:
                positions = pa.array(np.arange(position, position := position + batch.num_rows))
                batch = batch.append_column(POSITION, positions)
            if self.conditions:
                meets = reduce(pc.and_, (each(batch) for each in self.conditions))
                batch = without_views(batch).filter(meets)
            if batch.num_rows:
                yield batch.select(fields)

    @property
    def is_remote(self) -> bool:
        return getattr(self.reader, "is_remote", False)

    def counted(self) -> Piece:
        batches = self.batches([self.conditions[0].field])
        return replace(self, n_rows=sum(batch.num_rows for batch in batches))

    def place(self, index: int) -> str:
        position = (self.first or 0) + index
        if self.first is None or self.conditions:
            position = np.concatenate([batch[0] for batch in self.batches([POSITION])])[index]
        return place_of(position - self.origin_start, self.origin)


def place_of(row: int, origin: str) -> str:
    """Rows count from 0 everywhere, as in the labels and in pandas."""
    return f"row {row:,}" + (f" of {origin}" if origin else "")


@dataclass(frozen=True)
class Column:
    name: str  # also the field of the pieces that holds its values unchanged
    type: pa.DataType
    numbers: str | None = None  # the field that holds its values as numbers, if one does
    left_out: str | None = None  # why it is no feature unless it is named
    guessed: bool = False  # it holds numbers, and `left_out` is a guess
    fault: str | None = None  # why it cannot be read as numbers although it mostly holds them
    unusable: str | None = None  # why it cannot be read at all
    is_index: bool = False  # its writer called it the index, or gave it no name


@dataclass(frozen=True)
class Table:
    name: str
    columns: Sequence[Column]
    pieces: Sequence[Piece]
    missing_words: tuple[str, ...] = ()  # text that stands for a missing value
    skips_rows: bool = False  # positions are not just 0, 1, 2, ...

    def values(self, field: str) -> Iterator[pa.Array]:
        for piece in self.pieces:
            for batch in piece.batches([field]):
                yield batch.column(field)

    def has(self, name: str) -> bool:
        return name in self._exact or fold(name) in self._folded

    def find(self, name: str, asker: str) -> Column:
        """The column of this name, or else the only one whose name folds to the same."""
        matches = [self._exact[name]] if name in self._exact else self._folded.get(fold(name), [])
        if len(matches) > 1:
            names = [column.name for column in matches]
            raise InputError(f'{asker} names "{name}", which could be any of {names}')
        if not matches:
            close = difflib.get_close_matches(name, self._exact, n=1)
            listed = ", ".join(list(self._exact)[:20]) + (", ..." if len(self._exact) > 20 else "")
            hint = f'did you mean "{close[0]}"?' if close else f"its columns are {listed}"
            raise InputError(f'{self.name} lacks column "{name}", which {asker} names; {hint}')
        return matches[0]

    @cached_property
    def _exact(self) -> dict[str, Column]:
        return {column.name: column for column in self.columns}

    @cached_property
    def _folded(self) -> dict[str, list[Column]]:
        folded: dict[str, list[Column]] = {}
        for column in self.columns:
            folded.setdefault(fold(column.name), []).append(column)
        return folded


def typed_column(name: str, type_: pa.DataType, *, is_index: bool = False) -> Column:
    """A column of a format that declares its types."""
    left_out, is_numeric = _why_left_out(type_)
    spark = pa.types.is_struct(type_) and {*type_.names} == {"type", "size", "indices", "values"}
    if spark:
        left_out = "it holds Spark's vectors; make them lists with vector_to_array"
    left_out = "it is the index" if is_index else left_out
    return Column(name, type_, name if is_numeric else None, left_out, spark, is_index=is_index)


def _why_left_out(type_: pa.DataType) -> tuple[str | None, bool]:
    """Why a column of this type is no feature by default, and whether it can be made one."""
    kinds = pa.types
    if kinds.is_floating(type_) or kinds.is_integer(type_):
        return None, True
    if kinds.is_decimal(type_) or kinds.is_duration(type_):
        return None, True
    if kinds.is_dictionary(type_):
        return "it holds categories", _why_left_out(type_.value_type)[1]
    if is_list(type_):
        if is_list(type_.value_type) or _why_left_out(type_.value_type)[0]:
            return f"it holds lists of {type_.value_type}", False
        return None, True
    if kinds.is_boolean(type_):
        return "it holds true and false", True
    if kinds.is_null(type_):
        return "it is empty", True
    if is_text(type_):
        return "it holds text", True
    return f"it holds values of type {type_}", False


def absent_from(name: str, file_name: str | None) -> str | None:
    """Why a column is unusable, if a file lacks it."""
    return file_name and (
        f'column "{name}" is missing from {file_name}, though other files have it; '
        "leave it out with exclude="
    )


def is_list(type_: pa.DataType) -> bool:
    kinds = pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.FixedShapeTensorType
    return isinstance(type_, kinds)


def is_text(type_: pa.DataType) -> bool:
    return type_ in (pa.string(), pa.large_string(), pa.string_view())


def decoded(values: pa.Array) -> pa.Array:
    """Without the encodings that Arrow's functions do not take."""
    if pa.types.is_dictionary(values.type):
        values = decoded(values.dictionary).take(values.indices)
    if isinstance(values.type, pa.BaseExtensionType):  # such as a UUID or a tensor
        values = values.storage
    if pa.types.is_floating(values.type):
        values = values.cast(pa.float32()) if values.type == pa.float16() else values
        values = pc.if_else(pc.is_nan(values), None, values)
    return values.cast(pa.large_string()) if values.type == pa.string_view() else values


def without_views(rows: Any) -> Any:
    """A batch or table whose text, as Polars gives it, Arrow can filter and pandas can hold."""
    views = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
    return rows.cast(pa.schema([f.with_type(views.get(f.type, f.type)) for f in rows.schema]))


def check_column_count(count: int, file_name: str) -> None:
    if count > MAX_COLUMNS:
        raise InputError(
            f"{file_name} has {count:,} columns, and the limit is {MAX_COLUMNS:,}; "
            "store such rows as Zarr, or as one list column in Parquet"
        )
