"""Text files, parsed once: block by block, on threads, into the scratch store."""

from __future__ import annotations

import re
import warnings
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from math import isclose

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from daskmeans.errors import InputError
from daskmeans.io.listing import Listed
from daskmeans.io.schema import fold
from daskmeans.io.source import ReadOptions
from daskmeans.io.tables import excel
from daskmeans.io.tables.blocks import BlockParser, ParsedBlock, RaggedRowError, numbers_field
from daskmeans.io.tables.choice import Needs
from daskmeans.io.tables.layout import Layout, read_layout
from daskmeans.io.tables.lines import utf8_chunks, whole_records
from daskmeans.io.tables.notation import (
    VECTORS_AS_TEXT,
    Notation,
    find_decimal,
    is_vector,
    unreadable_message,
)
from daskmeans.io.tables.scratch import Scratch
from daskmeans.io.tables.table import POSITION, Column, Piece, Table, absent_from, place_of

_MAX_THREADS = 8  # each holds a few blocks
_TOTAL_LABEL = re.compile(rb"(?i)(?<![a-z])(totals?|totale|sum|summe|somme|gesamt)(?![a-z])")


@dataclass
class _Tally:
    """What one column has held so far."""

    n_numeric: int = 0
    n_text: int = 0
    unreadable: tuple[str, str] | None = None  # the first such value, and where it is
    integers: bool = True  # whether int64 gives its text back unchanged
    unnamed: bool = False
    codes: bool = False
    files: set[str] = field(default_factory=set)


def read_cells(name: str, files: Sequence[Listed], options: ReadOptions, scratch: Scratch) -> Table:
    reader = TextReader(options, scratch)
    for file, file_format, _ in files:
        if file_format == "Excel":
            chunks = excel.sheet_as_text(file, options.sheet, options.decimal)
            reader.add(file.name, chunks, excel.SEPARATOR)
        else:
            reader.add(file.name, utf8_chunks(file, options.encoding))
    pa.default_memory_pool().release_unused()  # or it adds to the peak of the fit that follows
    return reader.table(name)


class TextReader:
    """Gathers the rows of files whose columns match by name."""

    def __init__(self, options: ReadOptions, scratch: Scratch) -> None:
        if options.decimal not in (None, ".", ","):
            raise InputError(f'decimal= must be "." or ",", got {options.decimal!r}')
        if options.skip_rows is not None and options.skip_rows < 0:
            raise InputError(f"skip_rows= must be 0 or more, got {options.skip_rows}")
        self._options = options
        self._needs = Needs(options)
        self._scratch = scratch
        self._tallies: dict[str, _Tally] = {}
        self._pieces: list[Piece] = []
        self._files: list[str] = []
        self._n_positions = 0  # rows so far, with those of bare separators
        self._n_up_to_last_row = 0

    def add(self, file_name: str, chunks: Iterator[bytes], sheet_sep: str | None = None) -> None:
        """Read one file. `sheet_sep` is for a sheet, whose text this package has written."""
        options = self._options
        if sheet_sep:
            options = replace(options, sep=sheet_sep, decimal=options.decimal or ".")
        layout, chunks = read_layout(chunks, options, file_name)
        if sheet_sep:
            # Our own points say nothing of what a cell typed as "1,234" means.
            layout = replace(
                layout, notation=replace(layout.notation, decimal=self._options.decimal)
            )
        names = self._column_names(layout)
        unnamed_index = names[0] if layout.has_header and not layout.header[0] else None
        parser = BlockParser(
            layout,
            names,
            as_numbers=[name for name in names if self._needs.numbers(name)],
            as_text=[name for name in names if name == unnamed_index or self._needs.text(name)],
        )
        start, n_pieces = self._n_positions, len(self._pieces)
        marks: dict[str, list[str]] = defaultdict(list)
        try:
            blocks = whole_records(chunks, layout.sep, file_name)
            for block in _without_totals(_in_parallel(parser.parse, blocks), parser, file_name):
                self._store(block, file_name, start)
                for name, cells in block.marks.items():
                    marks[name] += cells
        except RaggedRowError as error:
            row, n_fields = error.args
            raise InputError(
                f"{place_of(self._n_positions - start + row, file_name)} has {n_fields} fields "
                f"where {len(names)} are expected; the file is cut short or damaged there, or "
                "needs sep= or skip_rows="
            ) from None
        if not sheet_sep:  # what was not in doubt at the top may be further down
            find_decimal(marks.values(), layout.sep, file_name)
        if len(self._pieces) > n_pieces:
            self._files.append(file_name)
            for name, are_codes in zip(names, layout.codes, strict=True):
                tally = self._tallies[name]
                tally.files.add(file_name)
                tally.unnamed |= name == unnamed_index
                tally.codes |= are_codes

    def table(self, name: str) -> Table:
        columns = [self._column(*each) for each in self._tallies.items()]
        missing_words = Notation(na_values=tuple(self._options.na_values)).missing_words
        n_skipped = self._n_up_to_last_row - sum(piece.n_rows for piece in self._pieces)
        if n_skipped:
            warnings.warn(
                f"skipped {n_skipped:,} of the rows of {name}, which hold nothing but separators; "
                "the others keep their row numbers",
                stacklevel=2,
            )
        return Table(name, columns, self._pieces, missing_words, skips_rows=n_skipped > 0)

    def _column_names(self, layout: Layout) -> list[str]:
        """Unique names, spelled as in earlier files."""
        own = [name or f"column{index}" for index, name in enumerate(layout.header)]
        counts = Counter(map(fold, own))
        earlier = {fold(name): name for name in self._tallies}
        names: dict[str, None] = {}
        for name in own:
            if name not in self._tallies and counts[fold(name)] == 1:
                name = earlier.get(fold(name), name)
            unique, repeat = name, 0
            while unique in names:
                repeat += 1
                unique = f"{name}.{repeat}"
            names[unique] = None
        for name in names:
            self._tallies.setdefault(name, _Tally())
        return list(names)

    def _store(self, block: ParsedBlock, file_name: str, start: int) -> None:
        """`start` is the position of the file's first row."""
        first, table = self._n_positions, block.table
        self._n_positions += len(table) + len(block.blank)
        if not len(table):
            return
        positions = np.delete(np.arange(first, self._n_positions), block.blank)
        self._n_up_to_last_row = int(positions[-1]) + 1
        for name, parsed in block.parsed.items():
            tally = self._tallies[name]
            tally.n_numeric += parsed.n_numeric
            tally.n_text += parsed.n_text
            if parsed.first_unreadable and not tally.unreadable:
                row, value = parsed.first_unreadable
                tally.unreadable = value, place_of(positions[row] - start, file_name)
        for name in block.not_integers:
            self._tallies[name].integers = False
        for name in block.not_utf8:
            raise InputError(
                f'column "{name}" of {file_name} is not UTF-8 text; name the encoding with '
                'encoding=, such as encoding="cp1252"'
            )
        if block.blank:
            table = table.append_column(POSITION, pa.array(positions))
        rows, known = self._scratch.put(table, file_name), None if block.blank else first
        self._pieces.append(Piece(rows, len(table), known, file_name, start))

    def _column(self, name: str, tally: _Tally) -> Column:
        column = Column(
            name,
            pa.int64() if tally.integers else pa.string(),
            unusable=absent_from(
                name, next((f for f in self._files if f not in tally.files), None)
            ),
            is_index=tally.unnamed,
        )
        if tally.unreadable is None:
            column = replace(column, numbers=numbers_field(name))
            if tally.codes:
                return replace(column, left_out="it holds codes with leading zeros", guessed=True)
            return replace(column, left_out=None if tally.n_numeric else "it is empty")
        value, place = tally.unreadable
        if is_vector(value):
            return replace(column, left_out=VECTORS_AS_TEXT, guessed=True)
        if tally.n_numeric < tally.n_text:
            reason = f"it holds text, such as {value[:40]!r}"
            return replace(column, left_out=reason, guessed=9 * tally.n_numeric >= tally.n_text)
        return replace(column, fault=unreadable_message(name, value, place))


