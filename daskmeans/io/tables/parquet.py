"""Parquet files: a piece is a run of row groups, read where it is needed."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import accumulate
from typing import Any, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from daskmeans.blocks.threads import overlapped
from daskmeans.errors import InputError, RunError
from daskmeans.io.files import File
from daskmeans.io.listing import Listed
from daskmeans.io.source import ReadOptions
from daskmeans.io.tables.choice import Needs
from daskmeans.io.tables.conditions import Condition, column_in, conditions_on
from daskmeans.io.tables.notation import VECTORS_AS_TEXT, Notation, is_vector
from daskmeans.io.tables.ranges import Ranges
from daskmeans.io.tables.table import (
    Column,
    Piece,
    Table,
    absent_from,
    check_column_count,
    decoded,
    is_list,
    is_text,
    typed_column,
)

_BATCH_VALUES = 2**20
_MAX_BATCH_ROWS = 2**15


@dataclass(frozen=True)
class RowGroups:
    file: File
    groups: range
    # The columns that are not stored: partition keys, and an index that pandas kept as a range.
    implied: Mapping[str, pa.Scalar | range]
    int96_unit: str = "us"  # as Spark writes them; nanoseconds end in the year 2262

    def batches(self, fields: Sequence[str]) -> Iterator[pa.RecordBatch]:
        stored, done = [name for name in fields if name not in self.implied], 0
        with self._opened(stored) as reader:
            group = reader.metadata.row_group(self.groups[0])
            per_row = max(len(stored), _longest_list(reader.schema_arrow, group), 1)
            size = min(max(_BATCH_VALUES // per_row, 256), _MAX_BATCH_ROWS)
            for batch in reader.iter_batches(size, self.groups, stored, use_threads=False):
                for name in self.implied.keys() & fields:
                    batch = batch.append_column(
                        name, _spelt_out(self.implied[name], done, len(batch))
                    )
                done += len(batch)
                yield batch.select(fields)

    @contextmanager
    def _opened(self, columns: Sequence[str]) -> Iterator[pq.ParquetFile]:
        footer = _footer(self.file)
        with _stream(self.file, RunError, _byte_ranges(footer, self.groups, columns)) as stream:
            # Buffered reads decode a row group of any size in little memory.
            yield pq.ParquetFile(
                stream,
                metadata=footer,
                buffer_size=2**16 if self.file.is_local else 2**20,
                pre_buffer=False,
                page_checksum_verification=True,
                coerce_int96_timestamp_unit=self.int96_unit,
            )

    @property
    def is_remote(self) -> bool:
        return not self.file.is_local

    def joined_with(self, other: object) -> RowGroups | None:
        """These groups and the next of the same file as one, which opens the file once."""
        if isinstance(other, RowGroups) and (other.file, other.groups[0]) == (
            self.file,
            self.groups.stop,
        ):
            return replace(self, groups=range(self.groups.start, other.groups.stop))
        return None


def _spelt_out(value: pa.Scalar | range, first: int, count: int) -> pa.Array:
    if isinstance(value, range):
        return pa.array(value.start + value.step * np.arange(first, first + count))
    return pa.repeat(value, count)


def _longest_list(schema: pa.Schema, group: pq.RowGroupMetaData) -> int:
    if not any(map(is_list, schema.types)):
        return 1
    n_values = max(group.column(leaf).num_values for leaf in range(group.num_columns))
    return n_values // max(group.num_rows, 1)


@contextmanager
def _stream(
    file: File, failure: type[Exception], ranges: Iterable[tuple[int, int]] = ()
) -> Iterator[object]:
    """`ranges` are the bytes that are going to be read."""
    with file.reading(failure):
        if file.is_local:
            with pa.OSFile(file.path) as native:  # read without the GIL
                yield native
        else:
            yield Ranges(file, ranges)


def _byte_ranges(
    footer: pq.FileMetaData, groups: range, columns: Sequence[str]
) -> Iterator[tuple[int, int]]:
    names = set(columns)
    paths = (footer.schema.column(leaf).path for leaf in range(footer.num_columns))
    leaves = [
        leaf for leaf, path in enumerate(paths) if path in names or path.partition(".")[0] in names
    ]
    for group in map(footer.row_group, groups):
        for chunk in map(group.column, leaves):
            start = min(
                filter(None, [chunk.dictionary_page_offset, chunk.data_page_offset]), default=0
            )
            yield start, start + chunk.total_compressed_size


@lru_cache(maxsize=64)
def _footer(file: File) -> pq.FileMetaData:
    """Remembered because a file of many row groups has a large footer, and many pieces."""
    # A change of the file shows when its rows are read, so a check here would only cost a request.
    with _stream(file if file.is_local else replace(file, stamp=None), InputError) as stream:
        return pq.read_metadata(stream)


def read_parquet(name: str, files: Sequence[Listed], options: ReadOptions) -> Table:
    key_types = _partition_types(files)
    keys = Table(name, [typed_column(*each) for each in key_types.items()], [])
    on_keys = conditions_on(keys, [each for each in options.where if keys.has(column_in(each))])
    pieces: list[Piece] = []
    schemas: dict[str, pa.Schema] = {}
    empty: dict[str, pa.Schema] = {}  # these count only if there are no others
    indexes, partition_keys, int96, n_rows = set(), set(), set(), 0
    wanted = []
    for file, _, folders in files:
        implied = {k: pa.scalar(v, pa.string()).cast(key_types[k]) for k, v in folders.items()}
        row = pa.record_batch({key: pa.repeat(value, 1) for key, value in implied.items()})
        if not any(each.field in implied and not each(row).true_count for each in on_keys):
            wanted.append((file, implied))
    footers = _for_files(files[0].file)(_footer, [file for file, _ in wanted])
    for (file, implied), footer in zip(wanted, footers, strict=True):
        if not footer.num_rows:
            empty[file.name] = footer.schema.to_arrow_schema()
            continue
        schema = footer.schema.to_arrow_schema()
        check_column_count(len(schema), file.name)
        if len(set(schema.names)) < len(schema):
            raise InputError(f"{file.name} has two columns of the same name")
        partition_keys |= implied.keys() - schema.names
        for index in (schema.pandas_metadata or {}).get("index_columns", []):
            if isinstance(index, str):
                indexes.add(index)
            elif index["name"] is not None and len(ids := _range_of(index)) == footer.num_rows:
                indexes.add(str(index["name"]))
                implied[str(index["name"])] = ids
        implied = {key: value for key, value in implied.items() if key not in schema.names}
        for key, value in implied.items():
            schema = schema.append(pa.field(key, getattr(value, "type", pa.int64())))
        if not any(schema.equals(seen) for seen in schemas.values()):
            schemas[file.name] = schema
            int96 |= {column.name for column in footer.schema if column.physical_type == "INT96"}
        sizes = [footer.row_group(group).num_rows for group in range(footer.num_row_groups)]
        for group, first in enumerate(accumulate(sizes[:-1], initial=0)):
            own = {k: v[first:] if isinstance(v, range) else v for k, v in implied.items()}
            if sizes[group]:
                reader = RowGroups(file, range(group, group + 1), own)
                pieces.append(Piece(reader, sizes[group], n_rows + first, file.name, n_rows))
        n_rows += footer.num_rows

    columns = [
        replace(column, left_out="it is a partition key")
        if column.name in partition_keys
        else column
        for column in _columns(schemas or empty, indexes)
    ]
    table = Table(name, columns, pieces, tuple(options.na_values))
    if used := list(filter(Needs(options).text, int96)):
        table = _with_whole_times(table, used)
    if options.where and pieces:
        conditions = [
            each for each in conditions_on(table, options.where) if each.field not in int96
        ]
        table = replace(table, pieces=list(_possible(table.pieces, conditions)))
    return replace(table, columns=_noting_numeric_text(table))


def _range_of(index: Mapping[str, Any]) -> range:
    return range(index["start"], index["stop"], index["step"])


def _possible(pieces: Sequence[Piece], conditions: Sequence[Condition]) -> Iterator[Piece]:
    """The row groups whose statistics leave room for rows that meet the conditions."""
    import pyarrow.dataset as ds

    def groups_left(file: File) -> set[int]:
        with _stream(file, InputError) as stream:
            fragment = ds.ParquetFileFormat().make_fragment(stream)
            types = {field.name: field.type for field in fragment.physical_schema}
            for each in conditions:
                if each.expression is not None and _has_statistics(types.get(each.field)):
                    fragment = fragment.subset(each.expression)
            return {group.id for group in fragment.row_groups}

    readers = [cast(RowGroups, piece.reader) for piece in pieces]
    files = list(dict.fromkeys(reader.file for reader in readers))
    left = dict(zip(files, _for_files(files[0])(groups_left, files), strict=True))
    return (
        piece
        for piece, reader in zip(pieces, readers, strict=True)
        if reader.groups[0] in left[reader.file]
    )


def _for_files(first: File) -> Any:
    return map if first.is_local else overlapped


def _has_statistics(type_: pa.DataType | None) -> bool:
    return type_ is not None and (pa.types.is_primitive(type_) or type_ == pa.string())


def _with_whole_times(table: Table, int96: Sequence[str]) -> Table:
    """Read INT96 times as nanoseconds if all fit, and else as microseconds, which all do."""
    for name in int96:
        for values in table.values(name) if not table.find(name, "").unusable else ():
            ends = pc.min_max(values.cast(pa.int64())).as_py().values()
            if any(abs(end or 0) >= 2**63 // 1000 for end in ends):
                micro = {"type": pa.timestamp("us")}
                columns = [replace(c, **micro) if c.name in int96 else c for c in table.columns]
                return replace(table, columns=columns)
    pieces = [
        replace(piece, reader=replace(cast(RowGroups, piece.reader), int96_unit="ns"))
        for piece in table.pieces
    ]
    return replace(table, pieces=pieces)


def _partition_types(files: Sequence[Listed]) -> dict[str, pa.DataType]:
    """Integers, unless that would change a value: month=01 stays text."""
    types: dict[str, pa.DataType] = {}
    for each in files:
        for key, value in each.partitions.items():
            types.setdefault(key, pa.int64())
            if value is not None and not re.fullmatch(r"0|-?[1-9][0-9]{0,17}", value):
                types[key] = pa.string()
    return types


def _columns(schemas: Mapping[str, pa.Schema], indexes: set[str]) -> Iterator[Column]:
    found: dict[str, dict[str, pa.DataType]] = {}
    for file_name, schema in schemas.items():
        for field in schema:
            found.setdefault(field.name, {})[file_name] = field.type
    for name, types in found.items():
        unusable = absent_from(name, next((file for file in schemas if file not in types), None))
        type_ = next(iter(types.values()))
        for file_name, other in types.items():
            if (common := _common_type(type_, other)) is None:
                unusable = f'column "{name}" is {other} in {file_name} but {type_} in earlier files'
                unusable += "; leave it out with exclude="
                # If any file has numbers there, the column must not be left out in silence.
                common = other if typed_column(name, type_).left_out else type_
            type_ = common
        yield replace(typed_column(name, type_, is_index=name in indexes), unusable=unusable)


def _common_type(*both: pa.DataType) -> pa.DataType | None:
    if both[0] == both[1]:
        return both[0]
    if {*both} & {pa.float16(), pa.float32()} and all(
        pa.types.is_integer(each) or pa.types.is_floating(each) for each in both
    ):
        return pa.float64()  # Arrow would settle for float32, which rounds integers
    try:
        schemas = [pa.schema([("", decoded(pa.array([], type_)).type)]) for type_ in both]
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except (pa.ArrowInvalid, pa.ArrowTypeError):
        return None


def _noting_numeric_text(table: Table) -> list[Column]:
    """Text is what its writer declared, but say so where it spells numbers."""
    texts = {c.name: c for c in table.columns if is_text(c.type) and not (c.unusable or c.is_index)}
    stored = [name for name in texts if table.pieces and name not in table.pieces[0].reader.implied]  # type: ignore[attr-defined]
    head = next(table.pieces[0].batches(stored))[:1000] if stored else None
    for name in stored:
        assert head is not None
        _, n_numeric, n_text, unreadable = Notation().parse(head.column(name))
        if n_numeric > n_text:
            reason = "it holds numbers stored as text; name it in columns= to use it"
            texts[name] = replace(texts[name], left_out=reason, guessed=True)
        elif unreadable and is_vector(unreadable[1]):
            texts[name] = replace(texts[name], left_out=VECTORS_AS_TEXT, guessed=True)
    return [texts.get(column.name, column) for column in table.columns]
