"""From a table to a `Source`: pick the rows, choose the columns, and group the rows into parts."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import pyarrow as pa

from daskmeans.blocks.threads import local_threads, overlapped, stream_here
from daskmeans.errors import InputError, NoRowsError
from daskmeans.io.listing import Listed
from daskmeans.io.source import PartsSource, ReadOptions
from daskmeans.io.tables.choice import choose_columns
from daskmeans.io.tables.conditions import conditions_on
from daskmeans.io.tables.parquet import RowGroups, read_parquet
from daskmeans.io.tables.part import Recipe, TablePart
from daskmeans.io.tables.scratch import Scratch
from daskmeans.io.tables.table import POSITION, Piece, Table, without_views

MAX_FEATURES = 100_000
PART_BYTES = 32 * 2**20
# A row group can only be read from its start, so it is one part, or else is copied to scratch.
# This size admits pandas' default group of 2**20 rows with 32 float64 columns.
MAX_PART_BYTES = 272 * 2**20


def open_table(
    name: str, files: Sequence[Listed], options: ReadOptions, scratch_folder: str | None
) -> PartsSource:
    scratch = Scratch(scratch_folder)
    if files[0].format == "Parquet":
        return table_source(read_parquet(name, files, options), options, scratch)
    # Imported here because Parquet needs none of the detectors.
    from daskmeans.io.tables.text import read_cells

    source = table_source(read_cells(name, files, options, scratch), options, scratch)
    return replace(source, parsed=True)


def table_source(table: Table, options: ReadOptions, scratch: Scratch | None = None) -> PartsSource:
    """Without `scratch`, the table is in memory."""
    if options.where and table.pieces:
        conditions = conditions_on(table, options.where)
        tested = [replace(piece, conditions=conditions) for piece in table.pieces]
        apply = overlapped if tested[0].is_remote else partial(stream_here, local_threads())
        counted = apply(Piece.counted, tested)
        table = replace(table, pieces=[each for each in counted if each.n_rows], skips_rows=True)
    if not table.pieces:
        which = "that meet where=" if options.where else "of data"
        error = NoRowsError(f"{table.name} has no rows {which}")
        with suppress(InputError):  # a file with no rows may have no columns either
            error.kept = choose_columns(table, options).recipe.kept
        raise error
    choice = choose_columns(table, options)
    recipe = choice.recipe
    if scratch and recipe.n_features > MAX_FEATURES:
        raise InputError(
            f"{table.name} gives {recipe.n_features:,} features, and the limit is "
            f"{MAX_FEATURES:,}; choose fewer with columns="
        )
    row_bytes = recipe.n_features * recipe.dtype.itemsize + (
        _kept_bytes(table, recipe) if scratch else 0
    )
    target = max(PART_BYTES // row_bytes, 1)
    if scratch:
        groups: Iterable[list[Piece]] = _groups(
            _small_pieces(table, recipe, row_bytes, scratch), target
        )
    else:
        groups = ([piece] for piece in table.pieces)
    return PartsSource(
        parts=[TablePart(g, recipe, sum(p.n_rows for p in g), table.skips_rows) for g in groups],
        skips_rows=table.skips_rows,
        lazy=not options.as_given,
        **choice.describe(table),
    )


def _kept_bytes(table: Table, recipe: Recipe) -> int:
    """What a row's kept text and lists add to a part: twice their size, as labels are a copy."""
    long = [field.name for field in recipe.kept if not pa.types.is_primitive(field.type)]
    probes = table.pieces[:: -(-len(table.pieces) // 3)] if long else ()
    heads = (next(piece.batches(long), None) for piece in probes)
    tables = (without_views(pa.table(head)) for head in heads if head)
    return max((2 * head.nbytes // len(head) for head in tables), default=0)


def _small_pieces(
    table: Table, recipe: Recipe, row_bytes: int, scratch: Scratch
) -> Iterator[Piece]:
    """The pieces, with those that are too large for a part copied to scratch in slices."""
    step = max(PART_BYTES // row_bytes, 1)
    for piece in table.pieces:
        if piece.n_rows * row_bytes <= MAX_PART_BYTES:
            yield piece
            continue
        for batch in piece.batches([*recipe.fields(with_kept=True), POSITION]):
            for start in range(0, batch.num_rows, step):
                some = pa.table(batch.slice(start, step))
                copy = scratch.put(some, piece.origin)
                yield replace(piece, reader=copy, n_rows=len(some), first=None, conditions=())


def _groups(pieces: Iterable[Piece], target_rows: int) -> Iterator[list[Piece]]:
    group: list[Piece] = []
    n_rows = 0
    for piece in pieces:
        if group and n_rows + piece.n_rows > target_rows:
            yield group
            group, n_rows = [], 0
        n_rows += piece.n_rows
        last = group[-1].reader if group else None
        if isinstance(last, RowGroups) and (both := last.joined_with(piece.reader)):
            group[-1] = replace(group[-1], reader=both, n_rows=group[-1].n_rows + piece.n_rows)
        else:
            group.append(piece)
    yield group
