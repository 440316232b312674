"""Publishing on a file system, where one rename switches a whole file or folder."""

from __future__ import annotations

import ctypes
import os
import shutil
import stat
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO

from fsspec import AbstractFileSystem

from daskmeans.errors import InputError
from daskmeans.io.disk import copy_access, sync_folder
from daskmeans.io.outputs.target import CLAIM, NEW, PREVIOUS, Target

_AT_FDCWD = -100
_EXCHANGE = 2  # RENAME_EXCHANGE on Linux, RENAME_SWAP on macOS


def exchange(one: Path, other: Path) -> bool:
    """Swap two paths atomically, which `os` has no call for. False if this system cannot."""
    if sys.platform == "win32":
        return False
    libc, first, second = ctypes.CDLL(None), bytes(one), bytes(other)
    if hasattr(libc, "renameat2"):
        return libc.renameat2(_AT_FDCWD, first, _AT_FDCWD, second, _EXCHANGE) == 0
    return hasattr(libc, "renamex_np") and libc.renamex_np(first, second, _EXCHANGE) == 0


def _lock(file: IO[bytes]) -> bool:
    """False if a live run holds the lock. The system releases that of a killed one."""
    if sys.platform != "win32":
        import fcntl

        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:  # any other error means that this mount has no locks
            return not isinstance(error, BlockingIOError)
    return True


def _is_abandoned(staging: str) -> bool:
    try:
        with Path(staging, CLAIM).open("r+b") as claim:
            return _lock(claim)
    except OSError as error:  # no claim yet, or another user's
        return not isinstance(error, PermissionError)


class LocalTarget(Target):
    def __init__(self, url: str, fs: AbstractFileSystem, path: str) -> None:
        # An output that is a link stays one: what it points to is replaced.
        super().__init__(url, fs, Path(os.path.realpath(path)).as_posix())
        self._locks = ExitStack()

    @property
    def staged_url(self) -> str:
        return self.staged

    def check_writable(self) -> None:
        if not Path(self.parent).is_dir():
            raise InputError(f"cannot write {self.name}: the folder {self.parent} does not exist")
        # Trying is the only test that holds for root, quotas and names that are too long.
        Path(self.staging).mkdir()
        Path(self.staging).rmdir()

    def recover(self) -> None:
        for staging in self.leftovers():
            self._restore(staging)

    def begin(self) -> None:
        super().begin()
        _lock(self._locks.enter_context(Path(self.claim).open("r+b")))  # noqa: SIM115
        # The output may be private, and its mode is only copied once it is written.
        folder = Path(self.staging)
        with suppress(OSError):  # some mounts have no modes
            folder.chmod(folder.stat().st_mode & ~(stat.S_IRWXG | stat.S_IRWXO))

    def prepare(self) -> None:
        super().prepare()
        new, final = Path(self.staged), Path(self.path)
        for path in (new, *new.rglob("*")):
            if path.is_file():
                with path.open("r+b") as file:
                    os.fsync(file.fileno())  # a full disk may show only now
            else:
                sync_folder(path)
        if final.exists() and final.is_dir() == new.is_dir():
            copy_access(final, new)

    def publish(self, undo: ExitStack) -> None:
        new, final, previous = Path(self.staged), Path(self.path), Path(self.staging, PREVIOUS)
        if not final.exists():
            new.rename(final)
            undo.callback(final.rename, new)
        elif exchange(new, final):
            undo.callback(exchange, new, final)
        elif final.is_file() and new.is_file():
            with suppress(OSError):  # without hard links there is no way back
                previous.hardlink_to(final)
                undo.callback(previous.replace, final)
            new.replace(final)
        else:
            # A kill between these two renames is made good by `recover`.
            final.rename(previous)
            undo.callback(self._restore, self.staging)
            new.rename(final)
            undo.callback(final.rename, new)
        sync_folder(final.parent)

    def discard(self) -> None:
        self._locks.close()
        super().discard()

    def leftovers(self) -> list[str]:
        return [staging for staging in super().leftovers() if _is_abandoned(staging)]

    def remove_staging(self, staging: str) -> None:
        self._restore(staging)
        # Renamed first, so that a run that still lives cannot publish half of it.
        with suppress(FileNotFoundError, PermissionError):
            shutil.rmtree(Path(staging).rename(self._new_staging_path()))

    def _restore(self, staging: str) -> None:
        # While "new" is there too, the switch had not happened and "previous" is whole.
        previous = Path(staging, PREVIOUS)
        interrupted = os.path.lexists(previous) and Path(staging, NEW).exists()
        if interrupted and not Path(self.path).exists():
            previous.rename(self.path)
