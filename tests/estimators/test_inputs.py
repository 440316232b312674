"""Every kind of input gives the plain array's result, in its own kind."""

import pickle

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import xarray as xr
import zarr

from daskmeans import InputError, KMeans, KMedoids
from daskmeans.errors import RunError
from tests import oracle

ROWS = (oracle.overlapping(1500, 4) * 100).round()
TABLE = pd.DataFrame(ROWS, np.arange(1500) * 2, list("abcd"))
WEIGHTS = np.random.default_rng(0).integers(0, 4, 1500)


def unknown_lengths(rows):
    array = da.from_array(rows, (400, -1))
    return array[array[:, 0] < np.inf]


def zarr_array(rows):
    return zarr.create_array({}, data=rows, chunks=(100, 2), shards=(500, 4))


FORMS = {
    "list": lambda: ROWS.tolist(),
    "Fortran": lambda: np.asfortranarray(ROWS),
    "strided": lambda: ROWS.repeat(2, axis=1)[:, ::2],
    "objects": lambda: ROWS.astype(object),
    "pandas": lambda: TABLE,
    "nullable": lambda: TABLE.astype("Int64"),
    "arrow": lambda: TABLE.astype("double[pyarrow]"),
    "csr": lambda: scipy.sparse.csr_matrix(ROWS),
    "coo": lambda: scipy.sparse.coo_array(ROWS),
    "empty and tiny chunks": lambda: da.from_array(ROWS, ((0, 2, 0, 1493, 5), 4)),
    "column chunks": lambda: da.from_array(ROWS, (600, 1)),
    "1,500 chunks": lambda: da.from_array(ROWS, (1, 4)),
    "unknown lengths": lambda: unknown_lengths(ROWS),
    "sparse chunks": lambda: da.from_array(ROWS, (400, 2)).map_blocks(scipy.sparse.csr_array),
    "dask frame": lambda: dd.from_pandas(TABLE, 4),
    "nullable dask frame": lambda: dd.from_pandas(TABLE.astype("Int64"), 4),
    "zarr": lambda: zarr_array(ROWS),
}


def fit(X, weights=None, **parameters):
    return KMeans(6, random_state=0, **parameters).fit(X, sample_weight=weights)


@pytest.fixture(scope="module")
def plain():
    return fit(ROWS)


@pytest.mark.parametrize("form", FORMS)
def test_forms(form, plain):
    X = FORMS[form]()
    model = fit(X)
    assert dask.is_dask_collection(model.labels_) == (dask.is_dask_collection(X) or form == "zarr")
    np.testing.assert_array_equal(np.asarray(model.labels_), plain.labels_)
    np.testing.assert_allclose(model.cluster_centers_, plain.cluster_centers_)
    table = oracle.gaps(ROWS, model.cluster_centers_)
    np.testing.assert_allclose(np.asarray(model.transform(X)), np.sqrt(table))
    assert -model.score(X) == pytest.approx(table.min(1).sum()) == model.inertia_


def test_a_memory_map_is_left_as_it_is(tmp_path, plain):
    np.save(tmp_path / "rows.npy", ROWS)
    model = fit(np.load(tmp_path / "rows.npy", mmap_mode="r"), persist=False)
    np.testing.assert_array_equal(model.labels_, plain.labels_)


@pytest.mark.parametrize("rows", ["column chunks", "unknown lengths", "dask frame", "pandas"])
@pytest.mark.parametrize("weights", [list, lambda w: da.from_array(w, 333)])
def test_weights_stay_with_their_rows(rows, weights):
    expected = fit(ROWS, WEIGHTS)
    model = fit(FORMS[rows](), weights(WEIGHTS))
    np.testing.assert_allclose(model.cluster_centers_, expected.cluster_centers_)


def test_weights_stay_with_their_rows_through_a_shuffle():
    frame = dd.from_pandas(TABLE.assign(w=WEIGHTS), 4).shuffle("a")
    model = KMeans(1).fit(frame[list("abcd")], sample_weight=frame["w"])
    np.testing.assert_allclose(model.cluster_centers_[0], np.average(ROWS, 0, WEIGHTS))


def test_a_frame_gives_a_series_on_its_index_and_columns_match_by_name(plain):
    frame = dd.from_pandas(TABLE, 4)
    model = fit(frame)
    assert model.feature_names_in_.tolist() == list("abcd")
    expected = pd.Series(plain.labels_, TABLE.index, name="cluster")
    pd.testing.assert_series_equal(model.predict(frame[list("dcab")]).compute(), expected)
    np.testing.assert_array_equal(model.predict(TABLE.assign(e="x")[list("edcab")]), expected)
    with pytest.raises(InputError, match='lacks column "c"'):
        model.predict(TABLE.rename(columns={"c": "x"}))


