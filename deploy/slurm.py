"""The nightly job on Slurm. From a shared disk: python slurm.py customers.csv --keep customer_id"""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from distributed import Security

INTERFACE = "ib0"  # the network that joins this node to the compute nodes
# The kernels release the GIL, so one process can use all the cores of a job.
RESOURCES = {"cores": 16, "processes": 1, "memory": "64GB", "walltime": "02:00:00"}
JOBS = 4


def make_keys(folder: str) -> Security:
    """Other users can reach the cluster's ports, so require a certificate made for this run."""
    made, cert, key = Security.temporary(), f"{folder}/cert.pem", f"{folder}/key.pem"
    Path(cert).write_text(made.tls_client_cert)
    Path(key).write_text(made.tls_client_key)
    files = {"tls_ca_file": cert}  # it signs itself
    for role in ("client", "scheduler", "worker"):
        files |= {f"tls_{role}_cert": cert, f"tls_{role}_key": key}
    return Security(require_encryption=True, **files)


def job_command(address: str, folder: str, arguments: list[str]) -> list[str]:
    return [
        *("daskmeans-nightly", *arguments, "--scheduler", address, "--scratch", folder),
        *("--tls-ca-file", f"{folder}/cert.pem", "--tls-cert", f"{folder}/cert.pem"),
        *("--tls-key", f"{folder}/key.pem"),
        *("--timeout", "3600"),  # workers may wait long in the queue
    ]


def run(launcher: Any, arguments: list[str], interface: str, jobs: int, **resources: Any) -> int:
    # Only this user can read the folder, which holds the keys and the parsed input.
    with (
        TemporaryDirectory(prefix="daskmeans-", dir=Path.cwd()) as folder,
        launcher(
            interface=interface,
            security=make_keys(folder),
            scheduler_options={"dashboard_address": "127.0.0.1:0"},
            worker_extra_args=["--dashboard-address", "127.0.0.1:0"],
            **resources,
        ) as cluster,
    ):
        cluster.scale(jobs=jobs)
        return subprocess.call(job_command(cluster.scheduler_address, folder, arguments))


if __name__ == "__main__":
    from dask_jobqueue import SLURMCluster

    sys.exit(run(SLURMCluster, sys.argv[1:], INTERFACE, JOBS, **RESOURCES))
