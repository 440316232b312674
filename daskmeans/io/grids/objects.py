"""An xarray Dataset or DataArray as a source."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from daskmeans.errors import InputError
from daskmeans.io.arrays.cf import Decoder
from daskmeans.io.arrays.dask_arrays import ArraySource
from daskmeans.io.arrays.memory import open_matrix
from daskmeans.io.arrays.values import check_dtype, check_shape
from daskmeans.io.grids.features import PLAIN, choose_features, completed
from daskmeans.io.options import refuse_other_options
from daskmeans.io.schema import Schema
from daskmeans.io.source import ReadOptions, Source

_SPATIAL_NAMES = {"x", "y", "lon", "lat", "longitude", "latitude", "rlon", "rlat", "xc", "yc"}
_SPATIAL_NAMES |= {"easting", "northing", "west_east", "south_north"}


def open_object(data: xr.Dataset | xr.DataArray, options: ReadOptions) -> Source:
    name, fitted = "the input", options.schema or Schema()
    refuse_other_options(options, "grid", name)
    by_position = False
    if isinstance(data, xr.DataArray):
        check_dtype(data.dtype)
        fitted = completed(fitted, ())
        # Arithmetic drops an array's name, so that of a model's only variable stands in for it.
        variable = fitted.variables[0] if len(fitted.variables) == 1 else str(data.name or "values")
        fitted_dims = fitted.feature_dims and {*fitted.feature_dims} <= {*data.dims}
        if options.as_given and not fitted_dims:
            last = _last_dim(data)
            by_position = last not in data.coords
            if by_position or all(isinstance(each, str) for each in data[last].to_numpy().tolist()):
                variable = PLAIN
            schema = Schema(None if by_position else fitted.names)
            options = replace(options, variables=[variable], feature_dims=[last], schema=schema)
        data = data.to_dataset(name=variable)

    features = choose_features(data, options, name)
    variables = []
    for each in (data.variables[variable] for variable in features.variables):
        each = each if options.as_given or each.chunks else each.chunk("auto")
        variables.append(
            xr.Variable(each.dims, Decoder.of(each.attrs, options.na_values)(each.data))
        )
    rows = features.rows_of(variables)
    in_memory = isinstance(rows, np.ndarray)
    # Looking for blank features would read lazy rows once more, which `fit` must not do.
    if not by_position and (in_memory or not options.as_given):
        features = features.without_blanks([rows] if in_memory else _computed_in_turn(rows))
        rows = features.rows_of(variables)
    described = features.describe(data)
    if PLAIN in features.variables:
        described["schema"] = Schema(None if by_position else features.names)
    if in_memory:
        return replace(open_matrix(rows), **described)
    weights = None
    if features.row_weights:
        weights = described["grid"].for_rows(data[features.row_weights].chunk())
    return replace(ArraySource.of(rows), weights=weights, **described)


def _computed_in_turn(rows: Any) -> Any:
    return (rows.blocks[index].compute() for index in range(rows.numblocks[0]))


def _last_dim(array: xr.DataArray) -> str:
    """The dimension that holds an array's features, unless that would be a mistake."""
    if array.ndim < 2:
        check_shape(array.shape)
    last = str(array.dims[-1])
    attrs = array[last].attrs
    spatial = attrs.get("axis") in ("X", "Y") or str(attrs.get("units")).startswith("degrees_")
    if array.ndim > 2 and (spatial or last.lower() in _SPATIAL_NAMES):
        raise InputError(
            f'the input has the dimensions {array.dims}, and its last, "{last}", would be the '
            f'features; name them, as in open_data(X, feature_dims=["{array.dims[0]}"])'
        )
    return last
