"""The tables that Python holds, given to an estimator or to `open_data`."""

import pickle

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from daskmeans import InputError, KMeans, open_data
from daskmeans.io.tables.frames import ArrowReader
from tests import oracle

ROWS = oracle.overlapping(300, 3)
TABLE = pd.DataFrame(ROWS, columns=[*"abc"])
EXPECTED = KMeans(4, random_state=0).fit_predict(ROWS)


def as_dask(table):
    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_pandas(table, 3)


FORMS = pytest.mark.parametrize("form", [pd.DataFrame, as_dask, pl.from_pandas, pa.table])


def fit(X):
    model = KMeans(4, random_state=0).fit(X)
    assert_array_equal(model.labels_, EXPECTED)
    return model


@FORMS
def test_columns_are_matched_by_name(form):
    model = fit(form(TABLE))
    later = TABLE.assign(day=pd.Timestamp("2024-01-01"))[["day", "c", "a", "b"]]
    assert_array_equal(model.predict(form(later)), EXPECTED)
    with pytest.raises(InputError, match='"day" is not numeric'):
        fit(form(later))


@pytest.mark.parametrize("names", [[0, 1, 2], [2019, 2020, 2021], [("a", 1), ("a", 2), ("b", 1)]])
def test_names_that_are_not_text(names):
    table = TABLE.set_axis(pd.Index(names), axis=1)
    model = fit(table)
    assert_array_equal(model.predict(table.iloc[:, ::-1]), EXPECTED)
    assert_array_equal(model.predict(ROWS), EXPECTED)
    with pytest.raises(InputError, match="lacks column"):
        model.predict(TABLE.set_axis([7, 8, 9], axis=1))


def test_the_default_names_of_an_array_go_by_position():
    assert_array_equal(fit(TABLE).predict(pd.DataFrame(ROWS)), EXPECTED)
    assert_array_equal(fit(pd.DataFrame(ROWS)).predict(TABLE), EXPECTED)


@FORMS
def test_lists_are_features_and_can_be_kept(form):
    table = form(pd.DataFrame({"embedding": list(ROWS[:, :2]), "c": ROWS[:, 2]}))
    model = fit(table)
    assert model.feature_names_in_.tolist() == ["embedding[0]", "embedding[1]", "c"]
    assert_array_equal(model.predict(table), EXPECTED)
    assert open_data(table, keep="embedding").compute().index[1] == tuple(ROWS[1, :2])


def test_tensors_are_features_and_durations_are_seconds():
    fit(pa.table({"t": pa.FixedShapeTensorArray.from_numpy_ndarray(ROWS)}))
    waits = pd.DataFrame({"wait": pd.to_timedelta(["1.5s", "2min", None])})
    assert_array_equal(open_data(waits).compute()["wait"], [1.5, 120, np.nan])


@pytest.mark.parametrize("form", [pd.DataFrame, as_dask])
def test_open_data_keeps_the_index_and_encodes(form):
    table = pd.DataFrame(
        {"order_id": [7, 7, 8], "x": [1, -9, 3], "plan": [*"aba"], "w": [1, 2, 3]}, [*"pqr"]
    )
    with pytest.warns(UserWarning, match='"order_id": it is a row id.*exclude='):
        X, weights = open_data(form(table), categorical="plan", weights="w", na_values=-9)
    expected = {"x": [1, np.nan, 3], "plan=a": [1.0, 0, 1], "plan=b": [0.0, 1, 0]}
    pd.testing.assert_frame_equal(X.compute(), pd.DataFrame(expected, table.index))
    assert weights.compute().to_dict() == {"p": 1, "q": 2, "r": 3}


def test_a_slice_of_an_arrow_table_travels_alone():
    table = pa.table({"x": np.arange(100_000.0)})
    sent = pickle.dumps(ArrowReader(table[5:8]))
    assert len(sent) < 1000
    assert pickle.loads(sent).table["x"].to_pylist() == [5, 6, 7]


def test_what_is_not_read_is_named():
    for give in (KMeans().fit, open_data):
        with pytest.raises(InputError, match=r"LazyFrame.*collect"):
            give(pl.from_pandas(TABLE).lazy())
    with pytest.raises(InputError, match="vectors written as text"):
        KMeans().fit(dd.from_pandas(pd.DataFrame({"e": ROWS.tolist()}), 2))
