"""The rows with the lowest keys, as a partial result that adds up across blocks."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from daskmeans.blocks.block import Block, join_blocks
from daskmeans.kernels.selection import lowest_keys


@dataclass(frozen=True)
class Picks:
    """At most `limit` rows of each group, by group and then by key. No key is infinite."""

    block: Block
    keys: np.ndarray
    groups: np.ndarray
    limit: int

    @classmethod
    def of(
        cls, block: Block, keys: np.ndarray, limit: int, groups: np.ndarray | None = None
    ) -> Picks:
        groups = np.zeros(len(keys), np.int32) if groups is None else groups
        kept = lowest_keys(keys, groups, limit)
        return cls(block.take(kept), keys[kept], groups[kept], limit)

    def __add__(self, other: Picks) -> Picks:
        return Picks.of(
            join_blocks([self.block, other.block]),
            np.concatenate([self.keys, other.keys]),
            self.limit,
            np.concatenate([self.groups, other.groups]),
        )
