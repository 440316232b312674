"""A file or folder of the input, and proof that it is still the one that was opened."""

from __future__ import annotations

import os
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath
from typing import IO, Any

import numpy as np
from fsspec import AbstractFileSystem

from daskmeans.blocks.threads import overlapped
from daskmeans.errors import InputError, RunError
from daskmeans.io.locations import is_local, locate, redact, reported_as

ABSENT, EMPTY = 0, 1  # the stamps of a file that is not there, and of one that has no bytes
# What file systems call a file's last change. A local "created" moves on chmod, so it is last.
_VERSION_KEYS = ("mtime", "ETag", "etag", "generation", "last_modified", "Last-Modified", "created")


@dataclass(frozen=True)
class File:
    """A key is a path below this one; the key "" is the path itself."""

    fs: AbstractFileSystem = field(repr=False)
    path: str = field(repr=False)  # absolute, because a worker has a working folder of its own
    name: str  # for messages; never holds credentials
    stamp: int | None = None  # if it is set, every read is checked against it
    size: int | None = None  # in bytes, if the listing gave it

    @classmethod
    def at(
        cls, path: str | os.PathLike[str], storage_options: Mapping[str, Any] | None = None
    ) -> File:
        fs, inner = locate(path, storage_options)
        return cls(fs, inner.rstrip("/") or inner, redact(path).rstrip("/"))

    def __truediv__(self, key: str) -> File:
        return File(self.fs, f"{self.path}/{key}", f"{self.name}/{key}") if key else self

    @property
    def suffix(self) -> str:
        return PurePosixPath(redact(self.path)).suffix.lower()

    @property
    def is_local(self) -> bool:
        return is_local(self.fs)

    def stamped(self) -> File:
        return replace(self, stamp=int(self.stamps([""])[0]))

    def stamps(self, keys: Sequence[str]) -> np.ndarray:
        """For each file, a number that changes when the file does."""
        with reading(self.name):
            if self.is_local or len(keys) == 1:
                return np.array([*map(self._stamp_now, keys)], np.uint32)
            return np.array([*overlapped(self._stamp_now, keys)], np.uint32)

    @contextmanager
    def unchanged(self, keys: Sequence[str], stamps: Any) -> Iterator[None]:
        """Vouch for a read. A change explains a failed read too, so it is the error to raise."""
        try:
            yield
        except (InputError, RunError):
            self._compare(keys, stamps)
            raise
        self._compare(keys, stamps)

    @contextmanager
    def reading(self, failure: type[Exception] = InputError) -> Iterator[None]:
        """Name this file in whatever goes wrong, and refuse what was read if it has changed."""
        stamps = [] if self.stamp is None else [self.stamp]
        with self.unchanged([""] * len(stamps), stamps), reading(self.name, failure):
            yield

    @contextmanager
    def open(self, failure: type[Exception] = InputError, **settings: Any) -> Iterator[IO[bytes]]:
        with self.reading(failure), self.fs.open(self.path, "rb", **settings) as stream:
            yield stream

    def zarr_store(self, *, read_only: bool = True) -> Any:
        from fsspec.implementations.asyn_wrapper import AsyncFileSystemWrapper
        from zarr.storage import FsspecStore, LocalStore

        if self.is_local:
            return LocalStore(self.path, read_only=read_only)
        # Given a URL, Zarr opens a session of its own and never closes it, which is logged at exit.
        wrapped = AsyncFileSystemWrapper(self.fs, asynchronous=True)
        return FsspecStore(wrapped, read_only=read_only, path=self.path)

    def _stamp_now(self, key: str) -> int:
        path = (self / key).path
        self.fs.invalidate_cache(path)
        try:
            return stamp_of(self.fs.info(path))
        except (FileNotFoundError, NotADirectoryError):
            return ABSENT

    def _compare(self, keys: Sequence[str], stamps: Any) -> None:
        now = self.stamps(keys) if keys else np.empty(0)
        for index in np.flatnonzero(now != stamps).tolist():
            name = (self / keys[index]).name
            if now[index] == ABSENT:
                raise RunError(
                    f"{name} has vanished since it was opened, or a worker cannot see it; "
                    "every worker must reach the input at the same path"
                )
            raise RunError(f"{name} has changed since it was opened; rerun when it is at rest")


def stamp_of(info: Mapping[str, Any]) -> int:
    if info["type"] == "file" and info["size"] == 0:
        return EMPTY
    version = next((info[key] for key in _VERSION_KEYS if key in info), None)
    return max(zlib.crc32(repr((info["size"], version)).encode()), EMPTY + 1)


def reading(name: str, failure: type[Exception] = InputError) -> AbstractContextManager[None]:
    return reported_as(failure, f"cannot read {name}")


def read_into(file: Any, out: np.ndarray) -> None:
    """Fill a C-contiguous array from the file's position, with no copy in between."""
    if file.readinto(out.reshape(-1).view(np.uint8)) != out.nbytes:
        raise EOFError("it is truncated")
