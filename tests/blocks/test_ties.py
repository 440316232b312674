"""Rows that lie midway between centres, where the last bit of a sum would decide the label."""

import dask.array as da
import numpy as np
import pytest
from scipy.sparse import csr_array

from daskmeans import BisectingKMeans, FarthestSeeding, KMeans, KMedoids, SplitMerge, choose_k
from daskmeans.blocks import block, loading

TENTHS = np.tile(np.arange(100) / 10, 30)[:, None]
LATTICE = np.tile(np.array(list(np.ndindex(10, 10, 3))) / 10 + 0.1, (10, 1))
FLAGS = np.tile(np.array(list(np.ndindex(*[2] * 8))), (12, 5))
DATA = {
    "tenths": (TENTHS, None),
    "weighted lattice": (LATTICE, np.resize([0.1, 0.3], len(LATTICE))),
    "far lattice": (LATTICE + 1e6, None),
    "wide flags": (FLAGS.astype(np.int8), None),
    "sparse flags": (FLAGS * 0.1, None),
}
MODELS = {
    "default": KMeans(),
    "lloyd": KMeans(refine=False),
    "to the end": KMeans(tol=0, n_init=2, init="k-means++"),
    "random": KMeans(refine=False, init="random", n_init=3, stop="moved"),
    "ward": KMeans(refine=False, init="hierarchical", stop="shift"),
    "from the mean": KMeans(refine=False, init=FarthestSeeding(start="mean")),
    "other strategies": KMeans(refine=SplitMerge("spread", "least-sse", 3)),
    "scaled": KMeans(refine=False, standardize=True),
    "cosine": KMeans(metric="cosine"),
    "medians": KMeans(metric="manhattan", refine=SplitMerge(merge="closest", patience=2)),
    "trimmed": KMeans(trim=0.1, refine=SplitMerge(patience=2)),
    "bisecting": BisectingKMeans(),
    "medoids": KMedoids(),
    "alternate": KMedoids(method="alternate", metric="manhattan"),
}


@pytest.fixture(autouse=True)
def _small_chunks_stay_apart(monkeypatch):
    monkeypatch.setattr(loading, "_groups", lambda lengths, _: ([i] for i in range(len(lengths))))


def chunkings(name):
    """The rows in memory, and then in chunks that are read anew for each pass or kept."""
    rows, form = DATA[name][0], csr_array if "sparse" in name else np.asarray
    yield form(rows), "auto"
    for length, persist in ((1111, False), (490, True)):
        yield da.from_array(rows, (length, -1)).map_blocks(form), persist


def assert_all_same(models):
    first, *others = models
    for other in others:
        np.testing.assert_array_equal(other.cluster_centers_, first.cluster_centers_)
        np.testing.assert_array_equal(np.asarray(other.labels_), first.labels_)


def fits(model, name, **parameters):
    for X, persist in chunkings(name):
        fresh = type(model)(**{**model.get_params(), "persist": persist, **parameters})
        yield fresh.fit(X, sample_weight=DATA[name][1])


@pytest.mark.filterwarnings("ignore:the input has only 1 distinct")  # one feature, by cosine
@pytest.mark.parametrize("name", DATA)
@pytest.mark.parametrize("model", MODELS)
def test_chunks_leave_no_trace(model, name):
    assert_all_same(fits(MODELS[model], name, n_clusters=7, random_state=0))


@pytest.mark.parametrize("name", ["tenths", "weighted lattice"])
@pytest.mark.parametrize("model", ["other strategies", "bisecting"])
def test_nor_where_the_search_stays_in_blocks(model, name, monkeypatch):
    monkeypatch.setattr(block, "ONE_PROCESS_BYTES", 1000)
    assert_all_same(fits(MODELS[model], name, n_clusters=4, random_state=0))


@pytest.mark.parametrize("update", ["batch", "incremental"])
@pytest.mark.parametrize("on_empty", ["farthest", "worst-cluster"])
def test_nor_from_given_centres(on_empty, update):
    start = np.array([[0.5], [2.5], [4.5], [6.5], [8.5], [50], [60]])
    assert_all_same(fits(KMeans(7, init=start, on_empty=on_empty, update=update), "tenths"))


def test_nor_in_filled_gaps():
    rows = np.where(np.arange(len(LATTICE))[:, None] % 7 == np.arange(3), np.nan, LATTICE)
    model = KMeans(7, missing="mean", refine=False, random_state=0)
    forms = rows, da.from_array(rows, (490, -1))
    assert_all_same(KMeans(**model.get_params()).fit(X) for X in forms)


@pytest.mark.filterwarnings("ignore:no k from")
def test_nor_in_the_choice_of_k():
    assert_all_same(
        choose_k(X, range(2, 6), persist=persist, random_state=0).model
        for X, persist in chunkings("tenths")
    )


def test_workers_leave_no_trace(loopback_client):
    with loopback_client(2):
        for model in ("default", "scaled", "cosine", "medoids", "bisecting"):
            assert_all_same(fits(MODELS[model], "weighted lattice", n_clusters=7, random_state=0))
