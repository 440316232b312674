"""How often a streamed fit reads its input."""

import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest

from daskmeans import KMeans, KMedoids, open_data
from daskmeans.blocks import block, threads
from daskmeans.fitting import dataset, plans
from daskmeans.io.tables.part import TablePart

N_CHUNKS = 40


def counted(rows):
    reads = Counter()

    def read(block_id):
        reads[block_id] += 1
        return np.array_split(rows, N_CHUNKS)[block_id[0]]

    chunks = (len(rows) // N_CHUNKS,) * N_CHUNKS, rows.shape[1:]
    lazy = da.map_blocks(
        lambda block_id: read(block_id), chunks=chunks, meta=rows[:0], name=f"x{id(reads)}"
    )
    return lazy, lambda: reads.total() / N_CHUNKS


@pytest.fixture
def large(monkeypatch):
    """Any input counts as large, and a sample is an eighth of this one, which is sorted."""
    for module in (dataset, plans):
        monkeypatch.setattr(module, "LARGE_INPUT_BYTES", 0)
    monkeypatch.setattr(dataset, "largest_sample_size", lambda *_: 50_000)
    r = np.random.default_rng(0)
    return r.normal(size=(400_000, 4)) + np.repeat(r.normal(0, 3, (20, 4)), 20_000, axis=0)


@pytest.mark.parametrize(
    ("kind", "options", "most"),
    [
        (KMeans, {}, 3),
        (KMeans, {"standardize": True, "log": [0]}, 3),
        (KMeans, {"trim": 0.02}, 6),
        (KMeans, {"metric": "manhattan"}, 6),
        (KMedoids, {"standardize": True}, 5.2),
    ],
)
def test_a_large_input_is_read_a_few_times(large, kind, options, most):
    lazy, n_reads = counted(large)
    model = kind(8, persist=False, random_state=0, **options).fit(lazy)
    model.describe()
    assert n_reads() <= most
    assert (
        model.inertia_ <= 1.003 * kind(8, tol=1e-5, random_state=0, **options).fit(large).inertia_
    )
    assert np.array_equal(
        kind(8, random_state=0, **options).fit(large).cluster_centers_, model.cluster_centers_
    )


def test_rare_far_rows_that_the_first_sample_misses_are_found(large):
    large[[5, 250_000]] = 2000
    for seed in range(3):
        assert KMeans(21, random_state=seed).fit(large).cluster_sizes_[-1] == 2


def test_rows_that_are_their_own_sample_are_not_read_for_each_pass(monkeypatch):
    monkeypatch.setattr(block, "ONE_PROCESS_BYTES", 1000)
    lazy, n_reads = counted(np.random.default_rng(0).normal(size=(4000, 8)))
    model = KMeans(5, persist=False, random_state=0).fit(lazy)
    assert n_reads() <= 3 + model.n_iter_ <= 6


def test_weights_that_come_from_the_rows_read_them_once():
    lazy, n_reads = counted(np.random.default_rng(0).random((4000, 3)))
    KMeans(3).fit(lazy, sample_weight=lazy[:, 0] + lazy[:, 1])
    assert n_reads() == 1


def test_an_opened_table_is_not_read_to_count_its_rows(tmp_path, monkeypatch):
    pd.DataFrame(np.eye(3), columns=[*"abc"]).to_parquet(tmp_path / "t.parquet")
    rows, read, reads = open_data(tmp_path / "t.parquet"), TablePart.read, []
    monkeypatch.setattr(
        TablePart, "read", lambda *args, **more: reads.append(1) or read(*args, **more)
    )
    KMeans(1, init=[[0, 0, 0]], max_iter=0, persist=False).fit(rows)
    assert len(reads) == 2
    rows["a"] = rows["a"] + 3
    assert KMeans(1).fit(rows).cluster_centers_[0, 0] == pytest.approx(3 + 1 / 3)


def test_annotations_are_honoured_and_the_model_travels_once(loopback_client):
    rows = np.random.default_rng(0).normal(size=(400, 2))

    def flaky(chunk, block_id):
        from distributed import get_worker

        seen = get_worker().__dict__.setdefault("seen", set())
        assert get_worker().name == 1
        if block_id not in seen:
            seen.add(block_id)
            raise ConnectionError
        return chunk

    with loopback_client(2, processes=False) as client:
        (address,) = (
            key for key, own in client.scheduler_info()["workers"].items() if own["name"] == 1
        )
        plain = da.from_array(rows, (100, 2))
        with dask.annotate(retries=1, workers=[address]):
            lazy = plain.map_blocks(flaky, meta=rows[:0])
        model = KMeans(2, random_state=0).fit(lazy)
        assert (
            model.predict(plain).compute().tolist()
            == KMeans(2, random_state=0).fit_predict(rows).tolist()
        )
    graph = dict(model.predict(plain).__dask_graph__())
    (key,) = (key for key in graph if str(key).startswith("model-"))
    assert sum(key in getattr(task, "dependencies", ()) for task in graph.values()) == 4


def test_the_share_of_the_cores_that_joblib_gives_is_kept_to(monkeypatch):
    monkeypatch.delenv("MALLOC_TRIM_THRESHOLD_", raising=False)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert threads.local_threads() == 1


def test_dasks_query_planning_for_arrays(tmp_path):
    np.save(tmp_path / "x.npy", np.random.default_rng(0).random((1000, 3)))
    program = """if True:
        import dask.array as da, numpy as np
        from daskmeans import KMeans, open_data
        rows = np.load("x.npy")
        expected = KMeans(3, random_state=0).fit(rows, sample_weight=rows[:, 0])
        for X in da.from_array(rows, (300, 2)), open_data("x.npy"):
            model = KMeans(3, random_state=0).fit(X, sample_weight=X[:, 0])
            assert (model.labels_.compute() == expected.labels_).all()
            assert (model.transform(X).compute() == expected.transform(rows)).all()
    """
    settings = {"DASK_ARRAY__QUERY_PLANNING": "True", "PYTHONPATH": str(Path(__file__).parents[2])}
    subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, env=os.environ | settings, check=True
    )
