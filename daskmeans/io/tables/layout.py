"""How a text file is laid out, from its first lines: separator, header, decimal mark."""

from __future__ import annotations

import codecs
import csv
import re
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, compress, islice

from clevercsv import Detector
from clevercsv.exceptions import Error as DetectionError

from daskmeans.errors import InputError
from daskmeans.io.source import ReadOptions
from daskmeans.io.tables.header import Head, Row
from daskmeans.io.tables.lines import MAX_LINE_BYTES, check_line_length
from daskmeans.io.tables.notation import MISSING_WORDS, Notation, are_codes, find_decimal
from daskmeans.io.tables.table import check_column_count

_HEAD_BYTES = 2**16
_MIN_HEAD_LINES = 12
_SEPARATORS = ",;\t| "
_PADDING = re.compile(r" ?([,;\t|]) ?")
_SEPARATOR_SAMPLE_LINES = 60
_SEPARATOR_SAMPLE_BYTES = 2**14
_NO_SEPARATOR = "\x1f"  # for a file of one column


@dataclass(frozen=True)
class Layout:
    sep: str
    header: list[str]  # "" for a column without a name
    has_header: bool
    n_used: int  # the columns before those that only trailing separators make
    numeric: list[bool]  # which columns start out as numbers
    codes: list[bool]  # which start out as zero-padded codes
    padded: bool  # whether spaces follow the separators
    notation: Notation


def split_cells(lines: Iterator[str], sep: str, padded: bool) -> Iterator[list[str]]:
    # The limit is the whole process's, so it is only ever raised.
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_LINE_BYTES))
    return csv.reader(lines, delimiter=sep, skipinitialspace=padded)


def read_layout(
    chunks: Iterator[bytes], options: ReadOptions, name: str
) -> tuple[Layout, Iterator[bytes]]:
    """The layout, and the chunks from the first row of data on."""
    lines, chunks = _first_lines(chunks, options.skip_rows or 0, name)
    text = [line.decode(errors="replace") for line in lines]
    if text and 3 * text[0].count("\0") > len(text[0]):
        raise InputError(f'{name} is binary, or UTF-16 that needs encoding="utf-16-le"')
    sep = _given_separator(options.sep)
    if text and (hint := re.fullmatch(r'"?sep=(.)"?\s*', text[0])):  # Excel's convention
        sep, text[0] = sep or hint[1], "\n"
    sep = sep or _find_separator(text)
    rows = _rows(text, sep)
    if not rows:
        raise InputError(f"{name} is empty")
    check_column_count(max(len(row.cells) for row in rows), name)

    width = Counter(len(row.cells) for row in reversed(rows)).most_common(1)[0][0]
    head = Head(rows, width, {*MISSING_WORDS, *options.na_values})
    if options.no_header:
        header_row = None
    else:
        header_row = head.find_header(name) if options.skip_rows is None else 0

    header, data = [""] * width, rows
    if header_row is not None:
        data = rows[header_row + 1 :]
        if data and head.holds_units(data[0]):
            warnings.warn(f"skipped the row of units below the header of {name}", stacklevel=2)
            data = data[1:]
        header = _names(rows[header_row], data, text, width, name)
    numeric = (head.numeric + [False] * len(header))[: len(header)]

    columns = list(zip(*(row.cells for row in data if len(row.cells) == width), strict=True))
    used = [i for i, name in enumerate(header) if name or any(map(any, columns[i : i + 1]))]
    n_padded = sum(text[row.start].count(f"{sep} ") >= len(used) - 1 for row in data)
    decimal = options.decimal or find_decimal(compress(columns, numeric), sep, name)
    layout = Layout(
        sep=sep,
        header=header,
        has_header=header_row is not None,
        n_used=max(used, default=0) + 1,
        numeric=numeric,
        codes=([*map(are_codes, columns)] + [False] * len(header))[: len(header)],
        padded=sep == " " or (len(used) > 1 and 2 * n_padded > len(data)),
        notation=Notation(decimal, tuple(options.na_values)),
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
    # Padding and NULs would mislead the detector, and its time grows with the sample.
    lines = (_PADDING.sub(r"\1", re.sub("[ \0]+", " ", line).strip(" \r\n")) for line in text)
    sample = "\n".join(islice(filter(None, lines), _SEPARATOR_SAMPLE_LINES))
    if len(sample) > _SEPARATOR_SAMPLE_BYTES:
        sample = sample[:_SEPARATOR_SAMPLE_BYTES].rsplit("\n", 1)[0]
    try:
        dialect = Detector().detect(sample, delimiters=list(_SEPARATORS)) if sample else None
    except DetectionError:
        dialect = None
    sep = dialect.delimiter if dialect and dialect.delimiter else _NO_SEPARATOR
    # A space in the header alone separates nothing.
    below = sample.partition("\n")[2]
    return _NO_SEPARATOR if sep == " " and below and sep not in below else sep


def _rows(text: Sequence[str], sep: str) -> list[Row]:
    """The rows that hold anything."""
    reader = split_cells(iter(text), sep, padded=True)
    rows, start = [], 0
    for raw in reader:
        cells, stop = [cell.strip() for cell in raw], reader.line_num  # type: ignore[attr-defined]
        if any(cells):
            rows.append(Row(cells[:-1] if sep == " " and not cells[-1] else cells, start, stop))
        start = stop
    return rows


def _names(row: Row, data: list[Row], text: list[str], width: int, name: str) -> list[str]:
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
