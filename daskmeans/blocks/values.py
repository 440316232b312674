"""From the arrays and tables that users hold to rows that kernels take."""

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


def column_names(frame: Any) -> tuple[str, ...] | None:
    """A table's column names, if they are all text."""
    names = tuple(frame.columns)
    if not all(isinstance(name, str) for name in names):
        return None
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise InputError(f'two columns are named "{twice}"; rename or drop one')
    return names


def frame_dtype(frame: Any) -> np.dtype:
    """The smallest dtype that holds all of a table's columns."""
    dtypes = []
    for name, dtype in frame.dtypes.items():
        plain = getattr(dtype, "numpy_dtype", getattr(dtype, "subtype", dtype))
        if not isinstance(plain, np.dtype) or plain.kind not in "biufO":
            raise InputError(
                f'column "{name}" holds {dtype}, not numbers; leave it out or encode it'
            )
        may_have_gaps = plain is not dtype or plain.kind == "O"
        dtypes.append(np.dtype(np.float64) if may_have_gaps and plain.kind != "f" else plain)
    return np.result_type(*set(dtypes))


def frame_rows(frame: Any, dtype: np.dtype) -> Rows:
    """`dtype` is what the table is declared to hold; a partition may turn out to need more."""
    dtype = np.result_type(dtype, frame_dtype(frame))
    plain = all(isinstance(kind, np.dtype) and kind.kind != "O" for kind in frame.dtypes)
    if plain:
        return as_rows(frame.to_numpy(dtype))
    rows = np.empty(frame.shape, dtype)
    for position, (name, column) in enumerate(frame.items()):
        try:
            rows[:, position] = column.to_numpy(dtype, na_value=np.nan if dtype.kind == "f" else 0)
        except (TypeError, ValueError) as error:
            raise NotNumbersError(f'column "{name}" does not hold numbers: {error}') from None
    return as_rows(rows)


def to_rows(values: Any) -> Rows:
    if is_instance(values, "pandas", "DataFrame"):
        return frame_rows(values, frame_dtype(values))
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
        raise InputError(f"sample_weight must hold numbers: {error}") from None


def check_weights_shape(shape: Sequence[Any], n_rows: int) -> None:
    if tuple(shape) != (n_rows,):
        raise InputError(
            f"sample_weight must have one value for each of the {n_rows:,} rows, "
            f"but has shape {tuple(shape)}"
        )
