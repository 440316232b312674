"""Where a job runs: on threads, on a cluster started here, or on somebody's scheduler."""

from __future__ import annotations

import _thread
import logging
import math
import os
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from daskmeans._version import __version__
from daskmeans.errors import InputError, RunError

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


@dataclass(frozen=True)
class ClusterOptions:
    workers: int | None = None
    memory_limit: str | None = None  # for each worker
    scheduler: str | None = None
    tls_ca_file: str | None = None
    tls_cert: str | None = None
    tls_key: str | None = None
    timeout: float = 30.0  # seconds to put up with a silent scheduler, or with no workers

    def __post_init__(self) -> None:
        if self.workers is not None and self.scheduler:
            raise InputError(
                f"workers={self.workers} starts a cluster and scheduler= joins one; "
                "give only one of them"
            )
        if self.memory_limit is not None and self.workers is None:
            raise InputError("memory_limit= applies to a cluster started with workers=")


@contextmanager
def connect(options: ClusterOptions, folder: str | None = None) -> Iterator[Client | None]:
    """Make the chosen cluster the current one. Local workers keep their files in `folder`."""
    import dask

    # Dask's configuration holds DASK_SCHEDULER_ADDRESS.
    address = options.scheduler or dask.config.get("scheduler-address", None)
    if options.workers is not None:
        address = None
    if (options.tls_ca_file or options.tls_cert or options.tls_key) and not (
        address and address.startswith("tls://")
    ):
        raise InputError("certificate files apply to a scheduler whose address starts with tls://")
    if not address and options.workers is None:
        yield None
        return

    with ExitStack() as stack:
        if address:
            client = _join(address, options)
        else:
            from distributed import Client

            client = Client(stack.enter_context(_local_cluster(options, folder)))
        stack.callback(_close, client)
        stack.enter_context(dask.config.set({TIMEOUT_SETTING: math.inf}))  # `_watched` keeps time
        with _watched(client, options.timeout):
            _wait_for_workers(client, options.timeout)
            yield client


def require_visible(client: Client, path: str, advice: str) -> None:
    """Refuse a local path that this process sees and some worker does not."""
    seen = client.run(os.path.exists, str(Path(path).absolute()), on_error="ignore")
    if blind := sorted(worker for worker, exists in seen.items() if not exists):
        raise InputError(f"the worker at {blind[0]} cannot see {path}; {advice}")


def _local_cluster(options: ClusterOptions, folder: str | None) -> Any:
    from dask.utils import parse_bytes
    from distributed import LocalCluster

    try:
        limit = "auto" if options.memory_limit is None else parse_bytes(options.memory_limit)
    except ValueError:
        limit = 0
    if isinstance(limit, int) and limit < 200e6:
        raise InputError(
            f"memory_limit= must be a size of at least 200MB, such as 2GB, "
            f"got {options.memory_limit!r}"
        )
    return LocalCluster(
        n_workers=options.workers,
        memory_limit=limit,
        local_directory=folder,
        # Left to itself, the scheduler serves HTTP on every interface, dashboard or not.
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        # A worker logs the arguments of a failed task, and those may hold credentials.
        silence_logs=logging.CRITICAL,
        # A terminal sends Ctrl-C to the workers too. They wait for us to close them in order.
        preload=["import signal; signal.signal(signal.SIGINT, signal.SIG_IGN)"],
    )


def _join(address: str, options: ClusterOptions) -> Client:
    from distributed import Client, Security

    if "@" in address:
        raise InputError("a scheduler's address takes no user name or password")
    given = {
        "tls_ca_file": options.tls_ca_file,
        "tls_client_cert": options.tls_cert,
        "tls_client_key": options.tls_key,
    }
    files: dict[str, Any] = {name: path for name, path in given.items() if path}
    security = Security(**files)
    tls = security.get_tls_config_for_role("client")
    if address.startswith("tls://") and not (tls["ca_file"] and tls["cert"]):
        raise InputError(
            "a tls:// scheduler needs tls_ca_file=, tls_cert= and tls_key=, "
            "or the same files in Dask's configuration"
        )
    try:
        return Client(address, security=security, timeout=options.timeout)
    except ValueError as error:
        raise InputError(f"cannot use the scheduler address {address}: {error}") from error
    except (OSError, RuntimeError) as error:
        raise RunError(f"cannot reach the scheduler at {address}: {error}") from error


def _close(client: Client) -> None:
    # Closing releases every task. A scheduler that is gone cannot confirm it.
    with suppress(OSError, CancelledError):
        client.close(timeout=5)


def _wait_for_workers(client: Client, timeout: float) -> None:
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
def _watched(client: Client, timeout: float) -> Iterator[None]:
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
                    _close(client)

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
