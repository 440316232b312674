import dask.array as da
import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.optimize import linear_sum_assignment

from daskmeans import InputError, KMeans, load_model
from daskmeans.algorithms import limits


def uneven(n, d, seed=0):
    r = np.random.default_rng(seed)
    return r.normal(size=(n, d)) + r.normal(0, 6, (4, d))[r.choice(4, n, p=[0.7, 0.2, 0.09, 0.01])]


def least_cost(gaps, least, most):
    """Each cluster has `most` places, of which the first `least` must be filled."""
    bonus = 10 * gaps.max() * (np.arange(most) < least)
    rows, places = linear_sum_assignment((gaps[:, :, None] - bonus).reshape(len(gaps), -1))
    return gaps[rows, places // most].sum()


@pytest.mark.parametrize(("least", "most"), [(50, 50), (40, 60), (0, 70), (30, 400)])
@pytest.mark.parametrize("d", [1, 2, 30])
def test_the_labels_are_the_cheapest_that_meet_the_limits(least, most, d):
    rows = uneven(400, d)
    model = KMeans(8, size_min=least, size_max=most, random_state=0).fit(rows)
    sizes, gaps = np.bincount(model.labels_, minlength=8), model.transform(rows) ** 2
    assert least <= sizes.min() <= sizes.max() <= most
    assert sizes.tolist() == model.cluster_sizes_.tolist()
    assert model.inertia_ == pytest.approx(gaps[np.arange(400), model.labels_].sum())
    assert model.inertia_ == pytest.approx(least_cost(gaps, least, most), rel=1e-4)
    assert (model.predict(rows) == model.labels_).mean() > 0.97


@pytest.mark.parametrize("most_contested", [2**19, 300])
@pytest.mark.parametrize("kind", ["equal", "few values", "plain"])
def test_limits_hold_for_equal_rows_and_any_chunks(kind, most_contested, monkeypatch):
    monkeypatch.setattr(limits, "_MOST_CONTESTED", most_contested)
    rows = {
        "equal": np.ones((3000, 2)),
        "few values": uneven(3000, 2) // 6,
        "plain": uneven(3000, 2),
    }[kind]
    model = KMeans(6, size_min=0.16, size_max=0.17, random_state=0, max_iter=5)
    labels = model.fit_predict(rows)
    assert 480 <= np.bincount(labels).min() <= np.bincount(labels).max() <= 510
    for lazy in (da.from_array(rows, (700, 2)), dd.from_pandas(pd.DataFrame(rows), 4)):
        assert np.asarray(model.fit_predict(lazy)).tolist() == labels.tolist()


def test_sparse_rows_by_cosine_with_rows_that_are_skipped():
    rows = sparse.random_array((300, 40), density=0.08, rng=0, format="csr")
    labels = KMeans(5, metric="cosine", size_max=0.21, random_state=0).fit_predict(rows)
    assert (labels < 0).any()
    assert np.bincount(labels[labels >= 0]).max() <= 0.21 * (labels >= 0).sum()


def test_prices_are_saved_and_reach_the_query(tmp_path):
    old, rows = (pd.DataFrame(uneven(2000, 2), columns=[*"ab"]) + shift for shift in (0, 0.01))
    model = KMeans(4, size_max=520, random_state=0).fit(old)
    model.save(tmp_path / "m.npz")
    labels = load_model(tmp_path / "m.npz").predict(rows)
    assert np.bincount(labels).max() < 560
    assert (
        duckdb.sql(model.to_sql()).df().sort_values("a")["cluster"].tolist()
        == labels[rows["a"].argsort()].tolist()
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"size_min": 26}, "it can be at most 25 rows"),
        ({"size_max": 0.2}, "it must be at least 25 rows"),
        ({"size_max": 30.0}, "a share from 0 to 1"),
        ({"size_max": 30, "trim": 0.1}, "do not apply with trim=0.1"),
    ],
)
def test_limits_that_cannot_be_met(options, message):
    with pytest.raises(InputError, match=message):
        KMeans(4, **options).fit(uneven(100, 2))


def test_rows_leave_a_dense_core_beside_a_long_tail():
    rows = np.random.default_rng(1).lognormal(size=(400, 2))
    model = KMeans(40, size_max=10, random_state=0).fit(rows)
    assert model.inertia_ == pytest.approx(least_cost(model.transform(rows) ** 2, 10, 10), 2e-3)


def test_a_warm_start_counts_rows_that_the_old_prices_put_elsewhere():
    rows = uneven(900, 3)
    old = KMeans(4, size_min=0.24, random_state=0).fit(rows)
    new = KMeans(4, size_min=0.24, init=old).fit(rows)
    assert new.n_relabelled_ == np.count_nonzero(old.predict(rows) != new.labels_) < 20


@pytest.mark.parametrize("limit", ["size_min", "size_max"])
def test_rows_cross_between_groups_that_have_many_centres_each(limit):
    r = np.random.default_rng(0)
    rows = r.normal(size=(300, 3)) + np.repeat([0, 6, -9], [205, 72, 23])[:, None]
    model = KMeans(30, random_state=0, **{limit: 10}).fit(rows)
    assert model.inertia_ == pytest.approx(least_cost(model.transform(rows) ** 2, 10, 10), 1e-3)
    assert np.mean(model.predict(rows) == model.labels_) > 0.95
