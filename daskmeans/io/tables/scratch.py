"""Rows that were costly to decode, kept as Arrow so that every later pass is a plain read."""

from __future__ import annotations

import atexit
import shutil
import sys
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa

from daskmeans.errors import RunError

# Up to this size the rows travel with their part, and workers need no shared disk.
IN_MEMORY_BYTES = 8 * 2**20


class _TemporaryFolder:
    """Removed when the last piece in it is dropped, or else at exit."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="daskmeans-")).absolute()
        atexit.register(shutil.rmtree, self.path, ignore_errors=True)
        weakref.finalize(self, _remove_unless_on_a_cluster, self.path)


def _remove_unless_on_a_cluster(path: Path) -> None:
    # After `open_data(...).persist()` the only copies of the pieces are on the cluster.
    if distributed := sys.modules.get("distributed"):
        with suppress(ValueError):
            distributed.default_client()
            return
    shutil.rmtree(path, ignore_errors=True)


class StoredRows:
    def __init__(self, table: pa.Table, origin: str) -> None:
        self._origin = origin
        self._table: pa.Table | None = table
        self._path = ""
        self._folder: object = None

    def batches(self, fields: Sequence[str]) -> Iterator[pa.RecordBatch]:
        table = self._table if self._table is not None else self._mapped()
        return iter(table.select(fields).to_batches())

    def move_to(self, path: Path, folder: object) -> None:
        assert self._table is not None
        with pa.ipc.new_file(str(path), self._table.schema) as writer:
            writer.write_table(self._table)
        self._table, self._path, self._folder = None, str(path), folder

    def _mapped(self) -> pa.Table:
        try:
            with pa.memory_map(self._path) as file:
                return pa.ipc.open_file(file).read_all()
        except (OSError, pa.ArrowInvalid):
            raise RunError(
                f"cannot read {self._path}, the scratch copy of {self._origin}; workers on other "
                "machines need that folder on a disk that they share, which TMPDIR can name"
            ) from None

    def __getstate__(self) -> dict[str, Any]:
        # A worker's copy must not remove the folder.
        return {**self.__dict__, "_folder": None}


class Scratch:
    def __init__(self, parent: str | None) -> None:
        self._parent = parent
        self._temporary: _TemporaryFolder | None = None
        self._folder: Path | None = None
        self._unwritten: list[StoredRows] = []
        self._n_bytes = 0
        self._n_files = 0

    def put(self, table: pa.Table, origin: str) -> StoredRows:
        piece = StoredRows(table, origin)
        self._unwritten.append(piece)
        self._n_bytes += table.nbytes
        if self._n_bytes > IN_MEMORY_BYTES:
            try:
                self._write()
            except OSError as error:
                raise RunError(f"cannot write the scratch copy of {origin} ({error})") from error
        return piece

    def _write(self) -> None:
        if self._folder is None:
            self._folder = self._make_folder()
        while self._unwritten:
            self._n_files += 1
            self._unwritten.pop().move_to(self._folder / f"{self._n_files}.arrow", self._temporary)

    def _make_folder(self) -> Path:
        if self._parent is None:
            self._temporary = _TemporaryFolder()
            return self._temporary.path
        Path(self._parent).mkdir(parents=True, exist_ok=True)
        return Path(tempfile.mkdtemp(prefix="table-", dir=self._parent)).absolute()
