"""Outputs must keep clear of the inputs and of each other, however their paths are spelled."""

from __future__ import annotations

import glob
import itertools
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

from fsspec import AbstractFileSystem
from fsspec.utils import glob_translate

from daskmeans.errors import InputError
from daskmeans.io.locations import is_local, locate, redact
from daskmeans.io.outputs.target import Target


def check_apart(
    targets: Sequence[Target], inputs: Sequence[str], storage_options: Mapping[str, Any] | None
) -> None:
    for one, other in itertools.combinations(targets, 2):
        if one.fs.protocol == other.fs.protocol and _relation(one, other.path):
            raise InputError(f"the outputs {one.name} and {other.name} overlap; give two paths")
    for url in inputs:
        # The last link of a chain such as zip://a.csv::data.zip is the file that is stored.
        fs, path = locate(url.rpartition("::")[2], storage_options)
        if not (near := [target for target in targets if target.fs.protocol == fs.protocol]):
            continue
        # Only what exists can be lost, so only then is it worth searching the input for links.
        search = is_local(fs) and any(Path(target.path).exists() for target in near)
        places = list(_places(fs, path, search)) if is_local(fs) else [path]
        for target in near:
            relations = (_relation(target, place) for place in places)
            if relation := next(filter(None, relations), None) or _matches(target, path):
                raise InputError(
                    f"the output {target.name} {relation} the input {redact(url)}; "
                    "choose another path"
                )


def _places(fs: AbstractFileSystem, path: str, search: bool) -> Iterator[str]:
    """Every real path that reading a local input reaches."""
    pending = [path, *(fs.glob(path) if glob.has_magic(path) else ())]
    seen = set()
    while pending:
        if (real := os.path.realpath(pending.pop())) in seen:
            continue
        seen.add(real)
        yield Path(real).as_posix()
        if search and Path(real).is_dir():
            pending += [entry for entry in Path(real).rglob("*") if entry.is_symlink()]


def _relation(target: Target, path: str) -> str | None:
    output, other = PurePosixPath(target.path), PurePosixPath(path)
    if output == other or (is_local(target.fs) and _same_file(target.path, path)):
        return "is"
    if output.is_relative_to(other):
        return "lies inside"
    return "contains" if other.is_relative_to(output) else None


def _same_file(one: str, other: str) -> bool:
    """Also where letter case does not count, and across bind mounts."""
    try:
        return Path(one).samefile(other)
    except OSError:
        return False


def _matches(target: Target, pattern: str) -> str | None:
    """An output that a glob would match is read as input by the next run."""
    if not glob.has_magic(pattern):
        return None
    if is_local(target.fs):
        pattern = Path(os.path.realpath(pattern)).as_posix()
    regex = re.compile(glob_translate(pattern))
    output = PurePosixPath(target.path)
    matched = any(regex.match(str(path)) for path in (output, *output.parents))
    return "would be read as part of" if matched else None
