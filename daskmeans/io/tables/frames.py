"""The tables that Python holds: pandas, and all that offer Arrow's stream, such as Polars."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from daskmeans.errors import InputError
from daskmeans.io.arrays.values import check_shape
from daskmeans.io.source import Batch, Part, PartsSource, ReadOptions, slices_in_memory
from daskmeans.io.tables.choice import choose_columns
from daskmeans.io.tables.part import Recipe, TablePart
from daskmeans.io.tables.reader import table_source
from daskmeans.io.tables.table import Column, Piece, Table, typed_column

NAME = "the input"
_BATCH_ROWS = 2**15


@dataclass(frozen=True)
class ArrowReader:
    table: pa.Table

    def batches(self, fields: Sequence[str]) -> Iterator[pa.RecordBatch]:
        return iter(self.table.select(fields).to_batches(_BATCH_ROWS))

    def __reduce__(self) -> tuple:
        # A pickled slice would take the whole table with it to a worker. A stream holds no more.
        with pa.ipc.new_stream(sink := pa.BufferOutputStream(), self.table.schema) as writer:
            writer.write_table(self.table)
        return _from_stream, (sink.getvalue(),)


def _from_stream(stream: pa.Buffer) -> ArrowReader:
    return ArrowReader(pa.ipc.open_stream(stream).read_all())


@dataclass(frozen=True)
class PandasReader:
    frame: pd.DataFrame

    def batches(self, fields: Sequence[str]) -> Iterator[pa.RecordBatch]:
        labels = labels_of(self.frame)
        columns = [_as_arrow(self.frame[labels[name]]) for name in fields]
        return ArrowReader(pa.table(columns, names=fields)).batches(fields)


@dataclass(frozen=True)
class FramePart(Part):
    frame: pd.DataFrame
    recipe: Recipe
    first: int
    n_rows: int
    origin: str = ""

    def read(self, *, with_kept: bool = False) -> Batch:
        """Plain numbers go straight to NumPy. Arrow would take a copy and a transpose more."""
        frame, recipe = self.frame, self.recipe
        if all(feature.is_scalar for feature in recipe.features) and not recipe.na_values:
            labels = labels_of(frame)
            wanted = [labels[feature.column] for feature in recipe.features]
            frame = frame if wanted == frame.columns.tolist() else frame[wanted]
            dtypes = set(frame.dtypes)
            if all(isinstance(each, np.dtype) and each.kind in "biuf" for each in dtypes):
                # A partition may turn out to need more than its table declares.
                return Batch(
                    frame.to_numpy(np.result_type(recipe.dtype, *dtypes)), index=frame.index
                )
        piece = Piece(PandasReader(frame), self.n_rows, self.first, self.origin)
        return TablePart([piece], recipe, self.n_rows).read()._replace(index=frame.index)


def open_arrow(data: Any, options: ReadOptions) -> PartsSource:
    arrow = data if isinstance(data, pa.Table) else pa.table(data)
    check_shape(arrow.shape)
    _check_unique(arrow.column_names)
    index = (arrow.schema.pandas_metadata or {}).get("index_columns", [])
    columns = [typed_column(f.name, f.type, is_index=f.name in index) for f in arrow.schema]
    if options.as_given:
        columns = [column for column in columns if not column.is_index]
    pieces = [
        Piece(ArrowReader(arrow[part]), part.stop - part.start, part.start)
        for part in slices_in_memory(len(arrow), arrow.get_total_buffer_size())
    ]
    return table_source(Table(NAME, columns, pieces, tuple(options.na_values)), options)


def open_pandas(frame: pd.DataFrame, options: ReadOptions) -> PartsSource:
    pieces = [Piece(PandasReader(frame), len(frame), 0)]
    table = Table(NAME, columns_of(frame, frame.__getitem__), pieces)
    choice = choose_columns(table, options)
    recipe = choice.recipe
    slices = slices_in_memory(len(frame), len(frame) * recipe.n_features * recipe.dtype.itemsize)
    parts = [
        FramePart(frame.iloc[s] if len(slices) > 1 else frame, recipe, s.start, s.stop - s.start)
        for s in slices
    ]
    return PartsSource(parts=parts, lazy=False, index=frame.index, **choice.describe(table))


def labels_of(frame: Any) -> dict[str, Any]:
    """Each column's label, by its name. A label may be a number or a tuple."""
    return {str(label): label for label in frame.columns.tolist()}


def columns_of(frame: Any, first_values: Callable[[Any], pd.Series]) -> list[Column]:
    """`first_values(label)` shows what a column of objects holds."""
    check_shape((np.nan, len(frame.columns)))
    _check_unique([str(label) for label in frame.columns.tolist()])
    columns = []
    for label, dtype in zip(frame.columns.tolist(), frame.dtypes.tolist(), strict=True):
        if isinstance(dtype, np.dtype) and dtype.kind in "biuf":
            type_, left_out = _plain_type(dtype)
            columns.append(Column(str(label), type_, str(label), left_out))
        else:
            some = first_values(label) if dtype == np.dtype(object) else pd.Series([], dtype=dtype)
            columns.append(typed_column(str(label), _type_of(some)))
    return columns


@cache
def _plain_type(dtype: np.dtype) -> tuple[pa.DataType, str | None]:
    """Remembered, because a table of embeddings has thousands of columns of one type."""
    column = typed_column("", pa.from_numpy_dtype(dtype if dtype.itemsize <= 8 else np.float64))
    return column.type, column.left_out


def _type_of(series: pd.Series) -> pa.DataType:
    some = series.iloc[:1000].dropna()
    type_ = _as_arrow(some if len(some) else series.dropna().iloc[:1000]).type
    # Among objects, a fraction may follow any number of integers.
    return pa.float64() if series.dtype == object and pa.types.is_integer(type_) else type_


def _as_arrow(series: pd.Series) -> Any:
    if isinstance(series.dtype, pd.SparseDtype):
        series = series.sparse.to_dense()
    # To mark NaN as null takes Arrow several times as long as to see that there is none.
    is_whole = (
        isinstance(series.dtype, np.dtype) and series.dtype.kind == "f" and not series.hasnans
    )
    try:
        return pa.array(series, from_pandas=not is_whole)
    except (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError):
        return pa.array(series.map(str, na_action="ignore"), pa.string(), from_pandas=True)


def _check_unique(names: list[str]) -> None:
    if len(set(names)) < len(names):
        raise InputError(
            f'two columns are named "{max(names, key=names.count)}"; rename or drop one'
        )
