"""Telling a row id from a measurement."""

from __future__ import annotations

import re

import pyarrow as pa
import pyarrow.compute as pc

from daskmeans.io.tables.table import Column, Table, is_text

_ID_SAMPLE_ROWS = 200_000
_ID_LIKE = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid|key|no|nr)\.?$|^id[\W_])|[a-z0-9](Id|ID|Key)$|^ID[A-Z]"
    r"|(?i:^(#|pk|idx|index|row|row[ _]?(num|number|names?)|unnamed: 0|__index_level_\d+__)$)"
)
# In one letter case, "customerid" is told from "humid" and "paid" only by knowing the words.
_RUN_TOGETHER_ID = re.compile(r"(?i).{3,}id$")
_WORD_ENDING_IN_ID = re.compile(
    r"(?i)(ac|pa|hum|val|liqu|flu|sol|lip|gr|hybr|rap|cov|o|\bb|_b|\bm|_m|\ba|_a)id$"
)


def is_id_like(name: str) -> bool:
    if _ID_LIKE.search(name):
        return True
    return bool(_RUN_TOGETHER_ID.match(name)) and not _WORD_ENDING_IN_ID.search(name)


def is_row_id(table: Table, column: Column) -> bool:
    if not (column.is_index or is_id_like(column.name)):
        return False
    sample, n_rows = [], 0
    for values in table.values(column.name):
        sample.append(values[: _ID_SAMPLE_ROWS - n_rows])
        n_rows += len(sample[-1])
        if n_rows == _ID_SAMPLE_ROWS:
            break
    values = pa.chunked_array(
        [each.cast(sample[0].type if is_text(sample[0].type) else column.type) for each in sample]
    )
    if isinstance(values.type, pa.BaseExtensionType):  # such as UUID
        values = values.cast(values.type.storage_type)
    if pa.types.is_floating(values.type):
        values = values.cast(pa.float64())
        if not pc.all(pc.equal(values, pc.floor(values))).as_py():
            return False
    elif is_text(values.type):
        # Distinct fractions are measurements, whatever their name: "NO" is a gas.
        fractions = pc.match_substring_regex(values.cast(pa.string()), r"^\s*-?\d*[.,]\d*[1-9]\d*$")
        if pc.any(fractions).as_py():
            return False
    elif pa.types.is_nested(values.type) or pa.types.is_dictionary(values.type):
        return False
    return len(values.unique()) == n_rows
