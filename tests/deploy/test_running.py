"""Run the deployments' commands as plain processes, on loopback."""

import os
import shlex
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest
import yaml

pytestmark = [pytest.mark.long, pytest.mark.timeout(900)]

INPUT_AND_OUTPUTS = {"customers.csv", "labels.parquet", "model.npz"}


def assert_only_loopback_is_open():
    me = psutil.Process()
    hosts = {
        connection.laddr.ip
        for process in [me, *me.children(recursive=True)]
        for connection in process.net_connections()
        if connection.status == psutil.CONN_LISTEN
    }
    assert hosts == {"127.0.0.1"}


def test_cron_line_over_a_week(deploy, customers):
    if not shutil.which("flock"):
        pytest.skip("needs flock")
    line = (deploy / "crontab").read_text().splitlines()[-1]
    command = line.split(maxsplit=5)[5].replace("/data", str(customers.folder))
    model = Path("model.npz")

    def night(flag=""):
        line = command.replace("daskmeans-nightly", f"daskmeans-nightly {flag}")
        return subprocess.run(["sh", "-c", line], cwd="/", capture_output=True, text=True)

    assert night().returncode == 0
    labels, first_model = customers.checked_labels(), model.read_bytes()

    Path("labels.parquet").unlink()
    ordinary = night()
    assert (ordinary.returncode, ordinary.stdout, ordinary.stderr) == (0, "", "")
    assert (customers.checked_labels(), model.read_bytes()) == (labels, first_model)

    customers.write(factor=100)
    broken = night()
    assert broken.returncode == 3
    assert 'column "spend"' in broken.stderr
    assert (customers.checked_labels(), model.read_bytes()) == (labels, first_model)
    assert {path.name for path in Path().glob("[!.]*")} == INPUT_AND_OUTPUTS

    customers.write()
    assert night().returncode == 0
    assert (customers.checked_labels(), model.read_bytes()) == (labels, first_model)

    customers.write(shift=0.25)
    drifted = night()
    assert drifted.returncode == 0
    assert "drift" in drifted.stderr
    assert customers.checked_labels() == labels
    assert model.read_bytes() != first_model == Path("model.previous.npz").read_bytes()

    customers.write(shift=1.0)
    assert [night(flag).returncode for flag in ("", "--accept", "")] == [3, 0, 0]
    Path("customers.csv").unlink()
    assert night().returncode == 2
    assert customers.checked_labels() == labels


def test_nightly_script_passes_on_sigterm(customers, tmp_path, monkeypatch):
    stand_in = tmp_path / "daskmeans"
    stand_in.write_text(
        "#!/bin/sh\ntrap 'echo cleaned; exit 143' TERM\nsleep 1; echo started\n"
        "for second in 1 2 3 4 5; do sleep 1; done\n"
    )
    stand_in.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    Path("model.npz").touch()
    with subprocess.Popen(["daskmeans-nightly"], stdout=subprocess.PIPE, text=True) as job:
        assert job.stdout.readline() == "started\n"
        job.terminate()
        assert (job.stdout.read(), job.wait()) == ("cleaned\n", 143)


def test_compose_commands(deploy, customers):
    services = yaml.safe_load((deploy / "docker/compose.yaml").read_text())["services"]
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    here = {
        ":8787": ":0",
        "8786": str(port),
        "0.0.0.0": "127.0.0.1",
        "//scheduler": "//127.0.0.1",
        "/data": str(customers.folder),
    }

    def command(service):
        text = services[service]["command"]
        for theirs, ours in here.items():
            text = text.replace(theirs, ours)
        return shlex.split(text)

    worker = [*command("worker"), "--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"]
    with ExitStack() as stack:
        for server in [command("scheduler"), *[worker] * services["worker"]["deploy"]["replicas"]]:
            stack.callback(stack.enter_context(subprocess.Popen(server)).terminate)
        subprocess.run(command("job"), check=True)
        assert_only_loopback_is_open()
    customers.checked_labels()
    assert {path.name for path in Path().iterdir()} == INPUT_AND_OUTPUTS


def test_slurm_script_with_the_local_launcher(slurm, customers):
    local = pytest.importorskip("dask_jobqueue.local", reason="needs dask-jobqueue")
    pytest.importorskip("cryptography", reason="needs cryptography")

    class Launcher(local.LocalCluster):
        def __exit__(self, *error):
            try:
                assert self.scheduler_address.startswith("tls://")
                assert_only_loopback_is_open()
            finally:
                super().__exit__(*error)

    loopback = next(name for _, name in socket.if_nameindex() if name.startswith("lo"))
    arguments = ["customers.csv", "--keep", "customer_id"]
    assert slurm["run"](Launcher, arguments, loopback, jobs=1, cores=1, memory="2GB") == 0
    customers.checked_labels()
    assert {path.name for path in Path().iterdir()} == INPUT_AND_OUTPUTS


def test_airflow_dag(deploy, customers, tmp_path):
    if not (airflow := shutil.which("airflow")):
        pytest.skip("needs Airflow 3 on the PATH")
    dag = tmp_path / "airflow/dags/nightly.py"
    dag.parent.mkdir(parents=True)
    dag.write_text(
        (deploy / "airflow_dag.py").read_text().replace("/data", str(customers.folder))
        + '\nif __name__ == "__main__":\n    assert dag.test().state == "success"\n'
    )
    env = os.environ | {
        "AIRFLOW_HOME": str(tmp_path / "airflow"),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "OTEL_SDK_DISABLED": "true",
        "DO_NOT_TRACK": "1",
    }
    subprocess.run([airflow, "db", "migrate"], env=env, check=True)
    subprocess.run([Path(airflow).resolve().with_name("python"), dag], env=env, check=True)
    customers.checked_labels()


def test_warm_up_leaves_the_nightly_job_nothing_to_compile(
    deploy, customers, tmp_path, monkeypatch
):
    cache = tmp_path / "kernels"
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(cache))
    subprocess.run([sys.executable, deploy / "docker/warm_up.py"], check=True)
    compiled = {path.name: path.stat().st_mtime_ns for path in cache.rglob("*.nbc")}
    assert compiled
    for shift in (0.0, 0.25):
        customers.write(shift)
        subprocess.run(["daskmeans-nightly", "customers.csv", "--keep", "customer_id"], check=True)
    assert {path.name: path.stat().st_mtime_ns for path in cache.rglob("*.nbc")} == compiled
