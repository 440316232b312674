"""Labels as a folder of Parquet parts, which the workers write and the client only publishes."""

from __future__ import annotations

import json
import pickle
import secrets
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from daskmeans.blocks.client import current_client, gather
from daskmeans.errors import RunError
from daskmeans.io.locations import is_local, locate, redact
from daskmeans.io.outputs.labels import MODEL_ID, LabelBatch, Origin
from daskmeans.io.outputs.table_labels import ParquetWriter
from daskmeans.io.outputs.target import FOLDER_MARK, writing

_KEY = "\norder"  # no kept column starts with white space


@dataclass(frozen=True)
class LabelsFolder:
    url: str = field(repr=False)
    name: str
    kept: Sequence[str]
    origin: Origin
    storage_options: Mapping[str, Any] | None = field(repr=False)

    @classmethod
    def begin(
        cls,
        staged: str,
        final: str,
        kept: Sequence[str],
        origin: Origin,
        storage_options: Mapping[str, Any] | None,
    ) -> LabelsFolder:
        fs, path = locate(staged, storage_options)
        if is_local(fs):
            with writing(redact(final)):
                Path(path).mkdir()
        return cls(
            staged, redact(final), kept, origin._replace(centers=np.empty(0)), storage_options
        )

    def write_part(self, number: int, batches: Iterable[tuple[LabelBatch, int]]) -> None:
        """Each batch comes with the number of its first row."""
        with self._new_file(_part(number)) as url:
            with writing(self.name):
                writer = ParquetWriter(url, self.kept, self.origin, self.storage_options)
            try:
                for batch, first_row in batches:
                    with writing(self.name):
                        writer.write(batch, first_row)
            except BaseException:
                with suppress(RunError), writing(self.name):
                    writer.close()
                raise
            with writing(self.name):
                writer.finish()

    def finish(
        self, n_parts: int, *, by_cluster: bool = False, usual_distance: float = 1.0
    ) -> None:
        """Keep just the files that finished tasks wrote, and mark the folder as whole."""
        names = [_part(number) for number in range(n_parts)]
        if by_cluster:
            names = self._regrouped(names, usual_distance or 1.0)
        with writing(self.name):
            fs, path = locate(self.url, self.storage_options)
            found, expected = set(fs.find(path)), {f"{path}/{name}" for name in names}
            if lost := expected - found:
                raise RunError(
                    f"{len(lost):,} parts of {self.name} are lost; all workers must see it"
                )
            for stray in found - expected:
                fs.rm_file(stray)
            mark = {MODEL_ID: self.origin.model_id, "parts": names}
            fs.pipe_file(f"{path}/{FOLDER_MARK}", json.dumps(mark).encode())

    @contextmanager
    def _new_file(self, name: str) -> Iterator[str]:
        """A task may run twice at once, so a local file gets its name only when it is whole."""
        fs, path = locate(f"{self.url}/{name}", self.storage_options)
        if not is_local(fs):
            yield f"{self.url}/{name}"
            return
        final = Path(path)
        draft = final.with_name(f".{secrets.token_hex(6)}")
        if "/" in name:
            with writing(self.name):
                final.parent.mkdir(exist_ok=True)
        yield str(draft)
        with writing(self.name):
            draft.replace(final)

    def _regrouped(self, names: list[str], usual_distance: float) -> list[str]:
        """Dask sorts by one key, which must tell distances apart too, or a large cluster would
        have to fit in one partition.
        """
        import dask
        import dask.dataframe as dd

        schema = self._read(names[0], schema_only=True).schema
        meta = _keyed(schema.empty_table(), usual_distance)
        with dask.config.set({"dataframe.convert-string": False}):
            frame = dd.from_map(self._read_keyed, names, args=[usual_distance], meta=meta)
            ordered = frame.sort_values(_KEY).to_delayed()
        write = dask.delayed(self._write_clusters, pure=False)
        tasks = [write(partition, number, schema) for number, partition in enumerate(ordered)]
        client = current_client()
        written = dask.compute(*tasks) if client is None else gather(client, client.compute(tasks))
        return [name for some in written for name in some]

    def _read(self, name: str, *, schema_only: bool = False) -> pa.Table:
        fs, path = locate(f"{self.url}/{name}", self.storage_options)
        with writing(self.name), fs.open(path, "rb") as file:
            return (
                pq.read_schema(file).empty_table() if schema_only else pq.ParquetFile(file).read()
            )

    def _read_keyed(self, name: str, usual_distance: float) -> Any:
        return _keyed(self._read(name), usual_distance)

    def _write_clusters(self, frame: Any, number: int, schema: pa.Schema) -> list[str]:
        table = pa.Table.from_pandas(frame.drop(columns=_KEY), preserve_index=False)
        for i, field_ in enumerate(schema):
            if _is_pickled(field_.type):
                values = pa.array(map(pickle.loads, table[i].to_pylist()), _storage(field_.type))
                table = table.set_column(i, field_.name, values)
        table = table.sort_by([("cluster", "ascending"), ("distance", "ascending")]).cast(schema)
        clusters, starts, counts = np.unique(table["cluster"].to_numpy(), True, return_counts=True)
        names = [f"cluster={cluster}/{_part(number)}" for cluster in clusters]
        for name, start, count in zip(names, starts, counts, strict=True):
            with self._new_file(name) as url, writing(self.name):
                fs, path = locate(url, self.storage_options)
                with fs.open(path, "wb") as file:
                    pq.write_table(table.slice(start, count).drop_columns("cluster"), file)
        return names


def _part(number: int) -> str:
    return f"part-{number:06}.parquet"


def _is_pickled(type_: pa.DataType) -> bool:
    texts = pa.string(), pa.large_string(), pa.string_view()
    return not (type_ in texts or pa.types.is_integer(type_) or pa.types.is_floating(type_))


def _storage(type_: pa.DataType) -> pa.DataType:
    return getattr(type_, "storage_type", type_)


def _keyed(table: pa.Table, usual_distance: float) -> Any:
    import pandas as pd

    from daskmeans.io.tables.table import without_views

    distances = np.nan_to_num(table["distance"].to_numpy(), nan=1e300)
    for i, field_ in enumerate(table.schema):
        if _is_pickled(field_.type):  # the shuffle goes through pandas, which loses other types
            values = table[i].cast(_storage(field_.type)).to_pylist()
            table = table.set_column(
                i, field_.name, pa.array(map(pickle.dumps, values), pa.large_binary())
            )
    frame = without_views(table).to_pandas(types_mapper=pd.ArrowDtype, ignore_metadata=True)
    frame[_KEY] = table["cluster"].to_numpy() + (1 - 1 / (1 + distances / usual_distance)) / 2
    return frame
