"""Telling the columns that name or count rows from measurements."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from daskmeans.io.tables.table import Column, Table, decoded, is_list

_SAMPLE_ROWS = 200_000
_LEAST_COUNTED = 20  # rows; fewer could run 1, 2, 3 by chance
_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+")  # "BranchID" is "Branch" and "ID"
_ID_WORDS = {"id", "key", "uuid", "guid"}
# These are ids only if their values differ from row to row: "NO" is also a gas.
_PERHAPS_ID = re.compile(
    r"(?i)(^|[\W_])(no|nr)\.?$|^(#|pk|idx|index|row([ _]?(num(ber)?|names?))?)$"
)
_SAVED_INDEX = re.compile(r"(?i)unnamed: 0(\.\d+)?|__index_level_\d+__")


def is_named_as_id(name: str) -> bool:
    return not _ID_WORDS.isdisjoint(word.lower() for word in _WORDS.findall(name))


def may_be_id(name: str) -> bool:
    return is_named_as_id(name) or bool(_PERHAPS_ID.search(name) or _SAVED_INDEX.fullmatch(name))


def is_saved_index(column: Column) -> bool:
    return column.is_index or bool(_SAVED_INDEX.fullmatch(column.name))


def is_row_id(table: Table, column: Column) -> bool:
    if is_list(column.type) or pa.types.is_nested(column.type):
        return False
    if is_named_as_id(column.name):
        return True
    if not (column.is_index or may_be_id(column.name)):
        return False
    n_distinct, n_rows = _count_keys(table, column, _SAMPLE_ROWS)
    return n_distinct == n_rows


def is_key(table: Table, column: Column) -> bool:
    """Whether both its name and its values say so. The "key" of a song is a measurement."""
    if pa.types.is_nested(column.type) or is_list(column.type) or not is_named_as_id(column.name):
        return False
    n_distinct, n_rows = _count_keys(table, column, 1000)
    return n_distinct >= max(0.9 * n_rows, _LEAST_COUNTED)


def holds_fractions(table: Table, column: Column) -> bool:
    n_distinct, n_rows = _count_keys(table, column, 1000)
    return n_rows > 0 and n_distinct == 0


def _count_keys(table: Table, column: Column, most: int) -> tuple[int, int]:
    """How many of the first values are distinct (none, if any is a fraction), and of how many."""
    values = _first_values(table, column.name, pa.large_string(), most)
    has_fractions = pc.match_substring_regex(values, r"^\s*-?\d*[.,]\d*[1-9]\d*$").true_count
    return 0 if has_fractions else len(values.unique()), len(values)


def counters(table: Table, columns: Sequence[Column]) -> list[Column]:
    """Those of these numeric columns that run 0, 1, 2, ... or 1, 2, 3, ..."""
    scalars = {
        str(column.numbers): column
        for column in columns
        if column.numbers != column.name
        or pa.types.is_integer(column.type)
        or pa.types.is_floating(column.type)
    }
    batches = (batch for piece in table.pieces for batch in piece.batches([*scalars]))
    if not scalars or (head := next(batches, None)) is None:
        return []
    return [
        column
        for field, column in scalars.items()
        if head.column(field)[:2].to_pylist() in ([0, 1], [1, 2], [0], [1])
        and _counts(_first_values(table, field, pa.float64()))
    ]


def _counts(values: pa.Array) -> bool:
    steps = np.diff(values.to_numpy(zero_copy_only=False))
    return len(values) >= _LEAST_COUNTED and bool((steps == 1).all())


def _first_values(
    table: Table, field: str, type_: pa.DataType, most: int = _SAMPLE_ROWS
) -> pa.Array:
    sample, n_rows = [pa.array([], type_)], 0
    for values in table.values(field):
        values = decoded(values[: most - n_rows])
        sample.append(values.cast(type_, safe=False))
        if (n_rows := n_rows + len(values)) == most:
            break
    return pa.concat_arrays(sample)
