"""What each format hands over: its columns, and its rows in pieces that can be read again."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import pyarrow as pa

from daskmeans.errors import InputError
from daskmeans.io.tables.limits import MAX_COLUMNS


class Piece(Protocol):
    """Consecutive rows, picklable."""

    @property
    def n_rows(self) -> int: ...

    def batches(self, fields: Sequence[str]) -> Iterator[pa.RecordBatch]: ...


@dataclass(frozen=True)
class Column:
    name: str  # also the field of the pieces that holds its values unchanged
    type: pa.DataType
    numbers: str | None = None  # the field that holds its values as numbers, if one does
    left_out: str | None = None  # why it is no feature unless it is named
    fault: str | None = None  # why it cannot be read as numbers although it mostly holds them
    absent_from: str | None = None  # a file that lacks it
    is_index: bool = False  # its writer called it the index, or gave it no name


@dataclass(frozen=True)
class Table:
    name: str
    columns: Sequence[Column]
    pieces: Sequence[Piece]
    missing_words: tuple[str, ...] = ()  # text that stands for a missing value

    def values(self, field: str) -> Iterator[pa.Array]:
        for piece in self.pieces:
            for batch in piece.batches([field]):
                yield batch.column(field)


def fold(name: str) -> str:
    """The name without the differences that people do not mean: case, spacing, Unicode form."""
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", name).casefold())


def is_list(type_: pa.DataType) -> bool:
    return isinstance(type_, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def is_text(type_: pa.DataType) -> bool:
    return type_ in (pa.string(), pa.large_string(), pa.string_view())


def check_column_count(count: int, file_name: str) -> None:
    if count > MAX_COLUMNS:
        raise InputError(
            f"{file_name} has {count:,} columns, and the limit is {MAX_COLUMNS:,}; "
            "store such rows as Zarr, or as one list column in Parquet"
        )
