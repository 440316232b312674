"""A text file as blocks of whole records in UTF-8."""

from __future__ import annotations

import codecs
import io
import re
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import PurePosixPath
from typing import IO

import numpy as np
import pyarrow as pa
from charset_normalizer import from_bytes
from fsspec.compression import compr

from daskmeans.errors import InputError
from daskmeans.io.tables.files import COMPRESSIONS, File
from daskmeans.io.tables.limits import MAX_LINE_BYTES

BLOCK_BYTES = 4 * 2**20
_ENCODING_SAMPLE_BYTES = 2**16
_QUOTE = ord('"')


def utf8_chunks(file: File, encoding: str | None) -> Iterator[bytes]:
    with file.open() as raw, ExitStack() as stack:
        stream = stack.enter_context(_decompressed(raw, file))
        chunk = stream.read(_ENCODING_SAMPLE_BYTES)
        encoding = _codec_name(encoding or _encoding_of(chunk, file.name))
        decoder = codecs.getincrementaldecoder(encoding)()
        try:
            # UTF-8 passes undecoded: only the columns whose text is used have to be valid.
            while chunk:
                yield chunk if encoding.startswith("utf-8") else decoder.decode(chunk).encode()
                chunk = stream.read(BLOCK_BYTES)
            decoder.decode(b"", final=True)
        except UnicodeError as error:
            raise InputError(
                f"{file.name} is not {encoding} text ({error}); name its encoding with encoding="
            ) from None


def _decompressed(raw: IO[bytes], file: File) -> IO[bytes]:
    compression = COMPRESSIONS.get(PurePosixPath(file.path).suffix.lower())
    if compression is None:
        return raw
    if compression == "xz":
        return compr["xz"](raw, mode="rb")
    if compression != "zip":
        return io.BufferedReader(pa.CompressedInputStream(raw, compression))
    archive = zipfile.ZipFile(raw)
    members = [name for name in archive.namelist() if not re.search("^__MACOSX/|/$", name)]
    if len(members) != 1:
        raise InputError(
            f'{file.name} holds {len(members)} files; name those to read as "zip://*.csv::{file.name}"'
        )
    return archive.open(members[0])


def _encoding_of(head: bytes, file_name: str) -> str:
    # End on a whole character, in UTF-16 too.
    end = head.rfind(b"\n") if len(head) == _ENCODING_SAMPLE_BYTES else -1
    sample = head[: end + end % 2] if end > 0 else head
    matches = from_bytes(
        sample,
        cp_isolation=["utf_8", "utf_16", "cp1252"],
        threshold=1.0,
        preemptive_behaviour=False,
    )
    if not matches:
        raise InputError(
            f"{file_name} is not UTF-8, UTF-16 or Windows-1252 text; "
            "if it is text, name its encoding with encoding="
        )
    # Valid UTF-8 is no accident, though a lone "−" or "é" can score better as Windows-1252.
    is_utf8 = any("utf_8" in match.could_be_from_charset for match in matches)
    return "utf_8" if is_utf8 else matches[0].encoding


def _codec_name(encoding: str) -> str:
    try:
        "".encode(encoding)
    except LookupError:
        raise InputError(
            f'encoding="{encoding}" is not a text encoding that Python knows'
        ) from None
    return codecs.lookup(encoding).name


def whole_records(chunks: Iterator[bytes], sep: str, file_name: str) -> Iterator[bytes]:
    """Recut the chunks so that each ends where a record does, and can be parsed by itself."""
    rest = b""
    for chunk in chunks:
        data = rest + chunk
        end = _end_of_records(data, sep)
        rest = data[end:]
        check_line_length(len(rest), file_name)
        if end:
            yield data[:end]
    if rest:
        if _end_of_records(rest + b"\n", sep) <= len(rest):
            start = rest[:40].decode(errors="replace")
            raise InputError(f"{file_name} has a quote that is never closed, in the line {start!r}")
        yield rest + b"\n"


def check_line_length(n_bytes: int, file_name: str) -> None:
    if n_bytes > MAX_LINE_BYTES:
        raise InputError(
            f"{file_name} has a line longer than the limit of {MAX_LINE_BYTES // 2**20} MB, "
            "or a quote that is never closed"
        )


def _end_of_records(data: bytes, sep: str) -> int:
    """The position after the last line end that is outside quotes."""
    end = _after_last_line_end(data, len(data))
    if b'"' not in data:
        return end
    characters = np.frombuffer(data, np.uint8)
    quotes = np.flatnonzero(characters == _QUOTE)
    opening = quotes[::2]
    if np.isin(characters[opening[opening > 0] - 1], list(f'{sep}\r\n"'.encode())).all():
        while (before := int(np.searchsorted(quotes, end))) % 2:
            end = _after_last_line_end(data, int(quotes[before - 1]))
        return end
    # Quotes do not pair up where one lies inside a field (a 5" nail), so follow the grammar.
    inside = rf"[^{re.escape(sep)}\r\n]"
    record = rf'(?:[^"\r\n]++|(?<={inside})"|"(?:[^"]++|"")*+")*+[\r\n]'
    records = re.match(f"(?:{record})*+".encode(), data)
    return records.end() if records else 0


def _after_last_line_end(data: bytes, stop: int) -> int:
    newline = data.rfind(b"\n", 0, stop)
    return max(newline, data.rfind(b"\r", newline + 1, stop)) + 1
