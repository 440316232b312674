"""Where work runs: on the current Dask client, else on threads."""

from __future__ import annotations

import math
import os
import sys
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from itertools import islice
from typing import TYPE_CHECKING, Any, TypeVar

import dask
import dask.local
import dask.threaded
from dask.base import get_scheduler
from dask.system import CPU_COUNT
from dask.utils import parse_timedelta

from daskmeans.blocks.health import (
    KILLED,
    LOST,
    POLL_SECONDS,
    TIMEOUT_SETTING,
    ask,
    checked_workers,
)
from daskmeans.errors import RunError

if TYPE_CHECKING:
    from distributed import Client

T = TypeVar("T")

_RESIDENT_SHARE = 0.4  # of memory; Dask's workers start to spill at 0.6
_ALWAYS_RESIDENT_BYTES = 64 * 2**20
_DEFAULT_TIMEOUT = "10 minutes"  # long enough for most clusters to scale up from nothing
_WARNING_SECONDS = 10


def current_scheduler() -> Callable:
    """The `get` function that Dask would compute an array with."""
    if "distributed" not in sys.modules and not dask.config.get("scheduler", None):
        return dask.threaded.get  # asking Dask would import distributed, which takes half a second
    return get_scheduler() or dask.threaded.get


def current_client() -> Client | None:
    return getattr(current_scheduler(), "__self__", None) if "distributed" in sys.modules else None


def local_threads() -> int:
    if current_scheduler() is dask.local.get_sync:
        return 1
    return dask.config.get("num_workers", None) or CPU_COUNT


def workers_of(client: Client) -> list[dict[str, Any]]:
    # Not `client.scheduler_info`, which waits for ever on a scheduler that is frozen.
    return ask(client, cluster_timeout(), client.run_on_scheduler, _describe_workers)


def _describe_workers(dask_scheduler: Any) -> list[dict[str, Any]]:
    return list(dask_scheduler.identity(n_workers=-1)["workers"].values())


def cluster_timeout() -> float:
    timeout = dask.config.get(TIMEOUT_SETTING, _DEFAULT_TIMEOUT)
    return math.inf if timeout in (math.inf, "inf") else parse_timedelta(timeout)


def gather(client: Client, futures: list[Any]) -> list[Any]:
    """As `client.gather`, which would wait for ever on a cluster that cannot do the work.

    After an error, release the futures: that also ends the request for them.
    """
    import asyncio

    from distributed import KilledWorker

    async def fetch() -> list[Any]:
        return await client.gather(futures, asynchronous=True)

    timeout, last_worker_seen, warned = cluster_timeout(), time.monotonic(), False
    results = asyncio.run_coroutine_threadsafe(fetch(), client.loop.asyncio_loop)  # type: ignore[union-attr]
    try:
        with _thread_given_up():
            while not wait([results], POLL_SECONDS).done:
                if client.status == "closed":
                    raise RunError(LOST)
                if timeout == math.inf or checked_workers(client, timeout):
                    last_worker_seen = time.monotonic()
                waited = time.monotonic() - last_worker_seen
                if waited > timeout:
                    raise RunError(
                        f"the cluster has had no workers for {timeout:g} s; start some, "
                        f'or raise "{TIMEOUT_SETTING}" in Dask\'s configuration'
                    )
                if waited > _WARNING_SECONDS and not warned:
                    message = f"the cluster has no workers; waiting up to {timeout:g} s for one"
                    warnings.warn(message, stacklevel=2)
                    warned = True
        return results.result()
    except KilledWorker as error:
        raise RunError(KILLED) from error


@contextmanager
def _thread_given_up() -> Iterator[None]:
    """A task that waits for other tasks must free its place, which may be the only one."""
    from distributed import rejoin, secede

    with ExitStack() as stack:
        with suppress(ValueError, KeyError):  # not in a task, or in one that has seceded already
            secede()
            stack.callback(rejoin)
        yield


def fits_in_memory(nbytes: float, client: Client | None) -> bool:
    """Whether this many bytes can stay in memory with no risk of spilling."""
    return nbytes <= _ALWAYS_RESIDENT_BYTES or nbytes <= room_in_memory(client)


def room_in_memory(client: Client | None) -> float:
    import psutil
    from distributed.system import MEMORY_LIMIT  # knows of containers' and batch systems' limits

    if client is None:
        return _RESIDENT_SHARE * min(MEMORY_LIMIT, psutil.virtual_memory().available)
    workers = workers_of(client)
    limits = [w["memory_limit"] or MEMORY_LIMIT / len(workers) for w in workers]
    return _RESIDENT_SHARE * sum(limits) - sum(w["metrics"]["managed_bytes"] for w in workers)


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
    return _in_order((pool.submit(function, item, *shared) for item in items), 2 * threads)


def stream(function: Callable[..., T], items: Sequence[Any], *shared: Any) -> Iterator[T]:
    """As `stream_here`, on the current client if there is one."""
    client = current_client()
    if client is None:
        return stream_here(local_threads(), function, items, *shared)
    common = client.submit(_Opaque, _Opaque(shared), pure=False)  # sent once, and recomputable
    futures = (client.submit(_apply, function, _Opaque(item), common, pure=False) for item in items)
    return _in_order(futures, 3 * max(1, sum(client.nthreads().values())))


class _Opaque:
    """Keeps `submit` from taking tuples and lists apart in search of keys."""

    def __init__(self, value: Any) -> None:
        self.value: Any = value.value if isinstance(value, _Opaque) else value


def _apply(function: Callable[..., T], item: _Opaque, shared: _Opaque) -> T:
    return function(item.value, *shared.value)


def _in_order(futures: Iterator[Any], window: int) -> Iterator[Any]:
    pending: deque[Any] = deque()
    try:
        pending.extend(islice(futures, window))
        while pending:
            result = pending[0].result()
            pending.popleft()
            pending.extend(islice(futures, 1))
            yield result
    finally:
        for future in pending:
            future.cancel()
