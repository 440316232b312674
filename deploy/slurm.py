"""The nightly job on Slurm. From a shared disk: python slurm.py customers.csv --keep customer_id"""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

INTERFACE = "ib0"  # the network that joins this node to the compute nodes
# The kernels release the GIL, so one process can use all the cores of a job.
RESOURCES = {"cores": 16, "processes": 1, "memory": "64GB", "walltime": "02:00:00"}
JOBS = 4


def cluster_options(interface: str, folder: str) -> dict[str, Any]:
    return {
        "interface": interface,
        # Other users can reach these ports, so require a certificate made for this run.
        "security": True,
        "shared_temp_directory": folder,
        "scheduler_options": {"dashboard_address": "127.0.0.1:0"},
        "worker_extra_args": ["--dashboard-address", "127.0.0.1:0"],
    }


def job_command(cluster: Any, folder: str, arguments: list[str]) -> list[str]:
    command = ["daskmeans-nightly", *arguments, "--scheduler", cluster.scheduler_address]
    command += ["--scratch", folder, "--timeout", "3600"]  # workers may wait long in the queue
    for name, pem in [
        ("tls-ca-file", cluster.security.tls_ca_file),
        ("tls-cert", cluster.security.tls_client_cert),
        ("tls-key", cluster.security.tls_client_key),
    ]:
        Path(folder, name).write_text(pem)
        command += [f"--{name}", str(Path(folder, name))]
    return command


def run(launcher: Any, arguments: list[str], interface: str, jobs: int, **resources: Any) -> int:
    # Only this user can read the folder, which holds the keys and the parsed input.
    with (
        TemporaryDirectory(prefix="daskmeans-", dir=Path.cwd()) as folder,
        launcher(**resources, **cluster_options(interface, folder)) as cluster,
    ):
        cluster.scale(jobs=jobs)
        return subprocess.call(job_command(cluster, folder, arguments))


if __name__ == "__main__":
    from dask_jobqueue import SLURMCluster

    sys.exit(run(SLURMCluster, sys.argv[1:], INTERFACE, JOBS, **RESOURCES))
