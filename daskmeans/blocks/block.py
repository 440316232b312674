"""`Block`, some rows in memory, and `Blocks`, all the rows wherever they are."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np
from dask.sizeof import sizeof

from daskmeans.kernels.centers import Memo
from daskmeans.kernels.rows import Rows, as_rows, nbytes_of, read_only, stack_rows, take_rows

T = TypeVar("T")

MEMO_BYTES_PER_ROW = 16
# Rows up to this size can be brought into one process. It never depends on the machine, because
# results must not.
ONE_PROCESS_BYTES = 200 * 2**20
PACKED_BYTES = 4 * 2**30  # the most of one block from `packed`


@dataclass(eq=False)
class Block:
    rows: Rows
    weights: np.ndarray | None = None
    start: int = 0  # the first row's number in the whole input
    numbers: np.ndarray | None = None  # each row's number, if they are not consecutive
    checksum: int | None = None  # of the input that the block was made from
    borrowed: bool = False  # the rows are those of a chunk that the user has persisted
    _memos: list[Memo] = field(default_factory=list, init=False, repr=False)

    def __post_init__(self) -> None:
        self.rows = as_rows(self.rows)
        if self.weights is not None:
            self.weights = read_only(self.weights, np.float64)

    def __reduce__(self) -> tuple:
        return Block, (self.rows, self.weights, self.start, self.numbers, self.checksum)

    def __len__(self) -> int:
        return self.rows.shape[0]

    @property
    def nbytes(self) -> int:
        return nbytes_of(self.rows)

    def row_numbers(self) -> np.ndarray:
        return (
            np.arange(self.start, self.start + len(self)) if self.numbers is None else self.numbers
        )

    def row_weights(self) -> np.ndarray:
        return read_only(np.ones(len(self))) if self.weights is None else self.weights

    def weighted(self, values: np.ndarray) -> np.ndarray:
        return values if self.weights is None else values * self.weights

    def take(self, which: np.ndarray | slice) -> Block:
        """The rows at these positions, or in this slice."""
        rows = take_rows(self.rows, which)
        weights = None if self.weights is None else self.weights[which]
        if self.numbers is not None:
            return Block(rows, weights, numbers=self.numbers[which])
        if isinstance(which, slice):
            return Block(rows, weights, self.start + (which.start or 0))
        return Block(rows, weights, numbers=self.start + which)

    def reweighted(self, weights: np.ndarray) -> Block:
        return replace(self, weights=weights)

    def memo(self) -> _Loan:
        """Lends the pruning state. It is put back only on success, so a retry never sees half."""
        return _Loan(self._memos)


class _Loan:
    """A class, because `contextmanager` would add to the cost of every pass."""

    def __init__(self, shelf: list[Memo]) -> None:
        self._shelf = shelf

    def __enter__(self) -> Memo:
        try:
            self._memo = self._shelf.pop()
        except IndexError:
            self._memo = {}
        return self._memo

    def __exit__(self, error: object, *_: object) -> None:
        if error is None:
            self._shelf[:] = [self._memo]


@sizeof.register(Block)
def _sizeof_block(block: Block) -> int:
    extras = sum(a.nbytes for a in (block.weights, block.numbers) if a is not None)
    return (0 if block.borrowed else block.nbytes) + extras + MEMO_BYTES_PER_ROW * len(block)


def join_blocks(blocks: Sequence[Block]) -> Block:
    if len(blocks) == 1:
        return blocks[0]
    weighted = any(block.weights is not None for block in blocks)
    return Block(
        stack_rows([block.rows for block in blocks]),
        np.concatenate([block.row_weights() for block in blocks]) if weighted else None,
        numbers=np.concatenate([block.row_numbers() for block in blocks]),
    )


def block_bytes(total_bytes: float) -> int:
    """How large a block should be: from the data alone, never from the number of workers."""
    return int(min(max(total_bytes / 8, 4 * 2**20), 32 * 2**20))


def runs_of(sizes: Sequence[float], most: float) -> list[slice]:
    """Consecutive items that together have no more than `most`, or else are alone."""
    runs, first, total = [], 0, 0.0
    for i, size in enumerate(sizes):
        if i > first and total + size > most:
            runs.append(slice(first, i))
            first, total = i, 0.0
        total += size
    return [*runs, slice(first, len(sizes))]


def recut(blocks: list[Block], target_bytes: int) -> list[Block]:
    """The same rows in equal blocks of about the target size. Empties the list to free its rows.

    There is one block or an even number, which shares out better.
    """
    count = max(2 * round(sum(block.nbytes for block in blocks) / target_bytes / 2), 1)
    left = sum(len(block) for block in blocks)
    step = -(-left // count)
    result: list[Block] = []
    blocks.reverse()
    while left or not result:
        pieces: list[Block] = []
        wanted = min(step, left)
        left -= wanted
        while wanted or not pieces:
            block = blocks.pop()
            if len(block) > wanted:
                blocks.append(block.take(slice(wanted, None)))
                block = block.take(slice(wanted))
            pieces.append(block)
            wanted -= len(block)
        result.append(join_blocks(pieces))
    return result


class Packed(NamedTuple):
    blocks: Blocks
    threads: int  # that a function may use on one block


class Blocks(ABC):
    """Functions that are sent to blocks must be importable, and must not change their arguments."""

    n_rows: int  # at most: a `map` may have dropped some
    n_features: int
    nbytes: int

    @property
    def is_streamed(self) -> bool:
        """Whether each pass reads the input."""
        return False

    @abstractmethod
    def reduce(self, function: Callable[..., T], *shared: Any) -> T:
        """The sum of `function(block, *shared)` over all blocks, added in row order."""

    def reduce_here(self, function: Callable[..., T], *shared: Any) -> T:
        """As `reduce`, for results that grow as they are added: no worker holds their sum."""
        return self.reduce(function, *shared)

    @abstractmethod
    def map(self, function: Callable[..., Block], *shared: Any) -> Blocks:
        """Apply `function` to each block. `self` must not be used afterwards.

        The new blocks are kept in memory if the old ones were.
        """

    @abstractmethod
    def sample(self, function: Callable[..., Block], *shared: Any) -> Blocks:
        """New blocks, always kept in memory, from a function that keeps few rows."""

    @abstractmethod
    def packed(self, nbytes: float, function: Callable[..., Block] | None, *shared: Any) -> Packed:
        """The rows that `function` keeps, or all, joined into as few blocks as can be had.

        Each worker gets one, so rows may be out of order. If about `nbytes` do not fit in memory,
        the blocks are left as they are.
        """

    @abstractmethod
    def _run_gathered(self, function: Callable[..., T], *args: Any) -> T: ...

    @property
    def fits_one_process(self) -> bool:
        return self.nbytes <= ONE_PROCESS_BYTES

    def run(self, function: Callable[..., T], *args: Any) -> T:
        """`function(blocks, *args)`, as one task beside the rows if they are few enough.

        The rows are then cut into blocks afresh, so the result is the same, to the last bit,
        however they were chunked.
        """
        if self.fits_one_process:
            return self._run_gathered(function, *args)
        return function(self, *args)

    def collect(self) -> Block:
        """All the rows as one block here. For small samples."""
        return join_blocks(self.reduce_here(_alone))


def _alone(block: Block) -> tuple[Block, ...]:
    return (block,)
