"""From an input's chunks to `Blocks`: merged to a good size, and resident or streamed."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from threading import Lock
from typing import Any, Literal, NamedTuple

import numpy as np
from dask.task_spec import DataNode, Task

from daskmeans.blocks.block import MEMO_BYTES_PER_ROW, Block, Blocks, block_bytes, recut
from daskmeans.blocks.client import fits_in_memory, room_in_memory
from daskmeans.blocks.graph import Annotations, Graph, GraphBlocks, Node, Runner, changed_input
from daskmeans.blocks.local import LocalBlocks
from daskmeans.blocks.runs import as_runs
from daskmeans.blocks.threads import stream_here
from daskmeans.errors import NoRowsError
from daskmeans.kernels.hashing import checksum
from daskmeans.kernels.rows import Rows, nbytes_of, stack_rows

_MOST_BLOCK_BYTES = 2**27  # where many centres make each block's partial result large
_LEAST_LOCAL_BYTES = 2**20  # with no scheduler to pay for, a copy is worth it only for less


class Chunk(NamedTuple):
    rows: Rows
    weights: np.ndarray | None = None
    index: Any = None  # of a pandas table


@dataclass(frozen=True)
class Chunks:
    """An input as tasks that each give a `Chunk` of consecutive rows."""

    graph: Graph
    nodes: Sequence[Node]
    n_features: int
    lengths: Sequence[int] | None = None  # with `nbytes`; if unknown, they are counted
    nbytes: float = 0
    persisted: bool = False  # the rows are in memory already, in the form that kernels take
    here: bool = False  # the rows are in this process, and stay here
    streams: bool = False  # unless the user asks to persist them
    annotations: Annotations | None = None  # that the user gave the graph

    def runner(self) -> Runner:
        return Runner(here=self.here, annotations=self.annotations)


@contextmanager
def open_blocks(
    chunks: Chunks,
    persist: bool | Literal["auto"],
    *,
    least_rows: int = 0,
    rewritten: float = 0,
    once: bool = False,
) -> Iterator[Blocks]:
    """`least_rows` makes a block worth its partial result.

    `rewritten` is the size, relative to the input, of the rows that a `map` is going to make.
    `once` says that there will be one pass, so no checksum need guard against a changing input.
    """
    runner = chunks.runner()
    try:
        yield _load(runner, chunks, persist, least_rows, rewritten, once)
    finally:
        runner.release()


def _load(
    runner: Runner,
    chunks: Chunks,
    persist: bool | str,
    least_rows: int,
    rewritten: float,
    once: bool,
) -> Blocks:
    if chunks.lengths is None:
        chunks = _counted(runner, chunks, keep=persist is not False and runner.client is None)
    assert chunks.lengths is not None
    n_rows = sum(chunks.lengths)
    if n_rows == 0:
        raise no_rows(chunks.n_features)
    if persist == "auto":
        needed = chunks.nbytes * (rewritten or not chunks.persisted) + MEMO_BYTES_PER_ROW * n_rows
        persist = not chunks.streams and fits_in_memory(needed, runner.client)
    local = persist and runner.client is None

    row_bytes = chunks.nbytes / n_rows
    target = max(
        block_bytes(chunks.nbytes),
        min(least_rows * row_bytes, _MOST_BLOCK_BYTES, chunks.nbytes / 4),
    )
    least = (
        min(max(_LEAST_LOCAL_BYTES, least_rows * row_bytes), target / 2) if local else target / 2
    )
    nodes, start = [], 0
    for group in _groups(chunks.lengths, least / max(row_bytes, 1)):
        length = sum(chunks.lengths[i] for i in group)
        flags = not (local or once), chunks.persisted and len(group) == 1
        nodes.append(
            Task(None, _make_block, start, length, *flags, *(chunks.nodes[i] for i in group))
        )
        start += length

    if chunks.here and local:
        blocks = list(stream_here(runner.threads, Task.__call__, nodes))
    elif local:
        blocks = runner.compute(chunks.graph, nodes, "blocks")
    else:
        streamed = GraphBlocks(
            runner, chunks.graph, nodes, n_rows, chunks.n_features, int(chunks.nbytes)
        )
        if persist:
            return streamed.persisted()
        return replace(streamed, nodes=as_runs(nodes, runner.count_threads()))
    pieces = [piece for block in blocks for piece in recut([block], int(target))]
    return LocalBlocks(pieces, runner.threads)


def rows_at(chunks: Chunks, numbers: np.ndarray) -> Rows:
    """The rows with these numbers. Only the chunks that hold them are read."""
    runner = chunks.runner()
    lengths = chunks.lengths or _counted(runner, chunks, keep=False).lengths
    starts = np.cumsum([0, *(lengths or ())])
    homes = np.searchsorted(starts, numbers, side="right") - 1
    tasks = [
        Task(None, _rows_of, chunks.nodes[home], numbers[homes == home] - starts[home])
        for home in np.unique(homes).tolist()
    ]
    rows = stack_rows(runner.compute(chunks.graph, tasks, "rows"))
    return rows[np.argsort(np.argsort(homes, kind="stable"))]


def _rows_of(chunk: Chunk, positions: np.ndarray) -> Rows:
    return chunk.rows[positions]


def no_rows(n_features: int) -> NoRowsError:
    return NoRowsError(
        f"the input has no rows: 0 sample(s) (shape=(0, {n_features})) "
        "while a minimum of 1 is required"
    )


def _groups(lengths: Sequence[int], least_rows: float) -> Iterator[list[int]]:
    """A chunk of `least_rows` stands alone. Smaller ones are joined, up to twice that."""
    group: list[int] = []
    total = 0
    for i, length in enumerate(lengths):
        if length >= least_rows and group:
            yield group
            group, total = [], 0
        if length:
            group.append(i)
            total += length
        if group and (length >= least_rows or total >= 2 * least_rows):
            yield group
            group, total = [], 0
    if group:
        yield group


def _make_block(start: int, length: int, guard: bool, borrowed: bool, *chunks: Chunk) -> Block:
    rows = stack_rows([chunk.rows for chunk in chunks])
    weights = None
    if chunks[0].weights is not None:
        weights = stack_rows([chunk.weights for chunk in chunks])
    if rows.shape[0] != length or (weights is not None and len(weights) != length):
        raise changed_input(start, length)
    block = Block(rows, weights, start, borrowed=borrowed)
    if guard:
        block.checksum = checksum_of(block)
    return block


def checksum_of(block: Block) -> int:
    """Adds up over blocks, modulo 2**64, to a number that does not depend on the chunking."""
    if block.checksum is not None:
        return block.checksum
    of_weights = 0 if block.weights is None else checksum(block.weights, block.start)
    return checksum(block.rows, block.start) + 3 * of_weights


class _Allowance:
    """Memory that the threads of a counting pass may fill with the chunks that they have read."""

    def __init__(self, nbytes: float) -> None:
        self._left, self._lock = nbytes, Lock()

    def __reduce__(self) -> tuple:
        return _Allowance, (0,)  # other processes cannot share it

    def take(self, nbytes: int) -> bool:
        with self._lock:
            self._left -= nbytes
            return self._left >= 0


def _count(chunk: Chunk, allowance: _Allowance) -> tuple[int, int, Chunk | None]:
    nbytes = nbytes_of(chunk.rows)
    return chunk.rows.shape[0], nbytes, chunk if allowance.take(nbytes) else None


def _counted(runner: Runner, chunks: Chunks, *, keep: bool) -> Chunks:
    allowance = _Allowance(room_in_memory(None) if keep else -1)
    tasks = [Task(None, _count, node, allowance) for node in chunks.nodes]
    lengths, sizes, kept = zip(*runner.compute(chunks.graph, tasks, "count"), strict=True)
    chunks = replace(chunks, lengths=lengths, nbytes=sum(sizes))
    if any(chunk is None for chunk in kept):
        return chunks
    nodes = [DataNode(None, chunk) for chunk in kept]
    return replace(chunks, graph={}, nodes=nodes, persisted=True, here=True)
