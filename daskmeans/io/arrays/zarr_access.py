"""The store object through which Zarr and xarray reach a path."""

from __future__ import annotations

from fsspec.implementations.asyn_wrapper import AsyncFileSystemWrapper
from zarr.abc.store import Store
from zarr.storage import FsspecStore, LocalStore

from daskmeans.io.arrays.files import Files
from daskmeans.io.locations import locate


def zarr_store(files: Files, *, read_only: bool = True) -> Store:
    if files.is_local:
        return LocalStore(files.url, read_only=read_only)
    fs, path = locate(files.url, files.storage_options)
    # Given a URL, Zarr opens a session of its own and never closes it, which is logged at exit.
    wrapped = AsyncFileSystemWrapper(fs, asynchronous=True)
    return FsspecStore(wrapped, read_only=read_only, path=path)
