"""Work in this process, on one pool of threads."""

from __future__ import annotations

import os
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache
from itertools import islice
from typing import Any, TypeVar

import dask
import dask.local
import dask.threaded
from dask.base import get_scheduler
from dask.system import CPU_COUNT

T = TypeVar("T")
_REQUESTS_AT_ONCE = 32


def current_scheduler() -> Callable:
    """The `get` function that Dask would compute an array with."""
    if "distributed" not in sys.modules and not dask.config.get("scheduler", None):
        return dask.threaded.get  # asking Dask would import distributed, which takes half a second
    return get_scheduler() or dask.threaded.get


def local_scheduler() -> Callable:
    """The `get` function for rows that stay in this process, even if there is a client."""
    return dask.local.get_sync if local_threads() == 1 else dask.threaded.get


def local_threads() -> int:
    if current_scheduler() is dask.local.get_sync:
        return 1
    # joblib shares out the cores by this variable. Dask sets it too, with the other, but means it
    # for the workers that it starts.
    limit = "" if "MALLOC_TRIM_THRESHOLD_" in os.environ else os.environ.get("OMP_NUM_THREADS", "")
    most = int(limit) if limit.isdecimal() else 0
    return dask.config.get("num_workers", None) or min(most or CPU_COUNT, CPU_COUNT)


@lru_cache(maxsize=1)
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """The one pool. It is replaced after a fork, which threads do not survive."""
    return ThreadPoolExecutor(threads, thread_name_prefix="daskmeans")


def stream_here(
    threads: int, function: Callable[..., T], items: Sequence[Any], *shared: Any
) -> Iterator[T]:
    """`function(item, *shared)` for each item, in order, with few results in memory at once."""
    if threads == 1 or len(items) == 1:
        return (function(item, *shared) for item in items)
    pool = _pool(threads, os.getpid())
    futures = (pool.submit(function, item, *shared) for item in items)
    return in_order(futures, 2 * threads, Future.result, Future.cancel)


def in_slices(threads: int, function: Callable[[slice], T], length: int) -> list[T]:
    """`function` of each of some slices that make up `range(length)`, a few for each thread."""
    step = max(-(-length // (8 * threads if threads > 1 else 1)), 1)
    slices = [slice(first, min(first + step, length)) for first in range(0, length, step)]
    return list(stream_here(threads, function, slices))


def overlapped(function: Callable[[Any], T], items: Sequence[Any]) -> Iterator[T]:
    """As `stream_here`, for work that mostly waits for a remote store."""
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
        futures = (pool.submit(function, item) for item in items)
        yield from in_order(futures, 2 * _REQUESTS_AT_ONCE, Future.result, Future.cancel)


def in_order(futures: Iterator[Any], window: int, wait: Callable, drop: Callable) -> Iterator[Any]:
    """The futures' results, with no more than `window` of them under way at once."""
    pending: deque[Any] = deque()
    try:
        pending.extend(islice(futures, window))
        while pending:
            result = wait(pending[0])
            pending.popleft()
            pending.extend(islice(futures, 1))
            yield result
    finally:
        for future in pending:
            drop(future)
