"""A folder that holds the latest state of one fit, so that a killed fit can resume."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import Any

from daskmeans.errors import InputError
from daskmeans.io.locations import is_local, locate, redact
from daskmeans.io.records import PARTIAL_SUFFIX, Record, read_record, to_json, write_record

_FILE = "checkpoint.npz"
_MADE_BY_THE_SYSTEM = {"lost+found", ".DS_Store"}


def check_folder(
    folder: str | os.PathLike[str], storage_options: Mapping[str, Any] | None = None
) -> None:
    """Refuse a folder that holds anything but a checkpoint, or that cannot be written."""
    name = redact(folder)
    fs, inner = locate(folder, storage_options)
    if is_local(fs):
        nearest = next(path for path in (Path(inner), *Path(inner).parents) if path.exists())
        if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
            raise InputError(f"cannot keep a checkpoint in {name}: {nearest} is no writable folder")
    for entry in _entries(folder, storage_options):
        if entry != _FILE and entry not in _MADE_BY_THE_SYSTEM and not _is_partial(entry):
            raise InputError(
                f'{name} is not a daskmeans checkpoint folder (it holds "{entry}"); '
                "give a new or empty folder"
            )


def saved_state(
    folder: str | os.PathLike[str], storage_options: Mapping[str, Any] | None = None
) -> dict[str, Any] | None:
    """The header that was saved last, whichever fit it is of. None if there is none."""
    if _FILE not in _entries(folder, storage_options):
        return None
    path = f"{os.fspath(folder).rstrip('/')}/{_FILE}"
    return read_record(path, kind="checkpoint", storage_options=storage_options).header["state"]


class Checkpoint:
    """`identity` is JSON that tells this fit from others: its settings and a data fingerprint."""

    def __init__(
        self,
        folder: str | os.PathLike[str],
        identity: Mapping[str, Any],
        storage_options: Mapping[str, Any] | None = None,
    ) -> None:
        check_folder(folder, storage_options)
        self._folder = os.fspath(folder)
        self._path = f"{self._folder.rstrip('/')}/{_FILE}"
        self._identity = json.loads(to_json(dict(identity)))
        self._storage_options = storage_options

    def load(self) -> Record | None:
        """The record saved last, or None if there is none."""
        if _FILE not in _entries(self._folder, self._storage_options):
            return None
        saved = read_record(self._path, kind="checkpoint", storage_options=self._storage_options)
        if keys := ", ".join(_differing_keys(saved.header["identity"], self._identity)):
            raise InputError(
                f"the checkpoint in {redact(self._folder)} is of other data or settings (it "
                f"differs in {keys}); delete it or give another folder"
            )
        return Record(saved.header["state"], saved.arrays)

    def save(self, record: Record) -> None:
        fs, inner = locate(self._folder, self._storage_options)
        if is_local(fs):
            fs.makedirs(inner, exist_ok=True)
        saved = Record({"identity": self._identity, "state": record.header}, record.arrays)
        write_record(self._path, saved, kind="checkpoint", storage_options=self._storage_options)

    def clear(self) -> None:
        """Remove the checkpoint and what killed runs left. The folder stays."""
        fs, inner = locate(self._folder, self._storage_options)
        for entry in _entries(self._folder, self._storage_options):
            if entry == _FILE or _is_partial(entry):
                fs.rm_file(f"{inner}/{entry}")


def _entries(
    folder: str | os.PathLike[str], storage_options: Mapping[str, Any] | None
) -> list[str]:
    fs, inner = locate(folder, storage_options)
    if not fs.exists(inner):
        return []
    # A folder that was made in a store's console lists itself.
    paths = {path.rstrip("/") for path in fs.ls(inner, detail=False)} - {inner.rstrip("/")}
    return sorted(PurePosixPath(path).name for path in paths)


def _is_partial(entry: str) -> bool:
    return entry.startswith(f".{_FILE}.") and entry.endswith(PARTIAL_SUFFIX)


def _differing_keys(saved: dict[str, Any], wanted: dict[str, Any]) -> Iterator[str]:
    """A key that was not saved is one that an earlier release did not know."""
    for key in sorted(saved):
        old, new = saved.get(key), wanted.get(key)
        if isinstance(old, dict) and isinstance(new, dict):
            yield from (f"{key}.{inner}" for inner in _differing_keys(old, new))
        elif old != new and to_json(old) != to_json(new):  # as text, NaN equals NaN
            yield key
