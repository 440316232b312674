"""The tree of a bisecting fit. Nodes are numbered as made: split j gives 2j + 1 and 2j + 2."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np


class Tree(NamedTuple):
    """Each array has a value for each node."""

    parent: np.ndarray  # -1 for the root
    cluster: np.ndarray  # -1 for a node that was split
    size: np.ndarray
    cost: np.ndarray

    def to_arrays(self, prefix: str) -> dict[str, np.ndarray]:
        return {f"{prefix}tree_{name}": values for name, values in self._asdict().items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], prefix: str) -> Tree | None:
        if (parent := arrays.get(f"{prefix}tree_parent")) is None:
            return None
        # A checkpoint may lack sizes and costs, which are measured at the end of a fit.
        return cls(*(arrays.get(f"{prefix}tree_{name}", 0 * parent) for name in cls._fields))

    @property
    def leaves(self) -> np.ndarray:
        """Each cluster's node."""
        leaves = np.flatnonzero(self.cluster >= 0)
        return leaves[np.argsort(self.cluster[leaves])]

    def renumbered(self, numbers: np.ndarray) -> Tree:
        """With cluster c now called `numbers[c]`."""
        return self._replace(cluster=np.append(numbers, -1)[self.cluster])

    def sums(self, values: np.ndarray) -> np.ndarray:
        """For each node, the sum of `values` over the clusters below it."""
        sums = np.zeros((len(self.parent), *values.shape[1:]), values.dtype)
        sums[self.leaves] = values
        for node in range(len(self.parent) - 1, 0, -1):
            sums[self.parent[node]] += sums[node]
        return sums

    def groups_at(self, k: int) -> np.ndarray:
        """Each cluster's group after the first k - 1 splits, numbered by falling size."""
        nodes = self.leaves
        if k == len(nodes):
            return np.arange(k, dtype=np.int32)
        while (late := nodes >= 2 * k - 1).any():
            nodes = np.where(late, self.parent[nodes], nodes)
        kept, groups = np.unique(nodes, return_inverse=True)
        ranks = np.argsort(np.argsort(-self.size[kept], kind="stable"))
        return ranks[groups].astype(np.int32)
