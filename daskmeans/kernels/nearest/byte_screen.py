"""A screen of 8-bit integers: twice as fast as int16, and some thirty times as coarse.

With VNNI, products are added up in int32, and all features are one run. Without, they are added up
in int16 over a run of up to 64 features. Each of a lane's two int16 takes half of the run, and
vectors are scaled so that no such half is longer than 181, whose square fits. A sum may wrap around
on its way, because only its end must be right.

The worst case of such coarse rounding would rule out nothing, so each vector's own residual r is
measured. For any t, a gap is off by at most the sum, over the row and the centre, of
t |v|² + (1 + 1/t) |r|². That gives no cheap upper bound, so each row needs a float64 gap or two.
"""

import math
from typing import Any

import numpy as np
from numba.extending import register_jitable

from daskmeans.kernels.jit import helper, kernel
from daskmeans.kernels.nearest.scoring import GROUP, ROUNDER, Ahead, fetch_ahead, score_of, share_of
from daskmeans.kernels.nearest.screen import BYTES, INTEGER, TINY, Screen, float_error
from daskmeans.kernels.simd.lanes import (
    HAS_QUAD_PRODUCTS,
    add,
    add_byte_products,
    add_pair_products,
    divide,
    integer_max,
    load,
    multiply,
    multiply_add,
    pack_bytes,
    pack_pairs,
    splat,
    splat_at,
    splat_integer,
    square_root,
    store,
    subtract,
)

_MOST_FEATURES = 2**17  # whose products fit int32
_LONGEST_RUN = _MOST_FEATURES if HAS_QUAD_PRODUCTS else 64  # features
_WORD = 4  # features in a lane
_UNROLLED = 2  # words
_LONGEST = 1e9 if HAS_QUAD_PRODUCTS else 178.0  # of half a run; rounding its 32 values can add 2.83
_LARGEST = 127.0  # of a value, and of the sum of a centre's pair, or an instruction would saturate
_BIAS = 128  # makes a row's bytes unsigned, as the instruction wants them
_T = 0.01  # the margin is least where this is a residual's length over its vector's
_RESIDUAL_WEIGHT = 1.05 * (1 + 1 / _T)  # 5% covers the rounding of the residual's own sum


def byte_cost(k: int, d: int) -> float:
    """Of scoring one row, in units of scoring one centre in int16."""
    return 10 + k * (0.52 + 8 / d)


