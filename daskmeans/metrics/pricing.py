"""Labels under limits on the clusters' sizes: a row goes to its least gap plus price."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from daskmeans.blocks.block import Block
from daskmeans.kernels.centers import Centers
from daskmeans.kernels.rows import take_rows

_SLAB = 2**14  # rows, whose results stay in cache


@dataclass(frozen=True)
class Pricing:
    prices: np.ndarray  # above 0 where a cluster is full, and below where it has only its least
    # Prices cannot part equal rows, so training rows at a border have their labels spelt out.
    numbers: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))  # rising
    labels: np.ndarray = field(default_factory=lambda: np.empty(0, np.int32))
    window: float = 0.0  # within which the prices are expected to change next
    n_offers: int = 0  # the centres that a row was last offered within that window
    contest: str = ""  # names the pass whose labels still hold for all rows but those spelt out

    def offers(
        self, block: Block, centers: Centers, most: int = 1, window: float = 0.0
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each slab of rows, the best centres and their priced gaps."""
        prices = self.prices - self.prices.min()
        for first in range(0, max(len(block), 1), _SLAB):
            rows = take_rows(block.rows, slice(first, first + _SLAB))
            yield centers.several_nearest(rows, 1, most=most, window=window, prices=prices)

    def label(self, block: Block, centers: Centers) -> np.ndarray:
        with block.memo() as memo:
            contest, labels = memo.get("contest", (None, None))
        if contest == self.contest:
            labels = labels.copy()
        else:
            labels = np.concatenate([best[:, 0] for best, _ in self.offers(block, centers)])
        if len(self.numbers) and len(block):
            own = block.row_numbers()
            near = slice(*np.searchsorted(self.numbers, (own[0], own[-1] + 1)))
            labels[np.searchsorted(own, self.numbers[near])] = self.labels[near]
        return labels

    def with_labels(self, numbers: np.ndarray, labels: np.ndarray) -> Pricing:
        numbers, first = np.unique(np.concatenate([numbers, self.numbers]), return_index=True)
        return replace(self, numbers=numbers, labels=np.concatenate([labels, self.labels])[first])

    def renumbered(self, former: np.ndarray) -> Pricing:
        """With cluster `former[c]` now called c."""
        labels = np.argsort(former).astype(np.int32)[self.labels]
        return replace(self, prices=self.prices[former], labels=labels, contest="")
