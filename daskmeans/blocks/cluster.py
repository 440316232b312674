"""Where a job runs: on threads, on a cluster started here, or on somebody's scheduler."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from daskmeans.blocks.client import (
    LOST,
    TIMEOUT_SETTING,
    ask,
    checked_workers,
    cluster_timeout,
    gather,
)
from daskmeans.errors import InputError, RunError

if TYPE_CHECKING:
    from distributed import Client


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
        stack.callback(_close_quietly, client)
        stack.enter_context(dask.config.set({TIMEOUT_SETTING: options.timeout}))
        try:
            checked_workers(client, options.timeout)
            # A task, and not a mere wait, because only that makes an adaptive cluster start one.
            gather(client, [client.submit(int, pure=False)])
            checked_workers(client, options.timeout)
            yield client
        except Exception as error:  # a client that has lost its scheduler fails in many ways
            if client.status != "running":
                raise RunError(LOST) from error
            raise


def _close_quietly(client: Client) -> None:
    # Closing releases every task. A scheduler that is gone cannot confirm it.
    with suppress(OSError, CancelledError):
        client.close(timeout=5)


def require_visible(client: Client, path: str, advice: str) -> None:
    """Refuse a local path that this process sees and some worker does not."""
    seen = ask(
        client,
        cluster_timeout(),
        partial(client.run, on_error="ignore"),
        os.path.exists,
        str(Path(path).absolute()),
    )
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
