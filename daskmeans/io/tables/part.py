"""Columns of Arrow into rows of NumPy."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from daskmeans.io.source import Batch
from daskmeans.io.tables.features import Feature
from daskmeans.io.tables.table import Piece, is_text
from daskmeans.kernels.layout import copy_into_rows


@dataclass(frozen=True)
class Recipe:
    """How the fields of a piece become a `Batch`."""

    features: Sequence[Feature]
    weights: Feature | None
    kept: pa.Schema
    missing_words: tuple[str, ...]

    @property
    def n_features(self) -> int:
        return sum(feature.width for feature in self.features)

    @property
    def dtype(self) -> np.dtype:
        exact = all(feature.fits_in_float32 for feature in self.features)
        return np.dtype(np.float32 if exact else np.float64)

    def fields(self, with_kept: bool) -> list[str]:
        names = [each.field for each in (*self.features, self.weights) if each]
        return list(dict.fromkeys(names + (self.kept.names if with_kept else [])))

    def write_rows(self, batch: pa.RecordBatch, out: np.ndarray, first_row: int) -> None:
        start = 0
        for are_scalars, group in groupby(self.features, lambda feature: feature.is_scalar):
            features = list(group)
            if are_scalars:
                columns = _by_columns(batch, features, out.dtype, first_row)
                copy_into_rows(columns, out[:, start : start + len(features)])
                start += len(features)
                continue
            for feature in features:
                values, target = batch.column(feature.field), out[:, start : start + feature.width]
                if feature.levels is None:
                    feature.write_lists(values, target, first_row)
                else:
                    feature.write_indicators(values, target, self.missing_words)
                start += feature.width

    def kept_columns(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        columns = []
        for field in self.kept:
            values = batch.column(field.name)
            if is_text(values.type) and pa.types.is_integer(field.type):
                values = pc.if_else(pc.equal(values, ""), None, values)
            columns.append(values.cast(field.type))
        return pa.record_batch(columns, schema=self.kept)


@dataclass(frozen=True)
class TablePart:
    pieces: Sequence[Piece]
    recipe: Recipe
    first_row: int

    @property
    def n_rows(self) -> int:
        return sum(piece.n_rows for piece in self.pieces)

    def read(self, *, with_kept: bool = False) -> Batch:
        recipe = self.recipe
        with_kept = with_kept and len(recipe.kept) > 0
        rows = np.empty((self.n_rows, recipe.n_features), recipe.dtype)
        weights = np.empty(self.n_rows) if recipe.weights else None
        fields, kept, start = recipe.fields(with_kept), [], 0
        for piece in self.pieces:
            for batch in piece.batches(fields):
                stop, first_row = start + batch.num_rows, self.first_row + start
                recipe.write_rows(batch, rows[start:stop], first_row)
                if recipe.weights and weights is not None:
                    values = batch.column(recipe.weights.field)
                    numbers = recipe.weights.numbers(values, pa.float64(), first_row)
                    weights[start:stop] = numbers.to_numpy(zero_copy_only=False)
                if with_kept:
                    kept.append(recipe.kept_columns(batch))
                start = stop
        assert start == len(rows), "a piece has fewer rows than it declared"
        return Batch(rows, weights, pa.Table.from_batches(kept) if with_kept else None)


def _by_columns(
    batch: pa.RecordBatch, features: Sequence[Feature], dtype: np.dtype, first_row: int
) -> np.ndarray:
    type_ = pa.from_numpy_dtype(dtype)
    batch = batch.select([feature.field for feature in features])
    if batch.schema.types != [type_] * len(features):
        columns = [f.numbers(batch.column(i), type_, first_row) for i, f in enumerate(features)]
        batch = pa.record_batch(columns, names=[""] * len(columns))
    # Arrow would turn them into rows too, but more slowly than `copy_into_rows`.
    return batch.to_tensor(null_to_nan=True, row_major=False).to_numpy()
