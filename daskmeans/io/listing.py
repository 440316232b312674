"""The files at some paths, and their format."""

from __future__ import annotations

import os
import re
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from glob import has_magic
from http import HTTPStatus
from pathlib import PurePosixPath
from typing import Any, NamedTuple
from urllib.parse import unquote

from daskmeans.errors import InputError
from daskmeans.io.files import File, reading, stamp_of
from daskmeans.io.lakes import live_files
from daskmeans.io.locations import redact

COMPRESSIONS = {
    ".bz2": "bz2",
    ".gz": "gzip",
    ".lz4": "lz4",
    ".xz": "xz",
    ".zip": "zip",
    ".zst": "zstd",
}
TABLE_FORMATS = ("text", "Excel", "Parquet")
_FORMATS = {
    **dict.fromkeys((".csv", ".tsv", ".tab", ".psv", ".txt", ".dat", ".data"), "text"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), "Excel"),
    **dict.fromkeys((".parquet", ".parq", ".pq"), "Parquet"),
    **dict.fromkeys((".nc", ".nc4", ".cdf", ".netcdf"), "NetCDF"),
    ".npy": ".npy",
    ".npz": ".npz",
}
_AS_PARQUET = "save it as Parquet"
# For the formats that are not read: what each is, and the way to one that is.
_OTHER_TABLES = {
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), ("JSON", _AS_PARQUET)),
    **dict.fromkeys((".feather", ".arrow"), ("an Arrow file", _AS_PARQUET)),
    ".orc": ("ORC", _AS_PARQUET),
    ".avro": ("Avro", _AS_PARQUET),
}
_OTHERS = {
    **_OTHER_TABLES,
    **dict.fromkeys(
        (".tif", ".tiff"), ("a TIFF image", "pass rioxarray.open_rasterio(path) to open_data")
    ),
    **dict.fromkeys(
        (".sqlite", ".sqlite3", ".db", ".duckdb"), ("a database", "export the table as Parquet")
    ),
    **dict.fromkeys((".h5", ".hdf5"), ("HDF5", "save the array as Zarr or .npy")),
    **dict.fromkeys((".pkl", ".pickle"), ("a pickle", _AS_PARQUET)),
    ".h5ad": ("an AnnData file", "convert it with anndata.read_h5ad(path).write_zarr(new)"),
    ".arff": ("ARFF", "read it with scipy.io.arff, and save it as Parquet"),
}
_NOTES = re.compile(r"(?i)(^|/)(readme|license)[^/]*$|\.(json|md)$")
_ZARR_METADATA = ("zarr.json", ".zarray", ".zgroup")


class Listed(NamedTuple):
    file: File
    format: str
    partitions: Mapping[str, str | None]  # Hive's key=value folders


def is_zarr_store(file: File) -> bool:
    if file.suffix == ".zarr":
        return True
    if file.suffix in _FORMATS or "?" in file.path:  # a key after a query finds the file itself
        return False
    try:
        return bool(file.stamps(_ZARR_METADATA).any())
    except InputError:  # a bucket may forbid asking for keys that it lacks
        return False


def find_files(paths: Sequence[str], storage_options: Mapping[str, Any]) -> list[Listed]:
    """The files at these paths: in the order given, and within a folder or glob by name."""
    files = []
    for path in paths:
        with reading(redact(path)):
            files += _files_at(File.at(path, storage_options), storage_options)
    name_of_format = {each.format: each.file.name for each in files}
    if len(name_of_format) > 1:
        first, second, *_ = name_of_format.values()
        raise InputError(
            f'{first} and {second} are of different formats; choose one by a glob such as "*.csv"'
        )
    repeated, count = Counter(each.file.path for each in files).most_common(1)[0]
    if count > 1:
        raise InputError(f"{redact(repeated)} is in the input {count} times")
    return files


