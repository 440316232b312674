"""`open_data`: the command line's reading, as a lazy Dask collection."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import TYPE_CHECKING, Any
from uuid import uuid4

import numpy as np

from daskmeans.errors import InputError
from daskmeans.io.opening import PathLike, open_source
from daskmeans.io.source import Part, ReadOptions, Source

if TYPE_CHECKING:
    import pandas as pd

_log = logging.getLogger("daskmeans")


def open_data(
    path: PathLike | Sequence[PathLike],
    *,
    columns: Sequence[str] | None = None,
    exclude: Sequence[str] = (),
    keep: Sequence[str] = (),
    weights: str | None = None,
    categorical: Sequence[str] = (),
    variables: Sequence[str] | None = None,
    feature_dims: Sequence[str] = (),
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    no_header: bool = False,
    skip_rows: int | None = None,
    na_values: Sequence[str] = (),
    sheet: str | None = None,
    storage_options: Mapping[str, Any] | None = None,
    model: Any = None,
) -> Any:
    """Open a data set for `fit` or `predict` without loading it.

    Text and Excel files are parsed now, once, into a temporary folder that lasts as long as the
    result does, or until exit if a cluster is in use. The columns that are left out are logged,
    with the reasons, at level INFO.

    Parameters
    ----------
    path
        A file, folder, glob or URL, or a list of them: CSV, TSV, Excel, Parquet, Zarr, .npy or a
        sparse .npz.
    columns
        The features, in this order. By default, every numeric column but a row id.
    exclude
        Columns to leave out.
    keep
        Columns that become the index, and so reach the labels. By default the index counts rows.
    weights
        A column of weights. The result is then a pair, `(X, sample_weight)`.
    categorical
        Columns to encode with one 0/1 feature for each level.
    variables, feature_dims
        For an xarray store: the variables to read, and the dimensions that lie within a row.
    sep, decimal, encoding, no_header, skip_rows, na_values, sheet
        For text and Excel files, where what is found from the file is wrong or in doubt.
    storage_options
        Passed to fsspec.
    model
        A fitted estimator: read the features that it was fitted on, found by name.

    Returns
    -------
    A Dask DataFrame for a table, a Dask array for an array store, or a DataArray for a grid.
    """
    options = ReadOptions(
        columns=columns,
        exclude=exclude,
        keep=keep,
        weights=weights,
        categorical=categorical,
        variables=variables,
        feature_dims=feature_dims,
        sep=sep,
        decimal=decimal,
        encoding=encoding,
        no_header=no_header,
        skip_rows=skip_rows,
        na_values=na_values,
        sheet=sheet,
        storage_options=storage_options or {},
        schema=None if model is None else _schema_of(model),
    )
    source = open_source(path, options)
    for column, reason in source.left_out.items():
        _log.info('column "%s" of %s is not a feature: %s', column, source.name, reason)

    if source.grid is None and source.columns is not None:
        # `Source.kept` starts with the columns that were asked for; a row id follows them.
        index = source.kept[: 1 if isinstance(keep, str) else len(keep)]
        return _as_frame(source, index, weighted=weights is not None)
    rows = as_dask_array(source)
    if source.grid is not None:
        from daskmeans.io.arrays import grid_as_dataarray

        rows = grid_as_dataarray(source, rows)
    return rows if weights is None else (rows, _weights_as_array(source))


def _schema_of(model: Any) -> Mapping[str, Any]:
    if schema := getattr(model, "schema_", None):
        return schema
    raise InputError(
        "model= must be an estimator that was fitted on named columns; leave it out, "
        "and choose the features with columns="
    )


def _read_rows(part: Part) -> Any:
    return part.read().rows


def _read_weights(part: Part) -> np.ndarray | None:
    return part.read().weights


def as_dask_array(source: Source) -> Any:
    meta: Any = np.empty((0, 0), source.dtype)
    if source.sparse_nbytes is not None:
        from scipy.sparse import csr_matrix

        meta = csr_matrix(meta)
    return _stacked(source, _read_rows, (source.n_features,), meta)


def _weights_as_array(source: Source) -> Any:
    return _stacked(source, _read_weights, (), np.empty(0))


def _stacked(source: Source, read: Any, row_shape: tuple[int, ...], meta: Any) -> Any:
    import dask.array as da
    from dask.task_spec import Task

    name = _unique_name()
    keys = [(name, index) + (0,) * len(row_shape) for index in range(len(source.parts))]
    graph = {key: Task(key, read, part) for key, part in zip(keys, source.parts, strict=True)}
    chunks = (tuple(part.n_rows for part in source.parts), *((size,) for size in row_shape))
    return da.Array(graph, name, chunks, meta=meta)


def _unique_name() -> str:
    # Under a name made from the path, a cluster would answer with rows since overwritten.
    return f"open-data-{uuid4().hex}"


@dataclass(frozen=True)
class _Placed:
    part: Part
    first_row: int

    def __dask_tokenize__(self) -> int:
        # The reader's token is unique, and hashing a part takes a millisecond.
        return self.first_row


@dataclass(frozen=True)
class _FrameReader:
    name: str
    columns: tuple[str, ...]
    index: tuple[str, ...]
    weighted: bool

    def __call__(self, placed: _Placed) -> pd.DataFrame:
        import pandas as pd

        batch = placed.part.read(with_kept=bool(self.index))
        index = pd.RangeIndex(placed.first_row, placed.first_row + placed.part.n_rows)
        if batch.kept is not None:
            # Arrow's types, because NumPy's would turn integers with gaps into floats.
            kept = batch.kept.select(self.index).to_pandas(types_mapper=pd.ArrowDtype)
            index = kept.set_index(list(self.index)).index
        frame = pd.DataFrame(batch.rows, index, list(self.columns), copy=False)
        if self.weighted:
            frame[self.name] = batch.weights
        return frame

    def __dask_tokenize__(self) -> str:
        return self.name


def _as_frame(source: Source, index: tuple[str, ...], weighted: bool) -> Any:
    import dask.dataframe as dd
    import pandas as pd

    assert source.columns is not None
    reader = _FrameReader(_unique_name(), source.columns, index, weighted)
    starts = list(accumulate((part.n_rows for part in source.parts), initial=0))
    parts = list(map(_Placed, source.parts, starts))
    if index:
        meta, divisions = reader(parts[0]).iloc[:0].copy(), None
    else:
        meta = pd.DataFrame(np.empty((0, source.n_features), source.dtype), None, source.columns)
        meta = meta.assign(**{reader.name: np.empty(0)}) if weighted else meta
        divisions = (*starts[:-1], starts[-1] - 1)
    frame = dd.from_map(reader, parts, meta=meta, divisions=divisions, label="open-data")
    if not weighted:
        return frame
    return frame[list(source.columns)], frame[reader.name].rename("weight")
