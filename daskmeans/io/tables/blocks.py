"""One block of text records as Arrow columns."""

from __future__ import annotations

import io
import re
from collections.abc import Sequence
from csv import writer as csv_writer
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from daskmeans.io.tables.layout import Layout, split_cells
from daskmeans.io.tables.notation import Parsed, evidence_of_decimal


class RaggedRowError(Exception):
    """Its arguments are the row within the block, and the number of fields that it has."""


def numbers_field(name: str) -> str:
    """Where a column's numbers are stored. Its text, if that is needed too, has the plain name."""
    return f"\n{name}"  # no header cell starts with white space


@dataclass
class ParsedBlock:
    text: bytes
    table: pa.Table
    parsed: dict[str, Parsed]
    sums: dict[str, float]
    blank: list[int]  # the positions of the rows of bare separators, which the table lacks
    marks: dict[str, list[str]]  # cells that may show the decimal mark, if that is still open
    not_integers: list[str] = field(default_factory=list)
    not_utf8: list[str] = field(default_factory=list)


class BlockParser:
    def __init__(
        self, layout: Layout, names: list[str], as_numbers: Sequence[str], as_text: Sequence[str]
    ) -> None:
        self._layout, self._names = layout, names
        self._as_numbers, self._as_text = as_numbers, as_text
        self._needed = list(dict.fromkeys([*as_numbers, *as_text])) or names[:1]
        numeric = {name for name, yes in zip(names, layout.numeric, strict=True) if yes}
        # Arrow converts these as it parses, which is the fastest way, and fails on any surprise.
        self._direct = numeric.intersection(as_numbers).difference(as_text)
        self._blank_row = re.compile(rf'\n[{re.escape(layout.sep)} \t"\x1a]+\n'.encode())

    def parse(self, text: bytes, drop_last_row: bool = False) -> ParsedBlock:
        # Arrow does not take a quote for a quote after padding.
        cells = None if self._has_padded_quotes(text) else self._cells(text, drop_last_row)
        given, blank = text, list[int]()
        if cells is None or self._has_blank_rows(cells, text):
            text, blank = _regular_block(text, self._layout)
            cells = self._cells(text, drop_last_row) if text else None
        if cells is None or not cells.num_rows:
            return ParsedBlock(given, pa.table({}), {}, {}, blank, {})

        notation = self._layout.notation
        parsed = {}
        for name in self._as_numbers:
            column = cells.column(name)
            if column.type == pa.string():
                parsed[name] = notation.parse(column)
            else:
                n_present = len(column) - column.null_count
                parsed[name] = Parsed(notation.without_markers(column), n_present, 0, None)
        stored = {name: cells.column(name) for name in self._as_text}
        if self._layout.padded:
            stored = {name: pc.ascii_ltrim(column, " ") for name, column in stored.items()}
        stored |= {numbers_field(name): each.numbers for name, each in parsed.items()}
        sums = {name: pc.sum(each.numbers).as_py() or 0.0 for name, each in parsed.items()}
        table, marks = pa.table(stored or cells), self._marks(text, parsed)
        block = ParsedBlock(given, table, parsed, sums, blank, marks)
        for name in self._as_text:
            try:
                stored[name].validate(full=True)
            except (pa.ArrowInvalid, UnicodeDecodeError):
                block.not_utf8.append(name)
            if not _are_plain_integers(stored[name]):
                block.not_integers.append(name)
        return block

    def _marks(self, text: bytes, parsed: dict[str, Parsed]) -> dict[str, list[str]]:
        if self._layout.notation.decimal or self._layout.sep == ",":
            return {}
        marked = [name for name in self._direct if parsed[name].n_numeric] if b"." in text else []
        cells: Any = self._cells(text, False, as_text=True) if marked else None
        return {name: evidence_of_decimal(cells.column(name)) for name in marked}

    def _cells(
        self, text: bytes, drop_last_row: bool, as_text: bool = False
    ) -> pa.RecordBatch | None:
        """None if the rows are ragged."""
        for direct in (self._direct, set()) if self._direct and not as_text else (set(),):
            types = {name: pa.float64() if name in direct else pa.string() for name in self._needed}
            try:
                table = csv.read_csv(
                    pa.BufferReader(text),
                    csv.ReadOptions(
                        use_threads=False, block_size=len(text) + 1, column_names=self._names
                    ),
                    csv.ParseOptions(delimiter=self._layout.sep, newlines_in_values=True),
                    csv.ConvertOptions(
                        check_utf8=False,
                        column_types=types,
                        include_columns=self._needed,
                        null_values=self._layout.notation.missing_words,
                        decimal_point=self._layout.notation.decimal or ".",
                    ),
                )
            except (pa.ArrowInvalid, UnicodeDecodeError):
                continue
            columns = [
                column.combine_chunks() if column.num_chunks != 1 else column.chunk(0)
                for column in table.columns
            ]
            cells = pa.record_batch(columns, names=self._needed)
            return cells[:-1] if drop_last_row else cells
        return None

    def _has_padded_quotes(self, text: bytes) -> bool:
        return self._layout.padded and b' "' in text

    def _has_blank_rows(self, cells: pa.RecordBatch, text: bytes) -> bool:
        """Rows of bare separators, which Arrow reads as rows of missing values."""
        numbers = [column for column in cells.columns if column.type != pa.string()]
        if numbers and not (
            all(column.null_count for column in numbers)
            and reduce(pc.and_, map(pc.is_null, numbers)).true_count
        ):
            return False
        return self._blank_row.search(b"\n" + text.replace(b"\r", b"\n")) is not None


def _are_plain_integers(text: pa.Array) -> bool:
    return not pc.match_substring_regex(text, r"^(0|-?[1-9]\d{0,17})?$").false_count


def _regular_block(block: bytes, layout: Layout) -> tuple[bytes, list[int]]:
    """The block without blank rows, padding and surplus separators. Slow, so a last resort.

    Rows of bare separators count as rows, as in pandas, and their positions are returned.
    """
    sep, width = layout.sep, len(layout.header)
    output = io.StringIO()
    writer = csv_writer(output, delimiter=sep)
    n_rows, blank = 0, list[int]()
    # Latin-1 maps bytes to characters and back unchanged.
    for cells in split_cells(io.StringIO(block.decode("latin-1"), newline=""), sep, layout.padded):
        filled = [cell for cell in cells if cell.strip(" \t\x1a")]
        if not filled:
            if len(cells) > 1 and sep != " ":
                blank.append(n_rows + len(blank))
            continue
        if sep == "\t" and len(cells) > width and len(filled) == layout.n_used:
            cells = filled  # tabs that line columns up are doubled after a short value
        elif len(cells) < layout.n_used or any(cell.strip() for cell in cells[width:]):
            raise RaggedRowError(n_rows + len(blank), len(cells))
        writer.writerow(cells[:width] + [""] * (width - len(cells)))
        n_rows += 1
    return output.getvalue().encode("latin-1"), blank
