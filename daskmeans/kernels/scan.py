"""The nearest centre of WIDTH rows at a time, exactly, with no distance matrix in memory.

Each lane is one row, so the running minimum needs no horizontal step and the same code serves
every d and k. The screen's scores are only bounds. Every centre that they cannot rule out is
judged by direct float64 differences, and ties go to the lowest index.
"""

import math
from typing import Any

import numpy as np

from daskmeans.kernels.direct import gap, prefetch_row
from daskmeans.kernels.jit import helper
from daskmeans.kernels.lanes import (
    WIDTH,
    absolute,
    add,
    add_pair_products,
    divide,
    integers_to_floats,
    load,
    lowest_bit,
    multiply,
    multiply_add,
    not_above,
    pack_pairs,
    splat,
    square_root,
    store,
    subtract,
    where_less,
)
from daskmeans.kernels.row_loads import SIDE
from daskmeans.kernels.screen import FLOAT, INTEGER, INTEGER_LENGTH, MANHATTAN, TINY, Screen
from daskmeans.kernels.transpose import load_square

GROUP = 4  # centres scored in one sweep over the features
UP, DOWN = 1 + 2.0**-21, 1 - 2.0**-21  # round a float32 bound outwards

_ROUNDER = 1.5 * 2**23  # adding this leaves a float32's nearest integer in its low bits
_HUGE = 1e30  # sizes below this cannot overflow a score


