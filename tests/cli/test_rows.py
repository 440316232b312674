"""Rows keep one number from the file to the labels and the messages."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from daskmeans import open_data


def test_rows_of_bare_separators_keep_their_numbers(run):
    Path("a.csv").write_text("x,y\n1,5\n,\n\n9,2\n,\n8,3\n,\n")
    expected = pd.read_csv("a.csv").dropna().index.tolist()
    assert "skipped 2 of the rows" in run("fit a.csv -k 2 --labels a.parquet --quiet").stderr
    run("fit a.csv -k 2 --labels a.zarr")
    assert pd.read_parquet("a.parquet")["row"].tolist() == expected == [0, 2, 4]
    assert xr.open_zarr("a.zarr")["row"].to_numpy().tolist() == expected
    with pytest.warns(UserWarning, match="skipped 2"):
        assert open_data("a.csv").compute().index.tolist() == expected


@pytest.mark.parametrize("cell", ["oops", "NA", "inf"])
@pytest.mark.parametrize("command", ["fit days -k 2", "predict days --model m.npz"])
def test_a_bad_cell_is_named_by_its_file_and_row(run, command, cell):
    Path("days").mkdir()
    Path("days/1.csv").write_text("x,y\n1,5\n9,2\n8,3\n")
    run("fit days -k 2 --model m.npz")
    Path("days/2.csv").write_text(f"x,y\n1,5\n,\n{cell},2\n8,3\n")
    message = run(f"{command} --labels out.csv", 2).stderr
    assert f"row 2 of {Path('days/2.csv').absolute()}" in message


@pytest.mark.parametrize("weight", [np.nan, -1])
def test_predict_refuses_the_weights_that_fit_does(run, shops, weight):
    run("fit shops.csv -k 2 --model m.npz")
    shops.assign(w=[1, 1, weight] + [1] * 197).to_parquet("bad.parquet")
    lines = "fit bad.parquet", "predict bad.parquet --model m.npz --json"
    fit, predict = (run(f"{line} --weights w --labels out.csv", 2).stderr for line in lines)
    assert fit.splitlines()[-1] == predict.splitlines()[-1]
    assert "row 2 of bad.parquet" in fit
    assert not Path("out.csv").exists()


def test_predict_chooses_columns_for_a_model_without_names(run, shops):
    np.save("rows.npy", shops[["visits", "spend"]].to_numpy())
    run("fit rows.npy -k 3 --model m.npz --labels first.csv")
    run("predict shops.csv --model m.npz --columns visits,spend --labels second.csv")
    assert pd.read_csv("second.csv")["cluster"].equals(pd.read_csv("first.csv")["cluster"])


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
def test_a_label_map_has_the_reference_system_and_the_centres(run):
    time = xr.date_range("2001-02-27", periods=3, calendar="noleap", use_cftime=True)
    values = np.arange(3.0)[:, None, None] + 10 * (np.arange(20).reshape(4, 5) > 7)
    variables = {
        "t": (("time", "y", "x"), values, {"grid_mapping": "spatial_ref"}),
        "spatial_ref": ((), 0, {"crs_wkt": "EPSG:3035"}),
    }
    xr.Dataset(variables, {"time": time}).to_zarr("in.zarr")
    run("fit in.zarr -k 2 --feature-dims time --labels out.zarr")
    labels = xr.open_zarr("out.zarr")
    assert labels[labels["cluster"].attrs["grid_mapping"]].attrs["crs_wkt"] == "EPSG:3035"
    assert labels["center_t"].to_numpy().tolist() == [[10, 11, 12], [0, 1, 2]]
    assert labels["time"].to_numpy().tolist() == time.tolist()
    run("fit in.zarr -k 2 --feature-dims time --labels out.zarr --overwrite")
