"""Picks rows by their keys."""

import numpy as np

from daskmeans.kernels.jit import kernel
from daskmeans.kernels.rows import read_only


def lowest_keys(keys: np.ndarray, groups: np.ndarray, limit: int) -> np.ndarray:
    """The positions of each group's `limit` lowest finite keys, by group and then by key.

    Of equal keys the earlier wins. Negative groups are passed over.
    """
    n_groups = int(groups.max(initial=-1)) + 1
    heaps = np.full((n_groups, max(1, min(limit, len(keys)))), -1)
    _fill_heaps(read_only(keys, np.float64), read_only(groups, np.int32), heaps)
    kept = heaps[heaps >= 0]
    return kept[np.lexsort((kept, keys[kept], groups[kept]))]


@kernel()
def _fill_heaps(keys: np.ndarray, groups: np.ndarray, heaps: np.ndarray) -> None:
    """Each row of `heaps` is a heap of positions with the worst on top; -1 is worse than any."""
    size = heaps.shape[1]
    for i in range(len(keys)):
        g, key = groups[i], keys[i]
        if g < 0 or not key < (np.inf if heaps[g, 0] < 0 else keys[heaps[g, 0]]):
            continue
        at = 0
        while True:
            worst_at, worst, worst_key = at, i, key
            for child in range(2 * at + 1, min(2 * at + 3, size)):
                j = heaps[g, child]
                child_key = np.inf if j < 0 else keys[j]
                if child_key > worst_key or (child_key == worst_key and j > worst):
                    worst_at, worst, worst_key = child, j, child_key
            heaps[g, at] = worst
            if worst_at == at:
                break
            at = worst_at
