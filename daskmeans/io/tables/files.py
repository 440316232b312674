"""The files that make up a table."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from glob import has_magic
from pathlib import PurePosixPath
from typing import IO, Any
from urllib.parse import unquote

from fsspec import AbstractFileSystem

from daskmeans.errors import InputError, RunError
from daskmeans.io.locations import locate, redact

COMPRESSIONS = {
    ".bz2": "bz2",
    ".gz": "gzip",
    ".lz4": "lz4",
    ".xz": "xz",
    ".zip": "zip",
    ".zst": "zstd",
}
_FORMATS = {
    **dict.fromkeys((".csv", ".tsv", ".tab", ".psv", ".txt", ".dat", ".data"), "text"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), "Excel"),
    **dict.fromkeys((".parquet", ".parq", ".pq"), "Parquet"),
}
# What the file systems call the time or version of a file's last change.
_VERSION_KEYS = ("mtime", "ETag", "etag", "generation", "last_modified", "created")


@dataclass(frozen=True)
class File:
    fs: AbstractFileSystem = field(repr=False)
    path: str = field(repr=False)
    name: str  # for messages; never holds credentials
    stamp: tuple[Any, ...]
    format: str  # "Parquet", "text" or "Excel"
    partitions: tuple[tuple[str, str], ...] = ()  # hive's key=value folders

    @contextmanager
    def open(self, failure: type[Exception] = InputError, **settings: Any) -> Iterator[IO[bytes]]:
        with self.reading(failure), self.fs.open(self.path, "rb", **settings) as stream:
            yield stream

    @contextmanager
    def reading(self, failure: type[Exception] = InputError) -> Iterator[None]:
        """Name this file in whatever goes wrong, and refuse what was read if it has changed."""
        try:
            self._check_unchanged()
            yield
            self._check_unchanged()
        except (InputError, RunError, MemoryError):
            raise
        except Exception as error:  # each codec and file system has exceptions of its own
            raise failure(redact(f"cannot read {self.name} ({str(error).strip()})")) from None

    def _check_unchanged(self) -> None:
        self.fs.invalidate_cache(self.path)
        try:
            stamp = _stamp(self.fs.info(self.path))
        except FileNotFoundError:
            raise RunError(
                f"cannot find {self.name}: it was removed, or this worker cannot see that path"
            ) from None
        if stamp != self.stamp:
            raise RunError(f"{self.name} has changed since it was opened; run the job again")


def find_files(paths: Sequence[str], storage_options: Mapping[str, Any]) -> list[File]:
    """The files at these paths: in the order given, and within a folder or glob by name."""
    files = []
    for path in paths:
        fs, inner = locate(path, storage_options)
        try:
            files += _files_at(fs, inner, redact(path))
        except OSError as error:
            raise InputError(redact(f"cannot read {path} ({error})")) from None
    name_of_format = {file.format: file.name for file in files}
    if len(name_of_format) > 1:
        first, second, *_ = name_of_format.values()
        raise InputError(
            f'{first} and {second} are of different formats; choose one by a glob such as "*.csv"'
        )
    repeated, count = Counter(file.path for file in files).most_common(1)[0]
    if count > 1:
        raise InputError(f"{redact(repeated)} is in the input {count} times")
    return files


def _files_at(fs: AbstractFileSystem, path: str, shown: str) -> list[File]:
    # "data [1].csv" is a name before it is a pattern.
    if fs.exists(path):
        root, matches = path, {path: fs.info(path)}
        if matches[path]["type"] != "directory":
            return [File(fs, path, shown, _stamp(matches[path]), _format(fs, path) or "text")]
    elif has_magic(path):
        root, matches = re.split(r"[*?[]", path)[0].rpartition("/")[0], fs.glob(path, detail=True)
    else:
        raise InputError(f"{shown} does not exist")

    found: dict[str, Any] = {}
    for match, info in matches.items():
        found.update(fs.find(match, detail=True) if info["type"] == "directory" else {match: info})
    files = []
    for each in sorted(found, key=_in_counting_order):
        steps = each.removeprefix(root).strip("/").split("/")
        if "_delta_log" in steps or each.endswith(".metadata.json"):
            raise InputError(
                f"{shown} is a Delta or Iceberg table, whose folder also holds deleted rows; "
                "export it to plain Parquet, or list its current files"
            )
        # _SUCCESS, _temporary/, .crc files and Excel's lock files hold no rows.
        if any(step.startswith(("_", ".", "~$")) and "=" not in step for step in steps):
            continue
        info = fs.info(each) if found[each].get("islink") else found[each]
        if each.endswith("/") or info["type"] == "directory":
            continue
        pairs = (step.split("=", 1) for step in steps[:-1] if "=" in step)
        partitions = tuple((unquote(key), unquote(value)) for key, value in pairs)
        # What a glob names is meant as data; a folder may also hold a README.
        if each not in matches and each.lower().endswith((".json", "readme.txt")):
            continue
        file_format = _format(fs, each) or ("text" if each in matches else None)
        if file_format:
            files.append(File(fs, each, redact(each), _stamp(info), file_format, partitions))
    if not files:
        raise InputError(f"there is no Parquet, text or Excel file at {shown}")
    return files


def _format(fs: AbstractFileSystem, path: str) -> str | None:
    name = PurePosixPath(path.lower())
    if name.suffix in COMPRESSIONS:
        name = name.with_suffix("")
    if name.suffix in _FORMATS:
        return _FORMATS[name.suffix]
    if name.suffix in (".json", ".jsonl", ".ndjson", ".feather", ".arrow", ".orc", ".avro"):
        raise InputError(f"{redact(path)} is of a format that is not read; save it as Parquet")
    # Hive and Athena write Parquet without an extension.
    return "Parquet" if fs.cat_file(path, 0, 4) == b"PAR1" else None


def _stamp(info: Mapping[str, Any]) -> tuple[Any, ...]:
    return info["size"], next((info[key] for key in _VERSION_KEYS if key in info), None)


def _in_counting_order(path: str) -> list[str]:
    """part.2 comes before part.10."""
    return [re.sub(r"\d+", lambda digits: digits[0].zfill(24), path), path]
