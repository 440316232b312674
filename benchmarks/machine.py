"""What a figure depends on besides the code: CPU, BLAS kernel and versions."""

import os
import platform
import sys
from datetime import date
from importlib.metadata import version
from pathlib import Path

from benchmarks.model import Result

_DISTRIBUTIONS = {
    "dask": "dask",
    "dask_ml": "dask-ml",
    "faiss": "faiss-cpu",
    "kmedoids": "kmedoids",
    "numba": "numba",
    "numpy": "numpy",
    "pyspark": "pyspark",
    "sklearn": "scikit-learn",
    "sklearnex": "scikit-learn-intelex",
}


def _cpu_info(key: str) -> str:
    path = Path("/proc/cpuinfo")
    lines = path.read_text().splitlines() if path.exists() else []
    return next((line.partition(":")[2].strip() for line in lines if line.startswith(key)), "")


def cpu() -> str:
    flags = set(_cpu_info("flags").split())
    name = _cpu_info("model name") or platform.machine()
    notes = [f"{os.cpu_count()} cores"]
    if "avx2" in flags:
        notes.append("AVX-512" if "avx512f" in flags else "AVX2")
        has_vnni = flags & {"avx512_vnni", "avx_vnni"}
        notes.append("VNNI" if has_vnni else "no VNNI integer dot products")
    return f"{name} ({', '.join(notes)})"


def choose_blas_kernel() -> None:
    """Name the widest kernel for the processes to come.

    FAISS ships an OpenBLAS too old to know new CPUs, which would run several times slower.
    """
    flags = _cpu_info("flags").split()
    if "avx2" in flags:
        os.environ["OPENBLAS_CORETYPE"] = "SkylakeX" if "avx512f" in flags else "Haswell"


def this_process() -> Result:
    from threadpoolctl import threadpool_info

    kernels = {
        f"{pool['internal_api']} {pool['version']} {pool.get('architecture', '')}".strip()
        for pool in threadpool_info()
        if pool["user_api"] == "blas"
    }
    versions = [
        f"{name} {version(name)}" for key, name in _DISTRIBUTIONS.items() if key in sys.modules
    ]
    if "daskmeans" in sys.modules:
        versions.append(f"daskmeans {sys.modules['daskmeans'].__version__}")
    return {
        "cpu": [cpu()],
        "date": [date.today().isoformat()],
        "blas": sorted(kernels),
        "versions": [f"Python {platform.python_version()}", *versions],
    }
