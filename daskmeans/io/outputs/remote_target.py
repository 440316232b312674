"""Publishing on an object store, which switches one object at a time and has no rename."""

from __future__ import annotations

import posixpath
from contextlib import ExitStack

from daskmeans.errors import InputError
from daskmeans.io.outputs.target import CLAIM, ZARR_METADATA, Target

# Marks a folder as ours while it has no metadata, so that the next run may replace it.
_UNFINISHED = ".daskmeans-unfinished"


class RemoteTarget(Target):
    @property
    def staged_url(self) -> str:
        parent = self.url.rstrip("/").rpartition("/")[0]
        return f"{parent}/{posixpath.relpath(self.staged, self.parent)}"

    def check_writable(self) -> None:
        if not self.parent:
            raise InputError(f"{self.name} is a bucket; give a path inside it")
        self.fs.pipe_file(self.staging, b"")
        self.fs.rm_file(self.staging)

    def recover(self) -> None:
        """Nothing is ever moved aside here."""

    def publish(self, undo: ExitStack) -> None:
        if self.fs.isfile(self.staged):
            self.fs.cp_file(self.staged, self.path)
            return
        if self.fs.isfile(self.path):
            self.fs.rm_file(self.path)
        marker = f"{self.path}/{_UNFINISHED}"
        new_paths = self.fs.find(self.staged)
        self.prepare()  # the listing is whole only if no later run has begun to remove it
        self.fs.pipe_file(marker, b"")
        # Absent chunks read as fill values. So metadata goes first and comes last, and a reader
        # finds a whole store or none.
        for paths in reversed(_root_last(self.fs.find(self.path), self.path)):
            if stale := [path for path in paths if path != marker]:
                self.fs.rm(stale)
        for paths in _root_last(new_paths, self.staged):
            if paths:
                copies = [self.path + path.removeprefix(self.staged) for path in paths]
                self.fs.copy(paths, copies, on_error="raise")
        self.fs.rm_file(marker)

    def remove_staging(self, staging: str) -> None:
        if self.fs.exists(claim := f"{staging}/{CLAIM}"):
            self.fs.rm_file(claim)
        self.fs.invalidate_cache()
        if self.fs.exists(staging):
            self.fs.rm(staging, recursive=True)

    def _is_our_folder(self) -> bool:
        return self.fs.exists(f"{self.path}/{_UNFINISHED}") or super()._is_our_folder()


def _root_last(paths: list[str], root: str) -> list[list[str]]:
    """A store's chunks, then its arrays' metadata, then its own."""
    own = f"{root}/{ZARR_METADATA}"
    chunks = [path for path in paths if not path.endswith(ZARR_METADATA)]
    arrays = [path for path in paths if path.endswith(ZARR_METADATA) and path != own]
    return [chunks, arrays, [own] if own in paths else []]
