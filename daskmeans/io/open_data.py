"""`open_data`: the command line's reading, as a lazy Dask collection."""

from __future__ import annotations

import logging
import os
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from daskmeans.errors import InputError
from daskmeans.io.arrays.dask_arrays import ArraySource, stacked_rows, stacked_weights
from daskmeans.io.opening import open_object, open_source
from daskmeans.io.options import with_lists
from daskmeans.io.schema import Schema
from daskmeans.io.source import PartsSource, ReadOptions, Source

_log = logging.getLogger("daskmeans")


def open_data(
    path: Any,
    *,
    columns: Sequence[str] | None = None,
    exclude: Sequence[str] = (),
    keep: Sequence[str] = (),
    weights: str | None = None,
    categorical: Sequence[str] = (),
    where: Sequence[str] = (),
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
    result does, or until exit if a cluster is in use. Numbers that are left out on a guess give a
    warning, and all columns that are left out are logged, with the reasons, at level INFO.

    Parameters
    ----------
    path : str, path, list of those, table or grid
        A file, folder, glob or URL of CSV, TSV, Excel, Parquet, Delta, Zarr, NetCDF, .npy or a
        sparse .npz. Or a pandas, Dask, Polars or Arrow table, or an xarray Dataset or DataArray.
    columns : list of str, default=None
        The features, in this order. By default, every numeric column but ids and counters.
    exclude : list of str, default=()
        Columns to leave out.
    keep : list of str, default=()
        Columns that become the index, and so reach the labels. By default the index is each row's
        position or, for a pandas or Dask table, its own index.
    weights : str, default=None
        A column or variable of weights. The result is then a pair, `(X, sample_weight)`.
    categorical : list of str, default=()
        Columns to encode with one 0/1 feature for each level.
    where : list of str, default=()
        Conditions that a table's rows must all meet, such as `"date >= 2013-10-03"`.
    variables, feature_dims : list of str, default=None and ()
        For a grid: the variables to read, and the dimensions that lie within a row.
    sep, decimal, encoding, no_header, skip_rows, sheet
        For text and Excel files, where what is found from the file is wrong or in doubt.
    na_values : list of str or float, default=()
        More values that stand for a missing one.
    storage_options : dict, default=None
        Passed to fsspec.
    model : estimator, default=None
        Read the features that it was fitted on, found by name.

    Returns
    -------
    X : Dask DataFrame, Dask array or xarray.DataArray
        For a table, a matrix or a grid. It holds the features and nothing else.

    Examples
    --------
    >>> import pandas as pd
    >>> shops = pd.DataFrame({"shop": ["a", "b", "c"], "spend": [5.0, 9, 7], "open": [1, 1, 0]})
    >>> X = open_data(shops, columns=["spend"], keep="shop", where=["open = 1"])
    >>> X.compute()["spend"].to_dict()
    {'a': 5.0, 'b': 9.0}
    """
    options = ReadOptions(
        columns=columns,
        exclude=exclude,
        keep=keep,
        weights=weights,
        categorical=categorical,
        where=where,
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
    options = with_lists(options)
    source = open_object(path, options)
    if source is None:
        paths = path if isinstance(path, list | tuple) else [path]
        if not all(isinstance(each, str | os.PathLike) for each in paths):
            raise InputError(
                f"open_data takes paths, a table or an xarray object, got {type(path).__name__}; "
                "give an array straight to the estimator"
            )
        source = open_source(paths, options)
    _report_left_out(source)

    if source.schema.fields:
        from daskmeans.io.tables.dask_frames import features_frame

        return features_frame(source, weighted=weights is not None)
    rows: Any
    if isinstance(source, ArraySource):
        rows, row_weights = source.array, source.weights
    else:
        assert isinstance(source, PartsSource)
        rows, row_weights = stacked_rows(source), stacked_weights(source)
    if source.grid is not None:
        names = list(source.columns or ())
        rows = source.grid.as_map(rows, names, "feature").assign_coords(feature=names)
        if source.feature_weights is not None:
            row_weights = rows["feature"].copy(data=source.feature_weights).rename(weights)
    return rows if weights is None else (rows, row_weights)


def _report_left_out(source: Source) -> None:
    for column, reason in source.left_out.items():
        _log.info('column "%s" of %s is not a feature: %s', column, source.name, reason)
    if source.guessed:
        named = "; ".join(f'"{name}": {source.left_out[name]}' for name in source.guessed[:10])
        warnings.warn(
            f"some numbers of {source.name} are not features ({named}); name the features with "
            "columns=, or confirm this with exclude= or keep=",
            stacklevel=3,
        )


def _schema_of(model: Any) -> Schema:
    schema = getattr(model, "schema_", None)
    if schema and (schema.names or schema.positions or schema.variables):
        return schema
    raise InputError(
        "model= must be an estimator that was fitted on named columns; leave it out, "
        "and choose the features with columns="
    )
