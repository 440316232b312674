"""One `dask scheduler` process for all tests here, with `dask worker` processes that may die."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest
from distributed import Client

from daskmeans.blocks import loading

LOOPBACK = "--host 127.0.0.1 --no-dashboard --dashboard-address 127.0.0.1:0"
HERE = Path(__file__).parent


def wait_until(holds):
    deadline = time.monotonic() + 90
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@contextmanager
def started(*arguments):
    with psutil.Popen(
        [sys.executable, *arguments],
        env={**os.environ, "PYTHONPATH": str(HERE.parents[1])},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            yield process
        finally:
            os.killpg(process.pid, signal.SIGKILL)


class Cluster:
    wait_until = staticmethod(wait_until)

    def __init__(self, scheduler, factory, client, folder):
        self.scheduler, self.factory, self.client, self.folder = scheduler, factory, client, folder
        self.address = client.scheduler.address

    def spare(self, *options):
        """The id of a worker that joins on SIGUSR1."""
        usual = f"--no-nanny --nthreads 1 --memory-limit 2GB --local-directory {self.folder}"
        print(self.address, usual, LOOPBACK, *options, file=self.factory.stdin, flush=True)
        return int(self.factory.stdout.readline())

    def workers(self):
        workers = self.client.scheduler_info(n_workers=-1)["workers"].values()
        return [int(worker["name"].removeprefix("pid-")) for worker in workers]

    def add(self, *options):
        pid = self.spare(*options)
        os.kill(pid, signal.SIGUSR1)
        wait_until(lambda: pid in self.workers())

    def kill(self, pids):
        for pid in pids:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        wait_until(lambda: not set(pids) & set(self.workers()))

    def scale(self, count):
        self.kill(self.workers()[count:])
        for _ in range(count - len(self.workers())):
            self.add()

    def held(self):
        """How many tasks the scheduler knows, and how many values the workers hold."""
        tasks = self.client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks))
        return tasks, sum(self.client.run(lambda dask_worker: len(dask_worker.data)).values())

    def spills(self):
        def count(dask_worker):
            return dask_worker.data.cumulative_metrics.get(("disk-write", "count"), 0)

        return sum(self.client.run(count).values())


@pytest.fixture(scope="session")
def _processes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dask")
    file = folder / "scheduler.json"
    line = f"-m dask scheduler --port 0 --scheduler-file {file} {LOOPBACK}"
    with started(*line.split()) as scheduler, started(str(HERE / "worker_factory.py")) as factory:
        wait_until(lambda: file.exists() and file.read_text().rstrip().endswith("}"))
        yield scheduler, factory, json.loads(file.read_text())["address"], folder


@pytest.fixture
def cluster(_processes):
    """Two single-threaded workers, and the current client."""
    scheduler, factory, address, folder = _processes
    with Client(address) as client:
        cluster = Cluster(scheduler, factory, client, folder)
        cluster.scale(2)
        wait_until(lambda: cluster.held() == (0, 0))
        yield cluster


@pytest.fixture
def chunks_are_blocks(monkeypatch):
    """Small inputs have many blocks, as large ones do."""
    monkeypatch.setattr(loading, "block_bytes", lambda total_bytes: 1)
