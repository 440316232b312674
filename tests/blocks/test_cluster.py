import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

import dask
import psutil
import pytest
from distributed import LocalCluster, Security

from daskmeans.blocks import client as client_module
from daskmeans.blocks.client import gather
from daskmeans.blocks.cluster import ClusterOptions, connect, require_visible
from daskmeans.errors import InputError, RunError


def in_process(n_workers=1, protocol="tcp", **more):
    return LocalCluster(
        n_workers=n_workers,
        threads_per_worker=1,
        processes=False,
        host="127.0.0.1",
        protocol=protocol,
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        **more,
    )


@contextmanager
def dask_process(*arguments, **more):
    loopback = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    command = [sys.executable, "-m", "dask", *arguments, *loopback]
    process = subprocess.Popen(command, stderr=subprocess.DEVNULL, **more)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


@pytest.fixture
def scheduler(tmp_path):
    file = tmp_path / "scheduler.json"
    with dask_process("scheduler", "--port", "0", "--scheduler-file", str(file)) as process:
        while not (file.exists() and file.read_text().rstrip().endswith("}")):
            assert process.poll() is None
            time.sleep(0.1)
        yield process, json.loads(file.read_text())["address"]


def test_threads_by_default():
    with connect(ClusterOptions()) as client:
        assert client is None


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"workers": 2, "scheduler": "tcp://127.0.0.1:1"}, "only one"),
        ({"memory_limit": "1GB"}, "workers="),
        ({"workers": 1, "memory_limit": "plenty"}, "such as 2GB"),
        ({"workers": 1, "memory_limit": "2"}, "at least 200MB"),
        ({"tls_key": "key.pem"}, "tls://"),
    ],
)
def test_options_that_cannot_work_are_refused(options, cause):
    with pytest.raises(InputError, match=cause), connect(ClusterOptions(**options)):
        pass


def test_a_local_cluster_stays_on_loopback_and_leaves_no_workers(tmp_path):
    this = psutil.Process()
    with connect(ClusterOptions(workers=1, memory_limit="1GB"), str(tmp_path)) as client:
        (worker,) = map(psutil.Process, client.run(os.getpid).values())
        sockets = this.net_connections() + worker.net_connections()
        assert {s.laddr.ip for s in sockets if s.status == "LISTEN"} == {"127.0.0.1"}
        assert [w["memory_limit"] for w in client.scheduler_info()["workers"].values()] == [10**9]
        require_visible(client, str(tmp_path), "share it")
        with pytest.raises(InputError, match=r"cannot see .*absent; share it"):
            require_visible(client, str(tmp_path / "absent"), "share it")
    assert not worker.is_running()


def test_an_unreachable_scheduler_is_named():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        options = ClusterOptions(scheduler=address, timeout=0.3)
        with pytest.raises(RunError, match=f"cannot reach .* {address}"), connect(options):
            pass


def test_a_scheduler_without_workers_is_no_hang():
    with in_process(0) as empty:
        options = ClusterOptions(scheduler=empty.scheduler_address, timeout=0.5)
        with pytest.raises(RunError, match="no workers"), connect(options):
            pass


def test_the_address_may_come_from_dasks_configuration_and_versions_must_match(monkeypatch):
    with in_process() as running, dask.config.set(scheduler_address=running.scheduler_address):
        with connect(ClusterOptions()) as client:
            assert client.scheduler.address == running.scheduler_address
        monkeypatch.setattr(client_module, "__version__", "0.0.0")
        with pytest.raises(RunError, match=r"install version 0\.0\.0"), connect(ClusterOptions()):
            pass


def test_tls(tmp_path):
    security = Security.temporary()
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    cert.write_text(security.tls_client_cert)
    key.write_text(security.tls_client_key)
    with in_process(protocol="tls", security=security) as running:
        address = running.scheduler_address
        files = {"tls_ca_file": str(cert), "tls_cert": str(cert), "tls_key": str(key)}
        with connect(ClusterOptions(scheduler=address, **files)) as client:
            assert client.submit(abs, -3).result() == 3
        bare = ClusterOptions(scheduler=address)
        with pytest.raises(InputError, match="needs tls_ca_file"), connect(bare):
            pass


@pytest.mark.long
@pytest.mark.parametrize(
    ("victim", "sent", "message"),
    [
        ("scheduler", signal.SIGKILL, "scheduler was lost"),
        ("scheduler", signal.SIGSTOP, "scheduler was lost"),
        ("worker", signal.SIGKILL, "no workers"),
    ],
)
def test_losing_the_cluster_ends_the_wait(scheduler, victim, sent, message):
    process, address = scheduler
    with dask_process("worker", address, "--no-nanny") as worker:
        with connect(ClusterOptions(scheduler=address)):
            pass  # the worker has arrived, so that a short timeout is safe from here on
        options = ClusterOptions(scheduler=address, timeout=3)
        with pytest.raises(RunError, match=message), connect(options) as client:
            endless = client.submit(time.sleep, 1000)
            (process if victim == "scheduler" else worker).send_signal(sent)
            gather(client, [endless])


@pytest.mark.long
def test_a_worker_without_the_package_is_named(scheduler):
    _, address = scheduler
    hide = "import sys; sys.modules['daskmeans._version'] = None"
    with (
        dask_process("worker", address, "--no-nanny", "--preload", hide),
        pytest.raises(RunError, match=r"worker at tcp://.* does not have daskmeans"),
        connect(ClusterOptions(scheduler=address)),
    ):
        pass