def make_byte_screen(centers: np.ndarray, plain: Screen) -> Screen | None:
    """A screen in the units of `plain`, or None if that is not one of int16."""
    if plain.mode != INTEGER or plain.floor == math.inf or centers.shape[1] > _MOST_FEATURES:
        return None
    k, d = centers.shape
    n_runs, run = _runs(d)
    origin = np.zeros(n_runs * run)
    origin[:d] = plain.origin[:d]
    # In the order of use: by group, run, word and centre. A run's first words start its sums.
    words = np.zeros((-(-k // GROUP), n_runs, 1 + run // _WORD, GROUP, 1), np.float32)
    offsets, steps = np.zeros((2, GROUP * len(words)), np.float32)
    offsets[k:] = np.inf
    screen = plain._replace(
        mode=BYTES,
        origin=origin,
        panel=words.reshape(len(words), -1),
        offsets=offsets,
        steps=steps,
        error=float_error(d) + _T,
    )
    point = np.zeros((n_runs, run // _WORD, 2, 2))
    _fill(
        centers,
        screen,
        steps,
        point,
        words.view(np.int8),
        words.view(np.int32 if HAS_QUAD_PRODUCTS else np.int16),
    )
    return screen


@register_jitable
def _runs(d: int) -> tuple[int, int]:
    """The number and the length of the equal runs that cover d features."""
    count, unit = -(-d // _LONGEST_RUN), _WORD * _UNROLLED
    return count, -(-d // (count * unit)) * unit


@kernel(reorder=True)
def _fill(
    centers: np.ndarray,
    screen: Screen,
    steps: np.ndarray,
    point: np.ndarray,
    values: np.ndarray,
    starts: np.ndarray,
) -> None:
    """`point` holds one centre at a time, by run, word, half of the word, and value."""
    origin, flat = screen.origin, point.reshape(-1)
    n_runs, words = point.shape[:2]
    for c in range(len(centers)):
        for f in range(centers.shape[1]):
            flat[f] = (centers[c, f] - origin[f]) * screen.scale
        size, longest, largest = 0.0, TINY, 0.0
        for r in range(n_runs):
            for half in range(2):
                part = 0.0
                for word in range(words):
                    a, b = point[r, word, half, 0], point[r, word, half, 1]
                    part += a * a + b * b
                    reach = (abs(a) + abs(b) + abs(a + b)) / 2  # the most of |a|, |b|, |a + b|
                    reach = max(abs(a), abs(b)) if HAS_QUAD_PRODUCTS else reach
                    largest = reach if reach > largest else largest
                size, longest = size + part, max(longest, part)
        step = max(math.sqrt(longest) / _LONGEST, largest / _LARGEST)

        group, member, inverse, residual = np.uint64(c // GROUP), c % GROUP, 1 / step, 0.0
        for r in range(n_runs):
            for half in range(2):
                total = 0.0
                for word in range(words):
                    for i in range(2):
                        value = point[r, word, half, i] * inverse
                        whole = np.rint(value)
                        values[group, r, 1 + word, member, 2 * half + i] = np.int32(whole)
                        total, residual = total + whole, residual + (value - whole) ** 2
                starts[group, r, 0, member, 0 if HAS_QUAD_PRODUCTS else half] += np.int32(
                    -_BIAS * total
                )
        screen.offsets[c] = (1 - screen.error) * size - _RESIDUAL_WEIGHT * residual * step**2
        steps[c] = -2 * step


@helper()
def _row_steps(work: np.ndarray, n_runs: int, run: int) -> Any:
    """What one unit of each row's bytes stands for."""
    longest, largest = splat(TINY), splat(0)  # squared; and so they are in order as integers too
    for r in range(n_runs):
        low = high = splat(0)
        for f in range(r * run, r * run + run, _WORD):
            a, b, c, d = load(work, f), load(work, f + 1), load(work, f + 2), load(work, f + 3)
            a, b, c, d = multiply(a, a), multiply(b, b), multiply(c, c), multiply(d, d)
            low, high = add(low, add(a, b)), add(high, add(c, d))
            largest = integer_max(largest, integer_max(integer_max(a, b), integer_max(c, d)))
        longest = integer_max(longest, integer_max(low, high))
    return square_root(
        integer_max(multiply(longest, splat(_LONGEST**-2)), multiply(largest, splat(_LARGEST**-2)))
    )


@helper()
def _two_bytes(work: np.ndarray, f: int, inverse: Any) -> tuple[Any, Any]:
    """Two features as bytes, and the squares of what the rounding left of them."""
    rounder = splat(ROUNDER + _BIAS)
    a, b = multiply(load(work, f), inverse), multiply(load(work, f + 1), inverse)
    whole_a, whole_b = add(a, rounder), add(b, rounder)
    a, b = subtract(a, subtract(whole_a, rounder)), subtract(b, subtract(whole_b, rounder))
    return pack_bytes(whole_a, whole_b), multiply_add(a, a, multiply(b, b))


@helper()
def score_bytes(
    work: np.ndarray,
    at: int,
    panel: np.ndarray,
    offsets: np.ndarray,
    steps: np.ndarray,
    base: Any,
    d: int,
    ahead: Ahead,
) -> None:
    """As the loops of `scoring`, always for all centres. Overwrites the tile with its bytes."""
    n_runs, run = _runs(d)
    step, words = _row_steps(work, n_runs, run), run // _WORD
    inverse, residual = divide(splat(1), step), splat(0)
    for w in range(n_runs * words):
        low, low_left = _two_bytes(work, _WORD * w, inverse)
        high, high_left = _two_bytes(work, _WORD * w + 2, inverse)
        store(work, w, pack_pairs(low, high))
        residual = add(residual, add(low_left, high_left))
    base = multiply_add(multiply(residual, splat(-_RESIDUAL_WEIGHT)), multiply(step, step), base)

    ones, p = splat_integer(0x10001), 0
    for g in range(0, len(offsets), GROUP):
        share = share_of(ahead, g, len(offsets))
        t0 = t1 = t2 = t3 = splat(0)
        w = 0
        for _ in range(n_runs):
            s0, s1 = splat_at(panel, p), splat_at(panel, p + 1)
            s2, s3 = splat_at(panel, p + 2), splat_at(panel, p + 3)
            p += GROUP
            for _ in range(words // _UNROLLED):
                fetch_ahead(share, _WORD * w)
                for _ in range(_UNROLLED):
                    x = load(work, w)
                    s0 = add_byte_products(x, splat_at(panel, p), s0)
                    s1 = add_byte_products(x, splat_at(panel, p + 1), s1)
                    s2 = add_byte_products(x, splat_at(panel, p + 2), s2)
                    s3 = add_byte_products(x, splat_at(panel, p + 3), s3)
                    w, p = w + 1, p + GROUP
            if HAS_QUAD_PRODUCTS:
                t0, t1, t2, t3 = s0, s1, s2, s3
            else:
                t0, t1 = add_pair_products(s0, ones, t0), add_pair_products(s1, ones, t1)
                t2, t3 = add_pair_products(s2, ones, t2), add_pair_products(s3, ones, t3)
        store(work, at + g, score_of(t0, step, base, steps, offsets, g))
        store(work, at + g + 1, score_of(t1, step, base, steps, offsets, g + 1))
        store(work, at + g + 2, score_of(t2, step, base, steps, offsets, g + 2))
        store(work, at + g + 3, score_of(t3, step, base, steps, offsets, g + 3))
