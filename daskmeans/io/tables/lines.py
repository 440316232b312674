"""A text file as blocks of whole records in UTF-8."""

from __future__ import annotations

import codecs
import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack
from typing import IO

import chardet
import numpy as np
import pyarrow as pa
from fsspec.compression import compr

from daskmeans.errors import InputError
from daskmeans.io.files import File
from daskmeans.io.listing import COMPRESSIONS

MAX_LINE_BYTES = 4 * 2**20
BLOCK_BYTES = 4 * 2**20
_ENCODING_SAMPLE_BYTES = 2**16
_ENCODINGS = [
    *("ascii", "utf-8", "utf-8-sig", "utf-16"),
    *("cp1252", "cp1250", "cp1251", "cp1254", "cp932", "gb18030", "cp949"),
]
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
    compression = COMPRESSIONS.get(file.suffix)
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
    found = chardet.detect(head, include_encodings=_ENCODINGS)["encoding"]
    if found is None:
        raise InputError(f"{file_name} is not text; if it is, name its encoding with encoding=")
    if not found.lower().startswith(("ascii", "utf")):
        message = f'read {file_name} with encoding="{found}"; name another if its text looks wrong'
        warnings.warn(message, stacklevel=2)
    return "utf-8" if found == "ascii" else found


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
