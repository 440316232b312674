"""Narrow sparse rows are searched as dense ones, which have screens and bounds.

They are spread out a few MB at a time, and afresh for each pass, so the input stays small.
"""

import operator
from collections.abc import Callable, Iterator
from functools import reduce, wraps
from typing import Any

import numpy as np

from daskmeans.kernels import csr
from daskmeans.kernels.rows import Rows, is_sparse, read_only

NARROW = 23  # features, at most
SLAB_VALUES = 2**18  # which stay in cache


def joined(results: Iterator[Any]) -> Any:
    """For results with a value for each row: an array, or a tuple of them."""
    parts = list(results)
    if isinstance(parts[0], tuple):
        return tuple(map(np.concatenate, zip(*parts, strict=True)))
    return np.concatenate(parts)


def added(results: Iterator[tuple]) -> tuple:
    return reduce(lambda a, b: tuple(map(operator.add, a, b)), results)


def spread_if_narrow(combine: Callable[[Iterator], Any]) -> Callable[[Callable], Any]:
    """Make a method of `Centers` take narrow sparse rows slab by slab.

    Its memo, a dict, and its arrays with a value for each row must be passed by position.
    """

    def decorate(method: Callable) -> Callable:
        @wraps(method)
        def call(centers: Any, rows: Rows, *args: Any, **options: Any) -> Any:
            if not (is_sparse(rows) and rows.shape[1] <= NARROW and centers.spreads_rows):
                return method(centers, rows, *args, **options)
            return combine(method(centers, *slab, **options) for slab in _slabs(rows, args))

        return call

    return decorate


def _slabs(rows: Rows, args: tuple) -> Iterator[list[Any]]:
    # Where bounds spare most rows, the cache matters less than the cost of a call.
    has_memo = any(isinstance(each, dict) for each in args)
    step = SLAB_VALUES * (4 if has_memo else 1) // rows.shape[1]
    for first in range(0, max(rows.shape[0], 1), step):
        part = slice(first, first + step)
        yield [read_only(csr.spread_out(rows, part)), *(_share(each, part) for each in args)]


def _share(argument: Any, part: slice) -> Any:
    if isinstance(argument, dict):
        return argument.setdefault("slabs", {}).setdefault(part.start, {})
    return argument[part] if isinstance(argument, np.ndarray) else argument
