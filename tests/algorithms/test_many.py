import dask.array as da
import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from daskmeans import KMeans, SplitMerge
from daskmeans.algorithms.many import search
from daskmeans.blocks import graph


@pytest.fixture(autouse=True)
def at_any_size(monkeypatch):
    monkeypatch.setattr(search, "LEAST_CLUSTERS", 1)
    monkeypatch.setattr(search, "_LEAST_WORK", 0)


def planted(n, d, k):
    r = np.random.default_rng(0)
    true = np.arange(n) % k
    return (r.normal(size=(n, d)) + r.uniform(-1, 1, (k, d))[true] * (900 / d)).astype("f4"), true


@pytest.mark.parametrize("options", [{}, {"metric": "cosine"}, {"init": "random"}])
@pytest.mark.parametrize(("n", "d"), [(6000, 4), (20_000, 48)])
def test_all_clusters_are_found_and_labels_are_exact(n, d, options):
    rows, true = planted(n, d, 200)
    model = KMeans(200, random_state=0, **options).fit(rows)
    means = np.array([rows[true == c].mean(axis=0) for c in range(200)])
    assert model.inertia_ <= KMeans(200, **{**options, "init": means}).fit(rows).inertia_ * 1.001
    assert model.labels_.tolist() == model.transform(rows.astype(float)).argmin(axis=1).tolist()


def test_lists_that_are_patched_between_steps_find_all_clusters(monkeypatch):
    monkeypatch.setattr(search, "_MOST_LISTED_EACH_STEP", 0)
    rows, true = planted(6000, 4, 200)
    labels = KMeans(200, init="random", random_state=0).fit_predict(rows)
    assert adjusted_rand_score(true, labels) > 0.999


@pytest.mark.parametrize("n", [9000, 60_000])
def test_chunks_workers_and_memory_leave_no_trace(n, loopback_client, monkeypatch):
    r = np.random.default_rng(0)
    rows, weights = r.integers(0, 4, (n, 24)).astype("f4"), r.integers(0, 3, n) / 3
    model, lazy = KMeans(100, random_state=0, max_iter=2), da.from_array(rows, (n // 7, -1))
    monkeypatch.setattr("daskmeans.blocks.loading.block_bytes", lambda total: 2**17)
    expected = model.fit(rows, sample_weight=weights).cluster_centers_
    with loopback_client(2, processes=False):
        assert np.array_equal(model.fit(lazy, sample_weight=weights).cluster_centers_, expected)
    monkeypatch.setattr(graph, "fits_in_memory", lambda *_: False)
    model.set_params(persist=False).fit(lazy, sample_weight=weights)
    assert np.array_equal(model.cluster_centers_, expected)


def test_fewer_distinct_rows_than_clusters():
    rows = np.repeat(planted(30, 3, 30)[0], 40, axis=0)
    with pytest.warns(UserWarning, match="only 30 distinct rows"):
        assert KMeans(50, random_state=0).fit(rows).inertia_ == 0


def test_the_quick_setting_is_close():
    rows = np.random.default_rng(0).normal(size=(20_000, 8))
    quick = KMeans(200, refine=SplitMerge(patience=0), max_iter=0, random_state=0).fit(rows)
    assert 1 < quick.inertia_ / KMeans(200, random_state=0).fit(rows).inertia_ < 1.06
