"""One output path, and the hidden folder beside it in which its next content is written."""

from __future__ import annotations

import json
import posixpath
import re
import secrets
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, ExitStack

from fsspec import AbstractFileSystem

from daskmeans.errors import InputError, RunError
from daskmeans.io.locations import redact, reported_as

ZARR_METADATA = "zarr.json"
CLAIM, NEW, PREVIOUS = "claim", "new", "previous"  # in the hidden folder
# The attribute that marks a Zarr group as ours. It lists the arrays that we put there.
OUR_ARRAYS = "daskmeans_arrays"
# The file that marks a folder of Parquet parts as ours and as whole, and lists the parts.
FOLDER_MARK = "_daskmeans.json"


def writing(name: str, error_type: type[Exception] = RunError) -> AbstractContextManager[None]:
    return reported_as(error_type, f"cannot write {name}")


class Target(ABC):
    def __init__(self, url: str, fs: AbstractFileSystem, path: str) -> None:
        self.url = url
        self.name = redact(url)
        self.fs = fs
        self.path = path.rstrip("/") or "/"
        self.parent, self._base = posixpath.split(self.path)
        self.staging = self._new_staging_path()
        self.staged = f"{self.staging}/{NEW}"
        # A later run that takes this one for dead removes this too, so a loss cannot go unseen.
        self.claim = f"{self.staging}/{CLAIM}"

    @property
    @abstractmethod
    def staged_url(self) -> str: ...

    @abstractmethod
    def check_writable(self) -> None: ...

    @abstractmethod
    def recover(self) -> None:
        """Put back a previous output that a killed run had moved aside."""

    @abstractmethod
    def publish(self, undo: ExitStack) -> None:
        """Switch to the staged content, and add the way back to `undo` if there is one."""

    @abstractmethod
    def remove_staging(self, staging: str) -> None: ...

    def check_replaceable(self, overwrite: bool) -> None:
        self.fs.invalidate_cache()
        if not self.fs.exists(self.path):
            return
        if not self.fs.isfile(self.path) and not self._is_our_folder():
            kind = "folder" if self.fs.isdir(self.path) else "device"
            raise InputError(
                f"{self.name} is a {kind} that daskmeans did not write, or that holds other "
                "files too; choose another path"
            )
        if not overwrite:
            raise InputError(f"{self.name} exists; use overwrite=True to replace it")

    def begin(self) -> None:
        self.recover()
        for staging in self.leftovers():
            self.remove_staging(staging)
        try:
            self.fs.pipe_file(self.claim, b"")
        except FileNotFoundError:  # not before: on S3, making a folder tries to make its bucket
            self.fs.makedirs(self.staging, exist_ok=True)
            self.fs.pipe_file(self.claim, b"")

    def prepare(self) -> None:
        self.fs.invalidate_cache()
        if not self.fs.exists(self.claim):
            raise RunError(f"another run has started to write {self.name}, so this one gives way")
        if not self.fs.exists(self.staged):
            raise RunError(f"nothing was written for {self.name}")

    def discard(self) -> None:
        self.fs.invalidate_cache()
        if self.fs.exists(self.staging):
            self.remove_staging(self.staging)

    def leftovers(self) -> list[str]:
        self.fs.invalidate_cache()
        pattern = re.compile(rf"\.{re.escape(self._base)}\.[0-9a-f]{{12}}\.partial")
        names = self.entries(self.parent) if self.fs.isdir(self.parent) else ()
        return [posixpath.join(self.parent, name) for name in names if pattern.fullmatch(name)]

    def entries(self, folder: str) -> set[str]:
        paths = {path.rstrip("/") for path in self.fs.ls(folder, detail=False)} - {folder}
        return {posixpath.basename(path) for path in paths}

    def _new_staging_path(self) -> str:
        return posixpath.join(self.parent, f".{self._base}.{secrets.token_hex(6)}.partial")

    def _is_our_folder(self) -> bool:
        is_zarr = self.url.rstrip("/").lower().endswith(".zarr")
        if not (is_zarr or self.url.endswith("/")) or not self.fs.isdir(self.path):
            return False
        entries = self.entries(self.path) - {".DS_Store"}
        if not entries:
            return True
        try:
            if not is_zarr:
                parts = json.loads(self.fs.cat_file(f"{self.path}/{FOLDER_MARK}"))["parts"]
                ours = {f"{self.path}/{name}" for name in (FOLDER_MARK, *parts)}
                return all(p in ours or p.endswith("/.DS_Store") for p in self.fs.find(self.path))
            metadata = json.loads(self.fs.cat_file(f"{self.path}/{ZARR_METADATA}"))
            return entries <= {ZARR_METADATA, *metadata["attributes"][OUR_ARRAYS]}
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            return False
