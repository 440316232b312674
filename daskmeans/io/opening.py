"""From a path to a `Source`: picks the reader."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import fields, replace

from daskmeans.errors import InputError
from daskmeans.io.arrays import is_array_store, open_array
from daskmeans.io.locations import redact
from daskmeans.io.source import ReadOptions, Source

PathLike = str | os.PathLike[str]

_LISTS_OF_NAMES = (
    "columns",
    "exclude",
    "keep",
    "categorical",
    "variables",
    "feature_dims",
    "na_values",
)
_FOR_EVERY_TABLE = {"columns", "exclude", "keep", "weights", "categorical"}
_FOR_CELLS = {"decimal", "no_header", "skip_rows", "na_values"}
_OPTIONS_OF_FORMAT = {
    "Parquet": _FOR_EVERY_TABLE,
    "Excel": _FOR_EVERY_TABLE | _FOR_CELLS | {"sheet"},
    "text": _FOR_EVERY_TABLE | _FOR_CELLS | {"sep", "encoding"},
}


def open_source(
    path: PathLike | Sequence[PathLike], options: ReadOptions, *, scratch: str | None = None
) -> Source:
    """Open a file, a folder, a glob or a list of them, local or by URL.

    Text is parsed now, into files under `scratch`, which the caller removes. Without `scratch`
    they go to a temporary folder that lasts as long as the source's parts do.
    """
    given = [path] if isinstance(path, str | os.PathLike) else path
    paths = [os.fspath(each) for each in given]
    if not paths or not all(paths):
        raise InputError("the input path is empty")
    name = redact(paths[0]) + (f" and {len(paths) - 1} more" if len(paths) > 1 else "")
    options = _with_lists(options)

    if is_array_store(paths[0], options.storage_options):
        if len(paths) > 1:
            raise InputError(f"array stores are read one at a time, got {name}")
        return open_array(paths[0], options)

    # Imported here because arrays need no Arrow.
    from daskmeans.io.tables.files import find_files
    from daskmeans.io.tables.reader import open_table

    files = find_files(paths, options.storage_options)
    _refuse_other_options(options, files[0].format, name)
    return open_table(name, files, options, scratch)


def _with_lists(options: ReadOptions) -> ReadOptions:
    """`keep="id"` means one name, not two letters."""
    for name in _LISTS_OF_NAMES:
        value = getattr(options, name)
        if value is not None:
            values = [value] if isinstance(value, str | int | float) else value
            options = replace(options, **{name: tuple(str(each) for each in values)})  # type: ignore[arg-type]
    return options


def _refuse_other_options(options: ReadOptions, file_format: str, name: str) -> None:
    applicable = _OPTIONS_OF_FORMAT[file_format] | {"storage_options", "schema"}
    for option in fields(options):
        value = getattr(options, option.name)
        if option.name not in applicable and value != option.default:
            raise InputError(f"{option.name}= does not apply to {file_format} input ({name})")