@pytest.mark.parametrize("chunks", [None, {"y": 7, "x": 20}])
def test_a_grid_gives_a_map(chunks, plain):
    grid = xr.DataArray(ROWS.reshape(30, 50, 4), {"y": np.arange(30) / 2}, ("y", "x", "band"))
    labels = fit(grid if chunks is None else grid.chunk(chunks)).labels_
    assert labels.dims == ("y", "x")
    assert labels["y"].equals(grid["y"])
    np.testing.assert_array_equal(labels, plain.labels_.reshape(30, 50))


def test_results_are_lazy_and_stay_out_of_pickles():
    def refuse(*args, **kwargs):
        raise AssertionError("something was computed")

    X = da.from_array(ROWS, (400, 4))
    model = fit(X).set_output(transform="pandas")
    with dask.config.set(scheduler=refuse):
        results = model.predict(X), model.transform(X), model.outlier_score(X), model.labels_
    assert [result.shape for result in results] == [(1500,), (1500, 6), (1500,), (1500,)]
    assert isinstance(model.transform(ROWS), pd.DataFrame)
    assert not hasattr(pickle.loads(pickle.dumps(model)), "labels_")
    assert hasattr(model, "labels_")


@pytest.mark.parametrize(("persist", "reads"), [(True, 1), (False, 1 + 1 + 3)])
def test_how_often_rows_are_read(persist, reads):
    calls = []
    X = da.from_array(ROWS, (500, 4)).map_blocks(lambda x: calls.append(len(x)) or x, meta=ROWS[:0])
    KMeans(6, init=ROWS[:6], max_iter=3, tol=0, persist=persist).fit(X)
    assert sum(calls) == reads * len(ROWS)


@pytest.mark.parametrize(
    "change", [np.random.permutation, lambda x: x[np.random.rand(len(x)) < 0.5]]
)
def test_rows_that_change_between_passes_are_an_error(change):
    X = unknown_lengths(ROWS).map_blocks(change, meta=ROWS[:0])
    with pytest.raises(RunError, match="changed during the fit"):
        fit(X, persist=False)


def test_a_series_of_weights_goes_by_position_where_the_index_starts_again():
    def in_parts(table):
        return dd.from_map(lambda i: table[i : i + 500].reset_index(drop=True), [0, 500, 1000])

    frame, weights = in_parts(TABLE), in_parts(pd.Series(WEIGHTS))
    for same in (weights, weights.repartition(npartitions=1)):
        model = KMeans(1).fit(frame, sample_weight=same)
        np.testing.assert_allclose(model.cluster_centers_[0], np.average(ROWS, 0, WEIGHTS))
    with pytest.raises(InputError, match="another index"):
        KMeans(1).fit(dd.from_pandas(TABLE, 3), sample_weight=weights)


def test_named_centres_are_matched_by_name():
    from sklearn.cluster import KMeans as Peer

    peer = Peer(6, random_state=0).fit(TABLE[list("dcba")])
    for init in (peer, pd.DataFrame(peer.cluster_centers_, columns=list("dcba"))):
        np.testing.assert_array_equal(fit(TABLE, init=init, max_iter=0).labels_, peer.labels_)
    with pytest.raises(InputError, match='init lacks column "x"'):
        fit(TABLE.rename(columns={"a": "x"}), init=peer)


@pytest.mark.parametrize(
    "model",
    [
        KMeans(9, n_init=3, standardize=True),
        KMeans(9, metric="cosine", persist=False),
        KMeans(9, metric="manhattan", max_iter=0),
        KMedoids(9, standardize=True),
    ],
)
@pytest.mark.parametrize("form", [np.asarray, np.round, pd.DataFrame])
def test_the_labels_that_a_fit_leaves_are_those_of_predict(model, form):
    rows = form(oracle.overlapping(2000, 3))
    labels = model.set_params(random_state=0).fit(rows).labels_
    assert (labels.dtype, labels.flags.writeable) == (np.int32, True)
    np.testing.assert_array_equal(labels, model.predict(rows))
    np.testing.assert_array_equal(np.bincount(labels[labels >= 0]), model.cluster_sizes_)


def test_rows_in_memory_never_go_to_a_cluster(plain):
    def refuse(*args, **kwargs):
        raise AssertionError("the scheduler was asked")

    with dask.config.set(scheduler=refuse):
        assert fit(ROWS, persist=False).score(TABLE) == pytest.approx(-plain.inertia_)
