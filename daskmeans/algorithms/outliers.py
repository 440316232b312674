"""Rows to seed from when some are outliers, which are just what most seedings look for."""

import numpy as np

from daskmeans.algorithms.picking import random_rows, thinned
from daskmeans.algorithms.randomness import Seed
from daskmeans.blocks.block import Blocks
from daskmeans.blocks.local import LocalBlocks
from daskmeans.metrics import Metric

_MOST_PROBES = 2048


def without_outliers(blocks: Blocks, metric: Metric, k: int, seed: Seed) -> Blocks:
    """A sample less its loneliest rows: twice as many as are trimmed, to be on the safe side."""
    sample = thinned(blocks, max(32 * k, 4096), seed)
    probes = random_rows(
        LocalBlocks([sample]), min(max(16 * k, 256), _MOST_PROBES), seed / "probes"
    )
    # The second nearest, because a row may be a probe itself.
    loneliness = metric.centers(probes.rows).two_nearest(sample.rows, {})[2]
    order = np.argsort(-loneliness, kind="stable")
    weights = sample.row_weights()[order]
    share = min(2 * metric.trim, (1 + metric.trim) / 2)
    kept = order[np.cumsum(weights) - weights / 2 > share * weights.sum()]
    return LocalBlocks([sample.take(np.sort(kept if len(kept) else order[-1:]))])
