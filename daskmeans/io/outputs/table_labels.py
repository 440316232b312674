"""Labels as a table: the kept columns (else the row number), then the label columns."""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from daskmeans.io.locations import is_local, locate
from daskmeans.io.outputs.labels import MODEL_ID, LabelBatch, Origin

_STARTS_A_FORMULA = r"^(?:[\s\p{Z}]*[=+\-@＝＋－＠]|[\t\r\n])"
# Where the separator is ";" or a tab, a spreadsheet starts a new cell there, quotes or not.
_FORMULA_WITHIN = r'([;\t\r\n])([ \p{Z}"]*[=+\-@＝＋－＠])'
_SIGNED_NUMBER = r"^ *[+-](?:\d+[.,]?\d*|[.,]\d+)(?:[eE][+-]?\d+)? *$"


class _TableWriter(ABC):
    def __init__(
        self,
        url: str,
        kept: Sequence[str],
        origin: Origin,
        storage_options: Mapping[str, Any] | None,
    ) -> None:
        fs, path = locate(url, storage_options)
        self._file = pa.OSFile(path, "wb") if is_local(fs) else fs.open(path, "wb")
        self._kept, self._origin = list(kept), origin
        self._writer: Any = None
        self._schema: pa.Schema = None

    @abstractmethod
    def _open(self, schema: pa.Schema) -> Any: ...

    def _convert(self, table: pa.Table) -> pa.Table:
        return table

    def write(self, batch: LabelBatch, first_row: int) -> None:
        if self._kept and batch.kept is not None:
            table = batch.kept.select(self._kept).replace_schema_metadata()
        elif batch.positions is not None:
            table = pa.table({"row": _as_column(batch.positions)})
        else:
            table = pa.table(
                {"row": _as_column(np.arange(len(batch.columns["cluster"])) + first_row)}
            )
        for name, values in batch.columns.items():
            table = table.append_column(name, _as_column(values))
        if names := self._origin.names:
            clusters = pa.array(batch.columns["cluster"], mask=batch.columns["cluster"] < 0)
            after = table.column_names.index("cluster") + 1
            table = table.add_column(after, "name", pa.array(names).take(clusters))
        table = self._convert(table).replace_schema_metadata({MODEL_ID: self._origin.model_id})
        if self._writer is None:
            self._schema = table.schema
            self._writer = self._open(table.schema)
        self._writer.write_table(table.cast(self._schema))

    def finish(self) -> None:
        self.close()

    def close(self) -> None:
        with self._file:
            if self._writer is not None:
                self._writer.close()


def _as_column(numbers: np.ndarray) -> pa.Array:
    """NaN becomes null, which SQL's sums pass over. `pa.array` would import pandas for this."""
    known = pa.py_buffer(np.packbits(numbers == numbers, bitorder="little"))
    buffers = [known, pa.py_buffer(np.ascontiguousarray(numbers))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(numbers.dtype), len(numbers), buffers)


class ParquetWriter(_TableWriter):
    def _open(self, schema: pa.Schema) -> Any:
        # Distances do not compress, and a dictionary of them or of keys is work thrown away.
        repetitive = [field.name for field in schema if pa.types.is_dictionary(field.type)]
        return pyarrow.parquet.ParquetWriter(
            self._file,
            schema,
            compression="snappy" if self._kept else "none",
            use_dictionary=["cluster", *repetitive, *["name"] * bool(self._origin.names)],
            column_encoding=None if self._kept else {"row": "DELTA_BINARY_PACKED"},
            write_statistics=["cluster", *(self._kept or ["row"])],
        )


class CsvWriter(_TableWriter):
    def _open(self, schema: pa.Schema) -> Any:
        return pyarrow.csv.CSVWriter(self._file, schema)

    def _convert(self, table: pa.Table) -> pa.Table:
        names = _without_formulas(pa.array(table.column_names)).to_pylist()
        return pa.table([_for_csv(column) for column in table.columns], names=names)


def _for_csv(column: pa.ChunkedArray) -> Any:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    kind = column.type
    if pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind):
        return _without_formulas(column)
    if pa.types.is_primitive(kind) or pa.types.is_decimal(kind):
        return column
    return _without_formulas(pa.array(map(_as_text, column.to_pylist()), pa.string()))


def _as_text(value: Any) -> str | None:
    """For the types that Arrow's CSV writer refuses."""
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, list | dict):
        return json.dumps(value, default=str, ensure_ascii=False)
    return None if value is None else str(value)


def _without_formulas(text: Any) -> Any:
    """An apostrophe goes before text that a spreadsheet would run. "-5" is safe as it is."""
    text = text.cast(pa.large_string())
    if pc.any(pc.match_substring_regex(text, _FORMULA_WITHIN)).as_py():
        text = pc.replace_substring_regex(text, _FORMULA_WITHIN, r"\1'\2")
    risky = pc.match_substring_regex(text, _STARTS_A_FORMULA)
    if not pc.any(risky).as_py():
        return text
    risky = pc.and_not(risky, pc.match_substring_regex(text, _SIGNED_NUMBER))
    return pc.if_else(risky, pc.utf8_replace_slice(text, 0, 0, "'"), text)
