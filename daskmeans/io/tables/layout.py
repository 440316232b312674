"""How a text file is laid out, from its first lines: separator, header, decimal mark."""

from __future__ import annotations

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice, pairwise
from typing import NamedTuple

from clevercsv import Detector
from clevercsv.exceptions import Error as DetectionError

from daskmeans.errors import InputError
from daskmeans.io.source import ReadOptions
from daskmeans.io.tables.limits import MAX_LINE_BYTES
from daskmeans.io.tables.lines import check_line_length
from daskmeans.io.tables.notation import MISSING_WORDS, Notation, find_decimal, looks_numeric
from daskmeans.io.tables.table import check_column_count

_HEAD_BYTES = 2**16
_MIN_HEAD_LINES = 12
_SEPARATORS = ",;\t| "
_NO_SEPARATOR = "\x1f"  # for a file of one column
_BRACKETED = re.compile(r"|[(\[].*[)\]]")


@dataclass(frozen=True)
class Layout:
    sep: str
    header: list[str]  # "" for a column without a name
    has_header: bool
    numeric: list[bool]  # which columns start out as numbers
    notation: Notation


class _Row(NamedTuple):
    cells: list[str]
    start: int  # in lines
    stop: int


def split_cells(lines: Iterator[str], sep: str) -> Iterator[list[str]]:
    # The limit is the whole process's, so it is only ever raised.
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_LINE_BYTES))
    return csv.reader(lines, delimiter=sep, skipinitialspace=True)


def read_layout(
    chunks: Iterator[bytes], options: ReadOptions, name: str
) -> tuple[Layout, Iterator[bytes]]:
    """The layout, and the chunks from the first row of data on."""
    lines, chunks = _first_lines(chunks, options.skip_rows or 0, name)
    text = [line.decode(errors="replace") for line in lines]
    sep = _given_separator(options.sep)
    if text and (hint := re.fullmatch(r'"?sep=(.)"?\s*', text[0])):  # Excel's convention
        sep, text[0] = sep or hint[1], "\n"
    sep = sep or _find_separator(text)
    rows = _rows(text, sep)
    if not rows:
        raise InputError(f"{name} is empty")
    check_column_count(max(len(row.cells) for row in rows), name)

    missing = {*MISSING_WORDS, *options.na_values}
    width = Counter(len(row.cells) for row in reversed(rows)).most_common(1)[0][0]
    numeric = _numeric_columns([row.cells for row in rows if len(row.cells) == width], missing)
    if options.no_header:
        header_row = None
    elif options.skip_rows is not None:
        header_row = 0
    else:
        header_row = _find_header(rows, numeric, missing, name)

    header, data = [""] * width, rows
    if header_row is not None:
        data = rows[header_row + 1 :]
        if data and all(
            _BRACKETED.fullmatch(cell) and not looks_numeric(cell) for cell in data[0].cells
        ):
            data = data[1:]  # a row of units
        header = _names(rows[header_row], data, text, width, name)
    numeric = (numeric + [False] * len(header))[: len(header)]

    body = [row.cells for row in data if len(row.cells) == width]
    numbers = [cells for cells, yes in zip(zip(*body, strict=True), numeric, strict=False) if yes]
    decimal = options.decimal or find_decimal(numbers, sep, name)
    layout = Layout(
        sep, header, header_row is not None, numeric, Notation(decimal, tuple(options.na_values))
    )
    start = data[0].start if data else rows[-1].stop
    return layout, chain([b"".join(lines[start:])], chunks)


def _first_lines(
    chunks: Iterator[bytes], skip: int, name: str
) -> tuple[list[bytes], Iterator[bytes]]:
    """Some whole lines after the first `skip`, and all that follows them."""
    rest = next(chunks, b"").removeprefix(codecs.BOM_UTF8)
    head: list[bytes] = []
    n_bytes, ended = 0, False
    while not ended:
        chunk = next(chunks, None)
        ended = chunk is None
        lines = (rest + (chunk or b"")).splitlines(keepends=True)
        rest = lines.pop() if lines and not ended else b""
        check_line_length(len(rest), name)
        lines, skip = lines[skip:], max(0, skip - len(lines))
        for index, line in enumerate(lines):
            if n_bytes >= _HEAD_BYTES and len(head) >= _MIN_HEAD_LINES:
                return head, chain([b"".join(lines[index:]) + rest], chunks)
            check_line_length(len(line), name)
            head.append(line)
            n_bytes += len(line)
    return head, chunks


def _given_separator(sep: str | None) -> str | None:
    if sep is None:
        return None
    sep = {r"\t": "\t", "tab": "\t", "space": " ", r"\s+": " "}.get(sep, sep)
    if len(sep) != 1 or not sep.isascii() or sep in '"\r\n':
        raise InputError(f'sep= must be one ASCII character, "tab" or "space", got {sep!r}')
    return sep


def _find_separator(text: Sequence[str]) -> str:
    # Padding is no separator. The cuts bound the detector's time, which grows with its sample.
    lines = (
        re.sub(r" *([,;\t|]) *", r"\1", " ".join(filter(None, line.split(" ")))) for line in text
    )
    sample = "\n".join(islice(filter(None, (line.strip(" \r\n") for line in lines)), 60))
    if len(sample) > 2**13:
        sample = sample[: sample.rfind("\n", 0, 2**14) % 2**14]
    try:
        dialect = Detector().detect(sample, delimiters=list(_SEPARATORS)) if sample else None
    except DetectionError:
        dialect = None
    return dialect.delimiter if dialect and dialect.delimiter else _NO_SEPARATOR


