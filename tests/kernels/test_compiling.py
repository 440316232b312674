"""Other CPUs, and caches that cannot be trusted. Each case compiles in a process of its own."""

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import daskmeans
from daskmeans.kernels.jit import CPU_FEATURES

ROOT = Path(__file__).parents[2]
SMALL_KERNEL = """
import sys, numpy as np
from daskmeans.kernels.columns import largest_magnitude
for dtype in sys.argv[1:]:
    assert largest_magnitude(np.array([1, -2], dtype)) == 2
"""


def start(*args, cwd=ROOT, stderr=None, **environment):
    environment = {**os.environ, "PYTHONPATH": str(cwd), **environment}
    return subprocess.Popen(
        [sys.executable, *args], cwd=cwd, env=environment, stderr=stderr, text=True
    )


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="x86 targets")
@pytest.mark.parametrize(
    ("cpu", "features"),
    [
        ("haswell", "+avx,+avx2,+fma"),
        pytest.param("haswell", "+avx,+avx2,+fma,+avxvnni", marks=pytest.mark.long),
        pytest.param("x86-64", "+sse2", marks=pytest.mark.long),
        # The tiles of AVX-512, in instructions that any AVX2 machine can run.
        pytest.param("haswell", "+avx,+avx2,+fma,+avx512f,-avx512f", marks=pytest.mark.long),
    ],
)
def test_the_search_is_exact_when_compiled_for_another_cpu(cpu, features):
    if not {name for name in features.split(",") if "512" not in name} <= set(
        CPU_FEATURES.split(",")
    ):
        pytest.skip(f"this CPU cannot run code for {cpu}")
    tests = [
        "-m",
        "pytest",
        "-q",
        "tests/kernels/test_nearest.py",
        "-k",
        "not int64 and not bool and not sketches",
    ]
    assert start(*tests, NUMBA_CPU_NAME=cpu, NUMBA_CPU_FEATURES=features).wait() == 0


@pytest.mark.skipif("+avx2" not in CPU_FEATURES, reason="there is no AVX to turn off")
def test_kernels_follow_numba_when_avx_is_turned_off():
    program = """
import numpy as np
from daskmeans.kernels.centers import Centers
from daskmeans.kernels.rows import as_rows
points = np.random.default_rng(0).normal(size=(40, 32))  # large enough for int16 under AVX2
assert Centers(points, "squared").nearest(as_rows(points)).tolist() == list(range(40))
"""
    assert start("-c", program, NUMBA_ENABLE_AVX="0").wait() == 0


def test_processes_that_compile_at_once_leave_a_sound_cache(tmp_path):
    racing = [start("-c", SMALL_KERNEL, dtype, NUMBA_CACHE_DIR=str(tmp_path)) for dtype in "fdf"]
    assert [process.wait() for process in racing] == [0, 0, 0]
    written = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.nb?")}
    assert len(written) == 4  # an index and the code, for each dtype
    assert start("-c", SMALL_KERNEL, "f", "d", NUMBA_CACHE_DIR=str(tmp_path)).wait() == 0
    assert written == {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.nb?")}

    for path in written:
        path.write_bytes(path.read_bytes()[:40])
    assert start("-c", SMALL_KERNEL, "f", NUMBA_CACHE_DIR=str(tmp_path)).wait() == 0


def test_only_a_run_that_compiles_says_so(tmp_path):
    def said():
        run = start(
            "-c", SMALL_KERNEL, "f", "d", stderr=subprocess.PIPE, NUMBA_CACHE_DIR=str(tmp_path)
        )
        return run.communicate()[1]

    assert said().count("compiling code for this CPU") == 1
    assert said() == ""


def test_kernels_run_where_no_cache_can_be_written(tmp_path):
    package = Path(daskmeans.__file__).parent
    shutil.copytree(package, tmp_path / "daskmeans", ignore=shutil.ignore_patterns("__pycache__"))
    # A file in the folder's place stops even root from writing there.
    blocked = tmp_path / "daskmeans/kernels/__pycache__"
    blocked.touch()
    folders = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocked))
    assert start("-c", SMALL_KERNEL, "f", cwd=tmp_path, **folders).wait() == 0
    assert not list(tmp_path.rglob("*.nbi"))
