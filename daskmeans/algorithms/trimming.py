"""The cost above which a given share of the weight lies, exactly and in bounded memory."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from daskmeans.blocks.block import Block, Blocks
from daskmeans.kernels.centers import Centers
from daskmeans.metrics import Metric

_BINS = 4096
_MOST_LISTED = 2**19  # costs that are brought together; more are narrowed down by a histogram
_ALL = (0, 2**63 - 2**52 + 1)  # as integers, the floats from 0 to infinity keep their order


@dataclass(frozen=True)
class _Window:
    """The weight of the costs within a range, and those costs themselves while they are few."""

    total: float
    above: float
    bins: np.ndarray
    listed: np.ndarray | None  # costs over weights

    def __add__(self, other: _Window) -> _Window:
        listed = None
        if self.listed is not None and other.listed is not None:
            listed = _if_few(np.hstack([self.listed, other.listed]))
        return _Window(
            self.total + other.total, self.above + other.above, self.bins + other.bins, listed
        )


def _if_few(listed: np.ndarray) -> np.ndarray | None:
    return listed if listed.shape[1] <= _MOST_LISTED else None


def _bin_width(low: int, high: int) -> int:
    return -(-(high - low) // _BINS)


def _look(block: Block, metric: Metric, centers: Centers, low: int, high: int) -> _Window:
    costs, weights = metric.assign(block, centers)[1], block.row_weights()
    bits = costs.view(np.int64)
    inside = np.flatnonzero((bits >= low) & (bits < high))
    bins = np.bincount((bits[inside] - low) // _bin_width(low, high), weights[inside], _BINS)
    listed = _if_few(np.stack([costs[inside], weights[inside]]))
    return _Window(weights.sum(), weights[bits >= high].sum(), bins, listed)


def with_cap(blocks: Blocks, metric: Metric, centers: Centers) -> Metric:
    """`metric` with the least cap that leaves out no more than its `trim` share of the weight."""
    low, high = _ALL
    if metric.cap < np.inf:  # the last cap is seldom far off, and starting there saves a pass
        low, high = (int(np.float64(metric.cap * factor).view(np.int64)) for factor in (0.9, 1.1))
        high += 1
    while True:
        window = blocks.reduce(_look, metric, centers, low, high)
        allowed = metric.trim * window.total * (1 + 1e-12) - window.above
        if not 0 <= allowed < window.bins.sum() and (low, high) != _ALL:
            low, high = _ALL
        elif window.listed is not None:
            costs, weights = window.listed[:, np.argsort(-window.listed[0])]
            return replace(metric, cap=float(costs[_first_beyond(weights, allowed)]))
        else:
            width = _bin_width(low, high)
            low += width * (_BINS - 1 - _first_beyond(window.bins[::-1], allowed))
            high = min(low + width, high)
            if width == 1:
                return replace(metric, cap=float(np.int64(low).view(np.float64)))


def _first_beyond(weights: np.ndarray, allowed: float) -> int:
    return min(int(np.searchsorted(np.cumsum(weights), allowed, side="right")), len(weights) - 1)


def with_joint_cap(blocks: Blocks, metric: Metric, centers: Centers, earlier: float) -> Metric:
    """For a batch that joins rows of weight `earlier`, whose cap `metric` holds.

    The batch's own share will not do: a small batch has no row to spare, or several outliers. The
    earlier costs are gone, so their share above a cap c is taken to fall as 1 / c².
    """
    if metric.cap == 0:
        return with_cap(blocks, metric, centers)
    beyond = int(np.float64(metric.cap).view(np.int64)) + 1
    window = blocks.reduce(_look, metric, centers, beyond, beyond + 1)
    allowed = metric.trim * (earlier + window.total)
    above = metric.trim * earlier + window.above + window.bins.sum()
    cap = metric.cap * math.sqrt(above / allowed)
    if cap > metric.cap:  # the joint cap lies between the two
        cap = min(cap, max(metric.cap, with_cap(blocks, metric, centers).cap))
    if allowed < window.total:  # in any case the batch alone must not lose more than is allowed
        cap = max(cap, with_cap(blocks, replace(metric, trim=allowed / window.total), centers).cap)
    return replace(metric, cap=cap)
