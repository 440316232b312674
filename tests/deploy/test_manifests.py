"""Validate what cannot run without Docker, Kubernetes or Slurm."""

import json
import os
import shutil
import subprocess
from importlib.util import find_spec
from pathlib import Path

import pytest
import yaml

pytestmark = pytest.mark.long


@pytest.fixture
def manifests(deploy):
    files = (deploy / "kubernetes").glob("*.yaml")
    return {each["kind"]: each for file in files for each in yaml.safe_load_all(file.read_text())}


def test_compose_file_is_valid_and_publishes_to_loopback(deploy, tmp_path):
    if not shutil.which("docker-compose"):
        pytest.skip("needs docker-compose on the PATH")
    command = ["docker-compose", "-f", deploy / "docker/compose.yaml", "config", "--format", "json"]
    config = json.loads(subprocess.check_output(command, env=os.environ | {"DATA": str(tmp_path)}))
    ports = [port for service in config["services"].values() for port in service.get("ports", [])]
    assert {port.get("host_ip") for port in ports} == {"127.0.0.1"}


def test_dask_cluster_fits_the_operators_schema(manifests):
    jsonschema = pytest.importorskip("jsonschema", reason="needs jsonschema")
    if not (operator := find_spec("dask_kubernetes")):
        pytest.skip("needs dask-kubernetes")
    (file,) = Path(operator.origin).parent.rglob("crds/daskcluster.yaml")
    definition = yaml.safe_load(file.read_text())["spec"]
    (version,) = definition["versions"]
    cluster = manifests["DaskCluster"]
    assert cluster["apiVersion"] == f"{definition['group']}/{version['name']}"
    jsonschema.Draft4Validator(version["schema"]["openAPIV3Schema"]).validate(cluster)


def test_kubernetes_objects_fit_their_schemas(manifests):
    validator = pytest.importorskip("kubernetes_validate", reason="needs kubernetes-validate")
    # The operator's schema lets unknown keys through, so check the objects that it will make.
    cluster = manifests.pop("DaskCluster")["spec"]
    made = [
        {"apiVersion": "v1", "kind": kind, "metadata": {"name": "daskmeans"}, "spec": spec}
        for kind, spec in [
            ("Pod", cluster["scheduler"]["spec"]),
            ("Pod", cluster["worker"]["spec"]),
            ("Service", cluster["scheduler"]["service"]),
        ]
    ]
    for manifest in [*manifests.values(), *made]:
        validator.validate(manifest, "1.35", strict=True)


def test_slurm_batch_script(slurm):
    jobqueue = pytest.importorskip("dask_jobqueue", reason="needs dask-jobqueue")
    job = jobqueue.slurm.SLURMJob("tls://127.0.0.1:8786", **slurm["RESOURCES"])
    for wanted in ("#SBATCH --cpus-per-task=16", "#SBATCH -t 02:00:00", "--nthreads 16"):
        assert wanted in job.job_script()
