"""Odd shapes that must work, and bad input that must say what is wrong."""

import tracemalloc

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse

from daskmeans import (
    BisectingKMeans,
    InputError,
    KMeans,
    KMedoids,
    ParallelSeeding,
    SplitMerge,
    scores,
)
from tests import oracle

ROWS = oracle.overlapping(400, 3)
KINDS = [KMeans, KMedoids, BisectingKMeans]
SEEDINGS = ["k-means||", "k-means++", "farthest", "hierarchical", "random"]


@pytest.mark.parametrize("kind", KINDS)
def test_one_cluster_and_one_for_each_row(kind):
    assert kind(1).fit(ROWS).cluster_sizes_.tolist() == [400]
    model = kind(25).fit(ROWS[:25, :1])
    assert model.inertia_ == 0
    assert sorted(model.labels_) == list(range(25))


def test_standardize_equals_scaling_by_hand_and_spares_a_constant_column():
    rows = np.column_stack([ROWS * [1, 1e3, 1e-3] + 1e4, np.full(400, 0.1)])
    scaled = (rows - rows.mean(0))[:, :3] / rows.std(0)[:3]
    model = KMeans(4, init=rows[:4], standardize=True).fit(rows)
    by_hand = KMeans(4, init=scaled[:4]).fit(scaled)
    np.testing.assert_array_equal(model.labels_, by_hand.labels_)
    np.testing.assert_allclose(model.transform(rows), by_hand.transform(scaled), 1e-7)
    means = [rows[model.labels_ == c].mean(0) for c in range(4)]
    np.testing.assert_allclose(model.cluster_centers_, means)


@pytest.mark.parametrize("rule", ["farthest", "worst-cluster"])
def test_no_cluster_stays_empty(rule):
    model = KMeans(3, init=[[100], [110], [500]], on_empty=rule).fit([[100], [101], [110], [111]])
    assert model.cluster_sizes_.min() == 1
    assert model.inertia_ == 0.5


@pytest.mark.parametrize(("rule", "taken"), [("farthest", 5), ("worst-cluster", 104)])
def test_where_an_empty_cluster_goes(rule, taken):
    rows = np.array([0, 0, 5, 97, 97, 103, 104])[:, None]
    model = KMeans(3, init=[[0], [100], [500]], on_empty=rule, max_iter=1).fit(rows)
    assert model.cluster_centers_[2] == taken


@pytest.mark.parametrize(
    "model",
    [
        *(KMeans(5, init=init, refine=refine) for init in SEEDINGS for refine in (True, False)),
        KMeans(5, init=ROWS[:5]),
        KMeans(5, metric="manhattan"),
        KMedoids(5),
        BisectingKMeans(5),
    ],
)
def test_fewer_distinct_rows_than_clusters(model):
    rows = ROWS[10:13].repeat(1000, axis=0)
    with pytest.warns(UserWarning, match="only 3 distinct rows, but n_clusters=5"):
        model.fit(rows)
    assert model.inertia_ == 0
    assert model.n_iter_ <= 4
    assert sorted(model.cluster_sizes_) == [0, 0, 1000, 1000, 1000]


@pytest.mark.parametrize("init", SEEDINGS)
@pytest.mark.parametrize("refine", [True, False])
def test_rows_without_weight_are_never_seeds(init, refine):
    rows, weights = np.vstack([ROWS, ROWS + 1e3]), np.repeat([1, 0], 400)
    model = KMeans(4, init=init, refine=refine, max_iter=0).fit(rows, sample_weight=weights)
    assert model.cluster_centers_.max() < 10


def test_a_few_weighted_rows_among_very_many():
    rows, weights = oracle.overlapping(200_000, 2), np.zeros(200_000)
    weights[[5, 77_777, 199_999]] = 1
    assert KMeans(3).fit(rows, sample_weight=weights).inertia_ == 0


