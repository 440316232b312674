"""Fits from Python that cannot succeed end with a message, and leave nothing on the cluster."""

import os
import signal
import threading
import warnings

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import zarr

from daskmeans import KMeans, open_data
from daskmeans.blocks import client as client_module
from daskmeans.blocks import loading
from daskmeans.errors import InputError, RunError

pytestmark = pytest.mark.usefixtures("chunks_are_blocks")

ROWS = np.random.default_rng(0).random((4000, 4))


def fit(X, callback=None, **options):
    model = KMeans(6, init=ROWS[:6], max_iter=4, tol=0, **options)
    return model.fit(X, callback=callback).cluster_centers_


def fails(cluster, message, X, callback=None, **options):
    with pytest.raises((InputError, RunError), match=message) as raised:
        fit(X, callback, **options)
    cluster.wait_until(lambda: cluster.held() == (0, 0))
    assert raised.traceback  # which still refers to the fit's blocks


@pytest.fixture
def store(tmp_path):
    zarr.create_array(tmp_path / "x.zarr", data=ROWS, chunks=(1000, 4))
    return tmp_path / "x.zarr"


@pytest.fixture
def table(tmp_path):
    pd.DataFrame(ROWS, columns=list("abcd")).to_parquet(tmp_path / "x.parquet")
    return tmp_path / "x.parquet"


@pytest.mark.parametrize(
    "options", [{"persist": False}, {"persist": True}, {"persist": True, "standardize": True}]
)
@pytest.mark.parametrize(
    ("opener", "message"),
    [(open_data, "x.zarr/c/2/0 has changed"), (da.from_zarr, "changed .* rows 2,000 to 2,999")],
)
def test_input_that_changes(cluster, store, opener, message, options):
    def rewrite(snapshot):
        if snapshot.iteration == 1:
            zarr.open_array(store)[2500] = 0.5
            if options["persist"]:  # so that the blocks are read again
                holders = cluster.workers()
                cluster.add()
                cluster.kill(holders)

    fails(cluster, message, opener(str(store)), rewrite, **options)


def test_an_unreadable_chunk(cluster, store):
    (store / "c/2/0").write_bytes(b"not Zstandard")
    fails(cluster, "cannot read .*x.zarr/c/2/0", open_data(store))


def test_a_parquet_file_that_is_truncated(cluster, table):
    X = open_data(table)
    os.truncate(table, table.stat().st_size // 2)
    fails(cluster, "x.parquet has changed", X)
    with pytest.raises(InputError, match=r"cannot read .*x\.parquet"):
        open_data(table)


@pytest.mark.parametrize("kind", ["store", "table"])
def test_a_path_that_workers_cannot_see(cluster, request, kind):
    path = request.getfixturevalue(kind)
    X = open_data(path)
    path.rename(path.with_name("elsewhere"))  # workers find nothing where the client found it
    fails(cluster, f"{path.name}.* worker cannot see", X)


def test_no_workers(cluster):
    cluster.scale(0)
    with dask.config.set({"daskmeans.timeout": "0.5s"}):
        fails(cluster, "no workers for 0.5 s", da.from_array(ROWS, (1000, 4)))


def test_a_cluster_that_is_scaling_up_warns_and_then_works(cluster, monkeypatch):
    cluster.scale(0)
    spare, said = cluster.spare(), []

    def scale_up(message, *_):
        said.append(str(message))
        os.kill(spare, signal.SIGUSR1)

    monkeypatch.setattr(client_module, "_WARNING_SECONDS", 0)
    with warnings.catch_warnings():
        warnings.simplefilter("always")
        warnings.showwarning = scale_up
        centers = fit(da.from_array(ROWS, (1000, 4)))
    assert "the cluster has no workers; waiting up to 600 s for one" in said
    np.testing.assert_allclose(centers, fit(ROWS))


def test_a_worker_without_the_package(cluster, tmp_path):
    hide = tmp_path / "hide.py"
    hide.write_text("import sys; sys.modules['daskmeans._version'] = None")
    cluster.scale(0)
    cluster.add("--preload", str(hide))
    try:
        fails(cluster, "worker at tcp://.* does not have daskmeans", da.from_array(ROWS, (1000, 4)))
    finally:
        cluster.scale(0)


def test_a_fit_that_is_interrupted_while_it_waits(cluster):
    workers = cluster.workers()
    ctrl_c = threading.Timer(0.3, signal.pthread_kill, [threading.get_ident(), signal.SIGINT])

    def freeze(snapshot):
        assert cluster.held()[1] >= 4
        for pid in workers:
            os.kill(pid, signal.SIGSTOP)
        ctrl_c.start()

    try:
        with pytest.raises(KeyboardInterrupt) as raised:
            fit(da.from_array(ROWS, (1000, 4)), freeze, persist=True)
    finally:
        for pid in workers:
            os.kill(pid, signal.SIGCONT)
    cluster.wait_until(lambda: cluster.held() == (0, 0))
    assert raised.traceback


@pytest.mark.parametrize("moment", ["before the fit", "choosing to persist", "in a pass"])
def test_a_scheduler_that_freezes(cluster, monkeypatch, moment):
    def freeze(*_):
        cluster.scheduler.suspend()

    if moment == "before the fit":
        freeze()
    elif moment == "choosing to persist":
        monkeypatch.setattr(
            loading,
            "fits_in_memory",
            lambda _, client: freeze() or client_module.room_in_memory(client),
        )
    try:
        with (
            dask.config.set({"daskmeans.timeout": "2s"}),
            pytest.raises(RunError, match="was lost"),
        ):
            fit(da.from_array(ROWS, (1000, 4)), freeze)
    finally:
        cluster.scheduler.resume()
