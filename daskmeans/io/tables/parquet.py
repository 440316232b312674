"""Parquet files: a piece is a run of row groups, read where it is needed."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache

import pyarrow as pa
import pyarrow.parquet as pq

from daskmeans.errors import InputError, RunError
from daskmeans.io.locations import is_local
from daskmeans.io.tables.files import File
from daskmeans.io.tables.notation import Notation
from daskmeans.io.tables.table import Column, Table, check_column_count, is_list, is_text

_BATCH_VALUES = 2**20
_MAX_BATCH_ROWS = 2**15
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class RowGroups:
    file: File
    groups: range
    n_rows: int
    partitions: Mapping[str, pa.Scalar]

    def batches(self, fields: Sequence[str]) -> Iterator[pa.RecordBatch]:
        stored = [name for name in fields if name not in self.partitions]
        with _opened(self.file, RunError) as reader:
            group = reader.metadata.row_group(self.groups[0])
            per_row = max(len(stored), _longest_list(reader.schema_arrow, group), 1)
            size = min(max(_BATCH_VALUES // per_row, 256), _MAX_BATCH_ROWS)
            for batch in reader.iter_batches(size, self.groups, stored, use_threads=False):
                for name in self.partitions.keys() & fields:
                    batch = batch.append_column(
                        name, pa.repeat(self.partitions[name], batch.num_rows)
                    )
                yield batch.select(fields)

    def extended_to(self, other: RowGroups) -> RowGroups:
        """This piece and the next of the same file as one, which opens the file once."""
        groups = range(self.groups.start, other.groups.stop)
        return replace(self, groups=groups, n_rows=self.n_rows + other.n_rows)


def _longest_list(schema: pa.Schema, group: pq.RowGroupMetaData) -> int:
    if not any(map(is_list, schema.types)):
        return 1
    n_values = max(group.column(leaf).num_values for leaf in range(group.num_columns))
    return n_values // max(group.num_rows, 1)


@contextmanager
def _opened(file: File, failure: type[Exception]) -> Iterator[pq.ParquetFile]:
    # Buffered reads decode a row group of any size in little memory.
    with _stream(file, failure) as stream:
        metadata = _footer(file)
        buffer_size = 2**16 if is_local(file.fs) else 2**20
        yield pq.ParquetFile(
            stream,
            metadata=metadata,
            buffer_size=buffer_size,
            pre_buffer=False,
            page_checksum_verification=True,
        )


@contextmanager
def _stream(file: File, failure: type[Exception]) -> Iterator[object]:
    if is_local(file.fs):
        with file.reading(failure), pa.OSFile(file.path) as native:  # read without the GIL
            yield native
    else:
        with file.open(failure, cache_type="none") as stream:
            yield stream


@lru_cache(maxsize=8)
def _footer(file: File) -> pq.FileMetaData:
    """Remembered because a file of many row groups has a large footer, and many pieces."""
    with _stream(file, InputError) as stream:
        return pq.read_metadata(stream)


def read_parquet(name: str, files: Sequence[File]) -> Table:
    partition_types = _partition_types(files)
    pieces: list[RowGroups] = []
    schemas: dict[str, pa.Schema] = {}
    for file in files:
        footer = _footer(file)
        if not footer.num_rows:
            continue
        schema = footer.schema.to_arrow_schema()
        check_column_count(len(schema), file.name)
        if len(set(schema.names)) < len(schema):
            raise InputError(f"{file.name} has two columns of the same name")
        partitions = {
            key: pa.scalar(None if value == _HIVE_NULL else value, pa.string()).cast(
                partition_types[key]
            )
            for key, value in file.partitions
            if key not in schema.names
        }
        for key, value in partitions.items():
            schema = schema.append(pa.field(key, value.type))
        if not any(schema.equals(seen) for seen in schemas.values()):
            schemas[file.name] = schema
        for group in range(footer.num_row_groups):
            if n_rows := footer.row_group(group).num_rows:
                pieces.append(RowGroups(file, range(group, group + 1), n_rows, partitions))
    if not pieces:
        return Table(name, [], [])

    table = Table(name, _columns(schemas, pieces[0].partitions), pieces)
    return replace(table, columns=_noting_numeric_text(table))


def _partition_types(files: Sequence[File]) -> dict[str, pa.DataType]:
    """Integers, unless that would change a value: month=01 stays text."""
    types: dict[str, pa.DataType] = {}
    for file in files:
        for key, value in file.partitions:
            types.setdefault(key, pa.int64())
            if value != _HIVE_NULL and not re.fullmatch(r"0|-?[1-9][0-9]{0,17}", value):
                types[key] = pa.string()
    return types


def _columns(schemas: Mapping[str, pa.Schema], partitions: Mapping[str, pa.Scalar]) -> list[Column]:
    first = next(iter(schemas.values()))
    index_names = (first.pandas_metadata or {}).get("index_columns", [])
    types: dict[str, pa.DataType] = {}
    for file_name, schema in schemas.items():
        for field in schema:
            types[field.name] = _common_type(field, types.get(field.name), file_name)

    columns = []
    for name, type_ in types.items():
        left_out, is_numeric = _why_left_out(type_)
        if name in partitions:
            left_out = "it is a partition key"
        elif name in index_names:
            left_out = "it is the index"
        lacking = (file for file, schema in schemas.items() if schema.get_field_index(name) < 0)
        columns.append(
            Column(
                name,
                type_,
                numbers=name if is_numeric else None,
                left_out=left_out,
                absent_from=next(lacking, None),
                is_index=name in index_names,
            )
        )
    return columns


def _common_type(field: pa.Field, earlier: pa.DataType | None, file_name: str) -> pa.DataType:
    if earlier is None or earlier == field.type:
        return field.type
    if {earlier, field.type} & {pa.float16(), pa.float32()} and all(
        pa.types.is_integer(each) or pa.types.is_floating(each) for each in (earlier, field.type)
    ):
        return pa.float64()  # Arrow would settle for float32, which rounds integers
    plain = [
        getattr(t, "value_type", t) if pa.types.is_dictionary(t) else t
        for t in (earlier, field.type)
    ]
    try:
        schemas = [pa.schema([("", type_)]) for type_ in plain]
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except (pa.ArrowInvalid, pa.ArrowTypeError):
        raise InputError(
            f'column "{field.name}" is {field.type} in {file_name} but {earlier} in earlier files'
        ) from None


def _why_left_out(type_: pa.DataType) -> tuple[str | None, bool]:
    """Why a column of this type is no feature by default, and whether it can be made one."""
    if is_list(type_) or pa.types.is_dictionary(type_):
        reason, is_numeric = _why_left_out(type_.value_type)
        if pa.types.is_dictionary(type_):
            return "it holds categories", is_numeric
        if reason or is_list(type_.value_type):
            return f"it holds lists of {type_.value_type}", False
        return None, True
    if pa.types.is_integer(type_) or pa.types.is_floating(type_) or pa.types.is_decimal(type_):
        return None, True
    if pa.types.is_boolean(type_):
        return "it holds true and false", True
    if pa.types.is_null(type_):
        return "it is empty", True
    if is_text(type_):
        return "it holds text", True
    return f"it holds values of type {type_}", False


def _noting_numeric_text(table: Table) -> list[Column]:
    """Text is what its writer declared, but say so where it spells numbers."""
    names = [c.name for c in table.columns if is_text(c.type) and not c.absent_from]
    head = next(table.pieces[0].batches(names))[:1000] if names else None
    columns = []
    for column in table.columns:
        if head is not None and column.name in names and column.left_out == "it holds text":
            parsed = Notation().parse(head.column(column.name))
            if parsed.n_numeric > parsed.n_text:
                reason = "it holds numbers stored as text; name it in columns= to use it"
                column = replace(column, left_out=reason)
        columns.append(column)
    return columns
