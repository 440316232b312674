"""The inner loops: a lower bound on the gap from each row of a tile to each of some centres.

The tile is at the top of `work`, and the scores go to its rows from `at` on. `base` is the part of
a score that depends on the row alone.
"""

from typing import Any

import numpy as np

from daskmeans.kernels.jit import helper
from daskmeans.kernels.nearest.screen import INTEGER_LENGTH, TINY
from daskmeans.kernels.simd.lanes import (
    WIDTH,
    absolute,
    add,
    add_pair_products,
    divide,
    integers_to_floats,
    load,
    multiply,
    multiply_add,
    pack_pairs,
    prefetch,
    splat,
    splat_at,
    square_root,
    store,
    subtract,
)
from daskmeans.kernels.simd.row_loads import SIDE

GROUP = 4  # centres scored in one sweep over the features, each in registers of its own
ROUNDER = 1.5 * 2**23  # adding this leaves a float32's nearest integer in its low bits
Ahead = tuple[np.ndarray, np.ndarray, int, int]  # rows, picks, and the range of picks to fetch


@helper()
def _group(which: np.ndarray, g: int) -> tuple[Any, Any, Any, Any]:
    # Unsigned indices spare each access Numba's check for negative ones.
    return (
        which[np.uint64(g)],
        which[np.uint64(g + 1)],
        which[np.uint64(g + 2)],
        which[np.uint64(g + 3)],
    )


@helper()
def share_of(ahead: Ahead, g: int, n_centers: int) -> Ahead:
    """The rows of the next tile that are fetched while the centres from `g` on are scored."""
    rows, picks, first, last = ahead
    step = WIDTH * GROUP // n_centers + 1
    first += g // GROUP * step
    return rows, picks, first, min(first + step, last)


@helper()
def fetch_ahead(ahead: Ahead, f: int) -> None:
    """Start to read these rows at feature `f`. A CPU would drop a burst of whole rows."""
    rows, picks, first, last = ahead
    for j in range(first, last):
        prefetch(rows, (picks[np.uint64(j)] * rows.shape[1] + f) * rows.itemsize)


@helper()
def score_floats(
    work: np.ndarray,
    at: int,
    which: np.ndarray,
    panel: np.ndarray,
    offsets: np.ndarray,
    base: Any,
    manhattan: bool,
    ahead: Ahead | None,
) -> None:
    for g in range(0, len(which), GROUP):
        c0, c1, c2, c3 = _group(which, g)
        if ahead is not None:
            share = share_of(ahead, g, len(which))
        s0, s1 = add(base, splat(offsets[c0])), add(base, splat(offsets[c1]))
        s2, s3 = add(base, splat(offsets[c2])), add(base, splat(offsets[c3]))
        if manhattan:
            for f in range(panel.shape[1]):
                if ahead is not None and f % SIDE == 0:
                    fetch_ahead(share, f)
                x = load(work, f)
                s0 = add(s0, absolute(subtract(x, splat(panel[c0, f]))))
                s1 = add(s1, absolute(subtract(x, splat(panel[c1, f]))))
                s2 = add(s2, absolute(subtract(x, splat(panel[c2, f]))))
                s3 = add(s3, absolute(subtract(x, splat(panel[c3, f]))))
        else:
            for f in range(panel.shape[1]):
                if ahead is not None and f % SIDE == 0:
                    fetch_ahead(share, f)
                x = load(work, f)
                s0 = multiply_add(x, splat(panel[c0, f]), s0)
                s1 = multiply_add(x, splat(panel[c1, f]), s1)
                s2 = multiply_add(x, splat(panel[c2, f]), s2)
                s3 = multiply_add(x, splat(panel[c3, f]), s3)
        store(work, at + g, s0)
        store(work, at + g + 1, s1)
        store(work, at + g + 2, s2)
        store(work, at + g + 3, s3)


@helper()
def score_of(
    product: Any, step: Any, base: Any, steps: np.ndarray, offsets: np.ndarray, c: int
) -> Any:
    """From the dot product of a row's integers with those of centre `c`."""
    scaled = multiply(integers_to_floats(product), step)
    return multiply_add(scaled, splat_at(steps, c), add(base, splat_at(offsets, c)))


@helper()
def score_integers(
    work: np.ndarray,
    at: int,
    which: np.ndarray,
    panel: np.ndarray,
    offsets: np.ndarray,
    steps: np.ndarray,
    base: Any,
    size: Any,
    ahead: Ahead,
) -> None:
    """Overwrites the tile with its int16."""
    step = multiply(square_root(add(size, splat(TINY))), splat(1 / INTEGER_LENGTH))
    inverse = divide(splat(1), step)
    for f in range(panel.shape[1]):
        even = multiply_add(load(work, 2 * f), inverse, splat(ROUNDER))
        odd = multiply_add(load(work, 2 * f + 1), inverse, splat(ROUNDER))
        store(work, f, pack_pairs(even, odd))
    for g in range(0, len(which), GROUP):
        c0, c1, c2, c3 = _group(which, g)
        share = share_of(ahead, g, len(which))
        t0 = t1 = t2 = t3 = splat(0)
        for first in range(0, panel.shape[1], SIDE // 2):
            fetch_ahead(share, 2 * first)
            for offset in range(SIDE // 2):
                pair = np.uint64(first + offset)
                x = load(work, pair)
                t0 = add_pair_products(x, splat(panel[c0, pair]), t0)
                t1 = add_pair_products(x, splat(panel[c1, pair]), t1)
                t2 = add_pair_products(x, splat(panel[c2, pair]), t2)
                t3 = add_pair_products(x, splat(panel[c3, pair]), t3)
        store(work, at + g, score_of(t0, step, base, steps, offsets, c0))
        store(work, at + g + 1, score_of(t1, step, base, steps, offsets, c1))
        store(work, at + g + 2, score_of(t2, step, base, steps, offsets, c2))
        store(work, at + g + 3, score_of(t3, step, base, steps, offsets, c3))
