"""Cutting a grid of rows into boxes, each of which is a run of consecutive rows in C order."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

PART_BYTES = 32 << 20
# A part may grow this much to hold whole chunks. Beyond it, parts decode a chunk more than once.
MAX_PART_FACTOR = 4
# Narrow rows count as this wide, because the label and distance of each take memory too.
MIN_ROW_BYTES = 16

Box = tuple[slice, ...]
Index = tuple[int, ...]  # of a chunk or a shard


def box_shape(box: Box) -> tuple[int, ...]:
    return tuple(side.stop - side.start for side in box)


def tile(shape: Sequence[int], axis: int, step: int, period: int | None = None) -> list[Box]:
    """Boxes that are 1 long before `axis`, `step` along it and whole after it.

    No box crosses a multiple of `period` along `axis`.
    """
    length = shape[axis]
    period = period or length
    starts = [
        start
        for first in range(0, length, period)
        for start in range(first, min(first + period, length), step)
    ]
    whole = [slice(0, size) for size in shape[axis + 1 :]]
    return [
        (*(slice(index, index + 1) for index in leading), slice(start, stop), *whole)
        for leading in np.ndindex(*shape[:axis])
        for start, stop in zip(starts, [*starts[1:], length], strict=True)
    ]


def outermost_axis(shape: Sequence[int], max_rows: int) -> tuple[int, int]:
    """The first axis on which one index spans at most `max_rows` rows, and how many it spans."""
    spans = ((axis, math.prod(shape[axis + 1 :])) for axis in range(len(shape)))
    return next((axis, rows) for axis, rows in spans if rows <= max_rows)


def rows_per_part(row_bytes: int) -> int:
    return math.ceil(PART_BYTES / max(row_bytes, MIN_ROW_BYTES))


def part_boxes(
    shape: Sequence[int],
    row_bytes: int,
    shards: Sequence[int],
    chunks: Sequence[int],
    chunk_bytes: int,
) -> list[Box]:
    """Boxes of whole shards where those are small enough, else of whole chunks, else of rows."""
    target = rows_per_part(row_bytes)
    # Cutting below the size of one chunk saves no memory: a chunk is decoded whole.
    limit = max(MAX_PART_FACTOR * target, chunk_bytes // row_bytes)
    axis, span = outermost_axis(shape, limit)
    shard, chunk = min(shards[axis], shape[axis]), min(chunks[axis], shape[axis])

    def enough(unit: int) -> int:
        return unit * max(1, round(target / (unit * span)))

    if shard * span <= 2 * target:
        return tile(shape, axis, enough(shard))
    if chunk * span <= limit:
        return tile(shape, axis, enough(chunk), period=shard)
    n_pieces = math.ceil(chunk / (limit // span))
    return tile(shape, axis, math.ceil(chunk / n_pieces), period=chunk)


def touched_along(side: slice, length: int) -> range:
    return range(side.start // length, -(-side.stop // length))


def touched(box: Box, chunks: Sequence[int]) -> Iterator[Index]:
    """The chunks that hold some of a box."""
    return itertools.product(*map(touched_along, box, chunks))


def extent_of(index: Index, chunks: Sequence[int]) -> Box:
    return tuple(slice(i * n, (i + 1) * n) for i, n in zip(index, chunks, strict=True))


def overlap(one: Box, other: Box) -> Box:
    sides = zip(one, other, strict=True)
    return tuple(slice(max(a.start, b.start), min(a.stop, b.stop)) for a, b in sides)


def within(inner: Box, outer: Box) -> Box:
    """`inner`, counted from the corner of `outer`."""
    sides = zip(inner, outer, strict=True)
    return tuple(slice(a.start - b.start, a.stop - b.start) for a, b in sides)
