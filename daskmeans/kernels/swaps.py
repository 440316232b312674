"""Prices the exchange of any medoid for any of a batch of candidates.

All k exchanges of one candidate come from one sweep over the rows, as in Schubert and Rousseeuw's
FasterPAM (2021). Here the candidates lie along the vector lanes. The arithmetic is float32, so a
price is an estimate, to be confirmed before it is acted on.
"""

import numpy as np

from daskmeans.kernels.jit import kernel
from daskmeans.kernels.simd.lanes import (
    WIDTH,
    absolute,
    add,
    load,
    multiply_add,
    splat,
    square_root,
    store,
    subtract,
)

BATCH = 64  # candidates; a multiple of every WIDTH


@kernel()
def rough_table(
    rows: np.ndarray, candidates: np.ndarray, manhattan: bool, root: bool, table: np.ndarray
) -> None:
    """Fill `table` (n, BATCH) with the gaps, or their roots, to `candidates` (d, BATCH)."""
    per_row, last = BATCH // WIDTH, len(rows) - 1
    for i in range(0, len(rows), 2):
        j = min(i + 1, last)
        for part in range(per_row):
            first, second = splat(0), splat(0)
            for f in range(rows.shape[1]):
                values = load(candidates, f * per_row + part)
                a, b = subtract(values, splat(rows[i, f])), subtract(values, splat(rows[j, f]))
                if manhattan:
                    first, second = add(first, absolute(a)), add(second, absolute(b))
                else:
                    first, second = multiply_add(a, a, first), multiply_add(b, b, second)
            store(table, i * per_row + part, square_root(first) if root else first)
            store(table, j * per_row + part, square_root(second) if root else second)


@kernel(reorder=True)
def price_swaps(
    table: np.ndarray,
    weights: np.ndarray,
    labels: np.ndarray,
    nearest: np.ndarray,
    second: np.ndarray,
    prices: np.ndarray,
) -> None:
    """Fill `prices` (k, BATCH) with the change in cost if a candidate replaced a medoid."""
    gains = np.zeros(BATCH, np.float32)
    for i in range(len(labels)):
        weight, near, far, c = weights[i], nearest[i], second[i], np.uint32(labels[i])
        for b in range(BATCH):
            cost = table[i, b]
            closer = cost if cost < near else near
            gains[b] += weight * (closer - near)
            prices[c, b] += weight * ((cost if cost < far else far) - closer)
    for m in range(len(prices)):
        for b in range(BATCH):
            prices[m, b] += gains[b]
