"""Which reading options apply to arrays, and the choice of a matrix's columns by position."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from daskmeans.errors import InputError
from daskmeans.io.source import Batch, Part, ReadOptions, Source

_FOR_EVERY_ARRAY = ("columns", "exclude", "weights", "storage_options", "schema")


def refuse_other_options(options: ReadOptions, name: str, allowed: Collection[str] = ()) -> None:
    for option in fields(options):
        value = getattr(options, option.name)
        given = value is not None if option.default is None else bool(value)
        if given and option.name not in (*_FOR_EVERY_ARRAY, *allowed):
            shown = list(value) if isinstance(value, tuple) else value
            raise InputError(f"{option.name}={shown!r} does not apply to the array store {name}")


def row_dtype(stored: np.dtype, name: str) -> np.dtype:
    """The stored dtype, as this machine computes with it."""
    if stored.kind not in "biuf":
        raise InputError(f"{name} holds values of type {stored}, but only real numbers cluster")
    return np.dtype(np.float64) if stored.itemsize > 8 else stored.newbyteorder("=")


def matrix_shape(shape: Sequence[int], name: str) -> tuple[int, int]:
    """Rows and columns; a 1-d array is one column."""
    if len(shape) not in (1, 2):
        raise InputError(
            f"{name} has the shape {tuple(shape)}; give rows by features, or the xarray store "
            "that holds it with feature_dims=[...]"
        )
    if 0 in shape:
        raise InputError(f"{name} has no {'columns' if shape[0] else 'rows'}")
    return shape[0], shape[1] if len(shape) == 2 else 1


@dataclass(frozen=True)
class Selection:
    width: int
    positions: np.ndarray | None  # None for all columns, in order
    weights: int | None

    @classmethod
    def of(cls, options: ReadOptions, width: int, name: str) -> Selection:
        def position(column: Any) -> int:
            if not str(column).isdecimal() or int(column) >= width:
                raise InputError(
                    f'{name} has no column "{column}"; its columns go by position, 0 to {width - 1}'
                )
            return int(column)

        weights = None if options.weights is None else position(options.weights)
        excluded = {position(column) for column in options.exclude}
        schema = options.schema or {}
        if options.columns is not None:
            chosen = [position(column) for column in options.columns]
        elif "positions" in schema and not excluded:
            if schema["width"] != width:
                raise InputError(
                    f"{name} has {width:,} columns, but the model chose its features by position "
                    f"among {schema['width']:,}; choose them with columns=[...]"
                )
            chosen = schema["positions"]
        elif weights is None and not excluded:
            return cls(width, None, None)
        else:
            chosen = [column for column in range(width) if column != weights]
        chosen = [column for column in chosen if column not in excluded]
        if weights in chosen or len(set(chosen)) < len(chosen):
            raise InputError(f"a column of {name} is chosen twice, as a feature or as the weights")
        if not chosen:
            raise InputError(f"no column of {name} is left to cluster")
        return cls(width, np.array(chosen), weights)

    def apply(self, matrix: Any) -> Batch:
        if self.positions is None:
            return Batch(matrix)
        if isinstance(matrix, np.ndarray):
            weights = None if self.weights is None else matrix[:, self.weights].astype(np.float64)
            return Batch(matrix.take(self.positions, axis=1), weights)
        if self.weights is None:
            return Batch(matrix[:, self.positions].sorted_indices())
        weights = matrix[:, [self.weights]].toarray().ravel().astype(np.float64)
        return Batch(matrix[:, self.positions].sorted_indices(), weights)

    def source(self, name: str, parts: Sequence[Part], dtype: np.dtype, **more: Any) -> Source:
        if self.positions is None:
            return Source(name, parts, self.width, dtype, **more)
        schema = {"width": self.width, "positions": self.positions.tolist()}
        left_out = {} if self.weights is None else {str(self.weights): "it holds the weights"}
        n_features = len(self.positions)
        return Source(name, parts, n_features, dtype, left_out=left_out, schema=schema, **more)