def _files_at(place: File, storage_options: Mapping[str, Any]) -> list[Listed]:
    fs, path = place.fs, place.path
    if info := _info(place):  # "data [1].csv" is a name before it is a pattern
        root, matches = path, {path: info}
        if matches[path]["type"] != "directory":
            file = replace(place, stamp=stamp_of(matches[path]), size=matches[path]["size"])
            return [Listed(file, _format(file, _OTHERS) or "text", {})]
    elif has_magic(path):
        root, matches = re.split(r"[*?[]", path)[0].rpartition("/")[0], fs.glob(path, detail=True)
    else:
        raise InputError(f"{place.name} does not exist")

    found = dict(pair for match, info in matches.items() for pair in _below(place, match, info))
    # The keys of the folder itself count too: lake/month=3 has the column "month".
    top = re.sub(r"(/[^/]*=[^/]*)*$", "", root, count=1)
    chosen = live_files(place, top, sorted(found, key=_in_counting_order), storage_options)
    files, skipped = [], []
    for each, partitions in chosen.items():
        # _SUCCESS, _temporary/, .crc files and Excel's lock files hold no rows.
        steps = each.removeprefix(root).strip("/").split("/")
        if any(step.startswith(("_", ".", "~$")) and "=" not in step for step in steps):
            continue
        # What a glob names is meant as data; a folder may also hold a README.
        if each not in matches and _NOTES.search(each):
            continue
        file = File(fs, each, redact(each), stamp_of(found[each]), found[each]["size"])
        if each in matches:
            file_format = _format(file, _OTHERS) or "text"
        elif not (file_format := _format(file, _OTHER_TABLES) or ""):
            skipped.append(file)
            continue
        files.append(Listed(file, file_format, partitions or _hive_keys(each.removeprefix(top))))

    if tables := [each for each in files if each.format in TABLE_FORMATS]:
        skipped += [each.file for each in files if each.format not in TABLE_FORMATS]
    if not files:
        for file in skipped:
            _format(file, _OTHERS)
        raise InputError(f"there is no file of a format that is read at {place.name}")
    if skipped:
        names = ", ".join(file.name for file in skipped[:5]) + ", ..." * (len(skipped) > 5)
        message = f"skipped {len(skipped):,} of the files, which are damaged or of another format"
        warnings.warn(f"{message}: {names}", stacklevel=2)
    return tables or files


def _info(place: File) -> Mapping[str, Any] | None:
    """None if nothing is there. Over HTTP, fsspec reports every failure as a missing file."""
    try:
        return place.fs.info(place.path)
    except (FileNotFoundError, NotADirectoryError) as error:
        status = getattr(error.__cause__, "status", 404)
        if has_magic(place.path.partition("?")[0]) or status in (404, 410):
            return None
        raise InputError(
            f"cannot read {place.name} ({HTTPStatus(status).phrase.lower()})"
        ) from None
    except PermissionError:
        if has_magic(place.path):  # a bucket may forbid asking for keys that it lacks
            return None
        raise


def _below(
    place: File, path: str, info: Mapping[str, Any], above: tuple[str, ...] = ()
) -> Iterator[tuple[str, Mapping[str, Any]]]:
    """The files at or below a path. `fs.find` would pass over links and unreadable folders."""
    fs = place.fs
    if info.get("islink") or info["size"] is None:
        info = fs.info(os.path.realpath(path) if place.is_local else path)
    if info["type"] != "directory":
        yield path, info
    elif not place.is_local:
        for each, details in fs.find(path, detail=True).items():
            if details["type"] != "directory" and not each.endswith(("/", "_$folder$")):
                yield from _below(place, each, details)
    elif (real := os.path.realpath(path)) not in above:
        with reading(path):
            entries = fs.ls(path, detail=True)
        for details in entries:
            name = PurePosixPath(details["name"]).name
            if name in ("_delta_log", ".hoodie"):
                yield f"{details['name']}/", details
            elif "=" in name or not name.startswith(("_", ".")):
                yield from _below(place, details["name"], details, (*above, real))


def _hive_keys(path: str) -> dict[str, str | None]:
    pairs = (step.split("=", 1) for step in path.split("/")[:-1] if "=" in step)
    return {
        unquote(key): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
        for key, value in pairs
    }


def _format(file: File, refused: Mapping[str, tuple[str, str]]) -> str | None:
    name = PurePosixPath(redact(file.path).lower())
    suffix = name.with_suffix("").suffix if name.suffix in COMPRESSIONS else name.suffix
    if suffix in _FORMATS:
        return _FORMATS[suffix]
    if suffix in refused:
        raise InputError("{} is {}, which is not read; {}".format(file.name, *refused[suffix]))
    # Hive and Athena write Parquet without an extension.
    return "Parquet" if file.fs.cat_file(file.path, start=0, end=4)[:4] == b"PAR1" else None


def _in_counting_order(path: str) -> list[str]:
    """part.2 comes before part.10."""
    return [re.sub(r"\d+", lambda digits: digits[0].zfill(24), path), path]
