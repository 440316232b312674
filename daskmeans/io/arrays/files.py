"""The files behind an array, and proof that they are still the ones that were opened."""

from __future__ import annotations

import os
import zlib
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import IO, Any

import numpy as np
from fsspec import AbstractFileSystem

from daskmeans.errors import InputError, RunError
from daskmeans.io.locations import is_local, locate, redact, reported_as

ABSENT, EMPTY = 0, 1  # the stamps of a file that is not there, and of one that has no bytes
_REQUESTS_AT_ONCE = 32
_VERSION_FIELDS = ("size", "ETag", "etag", "generation", "Last-Modified", "created")


@dataclass(frozen=True, repr=False)
class Files:
    """A file or a folder. A key is a path below it; the key "" is the path itself."""

    url: str  # absolute, because a worker has a working folder of its own
    storage_options: Mapping[str, Any]

    @classmethod
    def at(
        cls, path: str | os.PathLike[str], storage_options: Mapping[str, Any] | None = None
    ) -> Files:
        fs, inner = locate(path, storage_options)
        if is_local(fs):
            return cls(inner, {})
        return cls(os.fspath(path).rstrip("/"), dict(storage_options or {}))

    def __truediv__(self, key: str) -> Files:
        return Files(_join(self.url, key), self.storage_options)

    @property
    def name(self) -> str:
        return redact(self.url)

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.name).suffix.lower()

    @property
    def is_local(self) -> bool:
        return "://" not in self.url

    def open(self) -> IO[bytes]:
        fs, inner = locate(self.url, self.storage_options)
        return fs.open(inner, "rb", cache_type="none")

    def stamps(self, keys: Sequence[str]) -> np.ndarray:
        """For each file, a number that changes when the file does."""
        fs, inner = locate(self.url, self.storage_options)
        paths = [_join(inner, key) for key in keys]
        with self.reading():
            if self.is_local:
                return np.array([_stamp(fs, path) for path in paths], np.uint32)
            with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
                return np.array(list(pool.map(lambda path: _stamp(fs, path), paths)), np.uint32)

    @contextmanager
    def unchanged(self, keys: Sequence[str], stamps: np.ndarray) -> Iterator[None]:
        """Vouch for a read. A change explains a failed read too, so it is the error to raise."""
        try:
            yield
        except InputError:
            self._compare(keys, stamps)
            raise
        self._compare(keys, stamps)

    def _compare(self, keys: Sequence[str], stamps: np.ndarray) -> None:
        now = self.stamps(keys)
        for index in np.flatnonzero(now != stamps).tolist():
            name = (self / keys[index]).name
            if now[index] == ABSENT:
                raise RunError(
                    f"{name} has vanished since it was opened, or a worker cannot see it; "
                    "every worker must reach the input at the same path"
                )
            raise RunError(f"{name} has changed since it was opened; rerun when it is at rest")

    def reading(self) -> AbstractContextManager[None]:
        return reading(self.name)


def reading(name: str) -> AbstractContextManager[None]:
    return reported_as(InputError, f"cannot read {name}")


def read_into(file: Any, out: np.ndarray) -> None:
    """Fill a C-contiguous array from the file's position, with no copy in between."""
    if file.readinto(out.reshape(-1).view(np.uint8)) != out.nbytes:
        raise EOFError("it is truncated")


def _join(path: str, key: str) -> str:
    return f"{path}/{key}" if key else path


def _stamp(fs: AbstractFileSystem, path: str) -> int:
    try:
        info = fs.info(path)
    except (FileNotFoundError, NotADirectoryError):
        return ABSENT
    if info["type"] == "file" and info["size"] == 0:
        return EMPTY
    # A local file's "created" is its ctime, which a backup or a chmod moves.
    fields = ("size", "mtime") if "mtime" in info else _VERSION_FIELDS
    return max(zlib.crc32(repr([info.get(field) for field in fields]).encode()), EMPTY + 1)
