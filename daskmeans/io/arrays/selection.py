"""The choice of a matrix's columns: by position, or by name where it has names."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from daskmeans.errors import InputError
from daskmeans.io.arrays.cf import Decoder
from daskmeans.io.schema import Schema
from daskmeans.io.source import Batch, Part, PartsSource, ReadOptions
from daskmeans.kernels.rows import with_values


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
    decoder: Decoder

    @classmethod
    def of(
        cls, options: ReadOptions, width: int, name: str, names: Sequence[str] | None = None
    ) -> Selection:
        by_name = {each: position for position, each in enumerate(names or ())}

        def position(column: str) -> int:
            if column in by_name:
                return by_name[column]
            if names or not column.isdecimal() or int(column) >= width:
                hint = "" if names else f"; its columns go by position, 0 to {width - 1}"
                raise InputError(f'{name} has no column "{column}"{hint}')
            return int(column)

        weights = None if options.weights is None else position(str(options.weights))
        excluded = set(map(position, options.exclude))
        fitted, decoder = options.schema or Schema(), Decoder.of({}, options.na_values)
        if (columns := options.columns or (names and fitted.names)) is not None:
            chosen = list(map(position, columns))
        elif fitted.positions and not excluded:
            if fitted.width != width:
                raise InputError(
                    f"{name} has {width:,} columns, but the model chose its features by position "
                    f"among {fitted.width:,}; choose them with columns=[...]"
                )
            chosen = list(fitted.positions)
        elif weights is None and not excluded:
            return cls(width, None, None, decoder)
        else:
            chosen = [column for column in range(width) if column != weights]
        chosen = [column for column in chosen if column not in excluded]
        if weights in chosen or len(set(chosen)) < len(chosen):
            raise InputError(f"a column of {name} is chosen twice, as a feature or as the weights")
        if not chosen:
            raise InputError(f"no column of {name} is left to cluster")
        return cls(width, np.array(chosen), weights, decoder)

    def apply(self, matrix: Any) -> Batch:
        dense = isinstance(matrix, np.ndarray)
        matrix = self.decoder(matrix) if dense else with_values(matrix, self.decoder(matrix.data))
        if self.positions is None:
            return Batch(matrix)
        weights = None
        if self.weights is not None:
            column = matrix[:, [self.weights]]
            weights = (column if dense else column.toarray()).ravel().astype(np.float64)
        if dense:
            return Batch(matrix.take(self.positions, axis=1), weights)
        return Batch(matrix[:, self.positions].sorted_indices(), weights)

    def source(
        self,
        name: str,
        parts: Sequence[Part],
        dtype: np.dtype,
        names: Sequence[str] | None = None,
        sparse_nbytes: int | None = None,
    ) -> PartsSource:
        chosen = range(self.width) if self.positions is None else self.positions.tolist()
        schema = Schema(sparse=sparse_nbytes is not None)
        if names:
            schema = replace(schema, names=tuple(names[position] for position in chosen))
        elif self.positions is not None:
            schema = replace(schema, width=self.width, positions=tuple(chosen))
        return PartsSource(
            name=name,
            parts=parts,
            n_features=len(chosen),
            dtype=self.decoder.dtype(dtype),
            schema=schema,
            left_out={} if self.weights is None else {str(self.weights): "it holds the weights"},
            sparse_nbytes=sparse_nbytes,
        )
