"""The nearest centre of WIDTH rows at a time, exactly, with no distance matrix in memory.

Each lane is one row, so the running minimum needs no horizontal step and the same code serves
every d and k. The screen's scores are only bounds. Every centre that they cannot rule out is
judged by direct float64 differences, and ties go to the lowest index.
"""

from typing import Any

import numpy as np

from daskmeans.kernels.direct import prefetch_row
from daskmeans.kernels.jit import helper
from daskmeans.kernels.nearest.byte_screen import score_bytes
from daskmeans.kernels.nearest.ranking import (
    DOWN,
    RANKING_ERROR,
    UP,
    Found,
    distance_of,
    settle_rows,
    two_best,
)
from daskmeans.kernels.nearest.scoring import GROUP, score_floats, score_integers
from daskmeans.kernels.nearest.screen import BYTES, FLOAT, INTEGER, MANHATTAN, Screen
from daskmeans.kernels.nearest.sketch import finish_sketch
from daskmeans.kernels.simd.borrowing import borrowed
from daskmeans.kernels.simd.lanes import (
    HAS_PAIR_PRODUCTS,
    WIDTH,
    absolute,
    add,
    load,
    multiply,
    multiply_add,
    not_above,
    prefetch,
    splat,
    store,
    where_less,
)
from daskmeans.kernels.simd.row_loads import SIDE
from daskmeans.kernels.simd.transpose import load_square

_STRIP = min(WIDTH, 16)  # rows that are read side by side; the CPU could not follow more
_LONG_ROW_BYTES = 256  # longer rows are fetched a little at a time, while a tile is scored
_HUGE = 1e30  # sizes below this cannot overflow a score


def work_length(screen: Screen) -> int:
    """Of the tile that `scan` works in: the rows' features, a spare row, and the scores."""
    return len(screen.origin) + len(screen.offsets) + GROUP


@helper()
def _sizes(work: np.ndarray, d: int, manhattan: bool) -> Any:
    """Each row's gap to the origin."""
    even, odd = splat(0), splat(0)
    for f in range(0, d, 2):
        x, y = load(work, f), load(work, f + 1)
        if manhattan:
            even, odd = add(even, absolute(x)), add(odd, absolute(y))
        else:
            even, odd = multiply_add(x, x, even), multiply_add(y, y, odd)
    size = add(even, odd)
    # A row too large to score gets NaN scores, which no comparison trusts.
    return where_less(size, splat(_HUGE), size, splat(np.nan))


@helper()
def pad_picks(picks: np.ndarray, count: int) -> None:
    for i in range(count, count + -count % WIDTH):
        picks[i] = picks[count - 1]


@helper()
def score_tile(
    rows: np.ndarray,
    picks: np.ndarray,
    first: int,
    count: int,
    which: np.ndarray,
    screen: Screen,
    steps: np.ndarray | None,
    work: np.ndarray,
) -> tuple[Any, Any]:
    """Score the tile that starts at `picks[first]`, into `work` from `len(origin) + 1` on.

    `steps` is the screen's. As an argument, None keeps Numba from compiling the code for wide rows.
    Returns the rows' sizes, and the part of their scores that depends on them alone.
    """
    mode, origin, scale, panel, offsets, _, error, floor, basis = screen
    manhattan, scores = mode == MANHATTAN, len(origin) + 1
    for strip in range(0, WIDTH, _STRIP):
        for f in range(0, len(origin), SIDE):
            for lane in range(strip, strip + _STRIP, SIDE):
                load_square(work, lane, f, rows, picks, first + lane, origin, scale)

    following, last = first + WIDTH, min(first + 2 * WIDTH, count)
    row_bytes = rows.shape[1] * rows.itemsize
    is_short = row_bytes < _LONG_ROW_BYTES
    if is_short:
        if picks[count - 1] - picks[0] >= count:
            for j in range(following, last):
                prefetch_row(rows, picks[np.uint64(j)])
        else:
            for offset in range(0, min(WIDTH * row_bytes, 4096), 64):
                prefetch(rows, (picks[np.uint64(first)] + WIDTH) * row_bytes + offset)
    size = _sizes(work, rows.shape[1], manhattan)
    base = multiply_add(size, splat(-error if manhattan else 1 - error), splat(-floor))
    if steps is None:
        score_floats(work, scores, which, panel, offsets, base, manhattan, None)
        return size, base

    ahead, sketched = (rows, picks, following, 0 if is_short else last), len(basis) > 0
    if mode == FLOAT or manhattan or sketched:
        # A sketch's coordinates are float scores against its basis, whose last row is all 0.
        floats = (which[: len(basis)], basis, basis[-1]) if sketched else (which, panel, offsets)
        start = splat(0) if sketched else base
        score_floats(work, scores, floats[0], floats[1], floats[2], start, manhattan, ahead)
    if HAS_PAIR_PRODUCTS:
        if mode == INTEGER:
            scored = finish_sketch(work, scores, len(basis), size, error) if sketched else size
            score_integers(work, scores, which, panel, offsets, steps, base, scored, ahead)
        elif mode == BYTES:
            score_bytes(work, scores, panel, offsets, steps, base, rows.shape[1], ahead)
    return size, base


@helper(inline=False)
def scan(
    rows: np.ndarray,
    picks: np.ndarray,
    count: int,
    centers: np.ndarray,
    which: np.ndarray,
    screen: Screen,
    settle: bool,
    work: np.ndarray,
    exact: np.ndarray,
    found: Found,
) -> tuple[int, int]:
    """Find the nearest of `centers[which]` for each of `rows[picks[:count]]`.

    With `settle` the place in `which` is exact (-1 if no gap is finite), and the distance
    to it is an upper bound; without, they are a guess and a lower bound. `which` is padded to a
    multiple of GROUP with `len(centers)`. `work` and `exact` are scratch space.
    Returns the numbers of rows that are equally near to two centres, and of float64 gaps taken.
    """
    rows, picks, centers, which, screen, work, exact, found = borrowed(
        (rows, picks, centers, which, screen, work, exact, found)
    )
    mode, origin, scale, _, _, _, error, floor, basis = screen
    manhattan, sketched = mode == MANHATTAN, len(basis) > 0
    scores, n_tied, n_gaps = len(origin) + 1, 0, 0
    pad_picks(picks, count)
    for first in range(0, count, WIDTH):
        size, base = score_tile(rows, picks, first, count, which, screen, screen.steps, work)
        nearest, runner_up, place = two_best(work, scores, len(which))
        if sketched or mode == BYTES:
            nearest = splat(np.inf)
        elif settle:
            # The true gap is at most the score plus 2 * error * (|x| + |c|) + 2 * floor, and the
            # winner's size |c| is at most twice the row's plus twice that gap. Solve for the gap.
            nearest = multiply_add(size, splat(6 * error), add(nearest, splat(2 * floor)))
            nearest = multiply(nearest, splat((UP + RANKING_ERROR) / (1 - 4 * error)))
        store(found.places, first // WIDTH, place)
        store(
            found.nearest, first // WIDTH, distance_of(nearest, manhattan, UP if settle else DOWN)
        )
        store(found.others, first // WIDTH, distance_of(runner_up, manhattan, DOWN))
        if unsure := not_above(runner_up, nearest) if settle else 0:
            tied, gaps = settle_rows(
                rows,
                picks,
                first,
                unsure,
                centers,
                which,
                manhattan,
                scale,
                base,
                work,
                scores,
                exact,
                found,
            )
            n_tied, n_gaps = n_tied + tied, n_gaps + gaps
    return n_tied, n_gaps
