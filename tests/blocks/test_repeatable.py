"""One seed gives one result, wherever the rows are and however they are chunked."""

import time

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from daskmeans import BisectingKMeans, InputError, KMeans, KMedoids, choose_k, scores
from daskmeans.blocks import block
from tests import oracle

ROWS = oracle.overlapping(100_000, 12)
MODELS = {
    "default": lambda: KMeans(10),
    "lloyd": lambda: KMeans(10, refine=False, max_iter=8),
    "scaled": lambda: KMeans(10, standardize=True, init="farthest", max_iter=5),
    "cosine": lambda: KMeans(10, metric="cosine", update="incremental", max_iter=2),
    "medians": lambda: KMeans(5, metric="manhattan", trim=0.01, max_iter=3),
    "medoids": lambda: KMedoids(5, metric="cosine"),
    "bisecting": lambda: BisectingKMeans(6, max_iter=5),
}


def fit(name, X, **parameters):
    return MODELS[name]().set_params(random_state=1, **parameters).fit(X)


@pytest.fixture(scope="module")
def expected():
    return {name: fit(name, ROWS) for name in MODELS}


def assert_same(model, expected):
    np.testing.assert_array_equal(np.asarray(model.labels_), expected.labels_)
    np.testing.assert_allclose(model.cluster_centers_, expected.cluster_centers_, atol=1e-11)


@pytest.mark.parametrize("name", MODELS)
def test_chunkings_on_threads(name, expected):
    for chunks, persist in (((999, -1), True), ((37_000, 5), False), ((-1, -1), False)):
        assert_same(fit(name, da.from_array(ROWS, chunks), persist=persist), expected[name])


def test_a_summary_too_large_for_one_process_stays_in_blocks(monkeypatch, expected):
    monkeypatch.setattr(block, "ONE_PROCESS_BYTES", 1000)
    for name in ("default", "bisecting"):
        assert_same(fit(name, da.from_array(ROWS, (37_000, -1))), expected[name])


def wait_until_empty(client):
    for _ in range(100):
        if not client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks)):
            return
        time.sleep(0.05)
    raise AssertionError("tasks were left on the scheduler")


def test_one_worker(loopback_client, expected):
    with loopback_client(1):
        assert_same(fit("default", da.from_array(ROWS, (30_000, -1))), expected["default"])


def test_two_workers(loopback_client, expected, monkeypatch):
    with loopback_client(2) as client:
        X = da.from_array(ROWS, (30_000, -1)).persist()
        for name in MODELS:
            assert_same(fit(name, X), expected[name])
        assert_same(fit("default", X + 0, persist=False), expected["default"])
        assert_same(fit("default", dd.from_pandas(pd.DataFrame(ROWS), 3)), expected["default"])
        shuffled = dd.from_pandas(pd.DataFrame(ROWS).add_prefix("x"), 3).shuffle("x0")
        np.testing.assert_allclose(KMeans(1).fit(shuffled).cluster_centers_[0], ROWS.mean(0))
        small = dd.from_pandas(pd.DataFrame(ROWS[:2000]).add_prefix("x"), 8)
        for parts in (
            small.shuffle("x0"),
            da.from_array(ROWS[:2000], (-1, 1)).rechunk((250, -1), method="p2p"),
        ):
            np.testing.assert_allclose(
                KMeans(1).fit(parts).cluster_centers_[0], ROWS[:2000].mean(0)
            )
        labels = expected["default"].predict(X)
        assert scores.davies_bouldin(X, labels) == pytest.approx(
            scores.davies_bouldin(ROWS, labels.compute())
        )
        with pytest.warns(UserWarning, match="stands out"):
            assert choose_k(X, range(2, 5)).table["inertia"].is_monotonic_decreasing
        with monkeypatch.context() as patch:
            patch.setattr(block, "ONE_PROCESS_BYTES", 1000)
            assert_same(fit("bisecting", X), expected["bisecting"])
        del X, labels

        # Neither a fitted model nor a traceback may keep blocks alive.
        model = fit("scaled", da.from_array(ROWS, (30_000, -1)))
        with pytest.raises(InputError, match="missing") as caught:
            fit("default", da.from_array(ROWS, (30_000, -1)) * np.nan)
        wait_until_empty(client)
        assert caught.tb is not None and model.labels_.shape == (len(ROWS),)
