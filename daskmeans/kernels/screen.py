"""The nearest centre of WIDTH rows at a time, exactly, with no distance matrix in memory.

Each lane is one row, so the running minimum needs no horizontal step and the same code serves
every d and k. Rows and centres are centred and rescaled, then scored in float32 or, where the
products dominate, in int16. That is only a screen. With the size |x| of a vector being its gap to
the origin, a gap computed this way is off by at most `error * (|x| + |c|) + floor`. Scores have
that much taken off, so they are lower bounds, and every centre that the bounds cannot rule out is
judged by direct float64 differences. Ties go to the lowest index.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from daskmeans.kernels.direct import gap
from daskmeans.kernels.jit import helper, kernel
from daskmeans.kernels.lanes import (
    HAS_PAIR_PRODUCTS,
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
from daskmeans.kernels.transpose import SIDE, fits_float32, load_square

GROUP = 4  # centres scored in one sweep over the features
FLOAT, INTEGER, MANHATTAN = range(3)
UP, DOWN = 1 + 2.0**-21, 1 - 2.0**-21  # round a float32 bound outwards

_INTEGER_LENGTH = 32000.0  # vectors of this length fit int16, and their dot products int32
_ROUNDER = 1.5 * 2**23  # adding this leaves a float32's nearest integer in its low bits
_TINY = 1e-30  # above all that underflow can lose
_HUGE = 1e30  # sizes below this cannot overflow a score
_FLOAT32_MAX = float(np.finfo(np.float32).max)


class Screen(NamedTuple):
    """Centres laid out for `scan`. The arrays have one more centre, which pads and never wins."""

    mode: int
    origin: np.ndarray
    scale: float
    panel: np.ndarray  # FLOAT: -2c. INTEGER: int16 pairs of c. MANHATTAN: c.
    offsets: np.ndarray  # the part of a score that depends on the centre alone
    sizes: np.ndarray
    steps: np.ndarray  # INTEGER: -2 times what one unit of the centre's integers stands for
    error: float
    floor: float


def make_screen(centers: np.ndarray, dtype: np.dtype, manhattan: bool) -> Screen:
    k, d = centers.shape
    integer = HAS_PAIR_PRODUCTS and d >= 24 and k >= 24
    mode = MANHATTAN if manhattan else INTEGER if integer else FLOAT
    origin = np.zeros(d + -d % SIDE)
    # A median, so that one far centre does not cost all others their precision.
    some = np.sort(centers[:: -(-k // 31)], axis=0)
    origin[:d] = some[len(some) // 2]
    narrow = fits_float32(dtype)
    if narrow:
        origin[:] = np.minimum(np.maximum(origin, -_FLOAT32_MAX), _FLOAT32_MAX).astype(np.float32)
    reach = _reach(centers, origin)
    # In coarse steps, because bounds from an earlier pass hold only while the scale stays.
    limit = 120 if narrow else 1000
    scale = 2.0 ** -max(-limit, min(limit, 8 * round(math.frexp(reach)[1] / 8)))
    error = (3 * d + 16) * 2.0**-24 + (
        1.01 * math.sqrt(d) / _INTEGER_LENGTH if mode == INTEGER else 0
    )
    usable = reach * scale < 1e9 and error < 0.125
    panel = np.zeros((k + 1, (d + 1) // 2 if mode == INTEGER else d), np.float32)
    offsets, sizes, steps = np.zeros((3, k + 1), np.float32)
    screen = Screen(
        mode, origin, scale, panel, offsets, sizes, steps, error, _TINY if usable else math.inf
    )
    _fill(centers, screen, panel.view(np.int16))
    return screen


@kernel()
def _reach(centers: np.ndarray, origin: np.ndarray) -> float:
    reach = 0.0
    for c in range(len(centers)):
        for f in range(centers.shape[1]):
            reach = max(reach, abs(centers[c, f] - origin[f]))
    return reach


@kernel(reorder=True)
def _fill(centers: np.ndarray, screen: Screen, integers: np.ndarray) -> None:
    mode, origin, scale, panel, offsets, sizes, steps, error, _ = screen
    k, d = centers.shape
    offsets[k] = np.inf
    for c in range(k):
        size = 0.0
        for f in range(d):
            value = (centers[c, f] - origin[f]) * scale
            size += abs(value) if mode == MANHATTAN else value * value
        sizes[c] = size
        offsets[c] = -error * size if mode == MANHATTAN else (1 - error) * size
        if mode == INTEGER:
            step = math.sqrt(size + _TINY) / _INTEGER_LENGTH
            steps[c] = -2 * step
            for f in range(d):
                integers[c, f] = np.int32(np.rint((centers[c, f] - origin[f]) * (scale / step)))
        else:
            factor = scale if mode == MANHATTAN else -2 * scale
            for f in range(d):
                panel[c, f] = (centers[c, f] - origin[f]) * factor


def new_tile(length: int) -> np.ndarray:
    """A tile that starts on a cache line."""
    buffer = np.empty(length * WIDTH + 16, np.float32)
    skip = -(buffer.__array_interface__["data"][0] // 4) % 16
    return buffer[skip : skip + length * WIDTH].reshape(length, WIDTH)


@helper()
def _rank(score: Any, center: int, best: Any, second: Any, label: Any) -> tuple[Any, Any, Any]:
    loser = where_less(best, score, score, best)
    return (
        where_less(score, best, score, best),
        where_less(loser, second, loser, second),
        where_less(score, best, splat(center), label),
    )


@helper()
def _distance(gaps: Any, mode: int, rounding: float) -> Any:
    zero = splat(0)
    gaps = where_less(gaps, zero, zero, gaps)
    return multiply(gaps if mode == MANHATTAN else square_root(gaps), splat(rounding))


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
) -> int:
    """Find the nearest of `centers[which]` for each of `rows[picks[:count]]`.

    `found[:, i]` gets the label, and in the screen's units an upper bound on the distance to that
    centre and a lower bound on the distance to every other. With `settle` the label is exact (-1
    for a row that is not finite); without, it is a guess, and a lower bound replaces the upper.
    `which` is padded to a multiple of GROUP. `work` and `exact` are scratch space.
    Returns the number of rows that are equally near to two centres.
    """
    mode, origin, scale, panel, offsets, sizes, steps, error, floor = screen
    d, padded, manhattan = rows.shape[1], len(origin), mode == MANHATTAN
    limits, row_sizes, scores = padded, padded + 1, padded + 2  # rows of `work`, below the tile
    plane, n_tied = found.shape[1] // WIDTH, 0
    for i in range(count, count + -count % WIDTH):
        picks[i] = picks[count - 1]

    for first in range(0, count, WIDTH):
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
        step = size
        if mode == INTEGER:
            step = multiply(square_root(add(size, splat(_TINY))), splat(1 / _INTEGER_LENGTH))
            inverse = divide(splat(1), step)
            for f in range(panel.shape[1]):
                x = multiply_add(load(work, 2 * f), inverse, splat(_ROUNDER))
                y = multiply_add(load(work, 2 * f + 1), inverse, splat(_ROUNDER))
                store(work, f, pack_pairs(x, y))

        best, second, label = splat(np.inf), splat(np.inf), splat(0)
        for g in range(0, len(which), GROUP):
            c0, c1, c2, c3 = which[g], which[g + 1], which[g + 2], which[g + 3]
            s0, s1 = splat(offsets[c0]), splat(offsets[c1])
            s2, s3 = splat(offsets[c2]), splat(offsets[c3])
            if mode == FLOAT:
                for f in range(d):
                    x = load(work, f)
                    s0 = multiply_add(x, splat(panel[c0, f]), s0)
                    s1 = multiply_add(x, splat(panel[c1, f]), s1)
                    s2 = multiply_add(x, splat(panel[c2, f]), s2)
                    s3 = multiply_add(x, splat(panel[c3, f]), s3)
            elif mode == INTEGER:
                t0 = t1 = t2 = t3 = splat(0)
                for f in range(panel.shape[1]):
                    x = load(work, f)
                    t0 = add_pair_products(x, splat(panel[c0, f]), t0)
                    t1 = add_pair_products(x, splat(panel[c1, f]), t1)
                    t2 = add_pair_products(x, splat(panel[c2, f]), t2)
                    t3 = add_pair_products(x, splat(panel[c3, f]), t3)
                s0 = multiply_add(multiply(integers_to_floats(t0), step), splat(steps[c0]), s0)
                s1 = multiply_add(multiply(integers_to_floats(t1), step), splat(steps[c1]), s1)
                s2 = multiply_add(multiply(integers_to_floats(t2), step), splat(steps[c2]), s2)
                s3 = multiply_add(multiply(integers_to_floats(t3), step), splat(steps[c3]), s3)
            else:
                for f in range(d):
                    x = load(work, f)
                    s0 = add(s0, absolute(subtract(x, splat(panel[c0, f]))))
                    s1 = add(s1, absolute(subtract(x, splat(panel[c1, f]))))
                    s2 = add(s2, absolute(subtract(x, splat(panel[c2, f]))))
                    s3 = add(s3, absolute(subtract(x, splat(panel[c3, f]))))
            store(work, scores + g, s0)
            store(work, scores + g + 1, s1)
            store(work, scores + g + 2, s2)
            store(work, scores + g + 3, s3)
            best, second, label = _rank(s0, c0, best, second, label)
            best, second, label = _rank(s1, c1, best, second, label)
            best, second, label = _rank(s2, c2, best, second, label)
            best, second, label = _rank(s3, c3, best, second, label)

        # A row too large to score gets NaN bounds, which no comparison trusts.
        size = where_less(size, splat(_HUGE), size, splat(np.nan))
        base = multiply_add(size, splat(-error if manhattan else 1 - error), splat(-floor))
        nearest, runner_up = add(best, base), add(second, base)
        if settle:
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
        store(work, limits, best)
        store(work, row_sizes, size)
        todo = unsure
        while todo:
            lane, todo = lowest_bit(todo), todo & (todo - 1)
            both = work[row_sizes, lane] + sizes[np.int64(found[0, first + lane])]
            work[limits, lane] += 2 * (error + 2.0**-23) * both + 2 * floor
            found[0, first + lane], exact[0, lane], exact[1, lane] = -1, np.inf, np.inf
        limit = load(work, limits)
        for c in range(len(centers)):
            todo = not_above(load(work, scores + c), limit) & unsure
            while todo:
                lane, todo = lowest_bit(todo), todo & (todo - 1)
                value = gap(rows, picks[first + lane], centers, c, manhattan)
                if value < exact[0, lane]:
                    found[0, first + lane] = c
                    exact[0, lane], value = value, exact[0, lane]
                exact[1, lane] = min(exact[1, lane], value)
        store(work, limits, _distance(add(limit, base), mode, DOWN))  # for the centres ruled out
        while unsure:
            lane, unsure = lowest_bit(unsure), unsure & (unsure - 1)
            upper, lower = exact[0, lane], exact[1, lane]
            n_tied += upper == lower
            if not manhattan:
                upper, lower = math.sqrt(upper), math.sqrt(lower)
            found[1, first + lane] = upper * scale * UP + _TINY
            lower = min(lower * scale * DOWN, _HUGE)
            found[2, first + lane] = lower if lower < work[limits, lane] else work[limits, lane]
    return n_tied