def _in_parallel(
    parse: Callable[[bytes], ParsedBlock], blocks: Iterator[bytes]
) -> Iterator[ParsedBlock]:
    """The parsed blocks, in order. Reads one block ahead for each thread."""
    n_threads = min(pa.cpu_count(), _MAX_THREADS)
    running: deque[Future[ParsedBlock]] = deque()
    with ThreadPoolExecutor(n_threads) as pool:
        for block in blocks:
            running.append(pool.submit(parse, block))
            if len(running) > n_threads:
                yield running.popleft().result()
        yield from map(Future.result, running)


def _without_totals(
    blocks: Iterator[ParsedBlock], parser: BlockParser, file_name: str
) -> Iterator[ParsedBlock]:
    """The blocks, less a last row that adds up the rows above it."""
    sums: Counter[str] = Counter()
    held: list[ParsedBlock] = []  # the last block that has rows, and the blank ones after it
    n_rows = 0
    try:
        for block in blocks:
            if len(block.table):
                yield from held
                held = []
            held, n_rows = [*held, block], n_rows + len(block.table)
            sums.update(block.sums)
    except RaggedRowError:
        yield from held  # so that the error can count the rows before it
        raise
    if n_rows and _ends_with_totals(held[0], sums, n_rows):
        warnings.warn(f"skipped the last row of {file_name}: it holds the totals", stacklevel=2)
        shorter = parser.parse(held[0].text, drop_last_row=True)
        inner = [at for i, at in enumerate(shorter.blank) if at - i <= len(shorter.table)]
        held = [replace(shorter, blank=inner)]
    yield from held


def _ends_with_totals(block: ParsedBlock, sums: Counter[str], n_rows: int) -> bool:
    final = {name: parsed.numbers[-1].as_py() for name, parsed in block.parsed.items()}
    adds_up: Sequence[bool] = [
        isclose(2 * value, sums[name], rel_tol=1e-3) for name, value in final.items() if value
    ]
    line = block.text.rstrip(b' \t\r\n,;|"')[-4096:].splitlines()[-1:]
    if line and _TOTAL_LABEL.search(line[0]):
        return n_rows > 2 and 2 * sum(adds_up) >= max(len(adds_up), 1)
    # Without a label, only what chance cannot explain: every sum is right, and none is of
    # a column so sparse that one earlier row could equal it.
    return (
        len(adds_up) > 1
        and all(adds_up)
        and all(
            pc.not_equal(block.parsed[name].numbers, 0).true_count > 10
            for name, value in final.items()
            if value
        )
    )
