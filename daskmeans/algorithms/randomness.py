"""Random numbers drawn from (seed, stage, row number), so that no chunking changes them."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass

import numpy as np

from daskmeans.blocks.block import Block
from daskmeans.kernels.hashing import uniforms


@dataclass(frozen=True)
class Seed:
    key: int

    def __truediv__(self, stage: str | int) -> Seed:
        """An independent seed for one stage of the work: `seed / "coreset"`."""
        digest = hashlib.blake2b(f"{self.key}/{stage}".encode(), digest_size=8).digest()
        return Seed(int.from_bytes(digest))

    def generator(self) -> np.random.Generator:
        return np.random.default_rng(self.key)

    def uniforms(self, block: Block) -> np.ndarray:
        consecutive = range(block.start, block.start + len(block))
        return uniforms(self.key, consecutive if block.numbers is None else block.numbers)

    def race(self, block: Block, rates: np.ndarray) -> np.ndarray:
        """Keys whose lowest are a draw without replacement, in proportion to `rates`.

        The method is Efraimidis and Spirakis's (2006). A rate of 0 gives an infinite key.
        """
        with np.errstate(divide="ignore", over="ignore"):
            return -np.log(self.uniforms(block)) / rates
