"""Jobs as real processes, on clusters and servers that listen on loopback."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from distributed import Client

LOOPBACK = "--host 127.0.0.1 --no-dashboard --dashboard-address 127.0.0.1:0"
ENDLESS = "daskmeans fit x.npy -k 200 --n-init 1000 --scratch . --model m.npz --labels l.csv"


@contextmanager
def started(line, stderr=subprocess.PIPE):
    environment = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[2])}
    command = [sys.executable, "-m", *line.split()]
    with psutil.Popen(
        command, env=environment, stderr=stderr, text=True, start_new_session=True
    ) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def wait_until(holds):
    deadline = time.monotonic() + 120
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def wait_for_stage(job, stage):
    assert any(line.startswith(stage) for line in job.stderr)


@pytest.fixture
def rows(run):
    np.save("x.npy", np.random.default_rng(0).normal(size=(300_000, 16)))


@pytest.fixture
def scheduler(tmp_path_factory):
    file = tmp_path_factory.mktemp("dask") / "scheduler.json"
    line = f"dask scheduler --port 0 --scheduler-file {file} {LOOPBACK}"
    with started(line, subprocess.DEVNULL) as process:
        wait_until(lambda: file.exists() and file.read_text().rstrip().endswith("}"))
        address = json.loads(file.read_text())["address"]
        line = f"dask worker {address} --no-nanny --local-directory {file.parent} {LOOPBACK}"
        with started(line, subprocess.DEVNULL):
            yield process, address


@pytest.mark.long
def test_workers_give_the_labels_that_threads_give(run, shops):
    run("fit shops.csv -k 7 --keep code --labels threads.parquet")
    run("fit shops.csv -k 7 --keep code --labels workers.parquet --workers 2 --memory-limit 1GB")
    threads, workers = pd.read_parquet("threads.parquet"), pd.read_parquet("workers.parquet")
    pd.testing.assert_frame_equal(threads, workers)


@pytest.mark.parametrize(
    ("sent", "where"),
    [
        (signal.SIGINT, ""),
        (signal.SIGTERM, "--workers 2"),
        pytest.param(signal.SIGINT, "--workers 2", marks=pytest.mark.long),
        pytest.param(signal.SIGTERM, "", marks=pytest.mark.long),
    ],
)
def test_a_signal_leaves_no_files_or_processes(rows, tmp_path, sent, where):
    with started(f"{ENDLESS} {where}") as job:
        wait_for_stage(job, "searching")
        time.sleep(1)
        children = job.children(recursive=True)
        # A terminal sends Ctrl-C to the whole group, a supervisor SIGTERM to the job alone.
        (os.killpg if sent == signal.SIGINT else os.kill)(job.pid, sent)
        log = job.communicate(timeout=60)[1]
        alive = psutil.wait_procs(children, timeout=3)[1]
        assert all(child.status() == psutil.STATUS_ZOMBIE for child in alive)
    assert job.returncode == 128 + sent
    assert "Traceback" not in log
    assert [path.name for path in tmp_path.iterdir()] == ["x.npy"]


@pytest.mark.long
def test_a_stopped_job_leaves_no_tasks(rows, scheduler):
    _, address = scheduler
    with started(f"{ENDLESS} --scheduler {address}") as job, Client(address) as client:

        def n_tasks():
            return client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks))

        wait_for_stage(job, "searching")
        wait_until(n_tasks)
        job.terminate()
        assert job.wait(60) == 143
        wait_until(lambda: n_tasks() == 0)


def test_a_fit_that_lost_its_scheduler_resumes_to_the_same_labels(run, rows, scheduler):
    process, address = scheduler
    line = "fit x.npy -k 30 --no-refine --tol 0 --max-iter 100"
    resumable = f"{line} --labels l.csv --checkpoint saved"
    with started(f"daskmeans {resumable} --scheduler {address}") as job:
        wait_for_stage(job, "descending")
        process.kill()
        log = job.communicate(timeout=60)[1]
    assert (job.returncode, log) == (1, "error: the connection to the scheduler was lost\n")
    assert not Path("l.csv").exists()

    assert "seeding" not in run(resumable).stderr
    run(f"{line} --labels undisturbed.csv")
    pd.testing.assert_frame_equal(pd.read_csv("l.csv"), pd.read_csv("undisturbed.csv"))


@pytest.mark.long
def test_an_object_store_holds_input_and_outputs_but_no_credentials(run, shops, monkeypatch):
    import s3fs
    from moto.server import ThreadedMotoServer

    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    try:
        endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
        options = {"key": "tester", "secret": "hunter2", "endpoint_url": endpoint}
        fs = s3fs.S3FileSystem(**options)
        fs.mkdir("shops")
        fs.put("shops.csv", "shops/in.csv")
        shared = (
            f"s3://shops/in.csv --model s3://shops/m.npz --storage-options '{json.dumps(options)}'"
        )
        fs.pipe_file("shops/state/notes.txt", b"")
        fit = f"fit {shared} -k 3 --keep code --report s3://shops/r.html --json"
        assert 'holds "notes.txt"' in run(f"{fit} --checkpoint s3://shops/state", 2).stderr
        fs.rm_file("shops/state/notes.txt")
        log = run(f"{fit} --checkpoint s3://shops/state").output
        log += run(f"predict {shared} --labels s3://shops/l.csv").output

        assert fs.ls("shops", refresh=True) == [
            f"shops/{name}" for name in ("in.csv", "l.csv", "m.npz", "r.html")
        ]
        with fs.open("shops/l.csv") as labels:
            assert pd.read_csv(labels)["cluster"].value_counts().tolist() == [100, 60, 40]
        with fs.open("shops/m.npz") as file, np.load(file) as model:
            log += "".join(str(model[name].tolist()) for name in model)
        assert "hunter2" not in log + fs.cat("shops/r.html").decode()
    finally:
        server.stop()
