"""From files to a `Source`: read the format, choose the columns, group the rows into parts."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import pyarrow as pa

from daskmeans.errors import InputError
from daskmeans.io.source import ReadOptions, Source
from daskmeans.io.tables.choice import choose_columns
from daskmeans.io.tables.files import File
from daskmeans.io.tables.limits import MAX_FEATURES
from daskmeans.io.tables.parquet import RowGroups, read_parquet
from daskmeans.io.tables.part import Recipe, TablePart
from daskmeans.io.tables.scratch import Scratch
from daskmeans.io.tables.table import Piece, Table

PART_BYTES = 32 * 2**20
# A row group can only be read from its start, so it is one part, or else is copied to scratch.
# This size admits pandas' default group of 2**20 rows with 32 float64 columns.
MAX_PART_BYTES = 272 * 2**20


def open_table(
    name: str, files: Sequence[File], options: ReadOptions, scratch_folder: str | None
) -> Source:
    fitted = options.schema or {}
    if "positions" in fitted and fitted["positions"] == list(range(fitted["width"])):
        # A model of a whole plain array knows no names, so the columns count by position.
        options = replace(options, schema=None)
    scratch = Scratch(scratch_folder)
    if files[0].format == "Parquet":
        table = read_parquet(name, files)
    else:
        table = _read_cells(name, files, options, scratch)
    if not table.pieces:
        raise InputError(f"{name} has no rows of data")

    choice = choose_columns(table, options)
    kept = pa.schema([(column.name, column.type) for column in choice.kept])
    recipe = Recipe(choice.features, choice.weights, kept, table.missing_words)
    if recipe.n_features > MAX_FEATURES:
        raise InputError(
            f"{name} gives {recipe.n_features:,} features, and the limit is {MAX_FEATURES:,}; "
            "choose fewer with columns="
        )
    row_bytes = recipe.n_features * recipe.dtype.itemsize
    pieces = _small_pieces(table, recipe, row_bytes, scratch)
    return Source(
        name=name,
        parts=list(_parts(pieces, recipe, max(PART_BYTES // row_bytes, 1))),
        n_features=recipe.n_features,
        dtype=recipe.dtype,
        columns=tuple(name for feature in choice.features for name in feature.names),
        kept=tuple(kept.names),
        left_out=choice.left_out,
        schema=choice.schema,
        parsed=files[0].format != "Parquet",
    )


def _read_cells(name: str, files: Sequence[File], options: ReadOptions, scratch: Scratch) -> Table:
    # Imported here because Parquet needs none of the detectors.
    from daskmeans.io.tables import excel, lines, text

    reader = text.TextReader(options, scratch)
    for file in files:
        if file.format == "Excel":
            chunks = excel.sheet_as_text(file, options.sheet, options.decimal)
            reader.add(file.name, chunks, excel.SEPARATOR)
        else:
            reader.add(file.name, lines.utf8_chunks(file, options.encoding))
    table = reader.table(name)
    pa.default_memory_pool().release_unused()  # or it adds to the peak of the fit that follows
    return table


def _small_pieces(
    table: Table, recipe: Recipe, row_bytes: int, scratch: Scratch
) -> Iterator[Piece]:
    """The pieces, with those that are too large for a part copied to scratch in slices."""
    step = max(PART_BYTES // row_bytes, 1)
    for piece in table.pieces:
        if piece.n_rows * row_bytes <= MAX_PART_BYTES:
            yield piece
            continue
        for batch in piece.batches(recipe.fields(with_kept=True)):
            for start in range(0, batch.num_rows, step):
                yield scratch.put(pa.table(batch.slice(start, step)), table.name)


def _parts(pieces: Iterable[Piece], recipe: Recipe, target_rows: int) -> Iterator[TablePart]:
    group: list[Piece] = []
    first_row = n_rows = 0
    for piece in pieces:
        if group and n_rows + piece.n_rows > target_rows:
            yield TablePart(group, recipe, first_row)
            group, first_row, n_rows = [], first_row + n_rows, 0
        n_rows += piece.n_rows
        last = group[-1] if group else None
        if isinstance(last, RowGroups) and isinstance(piece, RowGroups) and last.file is piece.file:
            group[-1] = last.extended_to(piece)
        else:
            group.append(piece)
    yield TablePart(group, recipe, first_row)
