"""Delta, Iceberg and Hudi folders also hold deleted rows. Only their logs say which files count."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

from daskmeans.errors import InputError, import_extra
from daskmeans.io.files import File
from daskmeans.io.locations import redact

_MARK = re.compile(r"(.*?)/(_delta_log/|\.hoodie/|metadata/[^/]*\.metadata\.json$)")
_S3_OPTIONS = {
    "key": "aws_access_key_id",
    "secret": "aws_secret_access_key",
    "token": "aws_session_token",
    "endpoint_url": "aws_endpoint_url",
    "anon": "aws_skip_signature",
    "region_name": "aws_region",
}

Partitions = dict[str, str | None]


def live_files(
    place: File, folder: str, paths: Sequence[str], storage_options: Mapping[str, Any]
) -> dict[str, Partitions]:
    """Those of the `paths` below `folder` that hold rows, with the keys that a log gives them."""
    marks = filter(None, map(_MARK.match, [*paths, *_logs_above(place, folder, paths)]))
    chosen: dict[str, Partitions] = {path: {} for path in paths}
    for table, log in dict.fromkeys((mark[1], mark[2][0]) for mark in marks):
        if log != "_":
            raise InputError(
                f"{redact(table)} is {'a Hudi' if log == '.' else 'an Iceberg'} table, whose "
                "folder also holds deleted rows; export it to Parquet, or list its current files"
            )
        within = {path for path in chosen if path.startswith(f"{table}/")}
        live = _delta_files(place, table, storage_options)
        if place.path == table and (lost := live.keys() - within):
            raise InputError(f"{redact(min(lost))} is in the Delta table's log, but does not exist")
        chosen = {path: keys for path, keys in chosen.items() if path not in within}
        chosen |= {path: keys for path, keys in live.items() if path in within}
    return chosen


def _logs_above(place: File, folder: str, paths: Sequence[str]) -> list[str]:
    """The logs that a listing misses if it starts inside a table, or follows a glob."""
    folders = {folder, folder.rpartition("/")[0]}
    if not place.fs.isdir(place.path):
        folders |= {re.sub(r"(/[^/]*=[^/]*)*/[^/]*$", "", path, count=1) for path in paths}
    logs = []
    for each in folders - {"", "http:/", "https:/"}:  # above a server's root is another host
        with suppress(OSError):  # a bucket may forbid looking above the input
            names = ("_delta_log", ".hoodie")
            logs += [f"{each}/{name}/" for name in names if place.fs.exists(f"{each}/{name}")]
            if each.endswith("/data"):
                logs += place.fs.glob(f"{each.removesuffix('/data')}/metadata/*.metadata.json")
    return logs


def _delta_files(
    place: File, table: str, storage_options: Mapping[str, Any]
) -> dict[str, Partitions]:
    """The current files, oldest first."""
    import pyarrow as pa

    deltalake = import_extra("deltalake", "delta")
    given = {**storage_options.get("client_kwargs", {}), **storage_options}
    options = {_S3_OPTIONS.get(key, key): str(value) for key, value in given.items()}
    if options.get("aws_endpoint_url", "").startswith("http://"):
        options["aws_allow_http"] = "true"
    url = table if place.is_local else place.fs.unstrip_protocol(table)
    try:
        delta = deltalake.DeltaTable(url, storage_options=options)
        delta.to_pyarrow_dataset()  # refuses what plain files cannot show, such as deleted rows
    except deltalake.exceptions.DeltaError as error:
        raise InputError(redact(f"cannot read the Delta table {table} ({error})")) from None
    actions = pa.table(delta.get_add_actions(flatten=True))
    actions = actions.sort_by([("modification_time", "ascending"), ("path", "ascending")])
    keys = {
        key: actions[f"partition.{key}"].cast(pa.string()).to_pylist()
        for key in delta.metadata().partition_columns
    }
    return {
        f"{table}/{unquote(path)}": {key: values[i] for key, values in keys.items()}
        for i, path in enumerate(actions["path"].to_pylist())
    }
