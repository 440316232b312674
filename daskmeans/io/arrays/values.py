"""From the arrays that users hold to rows that kernels take."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from daskmeans.errors import InputError
from daskmeans.kernels.rows import Rows, as_rows, is_sparse


class NotNumbersError(InputError, TypeError):
    """scikit-learn's conventions ask for a TypeError here."""


def is_instance(value: Any, module: str, name: str) -> bool:
    """`isinstance` that imports nothing: whoever made the value has imported its module."""
    kind = getattr(sys.modules.get(module), name, None)
    return kind is not None and isinstance(value, kind)


def check_shape(shape: Sequence[Any]) -> None:
    if len(shape) != 2:
        raise InputError(
            f"the input must have 2 dimensions, rows and features, but has shape {tuple(shape)}. "
            "Reshape your data, with reshape(-1, 1) for one feature or reshape(1, -1) for one row"
        )
    if shape[1] == 0:
        raise InputError(
            f"the input has 0 feature(s) (shape={tuple(shape)}) while a minimum of 1 is required."
        )


def check_dtype(dtype: np.dtype) -> None:
    if dtype.kind == "c":
        raise InputError("Complex data not supported; give real and imaginary parts as features")
    if dtype.kind not in "biufO":
        raise InputError(f"the input must hold numbers, but its dtype is {dtype}")


def to_rows(values: Any) -> Rows:
    if is_instance(values, "pandas", "DataFrame"):  # a Dask array's chunk may be one
        values = values.to_numpy(np.float64, na_value=np.nan)
    if is_sparse(values):
        return as_rows(values)
    if hasattr(values, "tocsr"):  # an array of the `sparse` package
        return as_rows(values.tocsr())
    if is_instance(values, "numpy.ma", "MaskedArray"):
        values = values.astype(np.result_type(values.dtype, np.float32)).filled(np.nan)
    values = np.asarray(values)
    if values.dtype.kind == "O":
        try:
            values = values.astype(np.float64)
        except (TypeError, ValueError) as error:
            raise NotNumbersError(f"the input must hold numbers: {error}") from None
    return as_rows(values)


def to_weights(values: Any) -> np.ndarray:
    try:
        if is_instance(values, "pandas", "Series"):
            return values.to_numpy(np.float64, na_value=np.nan)
        return np.asarray(values, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"the weights or labels must hold numbers: {error}") from None


def checked_weights(values: Any, n_rows: int) -> np.ndarray:
    weights = to_weights(values)
    weights = np.full(n_rows, weights) if weights.ndim == 0 else weights
    check_weights_shape(weights.shape, n_rows)
    return weights


def check_same_order(index: Any, values: Any) -> None:
    """Refuse a Series with the table's index in another order: either order might be meant."""
    if index is None or not is_instance(values, "pandas", "Series") or index.equals(values.index):
        return
    if len(index) == len(values) and index.is_unique and index.isin(values.index).all():
        raise InputError(
            "the weights or labels have the input's index, but in another order; pass their "
            "reindex(X.index) to go by index, or their to_numpy() to go by position"
        )


def check_weights_shape(shape: Sequence[Any], n_rows: int) -> None:
    if tuple(shape) != (n_rows,):
        raise InputError(
            f"the weights or labels must have one value for each of the {n_rows:,} rows, "
            f"but have the shape {tuple(shape)}"
        )


def relabelled(labels: Any, table: np.ndarray) -> Any:
    """`table[labels]`, for labels of any kind that `Source.map_rows` gives."""
    if is_instance(labels, "xarray", "DataArray"):
        return labels.copy(data=relabelled(labels.data, table))
    if is_instance(labels, "dask.array", "Array"):
        return labels.map_blocks(table.take, dtype=table.dtype)
    if is_instance(labels, "dask.dataframe", "Series"):
        return labels.map_partitions(_relabelled_series, table, meta=(labels.name, table.dtype))
    return table[labels]


def _relabelled_series(labels: Any, table: np.ndarray) -> Any:
    return type(labels)(table[labels.to_numpy()], labels.index, name=labels.name)
