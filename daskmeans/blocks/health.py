"""Whether a cluster can do the work, and an error in the place of a hang if it cannot."""

from __future__ import annotations

import _thread
import math
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from daskmeans._version import __version__
from daskmeans.errors import RunError

if TYPE_CHECKING:
    from distributed import Client

LOST = "the connection to the scheduler was lost"
KILLED = (
    "workers died repeatedly on one task, most likely for lack of memory; "
    "give them more, or use persist=False"
)
TIMEOUT_SETTING = "daskmeans.timeout"  # in Dask's configuration, for a client of the user's own
POLL_SECONDS = 1.0

_checked: WeakKeyDictionary[Client, set[str]] = WeakKeyDictionary()


def close_quietly(client: Client) -> None:
    # Closing releases every task. A scheduler that is gone cannot confirm it.
    with suppress(OSError, CancelledError):
        client.close(timeout=5)


def wait_for_workers(client: Client, timeout: float) -> None:
    try:
        client.wait_for_workers(1, timeout=timeout)
    except TimeoutError as error:
        raise RunError(_no_workers(timeout)) from error
    checked_workers(client, timeout)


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


def _no_workers(timeout: float) -> str:
    return f"the scheduler has had no workers for {timeout:g} s; start some, or raise timeout="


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


@contextmanager
def watched(client: Client, timeout: float) -> Iterator[None]:
    """Dask waits for ever on a frozen scheduler or an empty cluster. Interrupt that wait."""
    from distributed import KilledWorker
    from distributed.comm import CommClosedError

    faults: list[str] = []
    done, lock = threading.Event(), threading.Lock()
    on_main_thread = threading.current_thread() is threading.main_thread()

    def watch() -> None:
        fault = _first_fault(client, timeout, done)
        with lock:
            if fault and not done.is_set():
                faults.append(fault)
                if on_main_thread:
                    _thread.interrupt_main()
                else:
                    close_quietly(client)

    threading.Thread(target=watch, name="daskmeans-watch", daemon=True).start()
    try:
        try:
            yield
        finally:
            with lock:
                done.set()
    except KilledWorker as error:
        raise RunError(KILLED) from error
    except BaseException as error:
        if faults:
            raise RunError(faults[0]) from error
        if isinstance(error, CommClosedError) or client.status != "running":
            raise RunError(LOST) from error
        raise


def _first_fault(client: Client, timeout: float, done: threading.Event) -> str | None:
    last_worker_seen = time.monotonic()
    while not done.wait(POLL_SECONDS):
        try:
            if checked_workers(client, timeout):
                last_worker_seen = time.monotonic()
        except RunError as error:
            return str(error)
        if time.monotonic() - last_worker_seen > timeout:
            return _no_workers(timeout)
    return None
