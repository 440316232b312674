"""Parts of a remote file, fetched in a few requests at once, that read as the file does."""

from __future__ import annotations

import io
from collections.abc import Iterable

from fsspec.utils import merge_offset_ranges

from daskmeans.blocks.threads import overlapped
from daskmeans.io.files import File

_MOST_GAP, _MOST_REQUEST = 2**18, 2**23  # bytes; a gap that small is quicker read than skipped


class Ranges(io.RawIOBase):
    def __init__(self, file: File, ranges: Iterable[tuple[int, int]] = ()) -> None:
        self._file, self._position, self._fetched = file, 0, list[tuple[int, bytes]]()
        self._size = file.fs.size(file.path) if file.size is None else file.size
        if wanted := list(ranges):
            starts, ends = map(list, zip(*wanted, strict=True))
            paths = [file.path] * len(wanted)
            _, starts, ends = merge_offset_ranges(paths, starts, ends, _MOST_GAP, _MOST_REQUEST)
            spans = list(zip(starts, ends, strict=True))
            contents = overlapped(self._fetch, spans) if spans[1:] else map(self._fetch, spans)
            self._fetched = list(zip(starts, contents, strict=True))

    def _fetch(self, span: tuple[int, int]) -> bytes:
        content = self._file.fs.cat_file(self._file.path, start=span[0], end=span[1])
        # A plain web server ignores the range, and sends it all.
        return content[slice(*span)] if len(content) == self._size else content

    def read(self, size: int = -1) -> bytes:
        start = self._position
        self._position = end = self._size if size < 0 else min(start + size, self._size)
        for first, content in self._fetched:
            if first <= start and end <= first + len(content):
                return content[start - first : end - first]
        return self._fetch((start, end)) if end > start else b""

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def tell(self) -> int:
        return self._position

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True