def new_tile(length: int) -> np.ndarray:
    """A tile that starts on a cache line."""
    buffer = np.empty(length * WIDTH + 16, np.float32)
    skip = -(buffer.__array_interface__["data"][0] // 4) % 16
    return buffer[skip : skip + length * WIDTH].reshape(length, WIDTH)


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
def _score_floats(
    work: np.ndarray, at: int, which: np.ndarray, panel: np.ndarray, offsets: np.ndarray
) -> None:
    for g in range(0, len(which), GROUP):
        c0, c1, c2, c3 = _group(which, g)
        s0, s1, s2, s3 = (
            splat(offsets[c0]),
            splat(offsets[c1]),
            splat(offsets[c2]),
            splat(offsets[c3]),
        )
        for f in range(panel.shape[1]):
            x = load(work, f)
            s0 = multiply_add(x, splat(panel[c0, f]), s0)
            s1 = multiply_add(x, splat(panel[c1, f]), s1)
            s2 = multiply_add(x, splat(panel[c2, f]), s2)
            s3 = multiply_add(x, splat(panel[c3, f]), s3)
        _store_group(work, at + g, s0, s1, s2, s3)


@helper()
def _score_manhattan(
    work: np.ndarray, at: int, which: np.ndarray, panel: np.ndarray, offsets: np.ndarray
) -> None:
    for g in range(0, len(which), GROUP):
        c0, c1, c2, c3 = _group(which, g)
        s0, s1, s2, s3 = (
            splat(offsets[c0]),
            splat(offsets[c1]),
            splat(offsets[c2]),
            splat(offsets[c3]),
        )
        for f in range(panel.shape[1]):
            x = load(work, f)
            s0 = add(s0, absolute(subtract(x, splat(panel[c0, f]))))
            s1 = add(s1, absolute(subtract(x, splat(panel[c1, f]))))
            s2 = add(s2, absolute(subtract(x, splat(panel[c2, f]))))
            s3 = add(s3, absolute(subtract(x, splat(panel[c3, f]))))
        _store_group(work, at + g, s0, s1, s2, s3)


@helper()
def _score_integers(
    work: np.ndarray,
    at: int,
    which: np.ndarray,
    panel: np.ndarray,
    offsets: np.ndarray,
    steps: np.ndarray,
    size: Any,
) -> None:
    step = multiply(square_root(add(size, splat(TINY))), splat(1 / INTEGER_LENGTH))
    inverse = divide(splat(1), step)
    for f in range(panel.shape[1]):
        even = multiply_add(load(work, 2 * f), inverse, splat(_ROUNDER))
        odd = multiply_add(load(work, 2 * f + 1), inverse, splat(_ROUNDER))
        store(work, f, pack_pairs(even, odd))
    for g in range(0, len(which), GROUP):
        c0, c1, c2, c3 = _group(which, g)
        t0 = t1 = t2 = t3 = splat(0)
        for first in range(0, panel.shape[1], SIDE // 2):
            for offset in range(SIDE // 2):
                f = np.uint64(first + offset)
                x = load(work, f)
                t0 = add_pair_products(x, splat(panel[c0, f]), t0)
                t1 = add_pair_products(x, splat(panel[c1, f]), t1)
                t2 = add_pair_products(x, splat(panel[c2, f]), t2)
                t3 = add_pair_products(x, splat(panel[c3, f]), t3)
        s0 = multiply_add(
            multiply(integers_to_floats(t0), step), splat(steps[c0]), splat(offsets[c0])
        )
        s1 = multiply_add(
            multiply(integers_to_floats(t1), step), splat(steps[c1]), splat(offsets[c1])
        )
        s2 = multiply_add(
            multiply(integers_to_floats(t2), step), splat(steps[c2]), splat(offsets[c2])
        )
        s3 = multiply_add(
            multiply(integers_to_floats(t3), step), splat(steps[c3]), splat(offsets[c3])
        )
        _store_group(work, at + g, s0, s1, s2, s3)


@helper()
def _store_group(work: np.ndarray, at: int, s0: Any, s1: Any, s2: Any, s3: Any) -> None:
    store(work, at, s0)
    store(work, at + 1, s1)
    store(work, at + 2, s2)
    store(work, at + 3, s3)


@helper()
def _two_best(work: np.ndarray, at: int, count: int) -> tuple[Any, Any, Any]:
    """The least of `count` scores, the second least, and the position of the least."""
    best, second, place, here = splat(np.inf), splat(np.inf), splat(0), splat(0)
    for c in range(0, count, 2):  # by pairs, which halves the chains of dependent steps
        a, b = load(work, at + c), load(work, at + c + 1)
        low, high = where_less(b, a, b, a), where_less(a, b, b, a)
        loser = where_less(low, best, best, low)
        loser = where_less(high, loser, high, loser)
        second = where_less(loser, second, loser, second)
        place = where_less(low, best, where_less(low, a, add(here, splat(1)), here), place)
        best = where_less(low, best, low, best)
        here = add(here, splat(2))
    return best, second, place


@helper()
def _distance(gaps: Any, mode: int, rounding: float) -> Any:
    zero = splat(0)
    gaps = where_less(zero, gaps, gaps, zero)  # also for NaN
    return multiply(gaps if mode == MANHATTAN else square_root(gaps), splat(rounding))


@helper()
def _finish_sketch(work: np.ndarray, at: int, length: int, size: Any, error: float) -> Any:
    """Make a tile of the coordinates at `at` and the length that they leave. Returns its sizes."""
    covered = splat(0)
    for f in range(length - 1):
        coordinate = load(work, at + f)
        covered = multiply_add(coordinate, coordinate, covered)
        store(work, f, coordinate)
    left = multiply_add(
        size, splat(error), where_less(covered, size, subtract(size, covered), splat(0))
    )
    store(work, length - 1, square_root(left))
    return add(covered, left)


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
    found: np.ndarray,
) -> tuple[int, int]:
    """Find the nearest of `centers[which]` for each of `rows[picks[:count]]`.

    `found[:, i]` gets the centre's place in `which` and, in the screen's units, an upper bound on
    the distance to it and a lower bound on the distance to every other. With `settle` the place is
    exact (-1 for a row that is not finite); without, it is a guess, and a lower bound replaces the
    upper. `which` is padded to a multiple of GROUP. `work` and `exact` are scratch space.
    Returns the numbers of rows that are equally near to two centres, and of float64 gaps taken.
    """
    mode, origin, scale, panel, offsets, steps, error, floor, basis = screen
    d, manhattan, sketched = rows.shape[1], mode == MANHATTAN, len(basis) > 0
    limits, scores = len(origin), len(origin) + 1  # rows of `work`, below the tile
    plane, n_tied, n_gaps = found.shape[1] // WIDTH, 0, 0
    # A sketch's coordinates are float scores against its basis, whose last row is all 0.
    floats = (which[: len(basis)], basis, basis[-1]) if sketched else (which, panel, offsets)
    float_which, float_panel, float_offsets = floats
    for i in range(count, count + -count % WIDTH):
        picks[i] = picks[count - 1]

    scattered = picks[count - 1] - picks[0] >= count
    for first in range(0, count, WIDTH):
        if scattered:
            for ahead in range(first + WIDTH, min(first + 2 * WIDTH, count)):
                prefetch_row(rows, picks[np.uint64(ahead)])
        for lane in range(0, WIDTH, SIDE):
            for f in range(0, d, SIDE):
                load_square(work, lane, f, rows, picks, first + lane, origin, scale)
        even, odd = splat(0), splat(0)
        for f in range(0, d, 2):
            x, y = load(work, f), load(work, f + 1)
            if manhattan:
                even, odd = add(even, absolute(x)), add(odd, absolute(y))
            else:
                even, odd = multiply_add(x, x, even), multiply_add(y, y, odd)
        size = add(even, odd)
        if mode == FLOAT or sketched:
            _score_floats(work, scores, float_which, float_panel, float_offsets)
        if mode == INTEGER:
            scored = _finish_sketch(work, scores, len(basis), size, error) if sketched else size
            _score_integers(work, scores, which, panel, offsets, steps, scored)
        elif manhattan:
            _score_manhattan(work, scores, which, panel, offsets)
        best, second, label = _two_best(work, scores, len(which))

        # A row too large to score gets NaN scores, which no comparison trusts.
        size = where_less(size, splat(_HUGE), size, splat(np.nan))
        base = multiply_add(size, splat(-error if manhattan else 1 - error), splat(-floor))
        nearest, runner_up = add(best, base), add(second, base)
        if sketched:
            nearest = splat(np.inf)
        elif settle:
            # The winner's size is at most twice the row's plus twice their gap.
            nearest = multiply_add(size, splat(6 * error), add(nearest, splat(2 * floor)))
            nearest = multiply(nearest, splat(UP / (1 - 4 * error)))
        store(found, first // WIDTH, label)
        store(found, plane + first // WIDTH, _distance(nearest, mode, UP if settle else DOWN))
        store(found, 2 * plane + first // WIDTH, _distance(runner_up, mode, DOWN))
        unsure = not_above(runner_up, nearest) if settle else 0
        if unsure == 0:
            continue

        # The screen cannot order these rows' best centres; decide in float64.
        store(work, limits, base)
        todo = unsure
        while todo:
            lane, todo = lowest_bit(todo), todo & (todo - 1)
            guess = np.int64(found[0, first + lane])
            value = gap(rows, picks[first + lane], centers, guess, manhattan)
            exact[0, lane], exact[1, lane], exact[2, lane] = value, np.inf, guess
            value = value * scale if manhattan else value * scale * scale
            value -= work[limits, lane]
            work[limits, lane] = value + abs(value) * 2.0**-23 + TINY
        limit, ruled_out = load(work, limits), splat(np.inf)
        for c in range(len(centers)):
            score = load(work, scores + c)
            beyond = where_less(limit, score, score, splat(np.inf))
            ruled_out = where_less(beyond, ruled_out, beyond, ruled_out)
            todo = not_above(score, limit) & unsure
            while todo:
                lane, todo = lowest_bit(todo), todo & (todo - 1)
                if c == exact[2, lane]:
                    continue
                value = gap(rows, picks[first + lane], centers, c, manhattan)
                n_gaps += 1
                if value < exact[0, lane] or (
                    value == exact[0, lane] and c < found[0, first + lane]
                ):
                    found[0, first + lane] = c
                    exact[0, lane], value = value, exact[0, lane]
                exact[1, lane] = min(exact[1, lane], value)
        store(work, limits, _distance(add(ruled_out, base), mode, DOWN))
        while unsure:
            lane, unsure = lowest_bit(unsure), unsure & (unsure - 1)
            upper, lower = exact[0, lane], exact[1, lane]
            n_tied, n_gaps = n_tied + (upper == lower), n_gaps + 1
            if not upper < np.inf:
                found[0, first + lane] = -1
            if not manhattan:
                upper, lower = math.sqrt(upper), math.sqrt(lower)
            found[1, first + lane] = upper * scale * UP + TINY
            found[2, first + lane] = min(lower * scale * DOWN, work[limits, lane])
    return n_tied, n_gaps
