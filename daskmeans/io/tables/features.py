"""A column as features: one number, a list of numbers, or one indicator for each level."""

from __future__ import annotations

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from daskmeans.errors import InputError, RowError
from daskmeans.io.schema import Field
from daskmeans.io.tables.notation import VECTORS_AS_TEXT, Notation, is_vector
from daskmeans.io.tables.table import Column, Table, decoded, is_text

MAX_LEVELS = 1_000
_PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
_FIT_IN_FLOAT32 = {
    *(pa.float32(), pa.float16(), pa.bool_(), pa.null()),
    *(pa.int8(), pa.uint8(), pa.int16(), pa.uint16()),
}


@dataclass(frozen=True)
class Feature:
    field: Field  # as the model spells it
    column: str  # as the table spells it
    stored_in: str  # the field of the pieces
    type: pa.DataType

    @property
    def is_scalar(self) -> bool:
        return self.field.levels is None and self.field.length is None

    @property
    def width(self) -> int:
        return self.field.width

    @property
    def fits_in_float32(self) -> bool:
        type_ = self.type.value_type if self.field.length else self.type
        return self.field.levels is not None or type_ in _FIT_IN_FLOAT32

    def numbers(self, values: pa.Array, type_: pa.DataType, notation: Notation) -> pa.Array:
        if not pa.types.is_floating(values.type):
            values = decoded(values)
        if is_text(values.type):
            values, _, _, unreadable = notation.parse(values)
            if unreadable:
                row, text = unreadable
                advice = "leave the column out, or encode it with categorical="
                raise RowError(
                    f'column "{self.column}" holds {text[:40]!r} in ',
                    row,
                    f", which is not a number; {VECTORS_AS_TEXT if is_vector(text) else advice}",
                )
        if pa.types.is_duration(values.type):
            ticks = values.cast(pa.int64()).cast(pa.float64(), safe=False)
            values = pc.divide(ticks, _PER_SECOND[values.type.unit])
        values = values if values.type == type_ else values.cast(type_, safe=False)
        return notation.without_markers(values)

    def write_lists(self, lists: pa.Array, out: np.ndarray, notation: Notation) -> None:
        if (lists := decoded(lists)).null_count == len(lists):
            out[:] = np.nan
            return
        lengths = pc.list_value_length(lists)
        if (row := pc.index(pc.not_equal(lengths, self.width), True).as_py()) >= 0:
            raise RowError(
                f'column "{self.column}" has a list of {lengths[row]} values in ',
                row,
                f", but its first list has {self.width}",
            )
        values = self.numbers(lists.flatten(), pa.from_numpy_dtype(out.dtype), notation)
        rows = values.to_numpy(zero_copy_only=False).reshape(-1, self.width)
        if lists.null_count:
            out[:] = np.nan
            out[lists.is_valid().to_numpy(zero_copy_only=False)] = rows
        else:
            out[:] = rows

    def write_indicators(
        self, values: pa.Array, out: np.ndarray, missing_words: Sequence[str]
    ) -> list[str]:
        """Returns the levels that the field lacks. Their rows are 0 for every level."""
        unseen, missing = -1, -2
        position = {level: index for index, level in enumerate(self.field.levels or ())}
        encoded = decoded(values).dictionary_encode(null_encoding="encode")
        levels = [_level(text, missing_words) for text in _as_text(encoded.dictionary).to_pylist()]
        lookup = [missing if level is None else position.get(level, unseen) for level in levels]
        codes, rows = np.unique(lookup, return_inverse=True)
        patterns = np.where(codes[:, None] == missing, np.nan, codes[:, None] == range(self.width))
        out[:] = patterns.astype(out.dtype).take(rows.take(encoded.indices.to_numpy()), axis=0)
        return [str(level) for level, code in zip(levels, lookup, strict=True) if code == unseen]


def find_list_length(table: Table, column: Column) -> int:
    if size := getattr(getattr(column.type, "storage_type", column.type), "list_size", None):
        return size
    for lists in table.values(column.name):
        if lists.null_count < len(lists) and (length := len(lists.drop_null()[0])):
            return length
    raise InputError(f'column "{column.name}" holds no values; leave it out with exclude=')


def find_levels(table: Table, column: Column) -> tuple[str, ...]:
    levels: set[str] = set()
    for values in table.values(column.name):
        try:
            spellings = _as_text(decoded(values).unique()).to_pylist()
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            raise InputError(
                f'categorical= cannot name the levels of "{column.name}", which is {column.type}'
            ) from None
        for text in spellings:
            if (level := _level(text, table.missing_words)) is not None:
                levels.add(level)
            if len(levels) > MAX_LEVELS:
                raise InputError(
                    f'column "{column.name}" has more than {MAX_LEVELS:,} levels, which is the '
                    "limit of categorical=; group the rare ones, or leave the column out"
                )
    if not levels:
        raise InputError(f'column "{column.name}" is empty, so categorical= has no levels')
    return tuple(sorted(levels))


def _as_text(values: pa.Array) -> pa.Array:
    return decoded(values).cast(pa.string())


def _level(text: str | None, missing_words: Sequence[str]) -> str | None:
    """One spelling for each level, whichever program saved it: " 3.0" is "3", "TRUE" is "true"."""
    if text is None or (text := text.strip()) in missing_words:
        return None
    if text.lower() in ("true", "false"):
        return text.lower()
    whole = text.removesuffix(".0")
    return whole if whole.lstrip("-").isdigit() else unicodedata.normalize("NFC", text)
