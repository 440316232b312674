"""Each row's few nearest centres, exactly. A centre may have a price that adds to its gaps."""

import numpy as np

from daskmeans.kernels.direct import gap
from daskmeans.kernels.jit import helper, kernel
from daskmeans.kernels.nearest.bounds import every_center
from daskmeans.kernels.nearest.ranking import DOWN, score_limit
from daskmeans.kernels.nearest.scan import score_tile, work_length
from daskmeans.kernels.nearest.screen import FLOAT32_MAX, MANHATTAN, Screen
from daskmeans.kernels.rows import NO_WEIGHTS, read_only
from daskmeans.kernels.simd.borrowing import borrowed
from daskmeans.kernels.simd.lanes import (
    WIDTH,
    add,
    load,
    lowest_bit,
    new_tile,
    not_above,
    splat,
    store,
    where_less,
    without_lowest_bit,
)


def several_nearest(
    rows: np.ndarray,
    centers: np.ndarray,
    screen: Screen,
    n: int,
    most: int,
    window: float,
    prices: np.ndarray | None,
) -> tuple[np.ndarray, np.ndarray]:
    """See `Centers.several_nearest`."""
    labels, values = np.full((len(rows), most), -1, np.int32), np.full((len(rows), most), np.inf)
    picks = np.minimum(np.arange(len(rows) + WIDTH), len(rows) - 1)
    tiles = new_tile(work_length(screen)), new_tile(n + 1)
    prices = NO_WEIGHTS if prices is None else read_only(prices)
    which = every_center(len(centers))
    _search(rows, picks, centers, which, screen, prices, float(window), *tiles, labels, values)
    return labels, values


@helper()
def _least_scores(work: np.ndarray, at: int, k: int, least: np.ndarray, n: int) -> None:
    """Leave in `least[n - 1]` a score that at least n of the k do not exceed, and few more."""
    for rank in range(n):
        store(least, rank, splat(np.inf))
    run = k if n == 1 else max(k // (8 * n), 1)
    for first in range(at, at + k, run):
        lowest = splat(np.inf)
        for c in range(first, min(first + run, at + k)):
            score = load(work, c)
            lowest = where_less(score, lowest, score, lowest)
        for rank in range(n):
            held = load(least, rank)
            store(least, rank, where_less(lowest, held, lowest, held))
            lowest = where_less(lowest, held, held, lowest)


@helper()
def _insert(labels: np.ndarray, values: np.ndarray, i: int, c: int, value: float) -> None:
    """Keep row `i` in order of value, and then of centre."""
    place = last = labels.shape[1]
    while place and (
        value < values[i, place - 1] or (value == values[i, place - 1] and c < labels[i, place - 1])
    ):
        place -= 1
        if place + 1 < last:
            labels[i, place + 1], values[i, place + 1] = labels[i, place], values[i, place]
    if place < last:
        labels[i, place], values[i, place] = c, value


@kernel()
def _search(
    rows: np.ndarray,
    picks: np.ndarray,
    centers: np.ndarray,
    which: np.ndarray,
    screen: Screen,
    prices: np.ndarray,
    window: float,
    work: np.ndarray,
    least: np.ndarray,
    labels: np.ndarray,
    values: np.ndarray,
) -> None:
    """Float64 gaps for the least scores first, then for all that those do not rule out."""
    k, n, at, manhattan = (
        len(centers),
        len(least) - 1,
        len(screen.origin) + 1,
        screen.mode == MANHATTAN,
    )
    rows, picks, centers, which, screen, work, labels, values = borrowed(
        (rows, picks, centers, which, screen, work, labels, values)
    )
    scale, second_scale = screen.scale, 1.0 if manhattan else screen.scale
    for first in range(0, len(rows), WIDTH):
        count = min(WIDTH, len(rows) - first)
        lanes = -1 if count == 64 else (1 << count) - 1
        base = score_tile(rows, picks, first, len(rows), which, screen, screen.steps, work)[1]
        for c in range(len(prices)):
            price = min(prices[c] * scale * second_scale * DOWN, FLOAT32_MAX)
            store(work, at + c, add(load(work, at + c), splat(price)))
        _least_scores(work, at, k, least, n)
        # The scores of a row whose base is not finite rule out nothing.
        taken = limit = where_less(splat(-np.inf), base, load(least, n - 1), splat(np.inf))
        for stage in range(2):
            for c in range(k):
                score = load(work, at + c)
                todo = not_above(score, limit) & lanes
                if stage and todo:
                    todo &= ~not_above(score, taken)
                while todo:
                    i, todo = np.uint64(first + lowest_bit(todo)), without_lowest_bit(todo)
                    value = gap(rows, i, centers, c, manhattan)
                    _insert(labels, values, i, c, value + prices[c] if len(prices) else value)
            for lane in range(0 if stage else count):
                bound = values[first + lane, n - 1] + window
                least[n, lane] = score_limit(bound, manhattan, scale)
            limit = load(least, n)
        for row in range(first, first + count):
            for place in range(n, labels.shape[1]):
                if values[row, place] > values[row, n - 1] + window:
                    labels[row, place], values[row, place] = -1, np.inf
