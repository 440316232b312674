"""Local files behind the latency of an object store: each request waits before it is answered."""

import time
from pathlib import Path
from typing import Any

import fsspec
from fsspec.spec import AbstractBufferedFile

LATENCY = 0.02  # seconds
_PAGE = 1000  # entries of a listing that one request gives


class SlowStore(fsspec.AbstractFileSystem):
    protocol, root_marker, n_requests = "slow", "/", 0

    def ls(self, path: str, detail: bool = True, **_: Any) -> list[Any]:
        own = Path(self._strip_protocol(path))
        entries = [_describe(each) for each in (sorted(own.iterdir()) if own.is_dir() else [own])]
        _wait(1 + len(entries) // _PAGE)
        return entries if detail else [entry["name"] for entry in entries]

    def info(self, path: str, **_: Any) -> dict[str, Any]:
        _wait()
        return _describe(Path(self._strip_protocol(path)))

    def cat_file(
        self, path: str, start: int | None = None, end: int | None = None, **_: Any
    ) -> bytes:
        _wait()
        own = Path(self._strip_protocol(path))
        first, last, _step = slice(start, end).indices(own.stat().st_size)
        with own.open("rb") as file:
            file.seek(first)
            return file.read(last - first)

    def _open(self, path: str, mode: str = "rb", **options: Any) -> AbstractBufferedFile:
        return AbstractBufferedFile(self, path, mode, **options)


def _describe(path: Path) -> dict[str, Any]:
    kind, status = "directory" if path.is_dir() else "file", path.stat()
    return {"name": str(path), "type": kind, "size": status.st_size, "mtime": status.st_mtime}


def _wait(n_requests: int = 1) -> None:
    SlowStore.n_requests += n_requests
    time.sleep(n_requests * LATENCY)


fsspec.register_implementation(SlowStore.protocol, SlowStore)
