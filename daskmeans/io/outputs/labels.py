"""Streaming the labels, one per input row and in order, into the format that the path names."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from daskmeans.errors import InputError, RunError
from daskmeans.io.locations import redact
from daskmeans.io.outputs.target import writing
from daskmeans.io.source import PartsSource

if TYPE_CHECKING:
    import pyarrow as pa

MODEL_ID = "daskmeans_model_id"  # the key in the metadata of labels
_SUFFIXES = (".parquet", ".csv", ".zarr")
_LABEL_COLUMNS = ("cluster", "distance", "outlier_score")


class LabelBatch(NamedTuple):
    columns: dict[str, np.ndarray]  # cluster, distance and perhaps outlier_score
    kept: pa.Table | None = None
    positions: np.ndarray | None = None  # of the rows in the input, if some others were skipped


class Origin(NamedTuple):
    """What labels say of the model that made them."""

    model_id: str
    centers: np.ndarray
    names: Sequence[str] | None = None


class _Writer(Protocol):
    def write(self, batch: LabelBatch, first_row: int) -> None: ...

    def finish(self) -> None: ...

    def close(self) -> None: ...


def check_labels_path(
    path: str | os.PathLike[str], source: PartsSource, columns: Sequence[str] = ()
) -> None:
    name, suffix = redact(path), _suffix(path)
    if suffix not in _SUFFIXES and not is_folder(path):
        raise InputError(f"the labels path {name} must end in .parquet, .csv, .zarr or /")
    if suffix == ".zarr":
        # Position is the key in Zarr, so a row id that nobody asked for can stay behind.
        if asked := [column for column in source.kept if column in source.asked_for]:
            raise InputError(
                f'{name} cannot hold the kept column "{asked[0]}"; write .parquet or .csv instead'
            )
        taken = (*source.grid.dims, *map(str, source.grid.coords)) if source.grid else ()
    else:
        # SQL engines do not tell "Cluster" from "cluster".
        taken = tuple(column.lower() for column in source.kept)
    for column in (*_LABEL_COLUMNS, *columns):
        if column in taken:
            raise InputError(
                f'the labels have a "{column}" of their own, so they cannot carry the one of '
                f"{source.name}; rename it in the input"
            )


def write_labels(
    staged_path: str | os.PathLike[str],
    final_path: str | os.PathLike[str],
    source: PartsSource,
    origin: Origin,
    batches: Iterable[LabelBatch],
    storage_options: Mapping[str, Any] | None = None,
) -> None:
    """Write to `staged_path`, in the format that `final_path` names."""
    check_labels_path(final_path, source)
    name, expected = redact(final_path), source.n_rows
    with writing(name):
        writer = _open_writer(
            os.fspath(staged_path), _suffix(final_path), source, origin, storage_options
        )
    n_rows = 0
    try:
        for batch in batches:
            first_row, n_rows = n_rows, n_rows + _length(batch, source)
            if n_rows > expected:
                break
            if n_rows > first_row or not expected:
                with writing(name):
                    writer.write(batch, first_row)
        if n_rows != expected:
            raise RunError(f"got {n_rows:,} labels for the {expected:,} rows of {source.name}")
        with writing(name):
            writer.finish()
    except BaseException:
        with suppress(RunError), writing(name):  # on a full disk, closing fails as well
            writer.close()
        raise


def write_no_labels(
    staged_path: str,
    final_path: str,
    kept: pa.Schema | None,
    columns: Sequence[str],
    origin: Origin,
    storage_options: Mapping[str, Any] | None,
) -> None:
    """Labels with the usual columns, and no rows."""
    names = tuple(kept.names) if kept else ()
    source = PartsSource(
        name="the input", n_features=0, dtype=np.dtype(float), parts=[], kept=names
    )
    empty = {
        name: np.empty(0, np.int32 if name.startswith("cluster") else float) for name in columns
    }
    batch = LabelBatch(empty, kept.empty_table() if kept else None)
    if is_folder(final_path):
        from daskmeans.io.outputs.folder_labels import LabelsFolder

        folder = LabelsFolder.begin(staged_path, final_path, names, origin, storage_options)
        folder.write_part(0, [(batch, 0)])
        folder.finish(1)
    else:
        write_labels(staged_path, final_path, source, origin, [batch], storage_options)


def is_folder(path: str | os.PathLike[str]) -> bool:
    """Whether the path asks for a folder of Parquet parts."""
    return os.fspath(path).endswith("/") and _suffix(path) != ".zarr"


def _suffix(path: str | os.PathLike[str]) -> str:
    return PurePosixPath(redact(path)).suffix.lower()


def _length(batch: LabelBatch, source: PartsSource) -> int:
    lengths = {len(values) for values in batch.columns.values()}
    if source.kept:
        lengths.add(0 if batch.kept is None else batch.kept.num_rows)
    if len(lengths) != 1:
        raise RunError(f"the labels and the kept columns of {source.name} differ in length")
    return lengths.pop()


def _open_writer(
    url: str,
    suffix: str,
    source: PartsSource,
    origin: Origin,
    storage_options: Mapping[str, Any] | None,
) -> _Writer:
    if suffix == ".zarr":
        from daskmeans.io.outputs.zarr_labels import ZarrWriter

        return ZarrWriter(url, source, origin, storage_options)
    from daskmeans.io.outputs.table_labels import CsvWriter, ParquetWriter

    return (CsvWriter if suffix == ".csv" else ParquetWriter)(
        url, source.kept, origin, storage_options
    )
