"""Work on the current Dask client, with an error in the place of a hang if it cannot be done."""

from __future__ import annotations

import math
import sys
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, wait
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING, Any, TypeVar
from weakref import WeakKeyDictionary

import dask
from dask.utils import parse_timedelta

from daskmeans._version import __version__
from daskmeans.blocks.threads import current_scheduler, in_order, local_threads, stream_here
from daskmeans.errors import RunError

if TYPE_CHECKING:
    from distributed import Client

LOST = "the connection to the scheduler was lost"
KILLED = (
    "workers died repeatedly on one task, most likely for lack of memory; "
    "give them more, or use persist=False"
)
TIMEOUT_SETTING = "daskmeans.timeout"  # in Dask's configuration
_DEFAULT_TIMEOUT = "10 minutes"  # long enough for most clusters to scale up from nothing
_POLL_SECONDS, _WARNING_SECONDS = 1.0, 10
_RESIDENT_SHARE = 0.4  # of memory; Dask's workers start to spill at 0.6
_ALWAYS_RESIDENT_BYTES = 64 * 2**20

T = TypeVar("T")

_checked: WeakKeyDictionary[Client, set[str]] = WeakKeyDictionary()


def ask(client: Client, timeout: float, question: Callable, *args: Any) -> Any:
    """Call a method of the client that the scheduler must answer within `timeout` seconds."""
    try:
        return client.sync(
            question, *args, callback_timeout=timeout if timeout < math.inf else None
        )
    except Exception as error:  # a closed client fails in many ways, and all mean the same
        raise RunError(LOST) from error


def checked_workers(client: Client, timeout: float) -> set[str]:
    """The workers' addresses. Each process is asked once whether it has this version."""
    workers = set(ask(client, timeout, client.nthreads))
    if client not in _checked:
        version = ask(client, timeout, client.run_on_scheduler, _version_probe())
        _check_version("the scheduler", version)
    checked = _checked.setdefault(client, set())
    versions = {}
    if joined := sorted(workers - checked):
        with suppress(Exception):  # busy or leaving: ask again the next time
            versions = client.sync(
                client.run,
                _version_probe(),
                workers=joined,
                on_error="ignore",
                callback_timeout=min(timeout, 5),
            )
    for worker, version in versions.items():
        _check_version(f"the worker at {worker}", version)
        checked.add(worker)
    return workers


def _version_probe() -> Any:
    # A local function travels as code, so it also runs where the package is missing.
    def installed_version() -> str | None:
        try:
            from daskmeans._version import __version__ as version
        except ImportError:
            return None
        return version

    return installed_version


def _check_version(who: str, version: str | None) -> None:
    if version != __version__:
        has = "does not have daskmeans" if version is None else f"has daskmeans {version}"
        raise RunError(f"{who} {has}; install version {__version__} there, as on this machine")


def current_client() -> Client | None:
    return getattr(current_scheduler(), "__self__", None) if "distributed" in sys.modules else None


def workers_of(client: Client) -> list[dict[str, Any]]:
    # Not `client.scheduler_info`, which waits for ever on a scheduler that is frozen.
    return ask(client, cluster_timeout(), client.run_on_scheduler, _describe_workers)


def _describe_workers(dask_scheduler: Any) -> list[dict[str, Any]]:
    return list(dask_scheduler.identity(n_workers=-1)["workers"].values())


def count_threads(client: Client) -> int:
    return max(1, sum(ask(client, cluster_timeout(), client.nthreads).values()))


def cluster_timeout() -> float:
    timeout = dask.config.get(TIMEOUT_SETTING, _DEFAULT_TIMEOUT)
    return math.inf if timeout in (math.inf, "inf") else parse_timedelta(timeout)


def gather(client: Client, futures: list[Any]) -> list[Any]:
    """As `client.gather`, which would wait for ever on a cluster that cannot do the work.

    After an error, release the futures: that also ends the request for them.
    """
    import asyncio

    from distributed import KilledWorker
    from distributed.comm import CommClosedError

    async def fetch() -> list[Any]:
        return await client.gather(futures, asynchronous=True)

    timeout, last_worker_seen, warned = cluster_timeout(), time.monotonic(), False
    results = asyncio.run_coroutine_threadsafe(fetch(), client.loop.asyncio_loop)  # type: ignore[union-attr]
    try:
        with _thread_given_up():
            while not wait([results], _POLL_SECONDS).done:
                if client.status == "closed":
                    raise RunError(LOST)
                if timeout == math.inf or checked_workers(client, timeout):
                    last_worker_seen = time.monotonic()
                waited = time.monotonic() - last_worker_seen
                if waited > timeout:
                    raise RunError(
                        f"the cluster has had no workers for {timeout:g} s; start some, or wait "
                        f'longer with --timeout or "{TIMEOUT_SETTING}" in Dask\'s configuration'
                    )
                if waited > _WARNING_SECONDS and not warned:
                    message = f"the cluster has no workers; waiting up to {timeout:g} s for one"
                    warnings.warn(message, stacklevel=2)
                    warned = True
        return results.result()
    except KilledWorker as error:
        raise RunError(KILLED) from error
    except (CancelledError, OSError) as error:
        if isinstance(error, CommClosedError) or client.status != "running":
            raise RunError(LOST) from error
        raise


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


def stream(function: Callable[..., T], items: Sequence[Any], *shared: Any) -> Iterator[T]:
    """As `stream_here`, on the current client if there is one."""
    client = current_client()
    if client is None:
        return stream_here(local_threads(), function, items, *shared)
    common = client.submit(_Opaque, _Opaque(shared), pure=False)  # sent once, and recomputable
    futures = (client.submit(_apply, function, _Opaque(item), common, pure=False) for item in items)
    window = 3 * count_threads(client)
    # Not `cancel`, which would wait for a scheduler that may be frozen.
    return in_order(
        futures, window, lambda one: gather(client, [one])[0], lambda one: one.release()
    )


class _Opaque:
    """Keeps `submit` from taking tuples and lists apart in search of keys."""

    def __init__(self, value: Any) -> None:
        self.value: Any = value.value if isinstance(value, _Opaque) else value


def _apply(function: Callable[..., T], item: _Opaque, shared: _Opaque) -> T:
    return function(item.value, *shared.value)