@pytest.mark.parametrize("max_iter", [0, 1])
@pytest.mark.parametrize("seed", range(5))
def test_labels_sizes_and_inertia_belong_to_the_returned_centres(max_iter, seed):
    rows = ROWS.round()  # many rows tie, and ties depend on the order of the centres
    model = KMeans(9, init="random", refine=False, max_iter=max_iter, random_state=seed).fit(rows)
    table = oracle.gaps(rows, model.cluster_centers_)
    oracle.assert_nearest(model.labels_, rows, model.cluster_centers_)
    assert model.cluster_sizes_.tolist() == np.bincount(model.labels_).tolist()
    assert model.inertia_ == pytest.approx(table.min(1).sum(), rel=1e-12)
    assert (model.n_iter_, model.converged_) == (max_iter, False)


def test_many_clusters_need_no_square_table():
    rows = np.random.default_rng(0).random((30_000, 2))
    KMeans(2, init=rows[:2], max_iter=1).fit(rows)  # compiles
    tracemalloc.start()
    model = KMeans(10_000, init=rows[:10_000], max_iter=2).fit(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30e6
    oracle.assert_nearest(model.labels_[-300:], rows[-300:], model.cluster_centers_)


@pytest.mark.parametrize("form", [np.asarray, lambda x: da.from_array(x, (70, 3))])
def test_missing_values(form):
    rows = ROWS.copy()
    rows[::9, 1] = np.nan
    complete, filled = ~np.isnan(rows[:, 1]), np.where(np.isnan(rows), np.nanmean(rows, 0), rows)
    start = {"n_clusters": 4, "init": ROWS[:4], "standardize": True}
    dropped = KMeans(missing="drop", **start).fit(form(rows))
    expected = np.full(400, -1)
    expected[complete] = KMeans(**start).fit(rows[complete]).labels_
    np.testing.assert_array_equal(dropped.labels_, expected)
    assert np.isnan(np.asarray(dropped.transform(form(rows)))[~complete]).all()
    start["standardize"] = False
    means = KMeans(missing="mean", **start).fit(form(rows))
    np.testing.assert_array_equal(means.labels_, KMeans(**start).fit(filled).labels_)
    assert np.isnan(rows[0, 1])


def spoilt(value):
    rows = ROWS.copy()
    rows[[238, 300], 1] = value
    return rows


@pytest.mark.parametrize(
    ("X", "weights", "message"),
    [
        (ROWS[:2], None, "n_clusters=3 is more than the input's 2 rows"),
        (ROWS[:0], None, "no rows"),
        (ROWS[:, 0], None, "must have 2 dimensions"),
        (spoilt(np.nan), None, r"column 1 has 2 missing values \(NaN, first at row 238\)"),
        (
            da.from_array(spoilt(-np.inf), 50),
            None,
            r"column 1 has 2 infinite values \(first at row 238",
        ),
        (pd.DataFrame(spoilt(np.nan), columns=list("abc")), None, 'column "b" has 2 missing'),
        (np.ma.masked_greater(spoilt(99), 50), None, "column 1 has 2 missing"),
        (spoilt(1e200), None, "beyond ±1e140"),
        (ROWS * 1e-170, None, "too little to square"),
        (pd.DataFrame({"a": [1, 2, 3], "b": list("xyz")}), None, 'column "b" is not numeric'),
        ("data.csv", None, "open_data"),
        (ROWS, np.zeros(400), "every row has a weight of zero"),
        (ROWS, 1 - 2.0 * (np.arange(400) == 17), r"negative.*row 17"),
        (ROWS, np.ones(399), "one value for each of the 400 rows"),
        (da.from_array(ROWS), da.ones(399), "one value for each of the 400 rows"),
    ],
)
def test_bad_data(X, weights, message):
    with pytest.raises(InputError, match=message):
        KMeans(3).fit(X, sample_weight=weights)


def test_bad_data_at_predict():
    model = KMeans(3).fit(ROWS)
    with pytest.raises(InputError, match="X has 2 features, but KMeans is expecting 3"):
        model.predict(da.ones((5, 2)))
    with pytest.raises(InputError, match=r"column 1 has 1 missing value \(NaN, first at row 238"):
        model.predict(da.from_array(spoilt(np.nan)[:290], 100)).compute()


@pytest.mark.parametrize(
    "parameters",
    [
        {"n_clusters": 0},
        {"n_clusters": 2.0},
        {"n_clusters": 10**7},
        {"metric": "hamming"},
        {"init": "kmeans++"},
        {"init": [[1, 2, 3]]},
        {"n_clusters": 1, "init": [[1, 2]]},
        {"n_clusters": 1, "init": [[1, 2, np.nan]]},
        {"init": KMeans()},
        {"init": len},
        {"n_init": 0},
        {"refine": "yes"},
        {"update": "online"},
        {"update": "incremental", "metric": "manhattan"},
        {"max_iter": -1},
        {"stop": "never"},
        {"tol": float("nan")},
        {"on_empty": "drop"},
        {"trim": 1},
        {"standardize": "no"},
        {"missing": None},
        {"persist": 1},
        {"random_state": -1},
    ],
)
def test_bad_parameters_are_named(parameters):
    with pytest.raises(InputError, match="|".join([*parameters, "the start"])):
        KMeans(**parameters).fit(ROWS)


def test_bad_strategies_are_named():
    with pytest.raises(InputError, match="rounds must be an integer of at least 1, got 0"):
        ParallelSeeding(rounds=0)
    with pytest.raises(InputError, match="merge must be one of"):
        SplitMerge(merge="random")


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_fewer_distinct_sparse_rows_than_clusters(metric, seed):
    rows = scipy.sparse.csr_array(ROWS[10:13].repeat([999, 70, 33], axis=0))
    with pytest.warns(UserWarning, match="only 3 distinct rows"):
        model = KMeans(5, metric=metric, init=ROWS[seed * 20 + 20 :][:5]).fit(rows)
    assert (model.inertia_, model.converged_) == (0, True)


def test_constant_rows_have_no_direction_once_centred():
    with pytest.raises(InputError, match="no direction"):
        KMeans(1, metric="cosine", standardize=True).fit(np.ones((9, 2)))


def test_cosine_labels_of_nearly_parallel_float32_rows():
    rows = (1 + 1e-5 * np.random.default_rng(0).normal(size=(20_000, 16))).astype(np.float32)
    model = KMeans(30, metric="cosine", refine=False, max_iter=3, random_state=0).fit(rows)
    unit = rows / np.linalg.norm(rows.astype(np.float64), axis=1, keepdims=True)
    expected = oracle.gaps(unit, model.cluster_centers_).argmin(1)
    np.testing.assert_array_equal(model.labels_, expected)
    np.testing.assert_array_equal(model.predict(rows), expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_scaling_by_a_wild_row_keeps_the_others_apart(dtype):
    rows = np.array([0, 1, 2, 10, 11, -3.4e38], dtype)[:, None]
    model = KMeans(3, standardize=True, random_state=0).fit(rows)
    assert model.predict(rows).tolist() == model.labels_.tolist() == [0, 0, 0, 1, 1, 2]
    np.testing.assert_allclose(model.cluster_centers_.ravel(), [1, 10.5, rows[-1, 0]])


def test_a_row_without_any_value_is_skipped_even_if_gaps_are_filled():
    rows = np.array([[0, 0], [1, np.nan], [np.nan, np.nan], [9, 9], [8, 9], [9, 8]])
    model = KMeans(2, missing="mean", random_state=0).fit(rows)
    assert model.labels_.tolist() == model.predict(rows).tolist() == [1, 1, -1, 0, 0, 0]
    assert model.cluster_sizes_.tolist() == [3, 2]


def test_a_column_with_nearly_all_the_variance_gives_a_warning():
    with pytest.warns(UserWarning, match=r"column 1 holds 100.0%.*standardize=True.*exclude="):
        KMeans(2).fit(oracle.overlapping(100, 2) * [1, 1000])


def test_a_series_with_the_same_index_in_another_order_is_refused():
    table = pd.DataFrame({"a": [0.0, 1, 2, 9], "b": [0.0, 2, 1, 9]})
    weights = pd.Series([1.0, 1, 1, 0])[::-1]
    with pytest.raises(InputError, match="another order"):
        KMeans(1).fit(table, sample_weight=weights)
    with pytest.raises(InputError, match="another order"):
        scores.davies_bouldin(table, weights)
    for given, mean in (weights.reindex(table.index), 1), (weights.set_axis(list("wxyz")), 4):
        assert KMeans(1).fit(table, sample_weight=given).cluster_centers_.tolist() == [[mean] * 2]
