"""A cheaper screen for many centres in many dimensions, where a few directions hold most variance.

A vector is sketched by its coordinates along the centres' leading directions, and the length of
what is left of it. Sketches are never farther apart than their vectors, so scoring them gives lower
bounds, as every screen does. They give no upper bound, so each row needs a few float64 gaps.
"""

import math
from typing import Any

import numpy as np

from daskmeans.kernels.direct import all_gaps
from daskmeans.kernels.jit import helper, kernel
from daskmeans.kernels.nearest.screen import INTEGER, Screen, integer_error, lay_out
from daskmeans.kernels.rows import read_only
from daskmeans.kernels.simd.lanes import (
    add,
    load,
    multiply_add,
    splat,
    square_root,
    store,
    subtract,
    where_less,
)

LENGTH = 64  # of a sketch
_SOME_CENTERS = 256  # from which the directions are found
_FEW = 64
_MOST_LEFT = 0.4  # of the centres' variance, outside those directions


def sketch_cost(k: int, d: int) -> float:
    """Of scoring one row, in units of scoring one centre in full; infinite if it cannot be done."""
    return 2 * LENGTH + k * (LENGTH + 32) / d if min(k, d) >= 2 * LENGTH else math.inf


def make_sketch(centers: np.ndarray, plain: Screen) -> Screen | None:
    """A screen in the units of `plain`, or None if the centres do not lend themselves to one."""
    k, d = centers.shape
    # Each float32 coordinate is off by d roundings of the row's length, so the sketch is off by
    # sqrt(LENGTH) times that. The squared distance moves by 1 + sqrt(2) < 2.5 times that share.
    error = plain.error + integer_error(LENGTH) + 2.5 * (math.sqrt(LENGTH) + 1) * d * 2.0**-24
    if plain.mode != INTEGER or plain.floor == math.inf or error >= 0.125:
        return None
    points = (centers - plain.origin[:d]) * plain.scale
    some = points[:: max(k // _SOME_CENTERS, 1)]
    # One step of the power method, from some of the centres themselves.
    directions = _products(_products(some[: LENGTH - 1], some), some.T)
    _orthonormalize(directions)
    basis = np.zeros((LENGTH, d), np.float32)  # its last row stays 0, for the length that is left
    basis[:-1] = directions
    for judged in points[-_FEW:], points:  # a few first, because most centres fail by far
        sketches, sizes = _products(judged, basis.astype(np.float64)), _sizes(judged)
        left = np.maximum(sizes - _sizes(sketches), 0)
        if left.sum() > _MOST_LEFT * sizes.sum():
            return None
    sketches[:, -1] = np.sqrt(left + 1e-5 * sizes)  # float32 made the basis a little oblique
    screen = lay_out(read_only(sketches), INTEGER, np.zeros(LENGTH), 1.0, error, plain.floor)
    return screen._replace(origin=plain.origin, scale=plain.scale, basis=basis)


@helper()
def finish_sketch(work: np.ndarray, at: int, length: int, size: Any, error: float) -> Any:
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


def _sizes(points: np.ndarray) -> np.ndarray:
    return np.einsum("cf,cf->c", points, points)


def _products(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """`first @ second.T`, without BLAS, whose threads would compete with Dask's."""
    gaps = np.empty((len(first), len(second)))
    all_gaps(read_only(first), read_only(second), False, gaps)
    return (_sizes(first)[:, None] + _sizes(second) - gaps) / 2


@kernel(reorder=True)
def _orthonormalize(vectors: np.ndarray) -> None:
    """Gram-Schmidt, in place. A vector that adds no direction becomes 0."""
    n, d = vectors.shape
    for i in range(n):
        for attempt in range(3):  # to length 1, then twice against the others, which is enough
            for j in range(i if attempt else 0):
                along = 0.0
                for f in range(d):
                    along += vectors[i, f] * vectors[j, f]
                for f in range(d):
                    vectors[i, f] -= along * vectors[j, f]
            size = 0.0
            for f in range(d):
                size += vectors[i, f] * vectors[i, f]
            factor = 1 / math.sqrt(size) if size > (1e-200, 1e-20, 0.5)[attempt] else 0.0
            for f in range(d):
                vectors[i, f] *= factor
