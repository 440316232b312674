"""From a tile's scores to each row's nearest centre: first by the scores, then in float64."""

import math
from typing import Any, NamedTuple

import numpy as np

from daskmeans.kernels.direct import gap
from daskmeans.kernels.jit import helper
from daskmeans.kernels.nearest.scoring import GROUP
from daskmeans.kernels.nearest.screen import FLOAT32_MAX, TINY
from daskmeans.kernels.simd.lanes import (
    bit_and,
    bit_or,
    integer_add,
    integer_max,
    integer_min,
    load,
    lowest_bit,
    multiply,
    not_above,
    splat,
    splat_integer,
    square_root,
    store,
    where_less,
    where_unequal,
    without_lowest_bit,
)

UP, DOWN = 1 + 2.0**-21, 1 - 2.0**-21  # round a float32 bound outwards

_PLACES = 64  # that a score's lowest bits tell apart
RANKING_ERROR = _PLACES * 2.0**-23  # the share of a score that those bits can hold


class Found(NamedTuple):
    """For each of some rows: a centre, and distances in the screen's units."""

    places: np.ndarray
    nearest: np.ndarray  # to that centre
    others: np.ndarray  # at least, to every other


@helper()
def two_best(work: np.ndarray, at: int, count: int) -> tuple[Any, Any, Any]:
    """The least of `count` scores, the second least, and the place of the least.

    Positive floats are in order as integers, whose minimum is cheaper, and with a score's place in
    its lowest bits that minimum keeps track of both. Negative scores come first, in reverse order;
    that is harmless, because two of them leave the row unsure anyway.
    """
    value, one = splat_integer(-_PLACES), splat_integer(1)
    best = second = splat_integer(2**31 - 1)
    start = splat_integer(0)
    for first in range(0, count, _PLACES):
        before, here = best, splat_integer(0)
        for c in range(at + first, at + min(first + _PLACES, count), 2):
            a = bit_or(bit_and(load(work, c), value), here)
            here = integer_add(here, one)
            b = bit_or(bit_and(load(work, c + 1), value), here)
            here = integer_add(here, one)
            low, high = integer_min(a, b), integer_max(a, b)
            second = integer_min(second, integer_min(high, integer_max(best, low)))
            best = integer_min(best, low)
        start = integer_max(start, bit_and(where_unequal(best, before), splat_integer(first)))
    place = bit_or(start, bit_and(best, splat_integer(_PLACES - 1)))
    return bit_and(best, value), bit_and(second, value), place


@helper()
def distance_of(gaps: Any, manhattan: bool, rounding: float) -> Any:
    zero = splat(0)
    gaps = where_less(zero, gaps, gaps, zero)  # also for NaN
    return multiply(gaps if manhattan else square_root(gaps), splat(rounding))


@helper()
def upper_bound(gap: float, manhattan: bool, scale: float) -> float:
    """Return an upper bound on the scaled distance that still holds after rounding to float32."""
    return (gap if manhattan else math.sqrt(gap)) * scale * UP + TINY


@helper()
def score_limit(gap: float, manhattan: bool, scale: float) -> float:
    """A centre whose score is above this is farther than `gap`."""
    return (gap * scale if manhattan else gap * scale * scale) * UP + TINY


@helper()
def settle_rows(
    rows: np.ndarray,
    picks: np.ndarray,
    first: int,
    unsure: int,
    centers: np.ndarray,
    which: np.ndarray,
    manhattan: bool,
    scale: float,
    base: Any,
    work: np.ndarray,
    at: int,
    exact: np.ndarray,
    found: Found,
) -> tuple[int, int]:
    """Correct what was found for the lanes in `unsure` of the tile that starts at `picks[first]`.

    The scores are in `work` from `at` on, and the row above them is scratch space, as is `exact`.
    Returns the numbers of rows that are equally near to two centres, and of float64 gaps taken.
    """
    places, nearest, others = found
    limits, n_tied, n_gaps, todo = np.uint64(at - 1), 0, 0, unsure
    count = len(which)
    while which[count - 1] == len(centers):
        count -= 1
    while todo:
        lane, todo = np.uint64(lowest_bit(todo)), without_lowest_bit(todo)
        j = np.uint64(first) + lane
        places[j] = guess = min(places[j], count - 1)  # NaN may have picked the padding
        value = gap(rows, picks[j], centers, which[guess], manhattan)
        exact[0, lane], exact[1, lane] = value, np.inf
        work[limits, lane] = score_limit(value, manhattan, scale)
        work[np.uint64(at + guess), lane] = np.inf

    # The scores of a row whose base is not finite rule out nothing.
    limit = where_less(splat(-np.inf), base, load(work, limits), splat(np.inf))
    ruled_out = splat(np.inf)
    for group in range(at, at + count, GROUP):
        least = integer_min(
            integer_min(load(work, group), load(work, group + 1)),
            integer_min(load(work, group + 2), load(work, group + 3)),
        )
        if not not_above(least, limit) & unsure:
            ruled_out = integer_min(ruled_out, least)
            continue
        for c in range(group - at, min(group - at + GROUP, count)):
            score = load(work, at + c)
            ruled_out = integer_min(ruled_out, where_less(limit, score, score, splat(np.inf)))
            todo = not_above(score, limit) & unsure
            while todo:
                lane, todo = np.uint64(lowest_bit(todo)), without_lowest_bit(todo)
                j = np.uint64(first) + lane
                if c == places[j]:  # struck out above, but an infinite limit lets it through
                    continue
                value = gap(rows, picks[j], centers, which[c], manhattan)
                n_gaps += 1
                if value < exact[0, lane] or (value == exact[0, lane] and c < places[j]):
                    places[j], work[limits, lane] = c, score_limit(value, manhattan, scale)
                    limit = where_less(splat(-np.inf), base, load(work, limits), splat(np.inf))
                    exact[0, lane], value = value, exact[0, lane]
                exact[1, lane] = min(exact[1, lane], value)

    store(work, limits, distance_of(ruled_out, manhattan, DOWN))
    while unsure:
        lane, unsure = np.uint64(lowest_bit(unsure)), without_lowest_bit(unsure)
        j, upper, lower = np.uint64(first) + lane, exact[0, lane], exact[1, lane]
        n_tied, n_gaps = n_tied + (upper == lower), n_gaps + 1
        if not upper < np.inf:
            places[j] = -1
        nearest[j] = upper_bound(upper, manhattan, scale)
        lower = (lower if manhattan else math.sqrt(lower)) * scale * DOWN
        others[j] = min(lower, work[limits, lane], FLOAT32_MAX)
    return n_tied, n_gaps