def _rows(text: Sequence[str], sep: str) -> list[_Row]:
    """The rows that hold anything."""
    reader = split_cells(iter(text), sep)
    rows, start = [], 0
    for raw in reader:
        cells, stop = [cell.strip() for cell in raw], reader.line_num  # type: ignore[attr-defined]
        if any(cells):
            rows.append(_Row(cells[:-1] if sep == " " and not cells[-1] else cells, start, stop))
        start = stop
    return rows


def _numeric_columns(rows: list[list[str]], missing: set[str]) -> list[bool]:
    numeric = []
    for cells in zip(*rows[-200:], strict=True):
        present = [cell for cell in cells if cell not in missing]
        numeric.append(2 * sum(map(looks_numeric, present)) >= max(len(present), 1))
    return numeric


def _find_header(rows: list[_Row], numeric: list[bool], missing: set[str], name: str) -> int | None:
    """Which row names the columns. Where that is in doubt, a row of data is at stake, so ask."""

    def split(row: _Row) -> tuple[list[float], int]:
        """The row's numbers, and its count of words, in the columns that hold numbers."""
        cells = [c for c, yes in zip(row.cells, numeric, strict=False) if yes and c not in missing]
        numbers = [_roughly(cell) for cell in cells if looks_numeric(cell)]
        return numbers, len(cells) - len(numbers)

    def n_names(index: int) -> int:
        return len(set(rows[index].cells) - {""})

    n_used = max(sum(map(bool, row.cells)) for row in rows[-200:])
    # Titles and notes are narrow. A header may leave the index column unnamed.
    wide = [
        index for index, row in enumerate(rows) if 2 * (sum(map(bool, row.cells[1:])) + 1) > n_used
    ]
    if not any(numeric):
        return wide[0]

    headers: list[int] = []
    for index in wide:
        numbers, n_words = split(rows[index])
        whole = all(number.is_integer() for number in numbers)
        if numbers and not (whole and n_words >= len(numbers)):
            break
        if n_words:
            adjoins = headers and rows[index].start == rows[headers[-1]].stop and n_used > 1
            headers = [*headers, index] if adjoins else [index]
    if headers:
        return max(headers, key=n_names)

    top = wide[0]
    numbers, n_words = split(rows[top])
    others = [split(rows[index])[0] for index in wide[1:20]]
    are_labels = _are_labels(numbers) and 2 * sum(map(_are_labels, others)) < max(len(others), 1)
    counts_up = numbers == list(range(len(numbers))) or all(map(_is_year, numbers))
    if are_labels and (n_words or (counts_up and len(numbers) > 2)):
        return top
    if are_labels or n_words or top > 0:
        raise InputError(
            f"cannot tell whether line {rows[top].start + 1} of {name} is the header or data; "
            f"pass skip_rows={rows[top].start} if it is the header, "
            "and no_header=True as well if it is data"
        )
    return None


def _are_labels(numbers: list[float]) -> bool:
    """Whether these could be column names: 0 1 2, years, or rising wavelengths."""
    steps = {round(b - a, 6) for a, b in pairwise(numbers)}
    if numbers and all(map(_is_year, numbers)):
        return 0 not in steps
    if len(numbers) < 3:
        return numbers == [0, 1]
    return min(steps) > 0 and (len(steps) == 1 or len(numbers) > 7)


def _is_year(number: float) -> bool:
    return number.is_integer() and 1800 <= number <= 2100


def _roughly(cell: str) -> float:
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return float("nan")


def _names(row: _Row, data: list[_Row], text: list[str], width: int, name: str) -> list[str]:
    names = list(row.cells)
    if len(names) == width + 1 and names[0] == "#":
        del names[0]
    names[0] = names[0].removeprefix("# ")  # as NumPy writes a header
    if any("\ufffd" in cell for cell in names):
        raise InputError(f"the header of {name} is not UTF-8; name its encoding with encoding=")
    while len(names) > width and not names[-1]:
        names.pop()
    if any(any(each.cells[len(names) : width]) for each in data):
        # R writes quoted row names, and no name for their column.
        if len(names) == width - 1 and all(text[each.start].startswith('"') for each in data):
            return ["", *names]
        raise InputError(
            f"the header of {name} (line {row.start + 1}) has {len(names)} fields but its rows "
            f"have {width}; check sep=, decimal= and skip_rows="
        )
    return names + [""] * (width - len(names))


def regular_block(block: bytes, layout: Layout) -> bytes:
    """The block without blank rows, padding and surplus separators. Slow, so a last resort."""
    sep, width = layout.sep, len(layout.header)
    output = io.StringIO()
    writer = csv.writer(output, delimiter=sep)
    n_rows = 0
    # Latin-1 maps bytes to characters and back unchanged.
    for cells in split_cells(io.StringIO(block.decode("latin-1"), newline=""), sep):
        if not any(cell.strip(" \t\x1a") for cell in cells):
            continue
        if any(cell.strip() for cell in cells[width:]):
            # Tabs that line columns up are doubled after a short value.
            filled = [cell for cell in cells if cell]
            if sep != "\t" or len(filled) != width:
                raise RaggedRowError(n_rows, len(cells))
            cells = filled
        elif len(cells) < width and (not layout.has_header or any(layout.header[len(cells) :])):
            raise RaggedRowError(n_rows, len(cells))
        writer.writerow(cells[:width] + [""] * (width - len(cells)))
        n_rows += 1
    return output.getvalue().encode("latin-1")


class RaggedRowError(Exception):
    """Its arguments are the row within the block, and the number of fields that it has."""
