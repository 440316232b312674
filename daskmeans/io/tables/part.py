"""Columns of Arrow into rows of NumPy."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, groupby
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from daskmeans.blocks.threads import overlapped
from daskmeans.errors import RowError
from daskmeans.io.source import Batch, Part
from daskmeans.io.tables.features import Feature
from daskmeans.io.tables.notation import Notation
from daskmeans.io.tables.table import POSITION, Piece, is_text
from daskmeans.kernels.layout import copy_into_rows


@dataclass(frozen=True)
class Recipe:
    """How the fields of a piece become a `Batch`."""

    features: Sequence[Feature]
    weights: Feature | None
    kept: pa.Schema
    missing_words: tuple[str, ...]
    na_values: Sequence[str]

    @cached_property
    def n_features(self) -> int:
        return sum(feature.width for feature in self.features)

    @cached_property
    def dtype(self) -> np.dtype:
        exact = all(feature.fits_in_float32 for feature in self.features)
        return np.dtype(np.float32 if exact else np.float64)

    @property
    def notation(self) -> Notation:
        return Notation(na_values=tuple(self.na_values))

    def fields(self, with_kept: bool) -> list[str]:
        names = [each.stored_in for each in (*self.features, self.weights) if each]
        return list(dict.fromkeys(names + (self.kept.names if with_kept else [])))

    def write_rows(self, batch: pa.RecordBatch, out: np.ndarray) -> dict[str, str]:
        """Returns, for each column that has levels that the model lacks, one of them."""
        start, unseen = 0, {}
        for are_scalars, group in groupby(self.features, lambda feature: feature.is_scalar):
            features = list(group)
            if are_scalars:
                columns = self._by_columns(batch, features, out.dtype)
                copy_into_rows(columns, out[:, start : start + len(features)])
                start += len(features)
                continue
            for feature in features:
                values = batch.column(feature.stored_in)
                target, start = out[:, start : start + feature.width], start + feature.width
                if feature.field.levels is None:
                    feature.write_lists(values, target, self.notation)
                elif levels := feature.write_indicators(values, target, self.missing_words):
                    unseen[feature.column] = levels[0]
        return unseen

    def kept_columns(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        columns = []
        for field in self.kept:
            values = batch.column(field.name)
            if is_text(values.type) and pa.types.is_integer(field.type):
                values = pc.if_else(pc.equal(values, ""), None, values)
            columns.append(values.cast(field.type))
        return pa.record_batch(columns, schema=self.kept)

    def _by_columns(
        self, batch: pa.RecordBatch, features: Sequence[Feature], dtype: np.dtype
    ) -> np.ndarray:
        type_ = pa.from_numpy_dtype(dtype)
        batch = batch.select([feature.stored_in for feature in features])
        if self.na_values or batch.schema.types != [type_] * len(features):
            pairs = zip(features, batch.columns, strict=True)
            columns = [feature.numbers(values, type_, self.notation) for feature, values in pairs]
            batch = pa.record_batch(columns, names=[""] * len(columns))
        # Arrow would turn them into rows too, but more slowly than `copy_into_rows`.
        return batch.to_tensor(null_to_nan=True, row_major=False).to_numpy()


@dataclass(frozen=True)
class TablePart(Part):
    pieces: Sequence[Piece]
    recipe: Recipe
    n_rows: int
    skips_rows: bool = False

    def read(self, *, with_kept: bool = False) -> Batch:
        recipe, with_positions = self.recipe, with_kept and self.skips_rows
        with_kept = with_kept and len(recipe.kept) > 0
        rows = np.empty((self.n_rows, recipe.n_features), recipe.dtype)
        weights = np.empty(self.n_rows) if recipe.weights else None
        positions = np.empty(self.n_rows, np.int64) if with_positions else None
        fields, kept, start = recipe.fields(with_kept) + [POSITION] * with_positions, [], 0
        unseen: dict[str, str] = {}
        pieces: Any = (piece.batches(fields) for piece in self.pieces)
        if len(self.pieces) > 1 and self.pieces[0].is_remote:
            pieces = overlapped(list, list(pieces))
        for batch in chain.from_iterable(pieces):
            part = slice(start, start + batch.num_rows)
            try:
                unseen = recipe.write_rows(batch, rows[part]) | unseen
                if recipe.weights and weights is not None:
                    values = batch.column(recipe.weights.stored_in)
                    weights[part] = recipe.weights.numbers(values, pa.float64(), recipe.notation)
            except RowError as error:
                raise error.at(self.place(start + error.row)) from None
            if with_kept:
                kept.append(recipe.kept_columns(batch))
            if positions is not None:
                positions[part] = batch.column(POSITION)
            start = part.stop
        assert start == len(rows), "a piece has fewer rows than it declared"
        table = pa.Table.from_batches(kept, recipe.kept) if with_kept else None
        return Batch(rows, weights, table, positions, unseen)

    def place(self, index: int) -> str:
        for piece in self.pieces:
            if index < piece.n_rows:
                break
            index -= piece.n_rows
        return piece.place(index)
