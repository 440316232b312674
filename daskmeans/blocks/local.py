"""Blocks in this process's memory, worked on by threads with no scheduler in between."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from typing import Any, TypeVar

from daskmeans.blocks.block import (
    ONE_PROCESS_BYTES,
    PACKED_BYTES,
    Block,
    Blocks,
    Packed,
    block_bytes,
    join_blocks,
    recut,
    runs_of,
)
from daskmeans.blocks.client import fits_in_memory
from daskmeans.blocks.threads import stream_here
from daskmeans.kernels.rows import is_sparse
from daskmeans.kernels.spreading import NARROW

T = TypeVar("T")


class LocalBlocks(Blocks):
    def __init__(
        self, blocks: Sequence[Block], threads: int = 1, *, gathered: bool = False
    ) -> None:
        self.blocks = list(blocks)
        self.n_rows = sum(len(block) for block in blocks)
        self.n_features = blocks[0].rows.shape[1]
        self.nbytes = sum(block.nbytes for block in blocks)
        self._threads = threads
        self._gathered = gathered  # cut by the rows alone, with no trace of the input's chunks

    @classmethod
    def gather(cls, blocks: list[Block], threads: int = 1) -> LocalBlocks:
        """Cut the rows into blocks afresh. The list is emptied, to free the old ones."""
        target = block_bytes(sum(block.nbytes for block in blocks))
        if is_sparse(blocks[0].rows) and blocks[0].rows.shape[1] > NARROW:
            target //= 4  # a byte of these is more work, and so worth more threads
        return cls(recut(blocks, target), threads, gathered=True)

    def reduce(self, function: Callable[..., T], *shared: Any) -> T:
        if len(self.blocks) == 1:
            return function(self.blocks[0], *shared)
        return reduce(operator.add, self._each(function, shared))

    def map(self, function: Callable[..., Block], *shared: Any) -> Blocks:
        for position, block in enumerate(self._each(function, shared)):
            self.blocks[position] = block  # frees the old one, so that rows are never held twice
        return LocalBlocks(self.blocks, self._threads)

    def sample(self, function: Callable[..., Block], *shared: Any) -> Blocks:
        sample = LocalBlocks(list(self._each(function, shared)), self._threads)
        return self.gather(sample.blocks, self._threads) if sample.fits_one_process else sample

    def packed(self, nbytes: float, function: Callable[..., Block] | None, *shared: Any) -> Packed:
        blocks = list(self._each(function, shared)) if function else self.blocks
        if nbytes > ONE_PROCESS_BYTES and not fits_in_memory(nbytes, None):
            return Packed(LocalBlocks(blocks, self._threads), 1)
        runs = runs_of([block.nbytes for block in blocks], PACKED_BYTES)
        return Packed(LocalBlocks([join_blocks(blocks[run]) for run in runs]), self._threads)

    def _run_gathered(self, function: Callable[..., T], *args: Any) -> T:
        return function(
            self if self._gathered else self.gather(self.blocks[:], self._threads), *args
        )

    def _each(self, function: Callable[..., T], shared: tuple) -> Iterator[T]:
        return stream_here(self._threads, function, self.blocks, *shared)
