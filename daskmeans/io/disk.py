"""What replacing a local file takes besides the rename. Some mounts can do neither."""

import os
import shutil
from contextlib import suppress
from pathlib import Path


def copy_access(old: Path, new: Path) -> None:
    """Let the same people read `new` who can read `old`."""
    for path in (new, *new.rglob("*")) if hasattr(os, "chown") else ():
        with suppress(OSError):
            os.chown(path, -1, old.stat().st_gid)
    with suppress(OSError):
        shutil.copymode(old, new)


def sync_folder(folder: Path) -> None:
    """Make the folder's entries, and so a rename within it, outlast a power cut."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
