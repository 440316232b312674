"""The file format of models and checkpoints: one .npz of arrays and a JSON header."""

from __future__ import annotations

import io
import json
import os
import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from daskmeans.errors import InputError, RunError
from daskmeans.io.disk import copy_access, sync_folder
from daskmeans.io.locations import is_local, locate, redact

FORMAT_VERSION = 2  # it only adds to version 1, so readers take what a file lacks as not set
PARTIAL_SUFFIX = ".partial"

Kind = Literal["model", "checkpoint"]


@dataclass(frozen=True)
class Record:
    header: dict[str, Any]  # JSON; the file adds "format_version" and "kind"
    arrays: dict[str, np.ndarray]


def to_json(value: Any) -> str:
    """JSON text of plain values, NumPy's included."""

    def plain(item: Any) -> Any:
        if isinstance(item, np.ndarray | np.generic):
            return item.tolist()
        raise TypeError(f"a {type(item).__name__} cannot be saved as JSON")

    return json.dumps(value, default=plain)


def write_record(
    path: str | os.PathLike[str],
    record: Record,
    *,
    kind: Kind,
    storage_options: Mapping[str, Any] | None = None,
) -> None:
    """Write the record at exactly this path. Readers see the old file or the new, never a mix."""
    if "header" in record.arrays:
        raise ValueError('an array may not be named "header"')
    header = to_json({**record.header, "format_version": FORMAT_VERSION, "kind": kind})
    arrays: dict[str, Any] = dict(sorted(record.arrays.items()))
    content = io.BytesIO()
    np.savez(content, header=np.array(header), allow_pickle=False, **arrays)
    write_whole(path, content.getvalue(), storage_options)


def write_whole(
    path: str | os.PathLike[str], content: bytes, storage_options: Mapping[str, Any] | None
) -> None:
    fs, inner = locate(path, storage_options)
    try:
        if is_local(fs):
            _replace_file(Path(inner).resolve(), content)
        else:
            fs.pipe_file(inner, content)  # an object appears when its upload completes
    except OSError as error:
        bad_path = isinstance(error, FileNotFoundError | NotADirectoryError | PermissionError)
        message = redact(f"cannot write {path} ({error.strerror or error})")
        raise (InputError if bad_path else RunError)(message) from None


def _replace_file(path: Path, content: bytes) -> None:
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is a folder or a device; give the path of a file")
    partial = path.with_name(f".{path.name[:50]}.{secrets.token_hex(4)}{PARTIAL_SUFFIX}")
    try:
        with partial.open("xb") as file:
            if path.exists():
                copy_access(path, partial)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
        sync_folder(path.parent)
    finally:
        partial.unlink(missing_ok=True)


def read_record(
    path: str | os.PathLike[str], *, kind: Kind, storage_options: Mapping[str, Any] | None = None
) -> Record:
    """The record as it was written: its header lacks "format_version" and "kind"."""
    name = redact(path)
    fs, inner = locate(path, storage_options)
    try:
        with fs.open(inner, "rb") as file, np.lib.npyio.NpzFile(file) as archive:
            # The header comes first, so that a large foreign archive is refused unread.
            header = _check_header(json.loads(archive["header"].item()), name, kind)
            return Record(header, {key: archive[key] for key in archive.files if key != "header"})
    except InputError:
        raise
    except FileNotFoundError:
        raise InputError(f"the {kind} file {name} does not exist") from None
    except (PermissionError, IsADirectoryError, ConnectionError, TimeoutError) as error:
        reason = redact(str(error.strerror or error))
        raise InputError(f"cannot read the {kind} file {name} ({reason})") from None
    except Exception as error:  # damage surfaces as any of a dozen errors of zip, NumPy and JSON
        reason = redact(str(error))
        raise InputError(f"{name} is damaged or is not a daskmeans {kind} ({reason})") from None


def _check_header(header: dict[str, Any], name: str, kind: Kind) -> dict[str, Any]:
    version = header.pop("format_version")
    if version > FORMAT_VERSION:
        raise InputError(
            f"{name} has format version {version}, newer than the {FORMAT_VERSION} that this "
            "daskmeans reads; upgrade daskmeans"
        )
    if (found := header.pop("kind")) != kind:
        raise InputError(f"{name} is a daskmeans {found}, not a {kind}")
    return header
