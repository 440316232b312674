"""Publishing on an object store, which switches one object at a time and has no rename."""

from __future__ import annotations

import glob
import posixpath
from contextlib import ExitStack

from daskmeans.errors import InputError
from daskmeans.io.outputs.target import (
    CLAIM,
    FOLDER_MARK,
    NEW,
    PREVIOUS,
    ZARR_METADATA,
    Target,
    writing,
)

# Marks a folder as ours while it has no metadata, so that the next run may replace it.
_UNFINISHED = ".daskmeans-unfinished"


class RemoteTarget(Target):
    _published = False
    _needs_previous = False  # switching back failed, so the copy is all that is left of it

    @property
    def staged_url(self) -> str:
        parent = self.url.rstrip("/").rpartition("/")[0]
        return f"{parent}/{posixpath.relpath(self.staged, self.parent)}"

    def check_writable(self) -> None:
        if not self.parent:
            raise InputError(f"{self.name} is a bucket; give a path inside it")
        if glob.has_magic(self.path):  # fsspec would copy and delete whatever matches
            raise InputError(f"{self.name} has *, ? or [ in its path; choose another path")
        self.fs.pipe_file(self.staging, b"")
        try:
            self.fs.cp_file(self.staging, f"{self.staging}.copy")
            self.fs.rm_file(f"{self.staging}.copy")
        except NotImplementedError:
            raise InputError(
                f"cannot write {self.name} whole or not at all, because its server cannot copy "
                "files; write to a disk or an object store"
            ) from None
        finally:
            self.fs.rm_file(self.staging)

    def recover(self) -> None:
        """Not here: with no locks, a run that seems dead may still be copying."""

    def publish(self, undo: ExitStack) -> None:
        previous = None
        if self.fs.exists(self.path) and not self.fs.exists(self._marker):
            previous = f"{self.staging}/{PREVIOUS}"
            self._copy(self.fs.find(self.path), self.path, previous)
        undo.callback(self._switch_back, previous)
        self._switch_to(self.staged)
        self._published = True

    def remove_staging(self, staging: str) -> None:
        """All but its copy of the previous output, which stays until a new one is in place."""
        self._remove(f"{staging}/{CLAIM}")
        self._remove(f"{staging}/{NEW}")

    def discard(self) -> None:
        self.remove_staging(self.staging)
        if not self._needs_previous:
            self._remove(self.staging)
        for staging in self.leftovers() if self._published else ():
            if not self.fs.exists(f"{staging}/{CLAIM}"):
                self._remove(staging)

    @property
    def _marker(self) -> str:
        return f"{self.path}/{_UNFINISHED}"

    def _remove(self, path: str) -> None:
        self.fs.invalidate_cache()
        if self.fs.exists(path):
            self.fs.rm(path, recursive=True)

    def _switch_back(self, previous: str | None) -> None:
        self._published, self._needs_previous = False, True
        with writing(f"{self.name} back from its copy in {previous}" if previous else self.name):
            self.fs.invalidate_cache()
            if self.fs.exists(self.claim):  # or a later run has taken over
                if previous:
                    self._switch_to(previous)
                else:
                    self._empty()
                    self._remove(self.path)
                self._needs_previous = False

    def _switch_to(self, source: str) -> None:
        if self.fs.isfile(source):
            self._copy([source], source, self.path)
            return
        new_paths = self.fs.find(source)
        self.prepare()  # the listing is whole only if no later run has begun to remove it
        self._empty()
        self._copy(new_paths, source, self.path)
        self.fs.rm_file(self._marker)

    def _empty(self) -> None:
        """Leave only the marker at the path."""
        if self.fs.isfile(self.path):
            self.fs.rm_file(self.path)
        self.fs.pipe_file(self._marker, b"")
        # Absent chunks read as fill values. So metadata goes first and comes last, and a reader
        # finds a whole store or none.
        for paths in reversed(_root_last(self.fs.find(self.path), self.path)):
            if stale := [path for path in paths if path != self._marker]:
                self.fs.rm(stale)

    def _copy(self, paths: list[str], root: str, target: str) -> None:
        for some in filter(None, _root_last(paths, root)):
            self.fs.copy(
                some, [target + path.removeprefix(root) for path in some], on_error="raise"
            )

    def _is_our_folder(self) -> bool:
        return self.fs.exists(self._marker) or super()._is_our_folder()


def _root_last(paths: list[str], root: str) -> list[list[str]]:
    """A store's chunks, then its arrays' metadata, then its own."""
    own = [path for path in paths if path in (f"{root}/{ZARR_METADATA}", f"{root}/{FOLDER_MARK}")]
    chunks = [path for path in paths if not path.endswith((ZARR_METADATA, FOLDER_MARK))]
    arrays = [path for path in paths if path.endswith(ZARR_METADATA) and path not in own]
    return [chunks, arrays, own]
