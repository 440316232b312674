"""Centres laid out for the fast, approximate scoring that narrows down a row's nearest.

Rows and centres are centred and rescaled, then scored in float32 or, where the products dominate,
in int16. With the size |x| of a vector being its gap to the origin, a gap computed this way is off
by at most `error * (|x| + |c|) + floor`. Scores have that much taken off: they are lower bounds.
"""

import math
from typing import NamedTuple

import numpy as np

from daskmeans.kernels.jit import kernel
from daskmeans.kernels.simd.lanes import HAS_PAIR_PRODUCTS
from daskmeans.kernels.simd.row_loads import SIDE
from daskmeans.kernels.simd.transpose import fits_float32

FLOAT, INTEGER, BYTES, MANHATTAN = range(4)
INTEGER_LENGTH = 32000.0  # vectors of this length fit int16, and their dot products int32
TINY = 1e-30  # above all that underflow can lose

_WIDE = 24  # features, from which integers pay
_NO_BASIS = np.empty((0, 0), np.float32)
FLOAT32_MAX = float(np.finfo(np.float32).max)


class Screen(NamedTuple):
    """Centres laid out for `scan`. The arrays are padded with centres that never win."""

    mode: int
    origin: np.ndarray
    scale: float
    panel: np.ndarray  # FLOAT: -2c. INTEGER: int16 pairs of c. BYTES: bytes of c. MANHATTAN: c.
    offsets: np.ndarray  # the part of a score that depends on the centre alone
    # -2 times what one unit of the centre's integers stands for. None for narrow rows.
    steps: np.ndarray | None
    error: float
    floor: float
    basis: np.ndarray  # if not empty, rows and centres are scored by their sketches


def make_screen(centers: np.ndarray, dtype: np.dtype, manhattan: bool) -> Screen:
    k, d = centers.shape
    integer = HAS_PAIR_PRODUCTS and d >= _WIDE and k >= 24
    mode = MANHATTAN if manhattan else INTEGER if integer else FLOAT
    origin, narrow = np.zeros(d + -d % SIDE), fits_float32(dtype)
    reach = _find_origin(centers, centers[:: -(-k // 31)].copy(), narrow, origin)
    # In coarse steps, because bounds from an earlier pass hold only while the scale stays.
    limit = 120 if narrow else 1000
    scale = 2.0 ** -max(-limit, min(limit, 8 * round(math.frexp(reach)[1] / 8)))
    error = float_error(d) + (integer_error(d) if mode == INTEGER else 0)
    usable = reach * scale < 1e9 and error < 0.125
    return lay_out(centers, mode, origin, scale, error, TINY if usable else math.inf)


def float_error(d: int) -> float:
    """The share of the sizes |x| + |c| that float32 can lose, in roundings of 2**-24.

    A row's size is a sum of d terms, and so loses d roundings. The product is added in d steps to
    a total of at most twice the sizes, which loses 2d. The 16 cover the rounding of the inputs.
    """
    return (3 * d + 16) * 2.0**-24


def integer_error(d: int) -> float:
    """The share of the sizes |x| + |c| that rounding to integers can lose.

    Each value moves by at most 1/2, so a vector moves by a share e = sqrt(d) / 2 / INTEGER_LENGTH
    of its length. Twice the product then moves by (2e + e**2) times the sizes; 1.01 covers e**2.
    """
    return 1.01 * math.sqrt(d) / INTEGER_LENGTH


def lay_out(
    centers: np.ndarray, mode: int, origin: np.ndarray, scale: float, error: float, floor: float
) -> Screen:
    k, d = centers.shape
    panel = np.zeros((k + 1, len(origin) // 2 if mode == INTEGER else d), np.float32)
    offsets, steps = np.zeros(k + 1, np.float32), np.zeros(k + 1, np.float32)
    _fill(centers, mode, origin, scale, error, panel, panel.view(np.int16), offsets, steps)
    wide_steps = steps if d >= _WIDE else None
    return Screen(mode, origin, scale, panel, offsets, wide_steps, error, floor, _NO_BASIS)


@kernel()
def _find_origin(centers: np.ndarray, some: np.ndarray, narrow: bool, origin: np.ndarray) -> float:
    """Set `origin` to the median of `some`, and return how far the centres reach from it.

    With a median, one far centre does not cost all others their precision.
    """
    (n, d), reach = some.shape, 0.0
    for last in range(n - 1, n // 2 - 1, -1):  # sorts the upper half, all features at once
        for c in range(last):
            for f in range(d):
                a, b = some[c, f], some[last, f]
                some[c, f], some[last, f] = a if a < b else b, b if a < b else a
    for f in range(d):
        middle = some[n // 2, f]
        origin[f] = np.float32(min(max(middle, -FLOAT32_MAX), FLOAT32_MAX)) if narrow else middle
    for c in range(len(centers)):
        for f in range(d):
            reach = max(reach, abs(centers[c, f] - origin[f]))
    return reach


@kernel(reorder=True)
def _fill(
    centers: np.ndarray,
    mode: int,
    origin: np.ndarray,
    scale: float,
    error: float,
    panel: np.ndarray,
    integers: np.ndarray,
    offsets: np.ndarray,
    steps: np.ndarray,
) -> None:
    k, d = centers.shape
    offsets[k] = np.inf
    for c in range(k):
        size = 0.0
        for f in range(d):
            value = (centers[c, f] - origin[f]) * scale
            size += abs(value) if mode == MANHATTAN else value * value
        offsets[c] = -error * size if mode == MANHATTAN else (1 - error) * size
        if mode == INTEGER:
            step = math.sqrt(size + TINY) / INTEGER_LENGTH
            steps[c] = -2 * step
            for f in range(d):
                integers[c, f] = np.int32(np.rint((centers[c, f] - origin[f]) * (scale / step)))
        else:
            factor = scale if mode == MANHATTAN else -2 * scale
            for f in range(d):
                panel[c, f] = (centers[c, f] - origin[f]) * factor
