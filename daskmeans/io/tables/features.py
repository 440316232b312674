"""A column as features: one number, a list of numbers, or one indicator for each level."""

from __future__ import annotations

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from daskmeans.errors import InputError
from daskmeans.io.tables.limits import MAX_LEVELS
from daskmeans.io.tables.notation import Notation
from daskmeans.io.tables.table import Column, Table, is_list, is_text

_FIT_IN_FLOAT32 = (
    *(pa.float32(), pa.float16(), pa.bool_(), pa.null()),
    *(pa.int8(), pa.uint8(), pa.int16(), pa.uint16()),
)


@dataclass(frozen=True)
class Feature:
    name: str  # as the model spells it
    column: str  # as the table spells it
    field: str  # where the pieces hold it
    type: pa.DataType
    length: int | None = None
    levels: tuple[str, ...] | None = None

    @property
    def is_scalar(self) -> bool:
        return self.levels is None and self.length is None

    @property
    def width(self) -> int:
        return len(self.levels) if self.levels is not None else self.length or 1

    @property
    def names(self) -> list[str]:
        if self.levels is not None:
            return [f"{self.name}={level}" for level in self.levels]
        if self.length is not None:
            return [f"{self.name}[{index}]" for index in range(self.length)]
        return [self.name]

    @property
    def record(self) -> dict[str, Any]:
        """What a model has to remember to find this feature in other data."""
        if self.levels is not None:
            return {"column": self.name, "levels": list(self.levels)}
        return {"column": self.name} | ({"length": self.length} if self.length else {})

    @property
    def fits_in_float32(self) -> bool:
        type_ = self.type.value_type if is_list(self.type) else self.type
        return self.levels is not None or type_ in _FIT_IN_FLOAT32

    def numbers(self, values: pa.Array, type_: pa.DataType, first_row: int) -> pa.Array:
        if pa.types.is_dictionary(values.type):
            values = values.dictionary_decode()
        if is_text(values.type):
            values, _, _, unreadable = Notation().parse(values)
            if unreadable:
                raise InputError(
                    f'column "{self.column}" holds {unreadable[1][:40]!r} in row '
                    f"{first_row + unreadable[0]:,}, which is not a number; leave the column "
                    "out, or encode it with categorical="
                )
        return values if values.type == type_ else values.cast(type_, safe=False)

    def write_lists(self, lists: pa.Array, out: np.ndarray, first_row: int) -> None:
        if lists.null_count == len(lists):
            out[:] = np.nan
            return
        lengths = pc.list_value_length(lists)
        row = pc.index(pc.not_equal(lengths, self.length), True).as_py()
        if row >= 0:
            raise InputError(
                f'column "{self.column}" has a list of {lengths[row]} values in row '
                f"{first_row + row:,}, but its first list has {self.length}"
            )
        values = self.numbers(lists.flatten(), pa.from_numpy_dtype(out.dtype), first_row)
        rows = values.to_numpy(zero_copy_only=False).reshape(-1, self.width)
        if lists.null_count:
            out[:] = np.nan
            out[lists.is_valid().to_numpy(zero_copy_only=False)] = rows
        else:
            out[:] = rows

    def write_indicators(
        self, values: pa.Array, out: np.ndarray, missing_words: Sequence[str]
    ) -> None:
        unseen, missing = -1, -2
        position = {level: index for index, level in enumerate(self.levels or ())}
        encoded = _as_text(values).dictionary_encode(null_encoding="encode")
        levels = [_level(text, missing_words) for text in encoded.dictionary.to_pylist()]
        lookup = [missing if level is None else position.get(level, unseen) for level in levels]
        codes = np.array(lookup)[encoded.indices.to_numpy()]
        known = np.flatnonzero(codes >= 0)
        out[:] = 0
        out[known, codes[known]] = 1
        out[codes == missing] = np.nan


def find_list_length(table: Table, column: Column) -> int:
    if pa.types.is_fixed_size_list(column.type):
        return column.type.list_size
    for lists in table.values(column.name):
        if lists.null_count < len(lists) and (length := len(lists.drop_null()[0])):
            return length
    raise InputError(f'column "{column.name}" holds no values; leave it out with exclude=')


def find_levels(table: Table, column: Column) -> tuple[str, ...]:
    levels: set[str] = set()
    for values in table.values(column.name):
        try:
            spellings = _as_text(values).unique().to_pylist()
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
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    if pa.types.is_floating(values.type):
        values = pc.if_else(pc.is_nan(values), None, values)
    return values.cast(pa.string())


def _level(text: str | None, missing_words: Sequence[str]) -> str | None:
    """One spelling for each level, whichever program saved it: " 3.0" is "3", "TRUE" is "true"."""
    if text is None or (text := text.strip()) in missing_words:
        return None
    if text.lower() in ("true", "false"):
        return text.lower()
    whole = text.removesuffix(".0")
    return whole if whole.lstrip("-").isdigit() else unicodedata.normalize("NFC", text)
