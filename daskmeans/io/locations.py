"""Paths and URLs: which file system holds them, and how to name them without credentials."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from fsspec import AbstractFileSystem
from fsspec.core import url_to_fs
from fsspec.implementations.local import LocalFileSystem

from daskmeans.errors import InputError, RunError, import_extra

# A password may hold "/" and "@" (S3 secrets do) or a space, but "host:8080/a@b" has none.
_USER_AND_PASSWORD = re.compile(
    r"(?<=://)(?:[^\s/:\[]*:(?!\d+(?:[/\s]|$))(?:(?:(?!://)\S)*|[^/@\n]*)|[^\s/]*)@"
)
# Outside the web, a "?" that no "name=" follows is a wildcard. A query may hold spaces, so it goes
# on for as long as another "&name=" follows.
_QUERY = re.compile(
    r"""(https?://[^?#\n"'<>]*(?=[?#]\S)|://[^\n"'<>]*?(?=[?#][^\s=/?]+=))"""
    r"""(?:[^\n"'<>]*&[^\s=]+=)?[^\s"'<>]*"""
)


def locate(
    path: str | os.PathLike[str], storage_options: Mapping[str, Any] | None = None
) -> tuple[AbstractFileSystem, str]:
    """The file system that holds a path or URL, and the path within it."""
    url = os.fspath(path)
    if re.search(r"(^|::)s3a?://", url):
        import_extra("s3fs", "s3")
    try:
        fs, inner = url_to_fs(url, **(storage_options or {}))
    except (ImportError, ValueError) as error:
        raise InputError(redact(f"cannot open {url} ({error})")) from None
    # fsspec reuses file systems, and a remembered listing would hide what changed since.
    fs.invalidate_cache()
    return fs, inner


def is_local(fs: AbstractFileSystem) -> bool:
    return isinstance(fs, LocalFileSystem)


def redact(text: str | os.PathLike[str]) -> str:
    """The text without the user names, passwords, queries and fragments of the URLs in it."""
    return _QUERY.sub(r"\1", _USER_AND_PASSWORD.sub("", os.fspath(text)))


@contextmanager
def reported_as(error_type: type[Exception], problem: str) -> Iterator[None]:
    """Name the file in any error: codecs and remote file systems each raise types of their own."""
    try:
        yield
    except (InputError, RunError, MemoryError):
        raise
    except Exception as error:
        reason = getattr(error, "strerror", None) or error
        raise error_type(redact(f"{problem} ({reason})")) from None
