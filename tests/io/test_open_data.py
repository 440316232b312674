import gc
import inspect
from dataclasses import fields
from types import SimpleNamespace

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import xarray as xr
from distributed import Client, LocalCluster
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal

from daskmeans.errors import InputError
from daskmeans.io.open_data import open_data
from daskmeans.io.opening import open_source
from daskmeans.io.source import ReadOptions
from daskmeans.io.tables import reader, scratch

FRAME = pd.DataFrame(
    {"id": range(100, 110), "plan": ["a", "b"] * 5, "x": np.arange(10) / 4, "w": [1.0, 3.0] * 5}
)


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "PART_BYTES", 1)
    FRAME.to_parquet(tmp_path / "data.parquet", row_group_size=3)
    return tmp_path / "data.parquet"


def test_it_has_every_reading_option():
    options = {field.name for field in fields(ReadOptions)} - {
        "schema",
        "as_given",
        "learns_levels",
    }
    assert set(inspect.signature(open_data).parameters) == options | {"path", "model"}


def test_a_table_is_a_frame_of_features_indexed_by_row(table):
    frame = open_data(table)
    assert isinstance(frame, dd.DataFrame)
    assert frame.divisions == (0, 3, 6, 9, 9)
    assert_frame_equal(frame.compute(), FRAME[["x", "w"]])
    assert frame.loc[4:7].x.compute().tolist() == [1, 1.25, 1.5, 1.75]


@pytest.mark.parametrize("keep", ["id", ["plan"], ["plan", "id"]])
def test_kept_columns_are_the_index(table, keep):
    frame = open_data(table, keep=keep).compute()
    assert list(frame.columns) == ["x", "w"]
    assert frame.index.tolist() == FRAME.set_index(keep).index.tolist()


def test_weights_come_back_beside_the_features(table):
    frame, weights = open_data(table, weights="w")
    assert_frame_equal(frame.compute(), FRAME[["x"]])
    assert weights.compute().tolist() == FRAME["w"].tolist()


def test_a_model_chooses_the_features(table, tmp_path):
    fitted = open_source(table, ReadOptions(categorical=["plan"]))
    (tmp_path / "new.csv").write_text("W,X,plan,extra\n2,0.5,b,9\n")
    frame = open_data(tmp_path / "new.csv", model=SimpleNamespace(schema_=fitted.schema)).compute()
    assert frame.to_dict("records") == [{"plan=a": 0, "plan=b": 1, "x": 0.5, "w": 2}]
    assert tuple(frame.columns) == fitted.columns
    with pytest.raises(InputError, match="fitted on named columns"):
        open_data(table, model=SimpleNamespace())


def test_each_opening_has_its_own_tasks(table, tmp_path):
    np.save(tmp_path / "rows.npy", np.ones((3, 2)))
    for path in (table, tmp_path / "rows.npy"):
        assert open_data(path).__dask_keys__() != open_data(path).__dask_keys__()


def test_parsed_text_lasts_as_long_as_anything_made_from_it(tmp_path, monkeypatch):
    monkeypatch.setattr(scratch, "IN_MEMORY_BYTES", 0)
    FRAME.to_csv(tmp_path / "data.csv", index=False)
    array = open_data(tmp_path / "data.csv").to_dask_array()
    blocks = open_data(tmp_path / "data.csv").to_delayed()
    gc.collect()
    assert_array_equal(array.compute(), FRAME[["x", "w"]])
    assert_frame_equal(blocks[0].compute(), FRAME[["x", "w"]])


def test_parsed_text_outlasts_a_collection_that_moved_to_a_cluster(tmp_path, monkeypatch):
    monkeypatch.setattr(scratch, "IN_MEMORY_BYTES", 0)
    FRAME.to_csv(tmp_path / "data.csv", index=False)
    loopback = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=0, processes=False, **loopback) as cluster, Client(cluster):
        frame = open_data(tmp_path / "data.csv").persist()
        gc.collect()
        cluster.scale(1)
        assert_frame_equal(frame.compute(), FRAME[["x", "w"]])


def test_array_stores_are_arrays(tmp_path):
    rows = np.arange(12.0).reshape(4, 3)
    np.save(tmp_path / "rows.npy", rows)
    dense = open_data(tmp_path / "rows.npy")
    assert isinstance(dense, da.Array)
    assert_array_equal(dense.compute(), rows)
    scipy.sparse.save_npz(tmp_path / "rows.npz", scipy.sparse.csr_matrix(rows))
    assert_array_equal(open_data(tmp_path / "rows.npz").compute().toarray(), rows)


def test_a_grid_is_a_data_array(tmp_path):
    values = np.arange(6.0).reshape(2, 3)
    grid = xr.Dataset({"t": (("y", "x"), values), "p": (("y", "x"), -values)}, {"x": [5, 6, 7]})
    grid.to_zarr(tmp_path / "grid.zarr", consolidated=False)
    opened = open_data(tmp_path / "grid.zarr", variables=["t", "p"])
    assert isinstance(opened, xr.DataArray)
    assert opened.sel(x=6).isel(y=1).values.tolist() == [4, -4]


@pytest.mark.parametrize(
    ("name", "cells", "warning"),
    [
        ("key_rate", ["0.25", "1.5", "2.75", "3.5", "4.25"], "holds fractions"),
        ("paid", ["pending", "pending", "pending", "3", "4"], '"paid": it holds text'),
    ],
)
def test_what_may_be_a_measurement_is_not_left_out_in_silence(tmp_path, name, cells, warning):
    lines = [f"x,{name}", *(f"{i / 2},{cell}" for i, cell in enumerate(cells))]
    (tmp_path / "data.csv").write_text("\n".join(lines))
    with pytest.warns(UserWarning) as caught:
        assert open_data(tmp_path / "data.csv").columns.tolist() == ["x"]
    assert any(warning in str(each.message) for each in caught)
