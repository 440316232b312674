import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics import normalized_mutual_info_score

from daskmeans import BisectingKMeans, InputError, KMeans, KMedoids, choose_k, load_model, open_data

OPTIONS = {
    "categorical": ["plan"],
    "log": ["spend"],
    "column_weights": {"visits": 4, "plan": 0.25},
    "standardize": True,
    "random_state": 0,
}


@pytest.fixture
def table(customer_table):
    return customer_table(1500).set_index("customer_id")


def by_hand(table):
    numbers = pd.DataFrame({"spend": np.log1p(table["spend"]), "visits": table["visits"]})
    scaled = (numbers - numbers.mean()) / numbers.std(ddof=0) * [1, 2]
    return np.hstack([scaled, pd.get_dummies(table["plan"]) * 0.5])


def test_the_model_prepares_rows_as_a_pipeline_would(table, tmp_path):
    model = KMeans(5, tol=0, **OPTIONS).fit(table)
    rows = by_hand(table)
    means = pd.DataFrame(rows).groupby(model.labels_).mean().to_numpy()
    distances = np.linalg.norm(rows[:, None] - means, axis=2)
    np.testing.assert_allclose(model.transform(table), distances, atol=1e-8)
    typical = np.expm1(np.log1p(table["spend"]).groupby(model.labels_).mean())
    np.testing.assert_allclose(model.cluster_centers_[:, 0], typical)
    model.save(tmp_path / "m.npz")
    for other in (load_model(tmp_path / "m.npz"), pickle.loads(pickle.dumps(model))):
        assert other.predict(table.iloc[:, ::-1]).tolist() == model.labels_.tolist()
        assert clone(other).fit(table).labels_.tolist() == model.labels_.tolist()


def test_every_kind_of_table_gives_the_same_clusters(table):
    expected = KMeans(4, **OPTIONS).fit(table)
    encoded = open_data(table, categorical=["plan"])
    for other in (dd.from_pandas(table, 3), pl.from_pandas(table), encoded):
        model = KMeans(4, persist=False, **OPTIONS).fit(other)
        assert np.asarray(model.labels_).tolist() == expected.labels_.tolist()
        pd.testing.assert_frame_equal(model.describe(), expected.describe())
    assert choose_k(table, [2, 3], **OPTIONS).model.predict(table).shape == (len(table),)


def test_levels_are_not_scaled_into_being_the_clusters(table):
    for rows, more in (table, {"categorical": "plan"}), (pd.get_dummies(table), {}):
        model = KMeans(4, standardize=True, random_state=0, **more).fit(rows)
        assert normalized_mutual_info_score(table["plan"], model.labels_) < 0.5
        assert model.cluster_sizes_.min() > 10


def test_a_key_is_no_feature_but_a_measurement_called_key_is(customer_table):
    table = customer_table(200).assign(key=lambda t: t["visits"] % 12)
    with pytest.warns(UserWarning, match='"customer_id" is not a feature'):
        model = KMeans(3, categorical="plan", standardize=True).fit(table)
    assert list(model.describe())[4:] == ["spend", "visits", "plan", "key"]


def test_logs_of_an_array_dense_or_sparse():
    rows = np.random.default_rng(0).normal(0, 30, (300, 3)).round(-2)
    logged = rows.copy()
    logged[:, 1] = np.sign(rows[:, 1]) * np.log1p(abs(rows[:, 1]))
    expected = KMeans(3, init=logged[[0, 5, 9]] + np.eye(3)).fit(logged).inertia_
    start = rows[[0, 5, 9]] + np.eye(3) * [1, 0, 1]
    start[1, 1] = np.sign(logged[5, 1] + 1) * np.expm1(abs(logged[5, 1] + 1))
    for each in (rows, sparse.csr_array(rows)):
        assert KMeans(3, init=start, log=[1]).fit(each).inertia_ == pytest.approx(expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"log": "spent"}, 'log= names "spent", but the features are spend, visits, plan'),
        ({"log": "plan"}, "which is categorical"),
        ({"column_weights": {"spend": 0}}, 'the weight of column "spend"'),
        ({"column_weights": [1, 2]}, "must be a dict"),
        ({"categorical": None}, "encode it with categorical="),
    ],
)
def test_bad_preparation(table, options, message):
    with pytest.raises(InputError, match=message):
        KMeans(2, **{"categorical": "plan", **options}).fit(table)


@pytest.mark.parametrize("kind", [KMeans, KMedoids, BisectingKMeans])
def test_a_warm_start_learns_levels_and_keeps_ids_and_names(table, kind):
    old = kind(3, **OPTIONS).fit(table)
    old.cluster_names_ = ["a", "b", "c"]
    later = table.assign(plan=table["plan"].mask(table.index % 10 == 0, "family"))
    with pytest.warns(UserWarning, match="not seen, such as 'family'"):
        before = old.predict(later)
    new = kind(3, init=old).fit(later)
    assert "plan=family" in new.feature_names_in_
    assert new.cluster_names_ == ["a", "b", "c"]
    assert new.n_relabelled_ == np.count_nonzero(new.labels_ != before) < 100
    assert new.model_.preparation.scale[-1] == 2
    with pytest.raises(InputError, match="log= differs from the model's"):
        kind(3, init=old, log="visits").fit(later)


@pytest.mark.parametrize("kind", [KMeans, KMedoids])
def test_a_warm_start_can_grow(kind, tmp_path):
    group = np.arange(900) % 3
    rows = np.random.default_rng(0).normal(size=(900, 2)) + 30.0 * np.eye(3, 2)[group]
    old = kind(2, random_state=0).fit(rows[group < 2])
    old.cluster_names_ = ["a", "b"]
    kind(3, init=old, random_state=0).fit(rows).save(tmp_path / "m.npz")
    new = load_model(tmp_path / "m.npz")
    assert new.predict(rows).tolist() == np.where(group < 2, old.predict(rows), 2).tolist()
    assert new.cluster_names_ == ["a", "b", "Cluster 2"]


def test_small_steps_that_change_the_meaning_of_an_id_give_a_warning(recwarn):
    rows = np.random.default_rng(0).random((3000, 1))
    model, shares = KMeans(4, random_state=0).fit(rows), []
    for month in range(1, 7):
        assert month > 2 or not recwarn
        model = KMeans(4, init=model).fit(rows + 0.03 * month)
        shares.append(model.n_relabelled_ / len(rows))
    assert max(shares) < 0.15
    assert "has changed its meaning" in str(recwarn[-1].message)
    model.cluster_names_ = [*"abcd"]
    recwarn.clear()
    KMeans(4, init=model).fit(rows + 0.18)
    assert not recwarn


def test_a_text_column_that_open_data_left_out_is_asked_of_open_data():
    table = open_data(
        pd.DataFrame({"spend": [1.5, 2.5, 9.5], "plan": ["a", "b", "a"]}).pipe(dd.from_pandas, 1)
    )
    with pytest.raises(ValueError, match='"plan"; give categorical= to open_data'):
        KMeans(2, categorical="plan").fit(table)
